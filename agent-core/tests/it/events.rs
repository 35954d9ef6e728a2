//! Events and spans.

use std::io;
use std::sync::{Arc, Mutex};

use agent_core::*;
use serde_json::{Value, json};
use tracing::instrument::WithSubscriber;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::*;

fn two_levels() -> Assistant {
    let child = assistant("child", &script().call("t", json!({"hush": 1})).say("Low."))
        .tool(Counter::default().tool("t"))
        .build()
        .unwrap();
    assistant("top", &script().call("child", json!({"task": "Look."})).say("All done."))
        .delegate(child)
        .build()
        .unwrap()
}

#[tokio::test]
async fn events_come_from_every_depth_and_the_stream_ends_as_awaiting_would() {
    let mut stream = two_levels().run(Caller::local().thread("t"), "Go.").stream();
    let (events, outcome) = tokio::spawn(async move {
        let mut events = Vec::new();
        while let Some(event) = stream.next().await {
            events.push(serde_json::to_value(event).unwrap());
        }
        (events, stream.finish().await.unwrap())
    })
    .await
    .unwrap();

    let brief = |event: &Value| {
        format!(
            "{} {} {}",
            event["depth"],
            event["agent"].as_str().unwrap(),
            event["type"].as_str().unwrap()
        )
    };
    let expected = "0 top started, 0 top usage, 0 top tool_call, 1 child started, 1 child usage, 1 child tool_call, 1 child tool_result, \
        1 child text, 1 child usage, 1 child completed, 0 top tool_result, 0 top text, 0 top text, 0 top usage, 0 top completed";
    assert_eq!(events.iter().map(brief).collect::<Vec<_>>().join(", "), expected);
    assert_eq!(
        events[7],
        json!({"agent": "child", "depth": 1, "turn": 1, "parent_turn": 0, "type": "text", "text": "Low."})
    );
    assert_eq!(
        outcome.history,
        two_levels().run(Caller::local().thread("t"), "Go.").await.unwrap().history
    );
}

#[tokio::test]
async fn the_last_event_tells_of_a_pause_or_a_failure() {
    let asking = assistant("a", &script().call("ask_user", json!({"question": "Why?"})))
        .can_ask(true)
        .build()
        .unwrap();
    for (expected, detail) in [("paused", "Why?"), ("failed", r#""code":"model""#)] {
        let last = Arc::new(Mutex::new(Value::Null));
        let slot = last.clone();
        let _ = asking
            .run(local(), "Go.")
            .on_event(move |event| *slot.lock().unwrap() = json!(event))
            .await;
        let last = last.lock().unwrap();
        assert!(last["type"] == expected && last.to_string().contains(detail), "{last}");
        assert!(!last.to_string().contains("script"), "the operator's detail is in {last}");
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn spans_of(run: Run) -> String {
    // With only one subscriber alive, `tracing` lets another test's thread switch a span off for good.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(move || writer.clone());
    run.into_future().with_subscriber(subscriber.finish()).await.unwrap();
    String::from_utf8(log.0.lock().unwrap().clone()).unwrap()
}

#[tokio::test]
async fn spans_follow_the_gen_ai_conventions_and_hold_content_only_on_request() {
    let spans = spans_of(two_levels().run(local(), "Private words.")).await;
    let deepest = spans.lines().find(|line| line.contains("execute_tool t")).unwrap();
    assert!(
        [
            "invoke_agent top",
            "execute_tool child",
            "invoke_agent child",
            r#"gen_ai.tool.call.id="call_0""#
        ]
        .iter()
        .all(|part| deepest.contains(part))
    );
    assert!(
        spans.contains(r#"gen_ai.request.model="scripted""#)
            && spans.contains("gen_ai.usage.input_tokens=0")
    );

    let content = ["Private words", "hush", "t ran", "All done"];
    assert!(content.iter().all(|text| !spans.contains(text)), "{spans}");
    let spans = spans_of(two_levels().run(local(), "Private words.").trace_content()).await;
    assert!(content.iter().all(|text| spans.contains(text)), "{spans}");
}
