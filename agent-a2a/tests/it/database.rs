//! Approvals and exchanges in an application's database.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_a2a::{Client, Database, Error, Exchange, Store};
use agent_core::store::InMemoryThreads;
use agent_core::{BoxError, Caller, Identity, Subagent, ThreadKey, ThreadStore, async_trait};

use crate::support::*;

#[derive(Clone, Default)]
struct Tables {
    agents: Arc<Mutex<HashMap<String, String>>>,
    exchanges: Arc<Mutex<Vec<Exchange>>>,
    /// What another replica stores just before the next write.
    rival: Arc<Mutex<Option<String>>>,
    /// How long saving an exchange takes.
    delay: Duration,
}

#[async_trait]
impl Database for Tables {
    async fn agent(&self, key: &str) -> Result<Option<String>, BoxError> {
        Ok(self.agents.lock().unwrap().get(key).cloned())
    }

    async fn replace_agent(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
    ) -> Result<bool, BoxError> {
        let mut agents = self.agents.lock().unwrap();
        agents.extend(self.rival.lock().unwrap().take().map(|text| (key.to_owned(), text)));
        let is_unchanged = agents.get(key).map(String::as_str) == old;
        agents.extend(is_unchanged.then(|| (key.to_owned(), new.to_owned())));
        Ok(is_unchanged)
    }

    async fn save_exchange(&self, exchange: &Exchange) -> Result<(), BoxError> {
        tokio::time::sleep(self.delay).await;
        let mut all = self.exchanges.lock().unwrap();
        all.retain(|kept| kept.message_id != exchange.message_id);
        all.insert(0, exchange.clone());
        Ok(())
    }

    async fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, BoxError> {
        let all = self.exchanges.lock().unwrap();
        Ok(all.iter().filter(|kept| kept.conversation.identity == *user).cloned().collect())
    }

    async fn erase_exchanges(&self, user: &Identity) -> Result<usize, BoxError> {
        let mut all = self.exchanges.lock().unwrap();
        Ok(all.extract_if(.., |kept| kept.conversation.identity == *user).count())
    }

    async fn erase_conversation(&self, key: &ThreadKey) -> Result<usize, BoxError> {
        Ok(self.exchanges.lock().unwrap().extract_if(.., |kept| kept.conversation == *key).count())
    }
}

#[tokio::test]
async fn replicas_share_approvals_revocations_and_exchanges() {
    let (mock, tables, user) = (Mock::start().await, Tables::default(), Identity::local());
    mock.on(STREAM, [completes("done")]);
    let [(one, store), (other, _)] = [(); 2].map(|()| {
        let store = Store::database(tables.clone());
        let client = Client::default().with_store(store.clone());
        (client.agent("remote", &mock.url).anonymous().build().unwrap(), store)
    });
    let reviewed = one.refresh().await.unwrap();
    assert!(matches!(other.send("go").await, Err(Error::Pending(_))));
    assert!(matches!(one.approve(&reviewed), Err(Error::NeedsAsync)));

    let unapproved = tables.agents.lock().unwrap()["remote"].clone();
    one.approve_async(&reviewed).await.unwrap();
    assert!(other.status_async().await.unwrap().is_approved());
    other.run(user.clone(), "go").await.unwrap();
    let [exchange] = &store.exchanges_async(&user).await.unwrap()[..] else { panic!() };
    assert_says(exchange, &["completed", "< done"]);
    assert_eq!(store.erase_user_async(&user).await.unwrap(), 1);

    one.revoke_async().await.unwrap();
    assert!(matches!(other.send("go").await, Err(Error::Pending(_))));
    assert_eq!(mock.calls(), [STREAM]);

    // A refresh that a revocation overtakes does not bring the approval back.
    one.approve_async(&reviewed).await.unwrap();
    *tables.rival.lock().unwrap() = Some(unapproved);
    assert!(!one.refresh().await.unwrap().is_approved());

    tables.agents.lock().unwrap().insert("remote".into(), "{".into());
    assert_says(other.send("go").await.unwrap_err(), &["database", "damaged"]);
}

#[tokio::test]
async fn every_store_erases_the_exchanges_of_one_conversation() {
    let (mock, folder, user) =
        (Mock::start().await, tempfile::tempdir().unwrap(), Identity::local());
    for store in
        [Store::in_memory(), Store::folder(folder.path()), Store::database(Tables::default())]
    {
        let agent = agent_on(&store, &mock).await;
        for thread in ["kept", "erased"] {
            mock.on(STREAM, [completes("done")]);
            agent.run(Caller::local().thread(thread), "go").await.unwrap();
        }
        let key = ThreadKey::new(user.clone(), "remote", "erased");
        assert_eq!(store.erase_conversation(&key).await.unwrap(), 1);
        let [left] = &store.exchanges_async(&user).await.unwrap()[..] else { panic!() };
        assert_eq!(left.conversation.thread, "kept");
    }
}

async fn agent_on(store: &Store, mock: &Mock) -> agent_a2a::RemoteAgent {
    let agent = Client::default().with_store(store.clone()).agent("remote", &mock.url);
    let agent = agent.anonymous().build().unwrap();
    agent.approve_async(&agent.refresh().await.unwrap()).await.unwrap();
    agent
}

#[tokio::test]
async fn a_call_that_is_under_way_does_not_bring_its_erased_exchange_back() {
    let check = async |store: Store, lasts: Duration, erases_thread: bool| {
        let (mock, threads, user) =
            (Mock::start().await, InMemoryThreads::new(), Identity::local());
        let [begun, done] = [snapshot("WORKING", ""), snapshot("COMPLETED", "done")].map(event);
        mock.on(STREAM, [Answer::Stream(vec![begun, Piece::Wait(lasts), done])]);
        mock.on(CANCEL, [result(task("CANCELED", ""))]);
        let run = agent_on(&store, &mock).await.run(Caller::local().thread("t"), "My IBAN.");
        let erase = async {
            eventually(|| !mock.seen(STREAM).is_empty()).await;
            if erases_thread {
                threads.delete(&threads.keys()[0]).await.unwrap();
            }
            assert_eq!(store.erase_user_async(&user).await.unwrap(), 1);
        };
        let (ended, ()) = tokio::join!(run.store(threads.clone()).into_future(), erase);
        assert_eq!(ended.is_err(), erases_thread);
        assert_eq!(store.exchanges_async(&user).await.unwrap(), [], "{store:?} {lasts:?}");
    };
    // The erasure stops the call, or the call ends before its run notices, or only exchanges are erased.
    for (millis, erases_thread) in [(60_000, true), (300, true), (1000, false)] {
        let (folder, lasts) = (tempfile::tempdir().unwrap(), Duration::from_millis(millis));
        tokio::join!(
            check(Store::in_memory(), lasts, erases_thread),
            check(Store::folder(folder.path()), lasts, erases_thread),
            check(Store::database(Tables::default()), lasts, erases_thread),
        );
    }
}

#[tokio::test]
async fn an_exchange_whose_first_write_lands_after_the_erasure_is_erased_too() {
    let tables = Tables { delay: Duration::from_secs(1), ..Tables::default() };
    let (mock, threads) = (Mock::start().await, InMemoryThreads::new());
    let agent = agent_on(&Store::database(tables.clone()), &mock).await;
    let erase = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        threads.delete(&threads.keys()[0]).await.unwrap();
        tokio::time::sleep(tables.delay).await;
    };
    let run = agent.run(Caller::local().thread("t"), "My IBAN.").store(threads.clone());
    assert!(tokio::join!(run.into_future(), erase).0.is_err());
    assert_eq!(*tables.exchanges.lock().unwrap(), []);
}
