//! Whether an agent may be called: what it served, what the user approved, and the difference.

mod difference;
mod status;

use std::sync::Arc;

use agent_core::http::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use difference::Change;
pub use status::{Trust, Unapproved};

use crate::address;
use crate::card::{Binding, Card, CardError, Document, Requirement, TrustedKeys};
use crate::protocol::Version;

/// What is stored about one agent. A card is kept as the text that was served, and is checked again when read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) fetched: Option<Fetched>,
    pub(crate) approved: Option<Approval>,
    /// Whether the agent has ever been revoked here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) revoked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fetched {
    pub(crate) endpoint: Url,
    pub(crate) at: jiff::Timestamp,
    /// It is `None` if the endpoint answered with something other than a card.
    pub(crate) download: Option<Download>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Download {
    pub(crate) url: Url,
    pub(crate) etag: Option<String>,
    pub(crate) last_modified: Option<String>,
    pub(crate) card: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) target: Target,
    card: String,
}

/// Where the user says that an agent is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) endpoint: Url,
    pub(crate) interface_url: Option<Url>,
}

/// A card that passed every check, and where calls would go.
#[derive(Debug)]
pub(crate) struct CheckedCard {
    pub(crate) card: Card,
    pub(crate) url: Url,
    pub(crate) binding: Binding,
    pub(crate) version: Version,
    pub(crate) tenant: Option<String>,
    pub(crate) served_requirements: Vec<Requirement>,
    /// What approving it would store.
    pub(crate) approval: Approval,
}

impl Record {
    /// Takes what this record lacks from one that another store kept. That never undoes a revocation.
    pub(crate) fn adopt(&mut self, other: &Self) {
        if self.fetched.is_none() {
            self.fetched.clone_from(&other.fetched);
        }
        if self.approved.is_none() && !self.revoked {
            self.approved.clone_from(&other.approved);
        }
    }

    /// The last answer of this endpoint. One from an earlier endpoint does not count.
    pub(crate) fn fetched_from(&self, target: &Target) -> Option<&Fetched> {
        self.fetched.as_ref().filter(|fetched| fetched.endpoint == target.endpoint)
    }

    pub(crate) fn download_from(&self, target: &Target) -> Option<&Download> {
        self.fetched_from(target)?.download.as_ref()
    }

    pub(crate) fn evaluate(
        &self,
        name: &str,
        target: &Target,
        keys: Option<&TrustedKeys>,
    ) -> Trust {
        let checked = self.download_from(target).map(|it| CheckedCard::check(it, target, keys));
        let (pending, offered) = match checked {
            None => (Some(Unapproved::NoCard), None),
            Some(Err(error)) => (Some(Unapproved::Refused(error)), None),
            Some(Ok(offered)) => (self.unapproved(&offered.approval), Some(Arc::new(offered))),
        };
        Trust { name: name.to_owned(), endpoint: target.endpoint.clone(), pending, offered }
    }

    fn unapproved(&self, current: &Approval) -> Option<Unapproved> {
        let Some(approved) = &self.approved else {
            return Some(Unapproved::NeverApproved);
        };
        let changes = difference::between(&approved.subject(), &current.subject());
        (!changes.is_empty()).then_some(Unapproved::Changed(changes))
    }
}

impl Approval {
    /// Everything that the approval is tied to.
    fn subject(&self) -> Value {
        let card = Document::parse(&self.card).map(|document| document.content).unwrap_or_default();
        json!({"endpoint": self.target.endpoint, "interface_url": self.target.interface_url, "card": card})
    }
}

impl CheckedCard {
    fn check(
        download: &Download,
        target: &Target,
        keys: Option<&TrustedKeys>,
    ) -> Result<Self, CardError> {
        let document = Document::parse(&download.card)?;
        let card = document.card(keys)?;
        let (interface, binding, version) = card.usable_interface()?;
        let resolve = |text: &str| {
            address::resolve(text, &target.endpoint)
                .map_err(|fault| CardError::UnsafeInterface { url: text.to_owned(), fault })
        };
        let url = match &target.interface_url {
            Some(url) => url.clone(),
            None => {
                // A gRPC address has no scheme to judge, and is never called.
                let has_http_scheme = |url: &&String| {
                    Url::parse(url).is_ok_and(|url| url.scheme().starts_with("http"))
                };
                let urls = card.interfaces.iter().map(|interface| &interface.url);
                urls.filter(has_http_scheme).try_for_each(|url| resolve(url).map(drop))?;
                resolve(&interface.url)?
            }
        };
        Ok(Self {
            url,
            binding,
            version,
            tenant: interface.tenant.clone(),
            served_requirements: document.requirements(),
            approval: Approval { target: target.clone(), card: download.card.clone() },
            card,
        })
    }
}
