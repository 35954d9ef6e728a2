use std::fmt;
use std::sync::Arc;

use agent_core::http::Url;
use agent_core::terminal::OneLine;

use super::{Change, Offered};
use crate::card::{Card, CardError, Style, canonical};
use crate::protocol::Version;
use crate::{address, store};

/// Where a remote agent stands. Printing it gives all that a user should see before approving, safe for a terminal.
#[derive(Clone, Debug)]
pub struct Trust {
    pub(super) name: String,
    pub(super) endpoint: Url,
    pub(super) pending: Option<Unapproved>,
    pub(crate) offered: Option<Arc<Offered>>,
}

/// Why an agent is not approved.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Unapproved {
    /// Its card is not downloaded.
    NoCard,
    /// Its card cannot be used.
    Refused(CardError),
    /// It was never approved, or the approval was revoked.
    NeverApproved,
    /// Its endpoint or card is not the one that was approved.
    Changed(Vec<Change>),
}

impl Trust {
    /// Whether the agent may be called.
    pub fn is_approved(&self) -> bool {
        self.pending.is_none()
    }

    /// `approved` or `pending`.
    pub fn state(&self) -> &'static str {
        if self.is_approved() { "approved" } else { "pending" }
    }

    /// Why the agent is pending, if it is.
    pub fn pending(&self) -> Option<&Unapproved> {
        self.pending.as_ref()
    }

    /// The last card that was downloaded, unless it was refused.
    pub fn card(&self) -> Option<&Card> {
        self.offered.as_ref().map(|offered| &offered.card)
    }

    /// Where tasks and credentials go once the agent is approved, and in which version.
    pub fn interface(&self) -> Option<(&Url, Version)> {
        self.offered.as_ref().map(|offered| (&offered.url, offered.version))
    }

    /// The SHA-256, in hex, of all that an approval is tied to. An application that ships with a reviewed agent
    /// compares it with the one that it expects, and then approves.
    pub fn fingerprint(&self) -> Option<String> {
        Some(store::sha256(&canonical(&self.offered.as_ref()?.approval.subject(), Style::Jcs)))
    }

    /// One line: why the agent is pending, and what to do.
    pub(crate) fn remedy(&self) -> String {
        let name = &self.name;
        let (reason, command) = match &self.pending {
            None => return format!("`{name}` is approved"),
            Some(Unapproved::NoCard) => {
                ("its card is not downloaded".into(), "download it with `agents refresh`".into())
            }
            Some(Unapproved::Refused(error)) => {
                (format!("its card is refused: {error}"), "then run `agents refresh`".into())
            }
            Some(Unapproved::NeverApproved) => {
                ("it is not approved".into(), format!("review it with `agents approve {name}`"))
            }
            Some(Unapproved::Changed(changes)) => {
                let paths: Vec<_> =
                    changes.iter().take(3).map(|change| change.path.as_str()).collect();
                let more = if changes.len() > paths.len() { ", …" } else { "" };
                let reason = format!(
                    "its card or endpoint changed since it was approved ({}{more})",
                    paths.join(", ")
                );
                (reason, format!("review it with `agents approve {name}`"))
            }
        };
        let elsewhere = self
            .interface()
            .filter(|(url, _)| url.origin() != self.endpoint.origin())
            .map(|(url, _)| {
                format!(
                    ", and its card at {} sends tasks and credentials to {}",
                    address::origin(&self.endpoint),
                    address::origin(url)
                )
            });
        OneLine(format!(
            "the remote agent `{name}` is pending: {reason}{}; {command}",
            elsewhere.unwrap_or_default()
        ))
        .to_string()
    }
}

impl fmt::Display for Unapproved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCard => f.write_str("card not downloaded"),
            Self::Refused(error) => write!(f, "card refused: {}", OneLine(error)),
            Self::NeverApproved => f.write_str("not approved"),
            Self::Changed(_) => f.write_str("card or endpoint changed"),
        }
    }
}

impl fmt::Display for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", OneLine(&self.name), self.state())?;
        if let Some(pending) = &self.pending {
            write!(f, " ({pending})")?;
        }
        let mut row =
            |label: &str, value: &dyn fmt::Display| write!(f, "\n  {label:<12}{}", OneLine(value));
        row("endpoint", &address::shown(&self.endpoint))?;
        let Some(Offered { card, url, version, .. }) = self.offered.as_deref() else {
            return Ok(());
        };
        let elsewhere =
            if url.origin() == self.endpoint.origin() { "" } else { ", NOT the endpoint's origin" };
        row(
            "calls go to",
            &format_args!("{} (A2A {}{elsewhere})", address::shown(url), version.as_str()),
        )?;
        row("card", &format_args!("{} {}", card.name, card.version))?;
        row("description", &card.description)?;
        if let Some(organization) = &card.organization {
            row("provider", organization)?;
        }
        match &card.signed_by {
            Some(key) => row("signature", &format_args!("good, by the trusted key {key:?}"))?,
            None => row("signature", &"not checked (no `trusted_jwks`)")?,
        }
        for (name, scheme) in &card.security_schemes {
            row("scheme", &format_args!("{name}: {scheme}"))?;
        }
        for uri in &card.required_extensions {
            row("requires", uri)?;
        }
        for skill in &card.skills {
            row("skill", &format_args!("{}: {}", skill.name, skill.description))?;
        }
        match &self.pending {
            Some(Unapproved::Changed(changes)) => {
                changes.iter().try_for_each(|change| row("changed", change))
            }
            _ => Ok(()),
        }
    }
}
