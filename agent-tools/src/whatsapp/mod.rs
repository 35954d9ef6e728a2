//! Approved WhatsApp templates that a model can send, through the Cloud API.

mod builder;
mod codes;
mod message;
mod outcome;
mod pending;
mod settings;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_core::http::{Client, Credential, Request, Retry};
use agent_core::template::Template;
use agent_core::{Context, Tool, ToolDefinition, ToolResult, async_trait};
use serde_json::Value;

pub use self::builder::WhatsAppBuilder;
pub use self::settings::{
    ButtonKind, TemplateBody, TemplateButton, TemplateHeader, TemplateMedia, WhatsAppSettings,
};

use self::message::Message;
use self::pending::PendingSend;
use crate::CallError;
use crate::request::{
    Approval, MASK, Signature, UrlTemplate, Values, redactor_for, require_encryption,
};

/// A tool that sends one WhatsApp template. Cheap to clone.
///
/// By default the run gives the recipient as `whatsapp_to`, and the run or the project gives
/// `whatsapp_phone_number_id` and the secret `whatsapp_token`.
///
/// ```
/// use agent_tools::WhatsAppTemplate;
/// use serde_json::json;
///
/// let confirmation = WhatsAppTemplate::builder("order-confirmation", "en_US")
///     .description("Confirms an order to the customer.")
///     .parameter("order_id", json!({ "type": "string" }))
///     .body(["#{customer_name}", "#{order_id}"])
///     .build()?;
/// # Ok::<(), agent_core::Faults>(())
/// ```
#[derive(Clone)]
pub struct WhatsAppTemplate(Arc<Compiled>);

struct Compiled {
    signature: Signature,
    message: Message,
    url: UrlTemplate,
    access_token: Template,
    allow_http: bool,
    mock: bool,
    approval: Option<Approval>,
    timeout: Duration,
    retry: Retry,
    client: Client,
}

impl WhatsAppTemplate {
    /// Starts a template with the tool's name and a language such as `en_US`.
    pub fn builder(name: impl Into<String>, language: impl Into<String>) -> WhatsAppBuilder {
        WhatsAppSettings::new(name, language).into()
    }
}

impl Compiled {
    fn request(&self, message: &Value, mut values: Values<'_>) -> Result<Request, CallError> {
        let url = self.url.render(&mut values)?;
        require_encryption(&url, self.allow_http)?;
        let token = Credential::bearer(values.text(&self.access_token, "")?);
        let request =
            Request::post(url).json(message).credential(token).timeout(self.timeout).no_redirects();
        Ok(values.secrets.into_iter().fold(request, Request::conceal))
    }

    /// The request as text, with its secrets masked.
    fn show(
        &self,
        message: &Value,
        values: &mut Values<'_>,
        context: &Context,
    ) -> Result<String, CallError> {
        let url = match self.url.render(values) {
            // A mock needs no account.
            Err(CallError::Variable(_)) if self.mock => "(mock)".into(),
            url => String::from(url?),
        };
        let headers = format!("content-type: application/json\nauthorization: Bearer {MASK}");
        let shown = format!("POST {url}\n{headers}\n\n{message}\n");
        Ok(redactor_for(&values.secrets, context).redact(&shown).into_owned())
    }

    async fn send(
        &self,
        request: &Request,
        message: &Value,
        context: &Context,
    ) -> ToolResult<String> {
        let pending = PendingSend::begin(context.notes(), &message.to_string())?;
        // Save the record first, so that it survives a crash during the send.
        if let Err(error) = context.save().await {
            pending.finish();
            return Err(error.into());
        }
        let attempt =
            || async { outcome::interpret(self.client.send(request).await, context).await };
        let result = self.retry.run(attempt).await.map_err(|failure| failure.error);
        if !matches!(result, Err(CallError::UnknownOutcome(_))) {
            pending.finish();
        }
        Ok(result?)
    }
}

#[async_trait]
impl Tool for WhatsAppTemplate {
    fn definition(&self) -> &ToolDefinition {
        &self.0.signature.definition
    }

    async fn call(&self, arguments: Value, context: &Context) -> ToolResult {
        let template = &*self.0;
        let (mut values, _) = template.signature.read(arguments.clone(), context)?;
        let message = template.message.render(&mut values)?;
        let shown = self
            .needs_approval()
            .then(|| template.show(&message, &mut values, context))
            .transpose()?;
        // Nobody is asked to approve a request that cannot be made.
        let request = (!template.mock).then(|| template.request(&message, values)).transpose()?;
        if let Some((approval, shown)) = template.approval.as_ref().zip(shown) {
            let mut arguments = approval.describe(&template.signature, arguments, context)?;
            let recipient = message.get("to").unwrap_or(&message["recipient"]);
            arguments.insert("(recipient)".into(), recipient.clone());
            context.approval_of_request(&self.definition().name, &arguments.into(), &shown)?;
        }
        Ok(match request {
            Some(request) => template.send(&request, &message, context).await?.into(),
            None => "WhatsApp accepted the message for delivery (a mock: nothing was sent).".into(),
        })
    }

    fn needs_approval(&self) -> bool {
        self.0.approval.is_some()
    }

    /// Each attempt has its own timeout.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn checks_arguments(&self) -> bool {
        true
    }

    async fn dry_run(&self, arguments: Value, context: &Context) -> ToolResult<String> {
        let (mut values, _) = self.0.signature.read(arguments, context)?;
        let message = self.0.message.render(&mut values)?;
        Ok(self.0.show(&message, &mut values, context)?)
    }
}

impl fmt::Debug for WhatsAppTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WhatsAppTemplate").field(&self.definition().name).finish()
    }
}
