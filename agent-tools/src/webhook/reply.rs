//! Converts a successful reply to what the model gets.

use agent_core::http::header::CONTENT_TYPE;
use agent_core::http::{self, ErrorKind, Response, StatusCode};
use agent_core::secret::Redactor;
use agent_core::settings::within;
use agent_core::template::Template;
use agent_core::{Context, Faults, Secret};
use serde_json::Value;

use super::WebhookSettings;
use super::compact::compact;
use super::query::{Document, Query};
use crate::request::redactor_for;
use crate::{CallError, limits};

/// A 2xx reply, read to its end.
pub(super) struct Reply {
    status: StatusCode,
    content: Content,
    /// What the model must know from the headers.
    note: Option<String>,
    /// The secrets that the request carried, including fetched tokens.
    secrets: Vec<Secret>,
}

enum Content {
    Text(String),
    /// Its type and size.
    Binary(String),
    /// Why it could not be read.
    Unreadable(String),
}

impl Reply {
    pub(super) fn mock(json: String) -> Self {
        Self {
            status: StatusCode::OK,
            content: Content::Text(json),
            note: None,
            secrets: Vec::new(),
        }
    }

    pub(super) async fn read(response: Response, max_bytes: usize) -> Self {
        let (status, secrets) = (response.status(), response.secrets().to_vec());
        let note = note(&response);
        let content = Content::read(response, max_bytes).await.unwrap_or_else(|error| {
            Content::Unreadable(match error.kind() {
                kind @ ErrorKind::TooLarge { .. } => {
                    format!("{kind}; ask for less, or raise `max_reply_bytes`")
                }
                kind => kind.to_string(),
            })
        });
        Self { status, content, note, secrets }
    }

    /// The number of bytes of text to process.
    pub(super) fn len(&self) -> usize {
        match &self.content {
            Content::Text(text) => text.len(),
            Content::Binary(_) | Content::Unreadable(_) => 0,
        }
    }
}

fn note(response: &Response) -> Option<String> {
    let mut note = match (response.fetched_instead(), response.status()) {
        (Some(path), _) => format!(
            "[The server answered the request with a redirect (302). The above is the page at {path}, \
             which does not confirm that the request took effect.]"
        ),
        (None, StatusCode::CREATED | StatusCode::ACCEPTED) => {
            format!("Location: {}", response.location_header()?)
        }
        _ => return None,
    };
    response.redactor().redact_string(&mut note);
    limits::shorten_error(&mut note);
    Some(note)
}

impl Content {
    async fn read(response: Response, max_bytes: usize) -> Result<Self, http::Error> {
        let media_type = response.media_type().unwrap_or_else(|| "unknown type".into());
        let (kind, subtype) = media_type.split_once('/').unwrap_or_default();
        let may_be_text = matches!(kind, "" | "application") && subtype != "pdf";
        let is_text = kind == "text" || subtype.ends_with("json") || subtype.ends_with("xml");
        if is_text || (may_be_text && declares_charset(&response)) {
            let text = response.text(max_bytes).await?;
            let is_mislabelled = memchr::memchr(0, text.as_bytes()).is_some();
            return Ok(if is_mislabelled { Self::Binary(media_type) } else { Self::Text(text) });
        }
        let bytes = match response.bytes(max_bytes).await {
            Err(error) if matches!(error.kind(), ErrorKind::TooLarge { .. }) => {
                return Ok(Self::Binary(format!("{media_type}, over {max_bytes} bytes")));
            }
            read => read?,
        };
        Ok(match str::from_utf8(&bytes) {
            Ok(text) if text.is_empty() || (may_be_text && !text.contains('\0')) => {
                Self::Text(text.trim_start_matches('\u{feff}').into())
            }
            _ => Self::Binary(format!("{media_type}, {} bytes", bytes.len())),
        })
    }
}

fn declares_charset(response: &Response) -> bool {
    let declared = response.headers().get(CONTENT_TYPE);
    (declared.and_then(|value| value.to_str().ok()))
        .is_some_and(|value| value.to_ascii_lowercase().contains("charset="))
}

