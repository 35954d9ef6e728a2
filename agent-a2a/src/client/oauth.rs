//! OAuth2 client credentials, at a token endpoint that the card names or that OpenID discovery finds.

use std::time::Duration;

use agent_core::http::{self, Credential, CredentialProvider, OAuth2, Request, Url};
use agent_core::{BoxError, Secret, async_trait};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::address;

const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

/// What a token request holds beside the client's id and secret.
#[derive(Clone, Debug, Default)]
pub(crate) struct TokenOptions {
    /// These replace the scopes that the card requires.
    pub(crate) scopes: Vec<String>,
    pub(crate) fields: Vec<(String, String)>,
    pub(crate) secret_in_body: bool,
}

/// A grant that lacks only its endpoint.
pub(super) struct Grant {
    pub(super) client_id: Secret,
    pub(super) client_secret: Secret,
    pub(super) options: TokenOptions,
}

impl Grant {
    pub(super) fn at(&self, token_url: Url, secret_in_body: bool) -> Credential {
        let mut grant = OAuth2::new(token_url, self.client_id.expose(), self.client_secret.clone())
            .scopes(&self.options.scopes);
        for (name, value) in &self.options.fields {
            grant = grant.parameter(name, value);
        }
        if secret_in_body || self.options.secret_in_body {
            grant = grant.secret_in_body();
        }
        Credential::oauth2(grant)
    }

    /// Finds the endpoint in this OpenID configuration, when the first token is needed.
    pub(super) fn discovered(
        self,
        document: Url,
        http: http::Client,
        timeout: Duration,
    ) -> Credential {
        let found = OnceCell::new();
        Credential::provider(Discovered { grant: self, document, http, timeout, found })
    }
}

struct Discovered {
    grant: Grant,
    document: Url,
    http: http::Client,
    timeout: Duration,
    found: OnceCell<Credential>,
}

impl Discovered {
    async fn discover(&self) -> Result<Credential, BoxError> {
        let request = Request::get(self.document.clone()).header("accept", "application/json");
        let response = self.http.send(&request.timeout(self.timeout)).await?;
        let document: Value = response.error_for_status().await?.json(MAX_DOCUMENT_BYTES).await?;
        let endpoint = document["token_endpoint"].as_str();
        let endpoint = endpoint.ok_or("the OpenID configuration has no `token_endpoint`")?;
        let endpoint = address::resolve(endpoint, &self.document)
            .map_err(|fault| format!("the `token_endpoint` of the OpenID configuration {fault}"))?;
        let methods = document["token_endpoint_auth_methods_supported"].as_array();
        let takes = |method: &str| methods.is_some_and(|all| all.iter().any(|it| it == method));
        Ok(self.grant.at(endpoint, takes("client_secret_post") && !takes("client_secret_basic")))
    }
}

#[async_trait]
impl CredentialProvider for Discovered {
    async fn credential(&self, _: &Url) -> Result<Credential, BoxError> {
        self.found.get_or_try_init(|| self.discover()).await.cloned()
    }
}
