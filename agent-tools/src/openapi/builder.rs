//! Choosing operations from a description.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use agent_core::http::{Client, Credential, Url};
use agent_core::template::JsonTemplate;
use agent_core::{Faults, ToolDefinition};
use serde_json::Value;

use super::convert::{Api, ImportError, common_settings};
use super::document::{Document, Operation};
use super::{LeftOut, OpenApi, OpenApiSettings, OperationSettings};
use crate::names::fit_name;
use crate::{Auth, Webhook, WebhookBuilder};

/// One schema or text may be copied into every operation, so the sum needs a limit of its own.
/// Compiled, a schema takes up to fifty times its size.
const MAX_TOOL_BYTES: usize = 8 << 20;

/// Builds an API's tools by filling in [`OpenApiSettings`], which explains each setting. Use `From` to start
/// from loaded settings.
#[derive(Debug, Clone)]
#[must_use]
pub struct OpenApiBuilder {
    settings: OpenApiSettings,
    pub(super) text: Option<String>,
    base: PathBuf,
    client: Client,
    credential: Option<Credential>,
}

impl From<OpenApiSettings> for OpenApiBuilder {
    fn from(settings: OpenApiSettings) -> Self {
        Self {
            settings,
            text: None,
            base: PathBuf::new(),
            client: Client::default(),
            credential: None,
        }
    }
}

impl OpenApiBuilder {
    crate::setters::http_setters!(timeout = "each attempt. The default is 30 s");

