//! The reqwest clients behind a [`Client`](super::Client), each built when first needed.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::{Certificate, redirect};
use tokio::runtime;
use url::Url;

use super::address::{AddressPolicy, GuardedResolver, is_loopback};
use crate::sync::lock;

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
/// Nothing reports the end of a runtime, so the oldest pools are dropped beyond this many.
const MAX_POOLS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Route {
    /// Needs no certificates, so it works on a machine that has none.
    DirectPlain,
    DirectTls,
    /// Through the environment's proxy, if it names one.
    Environment,
}

/// Connection pools, separate for each runtime. A connection is driven by the runtime that opened it, so a
/// shared one would fail in mid-request when that runtime ends, as happens in tests.
#[derive(Debug)]
pub(super) struct Pools {
    pub(super) connect_timeout: Duration,
    pub(super) extra_roots: Vec<Certificate>,
    pub(super) policy: Option<AddressPolicy>,
    pub(super) built: Mutex<VecDeque<(PoolKey, reqwest::Client)>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct PoolKey(Option<runtime::Id>, Route);

impl Pools {
    pub(super) fn for_url(&self, url: &Url) -> reqwest::Result<reqwest::Client> {
        let route = self.route(url);
        let runtime = runtime::Handle::try_current().ok();
        let key = PoolKey(runtime.map(|runtime| runtime.id()), route);
        let mut built = lock(&self.built);
        if let Some((_, client)) = built.iter().rfind(|(known, _)| *known == key) {
            return Ok(client.clone());
        }
        let client = self.build(route)?;
        if built.len() == MAX_POOLS {
            built.pop_front();
        }
        built.push_back((key, client.clone()));
        Ok(client)
    }

    /// A proxy would resolve names out of the policy's sight, and its loopback is not ours.
    fn route(&self, url: &Url) -> Route {
        match (self.policy.is_some() || is_loopback(url), url.scheme()) {
            (false, _) => Route::Environment,
            (true, "http") => Route::DirectPlain,
            (true, _) => Route::DirectTls,
        }
    }

    fn build(&self, route: Route) -> reqwest::Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .connect_timeout(self.connect_timeout)
            .redirect(redirect::Policy::none())
            .referer(false);
        let builder = match route {
            Route::DirectPlain => builder.no_proxy().tls_certs_only([]),
            Route::DirectTls => builder.no_proxy().tls_certs_merge(self.extra_roots.clone()),
            Route::Environment => builder.tls_certs_merge(self.extra_roots.clone()),
        };
        match &self.policy {
            Some(policy) => builder.dns_resolver(GuardedResolver(policy.clone())),
            None => builder,
        }
        .build()
    }
}
