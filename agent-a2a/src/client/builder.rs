use std::sync::Arc;

use agent_core::http::Credential;
use agent_core::{Faults, Profile, Secret};

use super::canceller::TaskCanceller;
use super::gate::Gate;
use super::{Auth, Client, RemoteAgent, SchemeAuth, SecretSource, TokenOptions};
use crate::RemoteSettings;

/// Builds a [`RemoteAgent`]. Give it a credential, or call [`anonymous`](Self::anonymous).
///
/// Several credentials may be given. Those that meet one of the card's requirements are sent.
#[derive(Debug)]
#[must_use]
pub struct RemoteAgentBuilder {
    client: Client,
    profile: Profile,
    settings: RemoteSettings,
    configured: Vec<SchemeAuth>,
    token_options: TokenOptions,
    may_be_anonymous: bool,
    is_enabled: bool,
}

impl RemoteAgentBuilder {
    pub(super) fn new(client: Client, key: &str, settings: RemoteSettings) -> Self {
        Self {
            client,
            profile: Profile::new(key, ""),
            settings,
            configured: Vec::new(),
            token_options: TokenOptions::default(),
            may_be_anonymous: false,
            is_enabled: true,
        }
    }

    pub(super) fn enabled(self, is_enabled: bool) -> Self {
        Self { is_enabled, ..self }
    }

    /// Describes what the agent is for. A parent's model reads this, and never the card.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.profile.description = description.into();
        self
    }

    /// Replaces the whole profile, to set a name, a parent or a budget.
    pub fn profile(self, profile: Profile) -> Self {
        Self { profile, ..self }
    }

    /// Sends calls here, in place of the address in the card.
    pub fn interface_url(mut self, url: impl Into<String>) -> Self {
        self.settings.interface_url = Some(url.into());
        self
    }

    /// Switches on the protocol extension with this URI.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.settings.extensions.push(uri.into());
        self
    }

    /// Says that having no credential is intended.
    pub fn anonymous(self) -> Self {
        Self { may_be_anonymous: true, ..self }
    }

    /// Adds a token for a bearer, OAuth2 or OpenID Connect scheme.
    pub fn bearer(self, token: impl Into<Secret>) -> Self {
        self.add(None, Auth::Bearer(given(token)))
    }

    /// Adds an API key, which goes in the header, query parameter or cookie that the card names.
    pub fn api_key(self, key: impl Into<Secret>) -> Self {
        self.add(None, Auth::Api(given(key)))
    }

    /// Adds a user name and password for a basic scheme.
    pub fn basic(self, user: &str, password: impl Into<Secret>) -> Self {
        self.add(None, Auth::Basic(given(user), given(password)))
    }

    /// Adds OAuth2 client credentials. The card names the scopes, and the token URL or OpenID provider.
    pub fn oauth2(self, client_id: &str, client_secret: impl Into<Secret>) -> Self {
        let auth = Auth::Client(given(client_id), given(client_secret), TokenOptions::default());
        self.add(None, auth)
    }

    /// Asks for these scopes with [`oauth2`](Self::oauth2), in place of those that the card requires.
    pub fn oauth2_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.token_options.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Adds a form field, such as `audience`, to the token request of [`oauth2`](Self::oauth2).
    pub fn oauth2_field(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.token_options.fields.push((name.into(), value.into()));
        self
    }

    /// Adds a secret for the card's scheme of this name. It is sent as that scheme says.
    pub fn secret(self, scheme: impl Into<String>, secret: impl Into<Secret>) -> Self {
        self.add(Some(scheme.into()), Auth::Any(given(secret)))
    }

    /// Adds a credential that is always sent unchanged, such as [your own provider's](Credential::provider).
    /// It is assumed to satisfy any scheme that the other credentials do not.
    pub fn credential(self, credential: Credential) -> Self {
        self.add(None, Auth::Placed(credential))
    }

    fn add(mut self, scheme: Option<String>, auth: Auth) -> Self {
        self.configured.push(SchemeAuth { scheme, auth });
        self
    }

    /// Builds the agent. It opens no connection and no file, and reads no environment variable.
    ///
    /// # Errors
    ///
    /// Reports every wrong setting at once, and the lack of both a credential and [`anonymous`](Self::anonymous).
    pub fn build(mut self) -> Result<RemoteAgent, Faults> {
        let mut faults = self.profile.validate().err().unwrap_or_default();
        if self.configured.is_empty() && !self.may_be_anonymous {
            faults.add(
                "credentials",
                "give one, such as `bearer(..)`, or say that there is none with `anonymous()`",
            );
        }
        let Some((target, from_file)) =
            faults.nest("", self.settings.parse()).filter(|_| faults.is_empty())
        else {
            return Err(faults);
        };
        for credential in &mut self.configured {
            if let Auth::Client(_, _, options) = &mut credential.auth {
                options.clone_from(&self.token_options);
            }
        }
        self.configured.extend(from_file);
        // The remote agent keeps the conversation, and gets only each new message.
        self.profile.reads_whole_history = false;
        let Self { client, mut profile, configured, settings, is_enabled, .. } = self;
        let gate =
            Gate::new(client, &profile.key, target, configured, settings.extensions, is_enabled);
        let (agent, gate) = (Arc::clone(&profile.key), Arc::new(gate));
        profile.canceller = Some(Arc::new(TaskCanceller { agent, gate: Arc::clone(&gate) }));
        Ok(RemoteAgent { profile: Arc::new(profile), gate })
    }
}

fn given(secret: impl Into<Secret>) -> SecretSource {
    SecretSource::Given(secret.into())
}
