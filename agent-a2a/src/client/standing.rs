//! One agent's trust, kept in step with the store. The only way to a [`Connection`] leads through here.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use agent_core::http::Retryable;
use jiff::Timestamp;
use tokio::time::Instant;

use super::connection::Connection;
use super::credentials::Matcher;
use super::discovery::Discovery;
use super::{Client, Offer};
use crate::settings::SHORTEST_REFRESH;
use crate::store::{Slot, Stamp};
use crate::trust::{Fetched, Offered, Record, Target};
use crate::{Error, Trust, Unapproved, address, lock};

#[derive(Debug)]
pub(super) struct Standing {
    pub(super) client: Client,
    name: String,
    target: Target,
    offers: Vec<Offer>,
    extensions: Vec<String>,
    is_enabled: bool,
    slot: Slot,
    view: Mutex<Option<Arc<View>>>,
    /// When a call last found the card out of reach. Held while refreshing, so that calls share one download.
    unreachable_at: tokio::sync::Mutex<Option<Instant>>,
}

/// What one version of the record means.
#[derive(Debug)]
struct View {
    stamp: Stamp,
    status: Trust,
    /// When the card was downloaded, and how long that is good for.
    freshness: Option<(Timestamp, Duration)>,
    connection: Arc<OnceLock<Arc<Connection>>>,
}

impl Standing {
    pub(super) fn new(
        client: Client,
        name: &str,
        target: Target,
        offers: Vec<Offer>,
        extensions: Vec<String>,
        is_enabled: bool,
    ) -> Self {
        Self {
            slot: client.store.slot(name),
            client,
            name: name.to_owned(),
            target,
            offers,
            extensions,
            is_enabled,
            view: Mutex::default(),
            unreachable_at: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn status(&self) -> Result<Trust, Error> {
        Ok(self.view()?.status.clone())
    }

    pub(super) async fn refresh(self: &Arc<Self>) -> Result<Trust, Error> {
        self.check_enabled()?;
        let Client { settings, http, .. } = &self.client;
        let record = self.aside(|this| this.client.store.record(&this.slot)).await?;
        let discovery = Discovery {
            http,
            timeout: Duration::from_secs_f64(settings.request_timeout_secs),
            max_bytes: settings.max_card_bytes,
            previous: record
                .fetched_from(&self.target)
                .and_then(|fetched| fetched.download.as_ref()),
        };
        let download = match discovery.download(&self.target.endpoint).await {
            Err(error) if error.is_transient() => return Err(error),
            download => download,
        };
        let fetched = Fetched {
            endpoint: self.target.endpoint.clone(),
            at: Timestamp::now(),
            download: download.as_ref().ok().cloned(),
        };
        let status =
            self.aside(|this| this.change(|record| record.fetched = Some(fetched))).await?;
        let url = address::shown(&download?.url);
        match status.pending() {
            Some(Unapproved::Refused(source)) => Err(Error::Card { url, source: source.clone() }),
            _ => Ok(status),
        }
    }

    pub(super) fn approve(&self, reviewed: &Trust) -> Result<Trust, Error> {
        self.check_enabled()?;
        self.client.store.update(&self.slot, |record| {
            let current = self.judge(record);
            match &current.offered {
                Some(offered) if current.fingerprint() == reviewed.fingerprint() => {
                    record.approved = Some(offered.approval.clone());
                    Ok(self.judge(record))
                }
                Some(_) => Err(Error::ReviewOutdated),
                None => Err(Error::Pending(Box::new(current))),
            }
        })
    }

    pub(super) fn revoke(&self) -> Result<Trust, Error> {
        self.change(|record| record.approved = None)
    }

    /// The way to the agent, if it is approved at this moment and its requirements can be met.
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

    fn connect(&self, offered: &Arc<Offered>) -> Result<Arc<Connection>, Error> {
        let Client { settings, http, environment, .. } = &self.client;
        let matcher = Matcher {
            card: &offered.card,
            interface: &offered.url,
            offers: &self.offers,
            environment,
        };
        let credentials = matcher.credentials(&offered.served_requirements);
        let credentials = credentials
            .map_err(|reason| Error::Credentials { agent: self.name.clone(), reason })?;
        Ok(Arc::new(Connection::new(
            http.clone(),
            settings,
            Arc::clone(offered),
            credentials,
            &self.extensions,
        )))
    }

    async fn aside<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let this = Arc::clone(self);
        self.client.store.aside(move || work(&this)).await
    }

    /// Only the stamp is taken on the runtime: it is one `stat`, far cheaper than a change of thread.
    async fn current_view(self: &Arc<Self>) -> Result<Arc<View>, Error> {
        match self.view_at(self.client.store.stamp(&self.slot)?) {
            Some(view) => Ok(view),
            None => Box::pin(self.aside(Self::view)).await,
        }
    }

    fn view_at(&self, stamp: Stamp) -> Option<Arc<View>> {
        lock(&self.view).clone().filter(|view| view.stamp == stamp)
    }

    fn view(&self) -> Result<Arc<View>, Error> {
        // Stamped before reading, so that a write in between is noticed next time.
        let stamp = self.client.store.stamp(&self.slot)?;
        if let Some(view) = self.view_at(stamp) {
            return Ok(view);
        }
        let record = self.client.store.record(&self.slot)?;
        let status = self.judge(&record);
        // An agent that lost its approval to a bad deployment should regain it soon after the repair.
        let interval = Duration::from_secs_f64(self.client.settings.card_refresh_secs);
        let interval = if status.is_approved() { interval } else { interval.min(SHORTEST_REFRESH) };
        let fetched = record
            .fetched_from(&self.target)
            .filter(|_| record.approved.is_some() && !interval.is_zero());
        let mut kept = lock(&self.view);
        // Keeping the connection keeps its OAuth2 token.
        let unchanged = kept.as_ref().filter(|earlier| {
            earlier.status.interface() == status.interface()
                && earlier.status.card() == status.card()
        });
        let connection =
            unchanged.map(|earlier| Arc::clone(&earlier.connection)).unwrap_or_default();
        let view = View {
            stamp,
            status,
            freshness: fetched.map(|fetched| (fetched.at, interval)),
            connection,
        };
        Ok(Arc::clone(kept.insert(Arc::new(view))))
    }

    fn change(&self, change: impl FnOnce(&mut Record)) -> Result<Trust, Error> {
        self.client.store.update(&self.slot, |record| {
            change(record);
            Ok(self.judge(record))
        })
    }

    fn judge(&self, record: &Record) -> Trust {
        record.judge(&self.name, &self.target, self.client.keys.as_deref())
    }

    fn check_enabled(&self) -> Result<(), Error> {
        if self.is_enabled { Ok(()) } else { Err(Error::NotEnabled) }
    }
}

impl View {
    fn is_stale(&self) -> bool {
        self.freshness.is_some_and(|(at, interval)| {
            Timestamp::now().duration_since(at).unsigned_abs() >= interval
        })
    }
}
