//! How long a search for 20 memories takes, with both sides on SQLite files.

use std::path::Path;
use std::time::Duration;

use agent_core::{BoxError, Identity, ThreadKey};
use agent_memory::{Memories, NewMemory, Scope};
use benches::{median, print_table};
use cpu_time::ProcessTime;
use fastrand::Rng;

use crate::data::{Conversation, Turn, splice};
use crate::fts5::{Fts5, expression};

const HEADER: [&str; 4] = ["Median CPU time", "FTS5", "Ours", "FTS5 / ours"];
const LIMIT: u32 = 20;

/// Both sides' times for the same searches.
#[derive(Default)]
struct Race {
    peer: Vec<Duration>,
    ours: Vec<Duration>,
}

impl Race {
    /// Counts the whole process's time, since our store works on other threads.
    async fn run(
        &mut self,
        peer: &Fts5,
        ours: &Memories,
        tenant: Option<&str>,
        question: &str,
    ) -> Result<(), BoxError> {
        let (expression, key) = (expression(question), key(tenant));
        let start = ProcessTime::now();
        peer.search(tenant, &expression, LIMIT)?;
        self.peer.push(start.elapsed());
        let start = ProcessTime::now();
        ours.search(&key, &[Scope::Agent], question, LIMIT as usize).await?;
        self.ours.push(start.elapsed());
        Ok(())
    }

    /// As `run`, and each side opens its file first.
    async fn run_first(
        &mut self,
        peer: &Path,
        ours: &Path,
        question: &str,
    ) -> Result<(), BoxError> {
        let (expression, key) = (expression(question), key(None));
        let start = ProcessTime::now();
        let peer = Fts5::open(peer)?;
        peer.search(None, &expression, LIMIT)?;
        self.peer.push(start.elapsed());
        let start = ProcessTime::now();
        let ours = Memories::sqlite(ours);
        ours.search(&key, &[Scope::Agent], question, LIMIT as usize).await?;
        self.ours.push(start.elapsed());
        Ok(())
    }

    /// Merging FTS5's index for the searches is not timed.
    async fn import(
        &mut self,
        peer: &mut Fts5,
        ours: &Memories,
        turns: &[Turn],
    ) -> Result<(), BoxError> {
        let start = ProcessTime::now();
        peer.add(None, turns.iter().map(|turn| (&*turn.id, &*turn.text)))?;
        self.peer.push(start.elapsed());
        peer.optimise()?;
        let start = ProcessTime::now();
        ours.add(&key(None), Scope::Agent, turns.iter().map(NewMemory::from)).await?;
        self.ours.push(start.elapsed());
        Ok(())
    }

    async fn replace(
        &mut self,
        peer: &Fts5,
        ours: &Memories,
        row: u32,
        turn: &Turn,
    ) -> Result<(), BoxError> {
        let start = ProcessTime::now();
        peer.replace(row, &turn.text)?;
        self.peer.push(start.elapsed());
        let start = ProcessTime::now();
        ours.add(&key(None), Scope::Agent, [NewMemory::from(turn).id((row - 1).to_string())])
            .await?;
        self.ours.push(start.elapsed());
        Ok(())
    }

    fn row(self, name: &str) -> Vec<String> {
        let [peer, ours] = [self.peer, self.ours].map(|times| median(times).as_secs_f64() * 1e3);
        let ratio = if ours < peer {
            format!("{:.1}", peer / ours)
        } else {
            format!("1 / {:.1}", ours / peer)
        };
        vec![name.to_owned(), format!("{peer:.2} ms"), format!("{ours:.2} ms"), ratio]
    }
}