/// Applies the query, the saves and the length limit to a reply.
#[derive(Debug)]
pub(super) struct ReplyProcessor {
    query: Option<Query>,
    saves: Vec<(String, Query)>,
    max_chars: usize,
    /// The memory that a parsed reply may take on top of the allowance for its size.
    spare_bytes: usize,
}

impl ReplyProcessor {
    pub(super) fn new(settings: &WebhookSettings, faults: &mut Faults) -> Self {
        let query = settings.jmespath_query.as_deref().filter(|query| !query.trim().is_empty());
        let query = query.and_then(|query| faults.check("jmespath_query", Query::compile(query)));
        let saves = settings.save.iter().filter_map(|(name, query)| {
            let field = format!("save.{name}");
            let placeholder = Template::parse(&format!("#{{{name}}}"));
            if !placeholder.is_ok_and(|placeholder| placeholder.sole_name() == Some(name)) {
                faults.add(&field, "is not a variable's name: use letters, digits, `_` and `-`");
            }
            Some((name.clone(), faults.check(field, Query::compile(query))?))
        });
        let saves = saves.collect();
        let max_chars = settings.max_result_chars;
        faults.check("max_result_chars", within(max_chars, 1..=usize::MAX));
        Self { query, saves, max_chars, spare_bytes: settings.max_reply_bytes.saturating_mul(4) }
    }

    pub(super) fn process(&self, reply: Reply, context: &Context) -> Result<String, CallError> {
        let (status, content) = (reply.status, reply.content);
        let redactor = redactor_for(&reply.secrets, context);
        let unusable = |reason: String| CallError::UnusableReply { status, reason };
        let document = match &content {
            Content::Text(text) if self.query.is_some() || !self.saves.is_empty() => {
                Some(self.parse(text, &redactor))
            }
            _ => None,
        };
        self.save(document.as_ref().and_then(|parsed| parsed.as_ref().ok()), &redactor, context)
            .map_err(unusable)?;

        let mut result = match (content, self.query.as_ref().zip(document)) {
            (Content::Unreadable(reason), _) => return Err(unusable(reason)),
            (Content::Binary(note), _) => {
                format!("HTTP {status}: binary content ({note}), not shown.")
            }
            (Content::Text(text), _) if text.trim().is_empty() => {
                format!("HTTP {status}: the request succeeded.")
            }
            (_, Some((query, Ok(document)))) => (query.search_text(document))
                .map_err(|error| unusable(format!("`jmespath_query` failed: {error}")))?,
            // The query may be there to hold fields back, so broken JSON is not passed on.
            (Content::Text(text), Some((_, Err(error))))
                if text.trim_start().starts_with(['{', '[']) =>
            {
                return Err(unusable(error));
            }
            (Content::Text(text), _) => compact(text),
        };
        // After the cut, half a secret would match no mask.
        redactor.redact_string(&mut result);
        limits::shorten(&mut result, self.max_chars);
        if let Some(note) = reply.note {
            result = format!("{result}\n{}", redactor.redact(&note));
        }
        Ok(result)
    }

    fn parse(&self, json: &str, redactor: &Redactor) -> Result<Document, String> {
        http::check_json_size(json.as_bytes(), self.spare_bytes)
            .map_err(|dense| format!("{dense}; ask for less, or raise `max_reply_bytes`"))?;
        Document::parse(json, redactor).map_err(|error| format!("it is not valid JSON: {error}"))
    }

    /// Saves the variables. One that the reply lacks is saved as null, so that an earlier call's value does
    /// not stay in use.
    fn save(
        &self,
        document: Option<&Document>,
        redactor: &Redactor,
        context: &Context,
    ) -> Result<(), String> {
        let mut outcome = Ok(());
        for (name, query) in &self.saves {
            let found = document.map_or(Ok(Value::Null), |document| query.search(document));
            let mut value = found.unwrap_or_else(|error| {
                outcome = Err(format!("`save.{name}` failed: {error}"));
                Value::Null
            });
            redactor.redact_value(&mut value);
            context.save_variable(name, value);
        }
        outcome
    }
}
