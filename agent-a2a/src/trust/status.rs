use std::fmt;
use std::sync::Arc;

use agent_core::hash::sha256_hex;
use agent_core::http::Url;
use agent_core::terminal::OneLine;

use super::{Change, CheckedCard};
use crate::address;
use crate::card::{Card, CardError, canonical};
use crate::protocol::Version;

/// Whether a remote agent is approved, with its card.
///
/// Printing it shows all that a user should see before approving, and is safe for a terminal.
#[derive(Clone, Debug)]
pub struct Trust {
    pub(super) name: String,
    pub(super) endpoint: Url,
    pub(super) pending: Option<Unapproved>,
    pub(crate) offered: Option<Arc<CheckedCard>>,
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

    /// The state as a word: `approved` or `pending`.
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

    /// The SHA-256 hash, in hex, of the endpoint and card that an approval would cover.
    ///
    /// An application that ships with a reviewed agent compares this with the hash that it expects, and then approves.
    pub fn fingerprint(&self) -> Option<String> {
        Some(sha256_hex(&canonical(&self.offered.as_ref()?.approval.subject())))
    }

    /// One line: why the agent is pending, and what to do.
    pub(crate) fn remedy(&self) -> String {
        let name = &self.name;
        let review = format!("review it with `agents approve {name}`");
        let (reason, command) = match &self.pending {
            None => return format!("`{name}` is approved"),
            Some(Unapproved::NoCard) => {
                ("its card is not downloaded".into(), "download it with `agents refresh`")
            }
            Some(Unapproved::Refused(error)) => {
                (format!("its card is refused: {error}"), "then run `agents refresh`")
            }
            Some(Unapproved::NeverApproved) => ("it is not approved".into(), &*review),
            Some(Unapproved::Changed(changes)) => {
                let paths: Vec<_> = changes.iter().take(3).map(|change| &*change.path).collect();
                let more = if changes.len() > paths.len() { ", …" } else { "" };
                let paths = paths.join(", ") + more;
                (format!("its card or endpoint changed since it was approved ({paths})"), &*review)
            }
        };
        let mut line = format!("the remote agent `{name}` is pending: {reason}");
        let ours = address::origin(&self.endpoint);
        let theirs = self.interface().map(|(url, _)| address::origin(url));
        if let Some(theirs) = theirs.filter(|theirs| *theirs != ours) {
            line += &format!(", and its card at {ours} sends tasks and credentials to {theirs}");
        }
        format!("{}; {}", OneLine(line), OneLine(command))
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
        let Some(CheckedCard { card, url, version, .. }) = self.offered.as_deref() else {
            return Ok(());
        };
        let elsewhere =
            if url.origin() == self.endpoint.origin() { "" } else { ", NOT the endpoint's origin" };
        let (url, version) = (address::shown(url), version.as_str());
        row("calls go to", &format_args!("{url} (A2A {version}{elsewhere})"))?;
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