    /// Sets where the API is, in place of the description's first server. It may hold variables.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.settings.base_url = Some(url.into());
        self
    }

    /// Offers this operation. If none is named, all are offered.
    pub fn operation(self, operation: impl Into<OperationSettings>) -> Self {
        self.operations([operation])
    }

    /// Offers these operations.
    pub fn operations(
        mut self,
        operations: impl IntoIterator<Item = impl Into<OperationSettings>>,
    ) -> Self {
        self.settings
            .operations
            .get_or_insert_default()
            .extend(operations.into_iter().map(Into::into));
        self
    }

    /// Puts this before each tool's name.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.prefix = prefix.into();
        self
    }

    /// Authenticates with secrets of the run or the project.
    pub fn auth(mut self, auth: Auth) -> Self {
        self.settings.auth = Some(auth);
        self
    }

    /// Authenticates with a credential that the application holds, in place of [`auth`](Self::auth).
    pub fn credential(mut self, credential: Credential) -> Self {
        self.credential = Some(credential);
        self
    }

    /// Adds a header to every request. Its value may hold placeholders.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.headers.insert(name.into(), value.into());
        self
    }

    /// Sets a parameter or a field of the body wherever it occurs, and hides it from the model.
    /// The value may hold placeholders.
    pub fn bind(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.settings.bind.insert(name.into(), value.into());
        self
    }

    /// Sets the folder that a relative `spec` starts from.
    pub fn base_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.base = folder.into();
        self
    }

    /// Reads the description and compiles a webhook for each operation. It reads no other file and opens no connection.
    ///
    /// # Errors
    ///
    /// Fails if the description cannot be read, a setting is wrong, or an operation that you named is missing
    /// or unsupported.
    pub fn build(self) -> Result<OpenApi, Faults> {
        crate::compile(|faults| {
            let document = match &self.text {
                Some(text) => Document::parse(text),
                None => Document::read(&self.base.join(&self.settings.spec)),
            };
            let (document, prototype) = (faults.check("spec", document), self.prototype(faults));
            self.import(&document?, &prototype?, faults)
        })
    }

    /// Builds a webhook with only the common settings, so that a fault in them is reported once and not for
    /// each operation.
    fn prototype(&self, faults: &mut Faults) -> Option<Webhook> {
        let api = &self.settings;
        if !api.prefix.is_empty() {
            faults.check("prefix", ToolDefinition::check_name(&api.prefix));
        }
        let own = api.operations.iter().flatten().enumerate();
        let own = own.map(|(index, operation)| (format!("operations.{index}."), &operation.bind));
        for (field, bind) in own.chain([(String::new(), &api.bind)]) {
            for (name, value) in bind {
                faults.check(format!("{field}bind.{name}"), JsonTemplate::parse(value));
            }
        }
        let url = api.base_url.as_deref().unwrap_or("https://api.example");
        if url.contains('?') {
            faults.add("base_url", "cannot have a query: use `bind`, or `auth` for a key");
        }
        let mut settings = common_settings(api, "prototype", url);
        settings.auth.clone_from(&api.auth);
        let mut builder = WebhookBuilder::from(settings);
        if let Some(credential) = &self.credential {
            builder = builder.credential(credential.clone());
        }
        let built = builder.build().map_err(|found| {
            for fault in found {
                faults.add(
                    if fault.field == "url" { "base_url" } else { &fault.field },
                    fault.message,
                );
            }
        });
        built.ok().filter(|_| faults.is_empty())
    }

    fn import(
        &self,
        document: &Document,
        prototype: &Webhook,
        faults: &mut Faults,
    ) -> Option<OpenApi> {
        let (settings, client) = (&self.settings, &self.client);
        let mut api =
            Api { document, settings, client, prototype, bound: BTreeSet::new(), bytes: 0 };
        let (operations, unreadable) = document.operations();
        let (mut webhooks, mut left_out, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        let usual = OperationSettings::default();
        let chosen: Vec<_> = match &settings.operations {
            None => {
                left_out.extend(unreadable.into_iter().map(|(path, why)| LeftOut::new(path, why)));
                operations.iter().map(|operation| (operation, &usual, None)).collect()
            }
            Some(listed) => (listed.iter().enumerate())
                .filter_map(|(index, own)| {
                    let field = format!("operations.{index}");
                    Some((faults.check(&field, find(&operations, &own.id))?, own, Some(field)))
                })
                .collect(),
        };
        // One line deep in a description must not be able to send the author's credentials to another host.
        let has_credentials =
            settings.auth.is_some() || self.credential.is_some() || !settings.headers.is_empty();
        // A bound value may name a secret.
        let binds_variable = |bind: &BTreeMap<String, Value>| {
            bind.values().any(|value| value.to_string().contains("#{"))
        };
        let is_pinned = |own: &OperationSettings| {
            settings.base_url.is_none()
                && (has_credentials || binds_variable(&settings.bind) || binds_variable(&own.bind))
        };
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let mut main_server = document.main_server();
        for (operation, own, field) in chosen {
            let Some(base_url) = settings.base_url.clone().or_else(|| document.server(operation))
            else {
                faults.add(
                    "base_url",
                    "is needed, since the description has no server with a whole URL",
                );
                return None;
            };
            let prefixed = || fit_name(&format!("{}{}", settings.prefix, operation.name), "");
            let name = own.name.clone().unwrap_or_else(prefixed);
            let main_server = main_server.get_or_insert_with(|| base_url.clone());
            let built = match names.insert(name.clone()) {
                _ if is_pinned(own) && origin(&base_url) != origin(main_server) => Err(format!(
                    "its server is {base_url:?}, and `auth`, `headers` and bound variables go only to {main_server:?}: \
                     import it separately, with a `base_url`"
                )
                .into()),
                true => api.webhook(operation, &name, &base_url, own),
                false => {
                    Err(format!("another operation is called `{name}` too: give one a `name`")
                        .into())
                }
            };
            let id = operation.id().map_or_else(|| operation.route(), str::to_owned);
            match (built, field) {
                (Ok(webhook), _) => webhooks.push(webhook),
                (Err(ImportError::Unsupported(why)), None) => {
                    api.bytes += id.len() + why.len();
                    left_out.push(LeftOut::new(&id, why));
                }
                (Err(ImportError::Unsupported(why)), Some(field)) => {
                    faults.add(field, format!("`{id}` cannot be a webhook: {why}"));
                }
                (Err(ImportError::Settings(found)), Some(field)) => {
                    _ = faults.nest::<()>(field, Err(found))
                }
                (Err(ImportError::Settings(found)), None) => {
                    faults.add("bind", format!("in `{id}`, {found}"))
                }
            }
            if api.bytes > MAX_TOOL_BYTES {
                let problem = "their tools are over 8 MiB together: name only those that you need";
                faults.add("operations", problem);
                return None;
            }
        }
        if faults.is_empty() {
            for key in settings.bind.keys().filter(|key| !api.bound.contains(*key)) {
                faults.add(
                    format!("bind.{key}"),
                    "is no parameter or body field of these operations",
                );
            }
            if operations.is_empty() && left_out.is_empty() {
                faults.add("spec", "describes no operations: it has nothing under `paths`");
            }
        }
        Some(OpenApi { webhooks, left_out })
    }
}

fn find<'o, 'd>(operations: &'o [Operation<'d>], id: &str) -> Result<&'o Operation<'d>, String> {
    let route = id.split_once(' ');
    let is_at = |o: &&Operation<'_>| {
        route.is_some_and(|(method, path)| {
            o.method.eq_ignore_ascii_case(method) && o.path == path.trim()
        })
    };
    let all = || operations.iter();
    let found = all().find(|o| o.id() == Some(id)).or_else(|| all().find(|o| o.name == id));
    found.or_else(|| all().find(is_at)).ok_or_else(|| {
        let wanted = fit_name(id, "").to_lowercase();
        let distance = |o: &&Operation<'_>| strsim::osa_distance(&wanted, &o.name.to_lowercase());
        let closest = all().min_by_key(distance).map(|o| o.id().unwrap_or(&o.name));
        let hint =
            closest.map(|closest| format!(": the closest is `{closest}`")).unwrap_or_default();
        format!("the description has no operation `{id}`{hint}")
    })
}
