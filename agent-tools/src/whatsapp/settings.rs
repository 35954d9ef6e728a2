//! A WhatsApp template as an author declares it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::limits::default_timeout_secs;

/// One approved WhatsApp template that a model can send. Every text may hold `#{placeholders}`, except the
/// names and the version.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct WhatsAppSettings {
    /// The tool's name: 1 to 64 letters, digits, `_` or `-`.
    pub name: String,
    /// What the message says and when to send it.
    #[serde(default)]
    pub description: String,
    /// The template's name at WhatsApp. By default the tool's, with `_` for `-`.
    pub template: Option<String>,
    /// The language in which the template was approved, such as `en_US`.
    pub language: String,
    /// The recipient's number, with `+` and country code. The model chooses it only if its
    /// placeholder is in `parameters`.
    #[serde(default = "default_to")]
    pub to: String,
    /// The placeholders that the model supplies, each with its JSON Schema.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// What goes into the template's header.
    pub header: Option<TemplateHeader>,
    /// What goes into the template's body.
    #[serde(default)]
    pub body: TemplateBody,
    /// What goes into those of the template's buttons that take a value.
    #[serde(default)]
    pub buttons: Vec<TemplateButton>,
    /// The id of the sending number.
    #[serde(default = "default_phone_number_id")]
    pub phone_number_id: String,
    /// A placeholder that names the access token.
    #[serde(default = "default_access_token")]
    pub access_token: String,
    /// Where the Cloud API is.
    #[serde(default = "default_base_url")]
    pub base_url: String,
    /// The version of the Cloud API.
    #[serde(default = "default_api_version")]
    pub api_version: String,
    /// Lets the token go over plain HTTP to another machine.
    #[serde(default)]
    pub allow_http: bool,
    /// Checks each message and sends nothing.
    #[serde(default, alias = "mock_response_enabled")]
    pub mock: bool,
    /// Pauses the run until the caller approves each message.
    #[serde(default)]
    pub require_approval: bool,
    /// How long one attempt may take.
    #[serde(default = "default_timeout_secs")]
    pub timeout_secs: f64,
    /// Further attempts, made only when the message is known not to have gone out.
    #[serde(default)]
    pub retries: u32,
}

fn default_to() -> String {
    "#{whatsapp_to}".into()
}

fn default_phone_number_id() -> String {
    "#{whatsapp_phone_number_id}".into()
}

fn default_access_token() -> String {
    "#{whatsapp_token}".into()
}

fn default_base_url() -> String {
    "https://graph.facebook.com".into()
}

fn default_api_version() -> String {
    "v25.0".into()
}

impl WhatsAppSettings {
    /// A template with no values, and every other setting at its default.
    pub fn new(name: impl Into<String>, language: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            template: None,
            language: language.into(),
            to: default_to(),
            parameters: BTreeMap::new(),
            header: None,
            body: TemplateBody::default(),
            buttons: Vec::new(),
            phone_number_id: default_phone_number_id(),
            access_token: default_access_token(),
            base_url: default_base_url(),
            api_version: default_api_version(),
            allow_http: false,
            mock: false,
            require_approval: false,
            timeout_secs: default_timeout_secs(),
            retries: 0,
        }
    }
}

/// The values of a template's body.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a list of quoted texts, or a map from names to quoted texts")]
#[non_exhaustive]
pub enum TemplateBody {
    /// For `{{1}}`, `{{2}}` and so on.
    Positional(Vec<String>),
    /// For `{{first_name}}` and the like.
    Named(BTreeMap<String, String>),
}

impl Default for TemplateBody {
    fn default() -> Self {
        Self::Positional(Vec::new())
    }
}

/// The value of a template's header. Media is a link, or the id of an upload.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum TemplateHeader {
    /// Up to 60 characters.
    Text {
        /// The value.
        text: String,
        /// Its name, in a template with named parameters.
        name: Option<String>,
    },
    /// A picture.
    Image(TemplateMedia),
    /// A video.
    Video(TemplateMedia),
    /// A file.
    Document(TemplateMedia),
}

/// A picture, video or file, by either `link` or `id`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TemplateMedia {
    /// A URL that WhatsApp fetches. Its placeholders are encoded as a webhook's are.
    pub link: Option<String>,
    /// The id of an earlier upload.
    pub id: Option<String>,
    /// The name that a document is shown under.
    pub filename: Option<String>,
}

impl TemplateMedia {
    /// Media that WhatsApp fetches.
    pub fn link(url: impl Into<String>) -> Self {
        let link = Some(url.into());
        Self { link, ..Self::default() }
    }

    /// Media that was uploaded before.
    pub fn id(id: impl Into<String>) -> Self {
        let id = Some(id.into());
        Self { id, ..Self::default() }
    }

    /// Names a document.
    #[must_use]
    pub fn filename(mut self, filename: impl Into<String>) -> Self {
        self.filename = Some(filename.into());
        self
    }
}

/// The value of one button.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TemplateButton {
    /// The kind of button.
    #[serde(rename = "type")]
    pub kind: ButtonKind,
    /// Its place among all of the template's buttons, from 0. By default, its place in this list.
    pub index: Option<usize>,
    /// The end of its URL, its payload or its code.
    pub value: String,
}

/// The buttons that take a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ButtonKind {
    /// Opens a URL that ends in the value, whose placeholders are percent-encoded.
    Url,
    /// Sends the value back to the business.
    QuickReply,
    /// Copies the value.
    CopyCode,
}
