//! The store in an application's own database.

use agent_core::{BoxError, Identity, ThreadKey, async_trait};

use super::{Exchange, format};
use crate::Error;
use crate::trust::Record;

/// How many times a change is tried when another process changed the same agent first.
const TRIES: usize = 16;

/// Two tables of your own for a [`Store`](super::Store), so that replicas share approvals and exchanges.
///
/// Whoever can write to the table of agents can approve them.
#[async_trait]
pub trait Database: Send + Sync + 'static {
    /// The text that is stored for the agent with this key. Every call to that agent reads it.
    async fn agent(&self, key: &str) -> Result<Option<String>, BoxError>;

    /// Stores `new` for this agent if `old` is what is stored now, in one atomic step. Returns whether it was stored.
    async fn replace_agent(
        &self,
        key: &str,
        old: Option<&str>,
        new: &str,
    ) -> Result<bool, BoxError>;

    /// Adds an exchange, or replaces the one with its `message_id`. [`Exchange::to_json`] gives the text to store.
    async fn save_exchange(&self, exchange: &Exchange) -> Result<(), BoxError>;

    /// Replaces the exchange with this `message_id`, and does nothing if that has been erased.
    ///
    /// The default reads the user's exchanges and then saves, so an erasure between the two is undone. One `UPDATE` has no such gap.
    async fn update_exchange(&self, exchange: &Exchange) -> Result<(), BoxError> {
        let kept = self.exchanges(&exchange.conversation.identity).await?;
        if kept.iter().any(|kept| kept.message_id == exchange.message_id) {
            self.save_exchange(exchange).await?;
        }
        Ok(())
    }

    /// The exchanges whose `conversation.identity` is this user's, newest first. How many to keep is up to you.
    async fn exchanges(&self, user: &Identity) -> Result<Vec<Exchange>, BoxError>;

    /// Erases this user's exchanges, and returns how many there were.
    async fn erase_exchanges(&self, user: &Identity) -> Result<usize, BoxError>;

    /// Erases the exchanges that have this `conversation`, and returns how many there were.
    async fn erase_conversation(&self, key: &ThreadKey) -> Result<usize, BoxError>;
}

pub(crate) fn parse(text: Option<&str>) -> Result<Record, Error> {
    let record = text.map(|text| format::read(text.as_bytes())).transpose();
    record.map(Option::unwrap_or_default).map_err(|error| Error::Database(error.into()))
}

/// Reads an agent's record, with the text that it is stored as.
pub(crate) async fn read(
    database: &dyn Database,
    key: &str,
) -> Result<(Option<String>, Record), Error> {
    let text = database.agent(key).await.map_err(Error::Database)?;
    parse(text.as_deref()).map(|record| (text, record))
}

pub(crate) async fn update<T>(
    database: &dyn Database,
    key: &str,
    change: impl Fn(&mut Record) -> Result<T, Error>,
) -> Result<T, Error> {
    for _ in 0..TRIES {
        let (old, mut record) = read(database, key).await?;
        let result = change(&mut record)?;
        let new = format::write(&record).map_err(|error| Error::Database(error.into()))?;
        if database.replace_agent(key, old.as_deref(), &new).await.map_err(Error::Database)? {
            return Ok(result);
        }
    }
    Err(Error::Database(format!("`replace_agent` refused {TRIES} times in a row").into()))
}