pub(crate) async fn one_scope(conversations: &[Conversation], size: usize) -> Result<(), BoxError> {
    let (folder, mut rng) = (tempfile::tempdir()?, Rng::with_seed(4));
    let (peer_path, our_path) = (folder.path().join("fts5.db"), folder.path().join("ours.db"));
    let (mut peer, writer) = (Fts5::create(&peer_path)?, Memories::sqlite(&our_path));
    let [mut import, mut first, mut first_after_writes, mut warm] = <[Race; 4]>::default();
    let [mut after_write, mut replacement, mut after_replacement] = <[Race; 3]>::default();
    import.import(&mut peer, &writer, &splice(conversations, size, &mut rng)).await?;
    let questions = questions(conversations, &mut rng);
    for question in questions.iter().take(101) {
        first.run_first(&peer_path, &our_path, question).await?;
    }
    let ours = Memories::sqlite(&our_path);
    let mut new_words = Race::default();
    for race in [&mut new_words, &mut warm] {
        for question in &questions {
            race.run(&peer, &ours, None, question).await?;
        }
    }
    let index_bytes = ours.index_bytes();
    for (number, (question, turn)) in
        questions.iter().zip(splice(conversations, 201, &mut rng)).enumerate()
    {
        add(&mut peer, &writer, None, &[Turn { id: format!("new {number}"), ..turn }]).await?;
        after_write.run(&peer, &ours, None, question).await?;
        first_after_writes.run_first(&peer_path, &our_path, question).await?;
    }
    for (question, turn) in questions.iter().zip(splice(conversations, 201, &mut rng)) {
        replacement.replace(&peer, &writer, rng.u32(1..=size as u32), &turn).await?;
        after_replacement.run(&peer, &ours, None, question).await?;
    }
    println!("{size} memories in one scope; our index holds {} KiB.\n", index_bytes >> 10);
    let rows = [
        warm.row("warm"),
        new_words.row("a question not asked before"),
        after_write.row("after a write"),
        after_replacement.row("after a replacement"),
        first.row("first search"),
        first_after_writes.row("first search after single writes"),
        import.row("the import"),
        replacement.row("the replacement itself"),
    ];
    print_table(&HEADER, &rows);
    Ok(())
}

pub(crate) async fn many_tenants(
    conversations: &[Conversation],
    count: usize,
) -> Result<(), BoxError> {
    let (folder, mut rng) = (tempfile::tempdir()?, Rng::with_seed(5));
    let mut peer = Fts5::create(&folder.path().join("fts5.db"))?;
    let ours = Memories::sqlite(folder.path().join("ours.db"));
    let mut tenants: Vec<String> = (0..count).map(|number| format!("tenant{number}")).collect();
    for tenant in &tenants {
        add(&mut peer, &ours, Some(tenant), &splice(conversations, 1_000, &mut rng)).await?;
    }
    peer.optimise()?;

    let [mut first, mut new_words, mut warm] = <[Race; 3]>::default();
    rng.shuffle(&mut tenants);
    let [early, late] = [(); 2].map(|()| questions(conversations, &mut rng));
    for (race, questions) in [(&mut first, &early), (&mut new_words, &late), (&mut warm, &early)] {
        for (tenant, question) in tenants.iter().zip(questions.iter().cycle()) {
            race.run(&peer, &ours, Some(tenant), question).await?;
        }
    }
    println!(
        "{count} tenants of 1000 memories; our indexes hold {} MiB.\n",
        ours.index_bytes() >> 20
    );
    print_table(
        &HEADER,
        &[
            warm.row("warm"),
            new_words.row("a tenant's second question"),
            first.row("a tenant's first search"),
        ],
    );
    Ok(())
}

async fn add(
    peer: &mut Fts5,
    ours: &Memories,
    tenant: Option<&str>,
    turns: &[Turn],
) -> Result<(), BoxError> {
    peer.add(tenant, turns.iter().map(|turn| (&*turn.id, &*turn.text)))?;
    ours.add(&key(tenant), Scope::Agent, turns.iter().map(NewMemory::from)).await?;
    Ok(())
}

fn key(tenant: Option<&str>) -> ThreadKey {
    ThreadKey::new(tenant.map_or(Identity::local(), Identity::for_tenant), "agent", "thread")
}

pub(crate) fn questions<'a>(conversations: &'a [Conversation], rng: &mut Rng) -> Vec<&'a str> {
    let questions = conversations.iter().flat_map(|conversation| &conversation.questions);
    let mut questions: Vec<&str> = questions.map(|question| &*question.text).collect();
    rng.shuffle(&mut questions);
    questions
}
