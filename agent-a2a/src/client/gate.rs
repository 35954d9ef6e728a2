//! Checks one agent's approval against the store. Every [`Connection`] comes from here.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use agent_core::http::Retryable;
use agent_core::sync::lock;
use jiff::Timestamp;
use tokio::time::Instant;

use super::connection::Connection;
use super::credentials::{Matcher, explicit};
use super::discovery::Discovery;
use super::{Client, SchemeAuth};
use crate::settings::SHORTEST_REFRESH;
use crate::store::{RecordKey, Revision, database};
use crate::trust::{CheckedCard, Fetched, Record, Target};
use crate::{Error, Trust, Unapproved, address};

#[derive(Debug)]
pub(super) struct Gate {
    pub(super) client: Client,
    name: String,
    target: Target,
    configured: Vec<SchemeAuth>,
    extensions: Vec<String>,
    is_enabled: bool,
    slot: RecordKey,
    view: Mutex<Option<Arc<CachedTrust>>>,
    /// When a call last failed to reach the card. It is locked while refreshing, so that calls share one download.
    unreachable_at: tokio::sync::Mutex<Option<Instant>>,
}

/// The result of checking one revision of the record, cached until that changes.
#[derive(Debug)]
struct CachedTrust {
    revision: Revision,
    status: Trust,
    /// When the card was downloaded, and how long that is good for.
    freshness: Option<(Timestamp, Duration)>,
    connection: Arc<OnceLock<Arc<Connection>>>,
}

/// A change to the record.
pub(super) enum Edit {
    Fetched(Box<Fetched>),
    /// Approves the card with this fingerprint.
    Approve(Option<String>),
    Revoke,
}

