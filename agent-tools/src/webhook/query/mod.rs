//! JMESPath queries on the `jmespath` crate, with exact integers and with limits on stack and memory.

mod budget;
mod compare;
mod functions;
mod rewrite;

use std::sync::LazyLock;
use std::thread;

use agent_core::secret::Redactor;
use jmespath::ast::Ast;
use jmespath::{Context, ErrorReason, JmespathError, Rcvar, Variable};
use serde_json::Value;

const MAX_QUERY_BYTES: usize = 4096;
/// The parser recurses up to once a byte, with no limit of its own.
const PARSER_STACK_PER_BYTE: usize = 16 * 1024;
/// The stack that any thread can be assumed to have free.
const SPARE_STACK: usize = 1024 * 1024;

/// Why a query could not be compiled or evaluated.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct QueryError(String);

impl From<JmespathError> for QueryError {
    fn from(error: JmespathError) -> Self {
        Self(match error.reason {
            ErrorReason::Parse(message) => message,
            ErrorReason::Runtime(reason) => {
                format!("{reason}, at character {}", error.offset + 1)
            }
        })
    }
}

/// A compiled expression.
#[derive(Debug)]
pub(crate) struct Query(Ast);

impl Query {
    pub(crate) fn compile(text: &str) -> Result<Self, QueryError> {
        if text.len() > MAX_QUERY_BYTES {
            return Err(QueryError(format!("the query is longer than {MAX_QUERY_BYTES} bytes")));
        }
        let compile = || {
            let mut ast = jmespath::parse(text).map_err(syntax_error)?;
            rewrite::harden(&mut ast)?;
            Ok(Self(ast))
        };
        let stack = text.len() * PARSER_STACK_PER_BYTE;
        if stack <= SPARE_STACK {
            return compile();
        }
        thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(stack);
            let parsed = parser.spawn_scoped(scope, compile).ok()?;
            parsed.join().ok()
        })
        .unwrap_or_else(|| Err(QueryError("no thread was left to parse it on".into())))
    }

    pub(crate) fn search(&self, document: &Document) -> Result<Value, QueryError> {
        serde_json::to_value(self.evaluate(document)?).map_err(|e| QueryError(e.to_string()))
    }

    /// The result as JSON text. A string is given without quotes, as in any tool's output.
    pub(crate) fn search_text(&self, document: Document) -> Result<String, QueryError> {
        let found = self.evaluate(&document)?;
        // With the document gone, the result is not shared and need not be copied.
        drop(document);
        match Rcvar::unwrap_or_clone(found) {
            Variable::String(text) if !text.is_empty() => Ok(text),
            found => serde_json::to_string(&found).map_err(|e| QueryError(e.to_string())),
        }
    }

    fn evaluate(&self, document: &Document) -> Result<Rcvar, QueryError> {
        budget::reset(document.bytes);
        let mut context = Context::new("", &functions::RUNTIME);
        let found = jmespath::interpret(&document.root, &self.0, &mut context)?;
        budget::spend_on(&found)?;
        Ok(found)
    }
}

fn syntax_error(error: JmespathError) -> QueryError {
    let position = error.offset + 1;
    let QueryError(reason) = error.into();
    let hint = if reason.contains("found Number") {
        "; a number to compare with goes in backticks, as in [?price > `10`]"
    } else {
        ""
    };
    QueryError(format!("not valid JMESPath at character {position}: {reason}{hint}"))
}

/// JSON parsed straight into the interpreter's form, once for any number of queries.
#[derive(Debug)]
pub(crate) struct Document {
    root: Rcvar,
    bytes: usize,
}

impl Document {
    /// Parses JSON and masks the secrets in its strings. Masking must come first, since a query could change
    /// a secret so that no mask matches it.
    pub(crate) fn parse(json: &str, redactor: &Redactor) -> serde_json::Result<Self> {
        let mut root = serde_json::from_str(json)?;
        restore_numbers(&mut root);
        if !redactor.is_empty() {
            mask_strings(&mut root, redactor);
        }
        Ok(Self { root, bytes: json.len() })
    }
}

fn mask_strings(value: &mut Rcvar, redactor: &Redactor) {
    let mask = |inner| mask_strings(inner, redactor);
    match Rcvar::make_mut(value) {
        Variable::String(text) => redactor.redact_string(text),
        Variable::Array(items) => items.iter_mut().for_each(mask),
        Variable::Object(fields) => fields.values_mut().for_each(mask),
        _ => {}
    }
}

/// When the application turns on serde_json's `arbitrary_precision`, the `jmespath` crate reads a
/// fraction as an object with one special key. This turns such objects back into numbers.
fn restore_numbers(value: &mut Rcvar) {
    static NUMBER_KEY: LazyLock<Option<String>> = LazyLock::new(|| {
        let fraction = Variable::from_json("0.5").ok()?;
        fraction.as_object()?.keys().next().cloned()
    });

    let Some(key) = &*NUMBER_KEY else { return };
    let value = Rcvar::make_mut(value);
    match value {
        Variable::Array(items) => items.iter_mut().for_each(restore_numbers),
        Variable::Object(fields) => {
            let digits = fields.get(key).and_then(|digits| digits.as_string());
            match digits.and_then(|digits| digits.parse().ok()) {
                Some(number) => *value = Variable::Number(number),
                None => fields.values_mut().for_each(restore_numbers),
            }
        }
        _ => {}
    }
}

/// An evaluation error in our own words.
fn failure(message: &str) -> JmespathError {
    JmespathError::new("", 0, ErrorReason::Parse(message.to_owned()))
}
