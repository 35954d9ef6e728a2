//! How long it takes to erase a user from a tiny SQLite file, and from a large one.

use std::time::{Duration, Instant};

use agent_core::{BoxError, Identity, ThreadKey};
use agent_memory::{Memories, NewMemory, Scope, Selection};
use benches::{median, print_table};
use fastrand::Rng;
use tempfile::TempDir;

use crate::data::{Conversation, splice};

const USERS: usize = 21;
/// How many memories each of them has in a scope.
const TURNS: usize = 20;
const LARGE_BYTES: u64 = 200_000_000;

fn key(user: &str) -> ThreadKey {
    ThreadKey::new(Identity::new("acme", user), "agent", "thread")
}

struct Database {
    _folder: TempDir,
    memories: Memories,
    bytes: u64,
}

impl Database {
    /// Others fill the tenant's shared scope until the file has this size.
    async fn new(conversations: &[Conversation], bytes: u64) -> Result<Self, BoxError> {
        let (folder, mut rng) = (tempfile::tempdir()?, Rng::with_seed(6));
        let path = folder.path().join("ours.db");
        let memories = Memories::sqlite(&path);
        let mut add = async |user: &str, scope, count| {
            let turns = splice(conversations, count, &mut rng);
            let turns =
                turns.iter().map(|turn| NewMemory::from(turn).id(format!("{user} {}", turn.id)));
            memories.add(&key(user), scope, turns).await.map(drop)
        };
        let mut others = 0..;
        for user in 0..USERS {
            add(&format!("private {user}"), Scope::Agent, TURNS).await?;
            add(&format!("sharing {user}"), Scope::Tenant, TURNS).await?;
            add(&format!("neighbour {user}"), Scope::Tenant, 2 * TURNS).await?;
            while path.metadata()?.len() < bytes * (user as u64 + 1) / USERS as u64 {
                add(&format!("other {:?}", others.next()), Scope::Tenant, 8_000).await?;
            }
        }
        Ok(Self { bytes: path.metadata()?.len(), memories, _folder: folder })
    }

    /// The time that the erasure takes, and that of another user's write which comes just after it.
    async fn erase(&self, user: &str) -> Result<[Duration; 2], BoxError> {
        let (selection, start) = (Selection::user(&key(user).identity), Instant::now());
        let erase = async {
            let erased = self.memories.erase(&selection).await?;
            if erased.memories == TURNS {
                Ok(start.elapsed())
            } else {
                Err("not all was erased".into())
            }
        };
        let write = async {
            self.memories.add(&key("bystander"), Scope::Agent, [user]).await?;
            Ok::<_, BoxError>(start.elapsed())
        };
        Ok(futures_util::future::try_join(erase, write).await?.into())
    }
}

pub(crate) async fn by_size(conversations: &[Conversation]) -> Result<(), BoxError> {
    let tiny = Database::new(conversations, 0).await?;
    let large = Database::new(conversations, LARGE_BYTES).await?;
    let mut rows = Vec::new();
    for (users, name) in [("private", "in their own scope"), ("sharing", "in the tenant's scope")] {
        let mut times = Vec::new();
        for user in (0..USERS).map(|number| format!("{users} {number}")) {
            times.push([tiny.erase(&user).await?, large.erase(&user).await?]);
        }
        for (what, name) in [name, "another user's write meanwhile"].into_iter().enumerate() {
            let [tiny, large] = [0, 1].map(|size| {
                median(Vec::from_iter(times.iter().map(|times| times[size][what]))).as_secs_f64()
                    * 1e3
            });
            let figures =
                [format!("{tiny:.1} ms"), format!("{large:.1} ms"), format!("{:.1}", large / tiny)];
            rows.push([name.to_owned()].into_iter().chain(figures).collect());
        }
    }
    let [tiny, large] =
        [tiny, large].map(|database| format!("{:.1} MB", database.bytes as f64 / 1e6));
    print_table(&[&format!("Erasing a user with {TURNS} memories"), &tiny, &large, "Ratio"], &rows);
    Ok(())
}
