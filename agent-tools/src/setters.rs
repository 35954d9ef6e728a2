//! The methods that the webhook, OpenAPI, WhatsApp and MCP builders share.

/// Defines them in the `impl` of a builder that has the fields `settings` and `client`.
macro_rules! http_setters {
    (timeout = $limited:literal) => {
        /// Allows secrets to be sent over plain HTTP to another machine.
        pub fn allow_http(mut self) -> Self {
            self.settings.allow_http = true;
            self
        }

        /// Pauses the run before each call, until the caller approves it.
        pub fn require_approval(mut self) -> Self {
            self.settings.require_approval = true;
            self
        }

        #[doc = concat!("Sets the time limit for ", $limited, ".")]
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.settings.timeout_secs = timeout.as_secs_f64().into();
            self
        }

        /// Sends HTTP requests through this client, such as one with an address policy.
        pub fn client(mut self, client: impl Into<agent_core::http::Client>) -> Self {
            self.client = client.into();
            self
        }
    };
}

pub(crate) use http_setters;
