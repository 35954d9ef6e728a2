//! Declaring a WhatsApp template in Rust.

use std::sync::Arc;

use agent_core::Faults;
use agent_core::http::Client;
use agent_core::settings;
use serde_json::Value;

use super::message::Message;
use super::{
    ButtonKind, Compiled, TemplateBody, TemplateButton, TemplateHeader, WhatsAppSettings,
    WhatsAppTemplate,
};
use crate::limits;
use crate::request::{Approval, Parameters, Signature, Slot, UrlTemplate};

/// Builds a WhatsApp tool by filling in [`WhatsAppSettings`], which explains each setting. Use `From` to
/// start from loaded settings.
#[derive(Debug, Clone)]
#[must_use]
pub struct WhatsAppBuilder {
    settings: WhatsAppSettings,
    client: Client,
}

impl From<WhatsAppSettings> for WhatsAppBuilder {
    fn from(settings: WhatsAppSettings) -> Self {
        let client = Client::default();
        Self { settings, client }
    }
}

impl WhatsAppBuilder {
    crate::setters::http_setters!(timeout = "each attempt. The default is 30 s");

    /// Sets the description, which tells the model what the message says and when to send it.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.settings.description = description.into();
        self
    }

    /// Names the template at WhatsApp, if that differs from the tool's name.
    pub fn template(mut self, name: impl Into<String>) -> Self {
        self.settings.template = Some(name.into());
        self
    }

    /// Sets the recipient, `#{whatsapp_to}` by default.
    pub fn to(mut self, recipient: impl Into<String>) -> Self {
        self.settings.to = recipient.into();
        self
    }

    /// Declares `#{name}` as an argument that the model supplies, with this JSON Schema.
    pub fn parameter(mut self, name: impl Into<String>, schema: Value) -> Self {
        self.settings.parameters.insert(name.into(), schema);
        self
    }

    /// Fills the header.
    pub fn header(mut self, header: TemplateHeader) -> Self {
        self.settings.header = Some(header);
        self
    }

    /// Fills the body's `{{1}}`, `{{2}}` and so on.
    pub fn body(mut self, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.body = TemplateBody::Positional(values.into_iter().map(Into::into).collect());
        self
    }

    /// Fills the body's named parameters.
    pub fn named_body(
        mut self,
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let values = values.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.settings.body = TemplateBody::Named(values.collect());
        self
    }

    /// Fills the button at this place among all of the template's buttons, counted from 0.
    pub fn button(mut self, index: usize, kind: ButtonKind, value: impl Into<String>) -> Self {
        let (index, value) = (Some(index), value.into());
        self.settings.buttons.push(TemplateButton { kind, index, value });
        self
    }

    /// Sets the id of the sending number, `#{whatsapp_phone_number_id}` by default.
    pub fn phone_number_id(mut self, id: impl Into<String>) -> Self {
        self.settings.phone_number_id = id.into();
        self
    }

    /// Names the access token, `#{whatsapp_token}` by default.
    pub fn access_token(mut self, placeholder: impl Into<String>) -> Self {
        self.settings.access_token = placeholder.into();
        self
    }

    /// Sets where the Cloud API is.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.settings.base_url = url.into();
        self
    }

    /// Chooses the version of the Cloud API, such as `v25.0`.
    pub fn api_version(mut self, version: impl Into<String>) -> Self {
        self.settings.api_version = version.into();
        self
    }

    /// Checks each message and sends nothing.
    pub fn mock(mut self) -> Self {
        self.settings.mock = true;
        self
    }

    /// Sets how many times a send is retried, up to 10. It is retried only after a transient failure in which
    /// the message certainly did not go out.
    pub fn retries(mut self, retries: u32) -> Self {
        self.settings.retries = retries;
        self
    }

    /// Checks every setting. It opens no connection.
    ///
    /// # Errors
    ///
    /// Returns every fault, such as an invalid template name, or a token that is written out instead of
    /// named.
    pub fn build(self) -> Result<WhatsAppTemplate, Faults> {
        let compiled = crate::compile(|faults| self.compile(faults))?;
        Ok(WhatsAppTemplate(Arc::new(compiled)))
    }

    fn compile(self, faults: &mut Faults) -> Option<Compiled> {
        let settings = &self.settings;
        let mut parameters = Parameters::new(&settings.parameters, faults);
        let message = Message::new(settings, &mut parameters, faults);
        let approval = (settings.require_approval).then(|| Approval::new(&parameters));
        let url = endpoint(settings, &mut parameters, faults);
        let access_token =
            faults.check("access_token", parameters.reference(&settings.access_token));
        let signature =
            Signature::new(&settings.name, &settings.description, parameters, None, faults);
        let timeout = faults.check("timeout_secs", settings::timeout(settings.timeout_secs));
        Some(Compiled {
            retry: faults.check("retries", limits::retry(settings.retries))?,
            signature: signature?,
            message,
            url: url?,
            access_token: access_token?,
            allow_http: settings.allow_http,
            mock: settings.mock,
            approval,
            timeout: timeout?,
            client: self.client,
        })
    }
}

fn endpoint(
    settings: &WhatsAppSettings,
    parameters: &mut Parameters,
    faults: &mut Faults,
) -> Option<UrlTemplate> {
    let (version, id) = (&settings.api_version, settings.phone_number_id.trim());
    if !matches!(version.strip_prefix('v').map(str::parse::<f32>), Some(Ok(_))) {
        faults.add("api_version", "write it like `v25.0`");
    }
    let sender = faults.check("phone_number_id", parameters.template(id, Slot::Trusted))?;
    if sender.sole_name().is_none() && id.parse::<u64>().is_err() || id.starts_with('+') {
        faults.add(
            "phone_number_id",
            "must be the id that Meta gave the number, not the number itself",
        );
    }
    let base = settings.base_url.trim().trim_end_matches('/');
    faults.check("base_url", parameters.template(base, Slot::Trusted))?;
    faults
        .check("base_url", UrlTemplate::new(&format!("{base}/{version}/{id}/messages"), parameters))
}
