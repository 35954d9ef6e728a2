//! Limits on where requests may go, against server-side request forgery (SSRF).

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// Networks that are not routed on the internet, as address and prefix length.
const RESERVED_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// Whether the URL names this machine: `localhost`, `127.0.0.0/8` or `::1`, but not `0.0.0.0`.
pub fn is_loopback(url: &Url) -> bool {
    match literal_address(url) {
        Some(address) => address.to_canonical().is_loopback(),
        None => matches!(url.host_str(), Some("localhost" | "localhost.")),
    }
}

fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// Which destinations a [`Client`](super::Client) may connect to.
///
/// It checks an address that is written in a URL, and the addresses that a name resolves to at the moment
/// of connecting, so DNS rebinding cannot get past it.
///
/// ```
/// use agent_core::http::AddressPolicy;
///
/// let policy = AddressPolicy::public().only_hosts(["*.shop.example"]);
/// assert!(!policy.permits([10, 0, 0, 7].into()));
/// ```
#[derive(Clone)]
pub struct AddressPolicy {
    permits: Arc<dyn Fn(IpAddr) -> bool + Send + Sync>,
    hosts: Option<Arc<[String]>>,
}

impl AddressPolicy {
    /// Permits internet addresses only: no loopback, private, link-local or reserved ones.
    pub fn public() -> Self {
        Self::new(|address| match address {
            IpAddr::V4(address) => is_public_v4(address),
            IpAddr::V6(address) => is_public_v6(address),
        })
    }

    /// Permits the addresses that the function accepts. IPv4-mapped ones reach it as IPv4.
    pub fn new(permits: impl Fn(IpAddr) -> bool + Send + Sync + 'static) -> Self {
        Self { permits: Arc::new(permits), hosts: None }
    }

    /// Also requires one of these hosts. `*.example.com` stands for any of its subdomains.
    #[must_use]
    pub fn only_hosts(mut self, hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let normalised = |host: &str| {
            let host = host.trim_end_matches('.');
            Host::parse(host).map_or_else(|_| host.to_owned(), |host| host.to_string())
        };
        self.hosts = Some(hosts.into_iter().map(|h| normalised(h.as_ref())).collect());
        self
    }

    /// Whether a connection to this address is allowed.
    pub fn permits(&self, address: IpAddr) -> bool {
        (self.permits)(address.to_canonical())
    }

    /// Whether the URL passes, as far as can be told without resolving its name.
    pub fn permits_url(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let names_host = |pattern: &String| match pattern.strip_prefix('*') {
            Some(suffix) => suffix.starts_with('.') && host.ends_with(suffix),
            None => pattern == host,
        };
        self.hosts.as_ref().is_none_or(|h| h.iter().any(names_host))
            && literal_address(url).is_none_or(|address| self.permits(address))
    }
}

impl fmt::Debug for AddressPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AddressPolicy").field("hosts", &self.hosts).finish_non_exhaustive()
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    RESERVED_V4.iter().all(|&(network, prefix)| {
        (address.to_bits() ^ u32::from_be_bytes(network)).leading_zeros() < prefix
    })
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(embedded(high, low))
        }
        // Protocol assignments (Teredo among them) and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// A name resolved only to addresses that the policy forbids.
#[derive(Debug, thiserror::Error)]
#[error("forbidden by the address policy")]
pub(super) struct Forbidden;

pub(super) struct GuardedResolver(pub(super) AddressPolicy);

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let permitted: Vec<_> = found.filter(|socket| policy.permits(socket.ip())).collect();
            if permitted.is_empty() {
                return Err(Forbidden.into());
            }
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}
