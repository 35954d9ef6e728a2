//! The peer: SQLite FTS5 with Porter stemming and BM25, queried for any word but the stop words.

use std::path::Path;

use rusqlite::{Connection, Result};

use crate::data::Turn;

const STOP_WORDS: &str = "a about after all also am an and any are as at be because been before being both but by can \
    could d did do does doing during each for from had has have having he her here hers herself him himself his how i if \
    in into is it its itself just ll m me more most my myself of on or other our ours out over own re s she should so \
    some such t than that the their theirs them themselves then there these they this those through to too up ve very \
    was we were what when where which while who whom whose why with would you your yours yourself";

pub(crate) struct Fts5(Connection);

impl Fts5 {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let peer = Self::open(path)?;
        peer.0.execute_batch(
            "PRAGMA journal_mode = WAL;
             CREATE VIRTUAL TABLE memories USING fts5(id UNINDEXED, tenant, text, tokenize = 'porter unicode61')",
        )?;
        Ok(peer)
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        // As much memory as our indexes may use.
        connection.pragma_update(None, "cache_size", -512 * 1024)?;
        Ok(Self(connection))
    }

    /// Adds rows of an id and a text, under a tenant's token if there is one.
    pub(crate) fn add<'a>(
        &mut self,
        tenant: Option<&str>,
        rows: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<()> {
        let transaction = self.0.transaction()?;
        for (id, text) in rows {
            transaction
                .prepare_cached("INSERT INTO memories VALUES (?, ?, ?)")?
                .execute((id, tenant, text))?;
        }
        transaction.commit()
    }

    pub(crate) fn replace(&self, row: u32, text: &str) -> Result<()> {
        let sql = "UPDATE memories SET text = ? WHERE rowid = ?";
        self.0.prepare_cached(sql)?.execute((text, row)).map(drop)
    }

    /// Merges the index into its fastest form.
    pub(crate) fn optimise(&self) -> Result<()> {
        self.0.execute_batch("INSERT INTO memories (memories) VALUES ('optimize')")
    }

    /// The ids and texts of the best rows.
    pub(crate) fn search(
        &self,
        tenant: Option<&str>,
        expression: &str,
        limit: u32,
    ) -> Result<Vec<(String, String)>> {
        let expression = match tenant {
            Some(tenant) => format!("tenant: {tenant} AND ({expression})"),
            None => expression.to_owned(),
        };
        // Faster than `ORDER BY rank`, and it reads the text of the winners alone.
        let sql = "SELECT id, text FROM (
                       SELECT rowid AS found, bm25(memories) AS score FROM memories WHERE memories MATCH ? ORDER BY score LIMIT ?
                   ) CROSS JOIN memories ON memories.rowid = found ORDER BY score";
        self.0.prepare_cached(sql)?.query_map((expression, limit), |row| row.try_into())?.collect()
    }
}

/// FTS5 set up for recall.
pub(crate) struct Finder(Connection, Setup);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Setup {
    /// The text alone.
    Plain,
    /// Also the speaker, the date in words, and the turns around, in columns with their own weights.
    Context,
    /// Runs of three characters, FTS5's way with languages that it cannot stem or split.
    Trigrams,
}

impl Finder {
    pub(crate) fn new(turns: &[Turn], setup: Setup) -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        let tokenizer = if setup == Setup::Trigrams {
            "trigram"
        } else {
            "porter unicode61 remove_diacritics 2"
        };
        connection.execute_batch(&format!(
            "CREATE VIRTUAL TABLE turns USING fts5(id UNINDEXED, text, about, before, after, tokenize = '{tokenizer}')"
        ))?;
        for (place, turn) in turns.iter().enumerate() {
            let nearby = |steps: [isize; 2]| {
                let others =
                    steps.iter().filter_map(|step| turns.get(place.checked_add_signed(*step)?));
                let others =
                    others.filter(|other| turn.thread.is_some() && other.thread == turn.thread);
                Vec::from_iter(others.map(|other| &*other.text)).join("\n")
            };
            let date = turn.at.map(|at| at.strftime("%-d %B %Y").to_string()).unwrap_or_default();
            let about = format!("{} {date}", turn.speaker.as_deref().unwrap_or_default());
            let context = [about, nearby([-2, -1]), nearby([1, 2])];
            let [about, before, after] =
                context.map(|text| Some(text).filter(|_| setup == Setup::Context));
            let row = (&turn.id, &turn.text, about, before, after);
            connection.prepare_cached("INSERT INTO turns VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
        }
        Ok(Self(connection, setup))
    }

    pub(crate) fn ids(&self, question: &str, limit: usize) -> Result<Vec<String>> {
        let expression = match self.1 {
            Setup::Trigrams => {
                let letters = Vec::from_iter(question.chars().filter(|letter| *letter != '"'));
                let trigrams = Vec::from_iter(letters.windows(3).map(String::from_iter));
                format!("\"{}\"", trigrams.join("\" OR \""))
            }
            Setup::Plain | Setup::Context => expression(question),
        };
        let sql = "SELECT id FROM turns WHERE turns MATCH ? ORDER BY bm25(turns, 0, 1, 2, 0.3, 0.1) LIMIT ?";
        self.0
            .prepare_cached(sql)?
            .query_map((expression, limit as u32), |row| row.get(0))?
            .collect()
    }
}

/// A question in FTS5's query language.
pub(crate) fn expression(question: &str) -> String {
    let question = question.to_lowercase();
    let words = question.split(|letter: char| !letter.is_alphanumeric());
    let words =
        words.filter(|word| !word.is_empty() && !STOP_WORDS.split(' ').any(|stop| stop == *word));
    format!("\"{}\"", words.collect::<Vec<_>>().join("\" OR \""))
}
