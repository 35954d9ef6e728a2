//! Webhooks from an OpenAPI description.

mod builder;
mod convert;
mod document;
mod inputs;
mod schemas;
mod settings;
mod yaml;

use std::fmt;
use std::path::PathBuf;

pub use self::builder::OpenApiBuilder;
pub use self::settings::{OpenApiSettings, OperationSettings};

use crate::Webhook;

/// The operations of an API, each as a [`Webhook`]. Give it to an agent with `.tools(api)`.
///
/// ```no_run
/// use agent_tools::{Auth, OpenApi, OperationSettings};
///
/// let pets = OpenApi::file("petstore.yaml")
///     .base_url("https://pets.example/v3")
///     .auth(Auth::Bearer { token: "#{pets_token}".into() })
///     .operation("getPetById")
///     .operation(OperationSettings::new("deletePet").require_approval())
///     .build()?;
/// assert_eq!(pets.webhooks().len(), 2);
/// # Ok::<(), agent_core::Faults>(())
/// ```
#[derive(Debug, Clone)]
pub struct OpenApi {
    webhooks: Vec<Webhook>,
    left_out: Vec<LeftOut>,
}

impl OpenApi {
    /// Starts from a file of OpenAPI 3.0 or 3.1, in JSON or YAML.
    pub fn file(spec: impl Into<PathBuf>) -> OpenApiBuilder {
        OpenApiSettings { spec: spec.into(), ..OpenApiSettings::default() }.into()
    }

    /// Starts from the text of a description, such as one from `include_str!`.
    pub fn text(description: impl Into<String>) -> OpenApiBuilder {
        let mut builder = OpenApiBuilder::from(OpenApiSettings::default());
        builder.text = Some(description.into());
        builder
    }

    /// One webhook for each operation.
    pub fn webhooks(&self) -> &[Webhook] {
        &self.webhooks
    }

    /// The operations that no webhook can express. It is empty if you named the operations, since an
    /// unsupported one is then an error.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }
}

impl IntoIterator for OpenApi {
    type Item = Webhook;
    type IntoIter = std::vec::IntoIter<Webhook>;

    fn into_iter(self) -> Self::IntoIter {
        self.webhooks.into_iter()
    }
}

/// An operation that did not become a webhook.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// Its id, or else its method and path.
    pub operation: String,
    /// What a webhook cannot express.
    pub reason: String,
}

impl LeftOut {
    fn new(operation: &str, reason: String) -> Self {
        Self { operation: operation.to_owned(), reason }
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is left out: {}", self.operation, self.reason)
    }
}
