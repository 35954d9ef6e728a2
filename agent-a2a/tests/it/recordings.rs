//! Replays what the official SDKs were recorded to answer.

use agent_a2a::protocol::TaskState;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
#[ignore = "needs the recordings in SHARED_DATA"]
async fn recorded_answers_to_messages_give_the_right_outcome() {
    let data = std::env::var("SHARED_DATA").expect("SHARED_DATA is not set");
    let outcomes = [
        ("send-echo", TaskState::Completed, "echo"),
        ("send-message", TaskState::Completed, "message"),
        ("send-ask", TaskState::InputRequired, "Which colour?"),
        ("send-fail", TaskState::Failed, "on purpose"),
        ("stream-stream", TaskState::Completed, "one twö three 🙂"),
        ("stream-ask-followup", TaskState::Completed, "answer: blue"),
        ("stream-auth", TaskState::AuthRequired, "Sign in first."),
        ("stream-slow-keepalive", TaskState::Completed, "done"),
    ];
    for server in
        ["py-1.4.1", "js-1.3.0", "py-0.3.26", "py-1.4.1-compat-0.3", "js-1.3.0-compat-0.3"]
    {
        for (name, state, text) in outcomes {
            let recording =
                std::fs::read(format!("{data}/a2a-wire/{server}/{name}.json")).expect(name);
            let recording: Value = serde_json::from_slice(&recording).unwrap();
            let (request, response) = (&recording["request"], &recording["response"]);
            let text_of = |value: &Value| value.as_str().unwrap().to_owned();

            let mock = Mock::bare().await;
            let interface =
                json!({"url": mock.url, "protocolVersion": request["headers"]["A2A-Version"]});
            mock.set_card(json!({"supportedInterfaces": [interface], "capabilities": {"streaming": name.starts_with("stream")}}));
            let headers = vec![("content-type", text_of(&response["headers"]["content-type"]))];
            mock.on(
                &text_of(&request["body"]["method"]),
                [Answer::Plain(200, headers, text_of(&response["body"]))],
            );

            let message: agent_a2a::protocol::Message =
                serde_json::from_value(request["body"]["params"]["message"].clone()).unwrap();
            let reply = mock.agent().await.send(message).await.unwrap();
            assert_eq!(reply.state(), state, "{server}/{name}");
            assert_says(reply.text(), &[text]);
        }
    }
}
