//! Spans in OpenTelemetry's `gen_ai` conventions. Content is left out unless the run asks for it.

use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Span, info_span};

use crate::{Context, Finish, Message, Model, ModelError, ModelRequest, ModelResponse, ToolCall};

pub(super) fn invoke_agent(context: &Context) -> Span {
    let profile = context.node.agent.profile();
    info_span!(
        "invoke_agent",
        otel.name = format_args!("invoke_agent {}", profile.name),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.id = &*profile.key,
        gen_ai.agent.name = profile.name,
        gen_ai.conversation.id = context.thread(),
        otel.status_code = Empty,
        "error.type" = Empty,
    )
}

pub(super) fn chat(context: &Context, model: &dyn Model, request: &ModelRequest<'_>) -> Span {
    let span = info_span!(
        "chat",
        otel.name = format_args!("chat {}", model.name()),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = model.provider(),
        gen_ai.request.model = model.name(),
        gen_ai.request.temperature = request.temperature,
        gen_ai.conversation.id = context.thread(),
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
        gen_ai.response.model = Empty,
        otel.status_code = Empty,
        "error.type" = Empty,
    );
    record_content(context, &span, "gen_ai.input.messages", || {
        messages_json(request.messages.iter().map(|message| &**message))
    });
    span
}

pub(super) fn record_reply(
    context: &Context,
    span: &Span,
    result: &Result<ModelResponse, ModelError>,
) {
    let response = match result {
        Ok(response) => response,
        Err(error) => return record_error(span, &format!("{:?}", error.kind())),
    };
    let reason = match response.finish {
        Finish::Length => "length",
        Finish::Refusal => "content_filter",
        Finish::Complete if response.message.tool_calls.is_empty() => "stop",
        Finish::Complete => "tool_call",
    };
    if span.is_disabled() {
        return;
    }
    record_finish_reason(span, reason);
    // OpenTelemetry has no unsigned numbers, and exports a `u64` as text.
    let signed = |count| i64::try_from(count).unwrap_or(i64::MAX);
    span.record("gen_ai.response.model", response.model.as_deref())
        .record("gen_ai.usage.input_tokens", signed(response.usage.input_tokens))
        .record("gen_ai.usage.output_tokens", signed(response.usage.output_tokens))
        .record("gen_ai.usage.cache_read.input_tokens", signed(response.usage.cache_read_tokens))
        .record(
            "gen_ai.usage.cache_creation.input_tokens",
            signed(response.usage.cache_write_tokens),
        );
    record_content(context, span, "gen_ai.output.messages", || messages_json([&response.message]));
}

/// The conventions ask for an array, which a `tracing` field cannot hold.
fn record_finish_reason(span: &Span, reason: &'static str) {
    const KEY: &str = "gen_ai.response.finish_reasons";
    #[cfg(feature = "opentelemetry")]
    {
        use tracing_opentelemetry::OpenTelemetrySpanExt;
        let reasons = vec![opentelemetry::StringValue::from(reason)];
        span.set_attribute(KEY, opentelemetry::Value::Array(reasons.into()));
    }
    #[cfg(not(feature = "opentelemetry"))]
    span.record(KEY, format_args!(r#"["{reason}"]"#));
}

pub(super) fn execute_tool(context: &Context, call: &ToolCall) -> Span {
    let span = info_span!(
        "execute_tool",
        otel.name = format_args!("execute_tool {}", call.name),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = call.name,
        gen_ai.tool.call.id = call.id,
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
        otel.status_code = Empty,
        "error.type" = Empty,
    );
    record_content(context, &span, "gen_ai.tool.call.arguments", || call.arguments.clone());
    span
}

pub(super) fn record_result(context: &Context, span: &Span, result: &Message) {
    if result.is_error {
        record_error(span, "tool_error");
    }
    record_content(context, span, "gen_ai.tool.call.result", || result.text().into_owned());
}

pub(super) fn record_error(span: &Span, kind: &str) {
    span.record("error.type", kind).record("otel.status_code", "ERROR");
}

fn record_content(context: &Context, span: &Span, field: &str, content: impl FnOnce() -> String) {
    if context.tree.options.trace_content && !span.is_disabled() {
        span.record(field, context.masked(&content()));
    }
}

fn messages_json<'a>(messages: impl IntoIterator<Item = &'a Message>) -> String {
    let convert = |message: &Message| {
        let texts = message.content.texts().map(|text| match &message.tool_call_id {
            Some(id) => json!({"type": "tool_call_response", "id": id, "response": text}),
            None => json!({"type": "text", "content": text}),
        });
        let calls = (message.tool_calls.iter())
            .map(|call| json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}));
        json!({"role": message.role, "parts": texts.chain(calls).collect::<Value>()})
    };
    messages.into_iter().map(convert).collect::<Value>().to_string()
}
