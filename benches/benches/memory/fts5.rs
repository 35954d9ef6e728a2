//! The peer: SQLite FTS5 with Porter stemming and BM25, queried for any word but the stop words.

use std::path::Path;

use rusqlite::{Connection, Result};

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

    pub(crate) fn remove(&self, row: u32) -> Result<()> {
        self.0.execute("DELETE FROM memories WHERE rowid = ?", [row]).map(drop)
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

/// A question in FTS5's query language.
pub(crate) fn expression(question: &str) -> String {
    let question = question.to_lowercase();
    let words = question.split(|letter: char| !letter.is_alphanumeric());
    let words =
        words.filter(|word| !word.is_empty() && !STOP_WORDS.split(' ').any(|stop| stop == *word));
    format!("\"{}\"", words.collect::<Vec<_>>().join("\" OR \""))
}