impl Gate {
    pub(super) fn new(
        client: Client,
        name: &str,
        target: Target,
        configured: Vec<SchemeAuth>,
        extensions: Vec<String>,
        is_enabled: bool,
    ) -> Self {
        Self {
            slot: client.store.slot(name),
            client,
            name: name.to_owned(),
            target,
            configured,
            extensions,
            is_enabled,
            view: Mutex::default(),
            unreachable_at: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn status(&self) -> Result<Trust, Error> {
        Ok(self.view()?.status.clone())
    }

    pub(super) async fn status_async(self: &Arc<Self>) -> Result<Trust, Error> {
        Ok(self.current_view().await?.status.clone())
    }

    pub(super) async fn refresh(self: &Arc<Self>) -> Result<Trust, Error> {
        self.check_enabled()?;
        let Client { settings, http, .. } = &self.client;
        let record = match self.client.store.as_database() {
            Some(shared) => database::read(shared, &self.name).await?.1,
            None => self.blocking(|this| this.client.store.record(&this.slot)).await?,
        };
        let discovery = Discovery {
            http,
            endpoint: &self.target.endpoint,
            credentials: &[],
            timeout: Duration::from_secs_f64(settings.request_timeout_secs),
            max_bytes: settings.max_card_bytes,
            previous: record.download_from(&self.target),
        };
        let mut download = discovery.download().await;
        if let Err(Error::CardProtected { .. }) = download {
            let credentials = explicit(&self.configured, &self.client.environment)
                .map_err(|reason| self.unmet(reason))?;
            if !credentials.is_empty() {
                download = Discovery { credentials: &credentials, ..discovery }.download().await;
            }
        }
        let download = match download {
            Err(error) if error.is_transient() => return Err(error),
            download => download,
        };
        let fetched = Fetched {
            endpoint: self.target.endpoint.clone(),
            at: Timestamp::now(),
            download: download.as_ref().ok().cloned(),
        };
        let status = self.change_async(Edit::Fetched(Box::new(fetched))).await?;
        let url = address::shown(&download?.url);
        match status.pending() {
            Some(Unapproved::Refused(source)) => Err(Error::Card { url, source: source.clone() }),
            _ => Ok(status),
        }
    }

    pub(super) fn change(&self, edit: &Edit) -> Result<Trust, Error> {
        self.client.store.update(&self.slot, |record| self.apply(edit, record))
    }

    pub(super) async fn change_async(self: &Arc<Self>, edit: Edit) -> Result<Trust, Error> {
        match self.client.store.as_database() {
            Some(shared) => {
                database::update(shared, &self.name, |record| self.apply(&edit, record)).await
            }
            None => self.blocking(move |this| this.change(&edit)).await,
        }
    }

    fn apply(&self, edit: &Edit, record: &mut Record) -> Result<Trust, Error> {
        match edit {
            Edit::Fetched(fetched) => record.fetched = Some(Fetched::clone(fetched)),
            Edit::Approve(reviewed) => {
                self.check_enabled()?;
                let current = self.evaluate(record);
                match &current.offered {
                    Some(offered) if current.fingerprint() == *reviewed => {
                        record.approved = Some(offered.approval.clone())
                    }
                    Some(_) => return Err(Error::ReviewOutdated),
                    None => return Err(Error::Pending(Box::new(current))),
                }
            }
            Edit::Revoke => (record.approved, record.revoked) = (None, true),
        }
        Ok(self.evaluate(record))
    }

    /// A connection to the agent, if it is approved at this moment and its requirements can be met.
    pub(super) async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>, Error> {
        self.check_enabled()?;
        let mut view = self.current_view().await?;
        if view.is_stale() {
            Box::pin(self.refresh_for_call()).await?;
            view = self.current_view().await?;
        }
        match (&view.status.offered, view.connection.get()) {
            (_, Some(connection)) if view.status.is_approved() => Ok(Arc::clone(connection)),
            (Some(offered), None) if view.status.is_approved() => {
                let connection = self.connect(offered)?;
                Ok(Arc::clone(view.connection.get_or_init(|| connection)))
            }
            _ => Err(Error::Pending(Box::new(view.status.clone()))),
        }
    }

    async fn refresh_for_call(self: &Arc<Self>) -> Result<(), Error> {
        let mut unreachable_at = self.unreachable_at.lock().await;
        if !self.current_view().await?.is_stale()
            || unreachable_at.is_some_and(|at| at.elapsed() < SHORTEST_REFRESH)
        {
            return Ok(());
        }
        match self.refresh().await {
            Err(error) if error.is_transient() => {
                tracing::warn!(agent = self.name, %error, "the card is out of reach, so the last one stays in force");
                *unreachable_at = Some(Instant::now());
                Ok(())
            }
            refreshed => refreshed.map(drop),
        }
    }

    fn connect(&self, offered: &Arc<CheckedCard>) -> Result<Arc<Connection>, Error> {
        let Client { settings, http, .. } = &self.client;
        let matcher = Matcher {
            card: &offered.card,
            interface: &offered.url,
            configured: &self.configured,
            client: &self.client,
        };
        let credentials = matcher.credentials(&offered.served_requirements);
        let credentials = credentials.map_err(|reason| self.unmet(reason))?;
        let (http, offered) = (http.clone(), Arc::clone(offered));
        Ok(Arc::new(Connection::new(http, settings, offered, credentials, &self.extensions)))
    }

    fn unmet(&self, reason: String) -> Error {
        Error::Credentials { agent: self.name.clone(), reason }
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let this = Arc::clone(self);
        self.client.store.blocking(move || work(&this)).await
    }

    async fn current_view(self: &Arc<Self>) -> Result<Arc<CachedTrust>, Error> {
        if let Some(shared) = self.client.store.as_database() {
            let text = shared.agent(&self.name).await.map_err(Error::Database)?;
            let revision = Revision::Text(text.clone());
            return match self.view_at(&revision) {
                Some(view) => Ok(view),
                None => Ok(self.view_of(revision, &database::parse(text.as_deref())?)),
            };
        }
        // The revision is read on the runtime, since one `stat` is far cheaper than a change of thread.
        match self.view_at(&self.client.store.revision(&self.slot)?) {
            Some(view) => Ok(view),
            None => Box::pin(self.blocking(Self::view)).await,
        }
    }

    fn view_at(&self, revision: &Revision) -> Option<Arc<CachedTrust>> {
        lock(&self.view).clone().filter(|view| view.revision == *revision)
    }

    fn view(&self) -> Result<Arc<CachedTrust>, Error> {
        // The revision is read first, so that a write in between is noticed next time.
        let revision = self.client.store.revision(&self.slot)?;
        if let Some(view) = self.view_at(&revision) {
            return Ok(view);
        }
        Ok(self.view_of(revision, &self.client.store.record(&self.slot)?))
    }

    fn view_of(&self, revision: Revision, record: &Record) -> Arc<CachedTrust> {
        let status = self.evaluate(record);
        // An agent that lost its approval to a bad deployment should regain it soon after the repair.
        let interval = Duration::from_secs_f64(self.client.settings.card_refresh_secs);
        let interval = if status.is_approved() { interval } else { interval.min(SHORTEST_REFRESH) };
        let is_refreshed = record.approved.is_some() && !interval.is_zero();
        let fetched = record.fetched_from(&self.target).filter(|_| is_refreshed);
        let mut kept = lock(&self.view);
        // Keeping the connection keeps its OAuth2 token.
        let unchanged = kept.as_ref().filter(|earlier| {
            earlier.status.interface() == status.interface()
                && earlier.status.card() == status.card()
        });
        let connection =
            unchanged.map(|earlier| Arc::clone(&earlier.connection)).unwrap_or_default();
        let freshness = fetched.map(|fetched| (fetched.at, interval));
        Arc::clone(kept.insert(Arc::new(CachedTrust { revision, status, freshness, connection })))
    }

    fn evaluate(&self, record: &Record) -> Trust {
        record.evaluate(&self.name, &self.target, self.client.keys.as_deref())
    }

    fn check_enabled(&self) -> Result<(), Error> {
        if self.is_enabled { Ok(()) } else { Err(Error::NotEnabled) }
    }
}

impl CachedTrust {
    fn is_stale(&self) -> bool {
        self.freshness.is_some_and(|(at, interval)| {
            Timestamp::now().duration_since(at).unsigned_abs() >= interval
        })
    }
}
