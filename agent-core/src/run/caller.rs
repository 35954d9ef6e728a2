//! What the application brings to a run.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::{Identity, Secret, Variables};

/// The user that a run is for, together with their variables, secrets and your own typed values. An
/// [`Identity`] converts into it.
///
/// ```
/// # struct Pool;
/// let caller = agent_core::Caller::new("acme", "user-17")
///     .thread("ticket-4021")
///     .variable("shop", "berlin")
///     .secret("access_token", "t0ps3cret")
///     .value(Pool);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Caller {
    pub(super) identity: Identity,
    pub(super) thread: Option<String>,
    pub(super) variables: Variables,
    pub(super) values: Vec<Arc<dyn Any + Send + Sync>>,
    pub(super) trace: Option<TraceHeaders>,
}

#[derive(Clone)]
pub(super) struct TraceHeaders(pub(super) Arc<dyn Fn() -> Vec<(String, String)> + Send + Sync>);

impl fmt::Debug for TraceHeaders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TraceHeaders")
    }
}

impl Caller {
    /// Creates a caller for one user of one tenant.
    pub fn new(tenant: impl Into<String>, user: impl Into<String>) -> Self {
        Identity::new(tenant, user).into()
    }

    /// Creates a caller for a program that has only one user.
    pub fn local() -> Self {
        Identity::local().into()
    }

    /// Changes the user. The tenant, variables and values stay the same.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.identity = self.identity.with_user(user);
        self
    }

    /// Names the conversation. If you give no name, the run uses the one in its history, or makes
    /// one up.
    ///
    /// Naming a conversation does not save it. To continue it, give the run a
    /// [store](crate::Run::store) or a [history](crate::Run::history).
    pub fn thread(mut self, thread: impl Into<String>) -> Self {
        self.thread = Some(thread.into());
        self
    }

    /// Sets a variable for `#{name}`.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.variables.set(name, value);
        self
    }

    /// Sets a secret for `#{name}` in a tool. It is masked wherever it is echoed.
    pub fn secret(mut self, name: impl Into<String>, secret: impl Into<Secret>) -> Self {
        self.variables.set_secret(name, secret);
        self
    }

    /// Adds a value that tools find by its type, with [`Context::value`](crate::Context::value).
    pub fn value<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.values.retain(|earlier| !(**earlier).is::<T>());
        self.values.push(Arc::new(value));
        self
    }

    /// Sets a function whose headers, such as `traceparent`, are sent to webhooks, MCP servers and
    /// remote agents.
    ///
    /// The function is called inside the span of each request, so it can inject the current
    /// context.
    pub fn trace_headers(
        mut self,
        headers: impl Fn() -> Vec<(String, String)> + Send + Sync + 'static,
    ) -> Self {
        self.trace = Some(TraceHeaders(Arc::new(headers)));
        self
    }

    /// The tenant and the user.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }
}

impl From<Identity> for Caller {
    fn from(identity: Identity) -> Self {
        Self {
            identity,
            thread: None,
            variables: Variables::default(),
            values: Vec::new(),
            trace: None,
        }
    }
}
