use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use agent_core::Faults;
use agent_core::env::EnvVar;
use agent_core::settings::{positive_seconds, seconds, within};
use schemars::JsonSchema;
use serde::Deserialize;

use super::YEAR_SECS;
use crate::address;

const MIB: usize = 1024 * 1024;

/// The `[a2a.server]` table. It is read without the `server` feature too, so that one file suits every build.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "A2aServerSettings")]
#[non_exhaustive]
pub struct ServerSettings {
    /// The address to listen on. Any but loopback needs `callers` or `allow_anonymous`.
    pub host: IpAddr,
    /// The URL that the card gives, when callers come through a proxy.
    pub public_url: Option<String>,
    /// For each caller's name, the environment variable that holds its bearer token.
    #[serde(deserialize_with = "super::remote::unquoted_map")]
    pub callers: BTreeMap<String, String>,
    /// Lets anybody call without a credential, from anywhere.
    pub allow_anonymous: bool,
    /// The tenant that callers belong to, whose shared memory they may read. By default, each caller is a tenant of its own.
    pub tenant: Option<String>,
    /// The agent's version, for the card.
    pub version: String,
    /// The media types of the files that it takes, such as `image/png` or `image/*`. Text and data are always taken.
    pub input_modes: Vec<String>,
    /// Whether the card has the fields of A2A 0.3 too, for callers that do not ask for 1.0. Clients of 0.3 need them.
    pub legacy_card_fields: bool,
    /// Whether a request's `traceparent` and `tracestate` are passed on to the webhooks, MCP servers and agents that its run calls.
    pub trace_context: bool,
    /// How long a connection may take to send a request's headers, or stay idle between requests.
    pub header_timeout_secs: f64,
    /// How long running tasks may go on once the server is told to stop.
    pub shutdown_grace_secs: f64,
    /// The largest request.
    pub max_body_bytes: usize,
    /// How many of one caller's tasks may run, or wait for their turn, on one replica.
    pub max_running_tasks: usize,
    /// How long after a replica has died another takes its tasks over. By default it is the runs' own lease, of 30 seconds.
    pub lease_secs: Option<f64>,
    /// Deletes a conversation, with its tasks and memories, once it has been idle for this long. By default, a database keeps everything.
    pub expire_after_secs: Option<f64>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        let documents = ["text/plain", "text/*", "application/json", "application/pdf"];
        let images = ["image/png", "image/jpeg", "image/gif", "image/webp"];
        Self {
            host: Ipv4Addr::LOCALHOST.into(),
            public_url: None,
            callers: BTreeMap::new(),
            allow_anonymous: false,
            tenant: None,
            version: "1.0.0".into(),
            input_modes: documents.into_iter().chain(images).map(String::from).collect(),
            legacy_card_fields: true,
            trace_context: false,
            header_timeout_secs: 30.0,
            shutdown_grace_secs: 20.0,
            max_body_bytes: 8 * MIB,
            max_running_tasks: 64,
            lease_secs: None,
            expire_after_secs: None,
        }
    }
}

impl ServerSettings {
    /// Checks the values, and reports every wrong one. It reads no environment variable.
    pub fn validate(&self) -> Result<(), Faults> {
        let mut faults = Faults::default();
        faults.check("max_body_bytes", within(self.max_body_bytes, 1..=usize::MAX));
        faults.check("max_running_tasks", within(self.max_running_tasks, 1..=usize::MAX));
        faults.check("header_timeout_secs", positive_seconds(self.header_timeout_secs, YEAR_SECS));
        faults.check("shutdown_grace_secs", seconds(self.shutdown_grace_secs, 0.0..=YEAR_SECS));
        if let Some(secs) = self.lease_secs {
            faults.check("lease_secs", seconds(secs, 0.1..=YEAR_SECS));
        }
        if let Some(secs) = self.expire_after_secs {
            faults.check("expire_after_secs", positive_seconds(secs, 100.0 * YEAR_SECS));
        }
        if let Some(url) = &self.public_url {
            faults.check("public_url", address::parse(url));
        }
        for (name, variable) in &self.callers {
            faults.check(format!("callers.{name}"), EnvVar::new(variable));
        }
        if self.input_modes.iter().any(|mode| !mode.contains('/')) {
            faults.add("input_modes", "must be media types, such as `image/png`");
        }
        faults.finish()
    }
}

// A variable's name may be a token, written there by mistake.
impl fmt::Debug for ServerSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerSettings")
            .field("host", &self.host)
            .field("callers", &self.callers.keys())
            .field("allow_anonymous", &self.allow_anonymous)
            .finish_non_exhaustive()
    }
}
