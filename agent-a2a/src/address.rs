//! Which URLs may be called.

use agent_core::http::{Url, is_loopback};

/// Says what is wrong with calling `url`. `named_by` is the server that sent us there, if one did.
pub(crate) fn check(url: &Url, named_by: Option<&Url>) -> Result<(), &'static str> {
    if !(url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)) {
        Err("must use HTTPS (plain HTTP is only for localhost, 127.0.0.1 and [::1])")
    } else if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        Err("is an address to listen on, not one to call")
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("must not hold a user name or password")
    } else if is_loopback(url) && named_by.is_some_and(|server| !is_loopback(server)) {
        Err("is on this machine, and the agent is not")
    } else {
        Ok(())
    }
}

/// Parses and checks a URL that the user wrote.
pub(crate) fn parse(text: &str) -> Result<Url, &'static str> {
    let url =
        Url::parse(text.trim()).map_err(|_| "must be a URL, such as https://agents.example")?;
    check(&url, None).map(|()| url)
}

/// Reads and checks a URL that a server wrote, which may be a path on that server.
pub(crate) fn resolve(text: &str, server: &Url) -> Result<Url, &'static str> {
    let text = text.trim();
    if text.contains(['{', '}', '<', '>']) || text.starts_with('$') {
        return Err("has a placeholder that was never filled in");
    }
    // Anything else, such as a host without its scheme, would be taken for a path.
    let url = if text.starts_with(['/', '.']) { server.join(text) } else { Url::parse(text) };
    let url = url.map_err(|_| "is not a URL")?;
    check(&url, Some(server)).map(|()| url)
}

/// The URL without its query, which may hold a key.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", origin(url), url.path())
}

pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}
