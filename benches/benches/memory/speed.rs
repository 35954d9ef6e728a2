//! How long a search for 20 memories takes, with both sides on SQLite files.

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
    add(&mut peer, &writer, None, &splice(conversations, size, &mut rng)).await?;
    peer.optimise()?;
    let questions = questions(conversations, &mut rng);

    let [mut first, mut warm, mut after_write, mut after_replacement] = <[Race; 4]>::default();
    for question in questions.iter().take(41) {
        first.run(&Fts5::open(&peer_path)?, &Memories::sqlite(&our_path), None, question).await?;
    }
    let ours = Memories::sqlite(&our_path);
    for race in [&mut Race::default(), &mut warm] {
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
    }
    for (question, turn) in questions.iter().zip(splice(conversations, 201, &mut rng)) {
        peer.remove(rng.u32(1..=size as u32))?;
        add(&mut peer, &writer, None, &[turn]).await?;
        after_replacement.run(&peer, &ours, None, question).await?;
    }
    println!("{size} memories in one scope; our index holds {} MiB.\n", index_bytes >> 20);
    let rows = [
        warm.row("warm"),
        after_write.row("after a write"),
        after_replacement.row("after a replacement"),
        first.row("first search"),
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

    let [mut first, mut warm] = <[Race; 2]>::default();
    for race in [&mut first, &mut warm] {
        rng.shuffle(&mut tenants);
        for (tenant, question) in
            tenants.iter().zip(questions(conversations, &mut rng).iter().cycle())
        {
            race.run(&peer, &ours, Some(tenant), question).await?;
        }
    }
    println!(
        "{count} tenants of 1000 memories; our indexes hold {} MiB.\n",
        ours.index_bytes() >> 20
    );
    print_table(&HEADER, &[warm.row("warm"), first.row("a tenant's first search")]);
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

fn questions<'a>(conversations: &'a [Conversation], rng: &mut Rng) -> Vec<&'a str> {
    let questions = conversations.iter().flat_map(|conversation| &conversation.questions);
    let mut questions: Vec<&str> = questions.map(|question| &*question.text).collect();
    rng.shuffle(&mut questions);
    questions
}
