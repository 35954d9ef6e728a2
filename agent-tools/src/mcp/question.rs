//! Turns a server's elicitation request into a question for the run's caller.

use agent_core::schema::Schema;
use agent_core::secret::Redactor;
use agent_core::template::value_text;
use agent_core::{BoxError, Context};
use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::{Map, Value};

use crate::limits::shorten_error;

/// After this many answers that do not fit, the question counts as declined.
const MAX_ATTEMPTS: usize = 3;
const YES: [&str; 9] = ["y", "yes", "true", "ok", "okay", "sure", "done", "accept", "confirm"];
const NO: [&str; 5] = ["n", "no", "false", "cancel", "decline"];

/// Asks the caller. It returns an error only to pause the run.
pub(super) fn ask(
    server: &str,
    request: &ElicitRequestParams,
    redactor: &Redactor,
    context: &Context,
) -> Result<ElicitResult, BoxError> {
    let request = serde_json::to_value(request)?;
    let schema = &request["requestedSchema"];
    let fields = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut question = format!("{server} asks: {}", value_text(&request["message"]));
    question += &match (request["url"].as_str(), fields.len()) {
        (Some(url), _) => format!("\nOpen {url}, and answer yes when you are done, or no."),
        (_, 0) => "\nAnswer yes or no.".to_owned(),
        (_, 1) => describe(&fields, schema),
        _ => format!(
            "\nAnswer with `name: value` for each of these, or with JSON:{}",
            describe(&fields, schema)
        ),
    };
    redactor.redact_string(&mut question);
    shorten_error(&mut question);

    let mut text = question.clone();
    for _ in 0..MAX_ATTEMPTS {
        let answer = match context.ask(&*text) {
            Ok(answer) => answer,
            Err(pause) if context.is_pausing() => return Err(pause),
            Err(_) => break,
        };
        match read(answer.trim(), &fields, schema) {
            Ok(None) => break,
            Ok(Some(_)) if request.get("url").is_some() => {
                return Ok(ElicitResult::new(ElicitationAction::Accept));
            }
            Ok(Some(content)) => {
                return Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content));
            }
            Err(fault) => text = format!("That answer does not fit ({fault}).\n{question}"),
        }
    }
    Ok(ElicitResult::new(ElicitationAction::Decline))
}

fn describe(fields: &Map<String, Value>, schema: &Value) -> String {
    let line = |(name, field): (&String, &Value)| {
        let kind = match (options(field).as_slice(), field["type"].as_str()) {
            ([], Some("boolean")) => "yes or no".to_owned(),
            ([], kind) => field["format"].as_str().or(kind).unwrap_or("string").to_owned(),
            (options, _) => Vec::from_iter(options.iter().map(|option| option.title)).join(" | "),
        };
        let is_required =
            schema["required"].as_array().is_some_and(|all| all.contains(&name.as_str().into()));
        let about =
            field["description"].as_str().map(|about| format!(" {about}")).unwrap_or_default();
        format!("\n- {name} ({kind}{}){about}", if is_required { "" } else { ", optional" })
    };
    fields.iter().map(line).collect()
}

/// One of the values that a field allows, and what a person is shown for it.
struct Choice<'a> {
    value: &'a str,
    title: &'a str,
}

/// The choices of a field, or of each item of it.
fn options(field: &Value) -> Vec<Choice<'_>> {
    let field = field.get("items").unwrap_or(field);
    let listed = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| field[key].as_array());
    let choices = listed.flatten().enumerate().filter_map(|(index, option)| {
        let value = option.as_str().or(option["const"].as_str())?;
        let title = option["title"].as_str().or(field["enumNames"][index].as_str());
        Some(Choice { value, title: title.unwrap_or(value) })
    });
    choices.collect()
}

/// Parses an answer into the form's content. Returns `None` if the caller declines.
fn read(
    answer: &str,
    fields: &Map<String, Value>,
    schema: &Value,
) -> Result<Option<Value>, String> {
    if fields.is_empty() {
        let agrees = as_boolean(answer).ok_or("write yes or no")?;
        return Ok(agrees.then(|| Map::new().into()));
    }
    if ["cancel", "decline"].iter().any(|word| word.eq_ignore_ascii_case(answer)) {
        return Ok(None);
    }
    // Where every field is optional, words such as "no thanks" must not accept an empty form.
    let content = serde_json::from_str(answer)
        .ok()
        .or_else(|| Some(labelled(answer, fields)).filter(|named| !named.is_empty()));
    let mut content = Value::Object(content.ok_or("it names no field; to refuse, write `cancel`")?);
    if let Ok(schema) = Schema::new(schema) {
        schema.read(&mut content).map_err(|violations| violations.to_string())?;
    }
    Ok(Some(content))
}

/// Reads `name: value`, one to a line or with commas between. A lone field needs no name.
fn labelled(answer: &str, fields: &Map<String, Value>) -> Map<String, Value> {
    let mut texts: Vec<(&String, String)> = Vec::new();
    for piece in answer.split_inclusive(['\n', ',', ';']) {
        let named = piece.split_once([':', '=']).and_then(|(label, rest)| {
            let label = label.trim().trim_start_matches("- ");
            Some((fields.keys().find(|name| name.eq_ignore_ascii_case(label))?, rest.to_owned()))
        });
        match (named, texts.last_mut(), fields.keys().next()) {
            (Some(named), ..) => texts.push(named),
            (None, Some((_, text)), _) => text.push_str(piece),
            (None, None, Some(only)) if fields.len() == 1 => texts.push((only, piece.to_owned())),
            _ => {}
        }
    }
    let typed = |(name, text): (&String, String)| {
        (name.clone(), typed(text.trim().trim_end_matches([',', ';']), &fields[name]))
    };
    texts.into_iter().map(typed).collect()
}

fn typed(text: &str, field: &Value) -> Value {
    let options = options(field);
    let option = |text: &str| {
        let (text, lower) = (text.trim(), text.trim().to_lowercase());
        let titled = options.iter().find(|option| option.title.to_lowercase() == lower);
        let chosen = titled.or_else(|| options.iter().find(|o| o.value.to_lowercase() == lower));
        Value::from(chosen.map_or(text, |option| option.value))
    };
    match field["type"].as_str() {
        Some("boolean") => as_boolean(text).map_or_else(|| text.into(), Value::Bool),
        Some("integer" | "number") => text.parse().map_or_else(|_| text.into(), Value::Number),
        Some("array") => text.split(',').map(option).collect(),
        _ => option(text),
    }
}

fn as_boolean(text: &str) -> Option<bool> {
    let word = text.trim_end_matches(['.', '!']).to_lowercase();
    YES.contains(&&*word).then_some(true).or(NO.contains(&&*word).then_some(false))
}
