//! Spans as an OpenTelemetry backend gets them.

use agent_core::*;
use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry::{Array, Value};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::json;
use tracing::instrument::WithSubscriber;
use tracing_subscriber::layer::SubscriberExt;

use crate::support::*;

fn attribute(span: &SpanData, key: &str) -> Vec<Value> {
    span.attributes.iter().filter(|it| it.key.as_str() == key).map(|it| it.value.clone()).collect()
}

#[tokio::test]
async fn exported_spans_follow_the_gen_ai_conventions() {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));

    let down = ModelError::new(ModelErrorKind::Server, "down");
    let child = assistant("child", &script().fail(down)).build().unwrap();
    let answer = ModelResponse::new(Message::assistant("Sorry.")).with_usage(Usage::new(12, 3));
    let model = script().call("child", json!({"task": "Go."})).respond(answer);
    let run = assistant("top", &model).delegate(child).build().unwrap().run(local(), "Go.");
    run.into_future().with_subscriber(tracing_subscriber::registry().with(layer)).await.unwrap();

    let spans = exporter.get_finished_spans().unwrap();
    let [asked, failed, child, tool, answered, top] = &spans[..] else { panic!("{spans:#?}") };
    assert_eq!(
        [&*tool.name, &*top.name, &*asked.name],
        ["execute_tool child", "invoke_agent top", "chat scripted"]
    );
    for (span, parent) in [(failed, child), (child, tool), (tool, top), (answered, top)] {
        assert_eq!(span.parent_span_id, parent.span_context.span_id());
    }
    assert!([failed, child, tool].iter().all(|span| matches!(span.status, Status::Error { .. })));
    assert!([asked, answered, top].iter().all(|span| span.status == Status::Unset));
    assert_eq!(attribute(answered, "gen_ai.usage.input_tokens"), [Value::I64(12)]);
    let reasons = Value::Array(Array::String(vec!["stop".into()]));
    assert_eq!(attribute(answered, "gen_ai.response.finish_reasons"), [reasons]);
}
