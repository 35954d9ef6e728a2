use std::sync::Arc;

use agent_core::http::Credential;
use agent_core::{Faults, Profile, Secret};

use super::gate::Gate;
use super::{Client, Key, Offer, RemoteAgent, Source, TokenOptions};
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
    offers: Vec<Offer>,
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
            offers: Vec::new(),
            token_options: TokenOptions::default(),
            may_be_anonymous: false,
            is_enabled: true,
        }
    }

    pub(super) fn enabled(self, is_enabled: bool) -> Self {
        Self { is_enabled, ..self }
    }

    /// What the agent is for. A parent's model reads this, and never the card.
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

    /// A token, for a bearer, OAuth2 or OpenID Connect scheme.
    pub fn bearer(self, token: impl Into<Secret>) -> Self {
        self.offer(None, Key::Bearer(given(token)))
    }

    /// A key, for the header, query parameter or cookie that the card names.
    pub fn api_key(self, key: impl Into<Secret>) -> Self {
        self.offer(None, Key::Api(given(key)))
    }

    /// A user name and password, for a basic scheme.
    pub fn basic(self, user: &str, password: impl Into<Secret>) -> Self {
        self.offer(None, Key::Basic(given(user), given(password)))
    }

    /// OAuth2 client credentials, for the scopes and the token URL or OpenID provider that the card names.
    pub fn oauth2(self, client_id: &str, client_secret: impl Into<Secret>) -> Self {
        self.offer(
            None,
            Key::Client(given(client_id), given(client_secret), TokenOptions::default()),
        )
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

    /// A secret for the card's scheme of this name, placed as that scheme says.
    pub fn secret(self, scheme: impl Into<String>, secret: impl Into<Secret>) -> Self {
        self.offer(Some(scheme.into()), Key::Any(given(secret)))
    }

    /// A credential that is always sent as it is, such as [your own provider's](Credential::provider).
    /// It is taken to meet whatever the others do not.
    pub fn credential(self, credential: Credential) -> Self {
        self.offer(None, Key::Placed(credential))
    }

    fn offer(mut self, scheme: Option<String>, key: Key) -> Self {
        self.offers.push(Offer { scheme, key });
        self
    }

    /// Reports every fault at once. It opens no connection and no file, and reads no environment variable.
    pub fn build(mut self) -> Result<RemoteAgent, Faults> {
        let mut faults = self.profile.validate().err().unwrap_or_default();
        if self.offers.is_empty() && !self.may_be_anonymous {
            faults.add(
                "credentials",
                "give one, such as `bearer(..)`, or say that there is none with `anonymous()`",
            );
        }
        let Some((target, offers)) =
            faults.nest("", self.settings.parse()).filter(|_| faults.is_empty())
        else {
            return Err(faults);
        };
        for offer in &mut self.offers {
            if let Key::Client(_, _, options) = &mut offer.key {
                options.clone_from(&self.token_options);
            }
        }
        self.offers.extend(offers);
        // The remote agent keeps the conversation, and gets only each new message.
        self.profile.reads_whole_history = false;
        let gate = Gate::new(
            self.client,
            &self.profile.key,
            target,
            self.offers,
            self.settings.extensions,
            self.is_enabled,
        );
        Ok(RemoteAgent { profile: Arc::new(self.profile), gate: Arc::new(gate) })
    }
}

fn given(secret: impl Into<Secret>) -> Source {
    Source::Given(secret.into())
}
