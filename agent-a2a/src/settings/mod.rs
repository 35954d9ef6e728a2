//! The settings in files: `[a2a]` in `agents.toml`, and `a2a:` in an agent file.

mod remote;
mod server;

use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_core::Faults;
use agent_core::settings::{positive_seconds, seconds, within};
use schemars::JsonSchema;
use serde::Deserialize;

pub use remote::{CredentialSettings, RemoteSettings};
pub use server::ServerSettings;

pub(crate) const SHORTEST_REFRESH: Duration = Duration::from_secs(60);
const YEAR_SECS: f64 = 365.0 * 86_400.0;

/// The `[a2a]` table: the settings for all of a project's remote agents, and for its server.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "A2aSettings")]
#[non_exhaustive]
pub struct Settings {
    /// Whether agents from files may call others, be served, or both.
    pub role: Role,
    /// How long a request may take, or a stream stay silent. A task may take longer.
    pub request_timeout_secs: f64,
    /// How long a task is followed outside a run. In a run, the run's deadline applies instead.
    pub task_timeout_secs: f64,
    /// How old a card may be before a call downloads it again: at least 60, or 0 for never.
    pub card_refresh_secs: f64,
    /// The largest card.
    pub max_card_bytes: usize,
    /// The largest result of one task, streamed or not.
    pub max_result_bytes: usize,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// A JWKS file. When set, a card needs a valid signature by one of its keys, and only what is signed is used.
    pub trusted_jwks: Option<PathBuf>,
    /// How agents are served.
    pub server: ServerSettings,
}

/// What a project does over A2A.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "A2aRole")]
pub enum Role {
    /// Nothing.
    #[default]
    Off,
    /// It calls remote agents.
    Consume,
    /// It serves its own.
    Expose,
    /// It does both.
    Both,
}

impl Role {
    /// Whether agents from files may be remote ones.
    pub fn consumes(self) -> bool {
        matches!(self, Self::Consume | Self::Both)
    }

    /// Whether agents from files may be served.
    pub fn exposes(self) -> bool {
        matches!(self, Self::Expose | Self::Both)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            role: Role::Off,
            request_timeout_secs: 30.0,
            task_timeout_secs: 3600.0,
            card_refresh_secs: 3600.0,
            max_card_bytes: 64 * 1024,
            max_result_bytes: 256 * 1024,
            ca_file: None,
            trusted_jwks: None,
            server: ServerSettings::default(),
        }
    }
}

impl Settings {
    /// Resolves relative paths against `folder`.
    #[must_use]
    pub fn relative_to(mut self, folder: &Path) -> Self {
        for path in self.ca_file.iter_mut().chain(&mut self.trusted_jwks) {
            *path = folder.join(&path);
        }
        self
    }

    /// Checks the values, and reports every wrong one. Unlike [`Client::new`](crate::Client::new), it reads no file.
    pub fn validate(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        faults
            .check("request_timeout_secs", positive_seconds(self.request_timeout_secs, YEAR_SECS));
        faults.check("task_timeout_secs", positive_seconds(self.task_timeout_secs, YEAR_SECS));
        if self.card_refresh_secs != 0.0 {
            let refresh =
                seconds(self.card_refresh_secs, SHORTEST_REFRESH.as_secs_f64()..=YEAR_SECS);
            faults.check(
                "card_refresh_secs",
                refresh.map_err(|range| format!("{range}, or 0 for never")),
            );
        }
        faults.check("max_card_bytes", within(self.max_card_bytes, 1..=usize::MAX));
        faults.check("max_result_bytes", within(self.max_result_bytes, 1..=usize::MAX));
        faults.nest("server", self.server.validate());
        faults.finish()
    }
}
