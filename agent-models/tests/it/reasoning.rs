//! Reasoning is never the answer, in whichever field or tags it comes.

use agent_core::{Assistant, Caller, EventKind, ModelResponse, Run};
use agent_models::{ChatModel, Provider};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::responses;
use crate::support::*;

async fn watch(adapter: Adapter, reply: ResponseTemplate) -> (ModelResponse, Seen) {
    let server = Server::replying([reply]).await;
    let (response, seen) = hello().watched(&adapter(&server).build().unwrap()).await;
    (response.unwrap(), seen)
}

fn chat_stream(pieces: impl IntoIterator<Item = impl Into<String>>) -> ResponseTemplate {
    let chunks = pieces.into_iter().map(|piece| chunk(json!({"content": piece.into()})));
    stream(chunks.chain([finish("stop")]))
}

#[tokio::test]
async fn tags_in_the_text_are_reasoning_plain_and_streamed() {
    for (content, reasoning, answer) in [
        ("<think>Hmm.</think>Hello", "Hmm.", "Hello"),
        ("\n<think>\n1 < 2 </thin 世\n</think>\n\nHello\n", "\n1 < 2 </thin 世\n", "Hello\n"),
        ("<think></think><thinking>Hmm.</thinking> Hello", "Hmm.", "Hello"),
        ("<thought>Hmm.</thought>Hello", "Hmm.", "Hello"),
        ("<reasoning>Hmm.</reasoning>Hello", "Hmm.", "Hello"),
        ("[THINK]Hmm.[/THINK]Hello", "Hmm.", "Hello"),
        ("◁think▷Hmm.◁/think▷Hello", "Hmm.", "Hello"),
        ("<think>Never closed </thi", "Never closed </thi", ""),
        (
            "The chat template opened it.\n</think>\n\nHello",
            "The chat template opened it.\n",
            "Hello",
        ),
        ("So did this one.</think>Hello", "So did this one.", "Hello"),
        // An answer may look like a tag, or quote one.
        ("  <thin>Hello</thin>", "", "  <thin>Hello</thin>"),
        ("<thi", "", "<thi"),
        ("Write <think>this</think>\nfirst.", "", "Write <think>this</think>\nfirst."),
        ("End with </think> and stop.", "", "End with </think> and stop."),
        ("```\n</think>\n```", "", "```\n</think>\n```"),
        (r#"{"log": "Done.</think>Hi"}"#, "", r#"{"log": "Done.</think>Hi"}"#),
    ] {
        let blocks =
            json!({"content": [{"type": "text", "text": content}], "stop_reason": "end_turn"});
        let items = [responses::said(content, "final_answer")];
        let (half, rest) = content.split_at(content.floor_char_boundary(content.len() / 2));
        for (response, seen) in [
            watch(Server::openai, completion(json!({"content": content}), "stop")).await,
            watch(Server::openai, chat_stream(content.chars())).await,
            watch(Server::openai, chat_stream([half, rest])).await,
            watch(Server::anthropic, json_reply(200, blocks)).await,
            watch(Server::responses, responses::response(&items)).await,
            watch(Server::responses, stream(responses::events(&items))).await,
        ] {
            assert_eq!(response.message.text(), answer);
            assert_eq!((&*seen.reasoning, &*seen.text), (reasoning, answer));
            assert!(seen.restarts == 0 || !content.trim().starts_with('<'), "{content}");
        }
    }
}

#[tokio::test]
async fn a_tag_that_the_model_was_shown_may_be_part_of_the_answer() {
    for (prompt, content) in [
        ("Give <reasoning> and then <score>.", "<reasoning>It rhymes.</reasoning><score>5</score>"),
        ("Translate: Fertig.\n</think>\nHallo", "Done.\n</think>\nHello"),
    ] {
        let server = Server::replying([chat_stream(content.chars())]).await;
        assert_eq!(
            ask([prompt.into()]).plain(server.openai()).await.unwrap().message.text(),
            content
        );
    }
}

#[tokio::test]
async fn tagged_reasoning_goes_back_only_with_calls() {
    let call = json!({"id": "a", "function": {"name": "look", "arguments": "{}"}});
    for (calls, sent_back) in [(json!([call]), "<think>Hmm.</think>Wait."), (json!([]), "Wait.")] {
        let message = json!({"content": "<think>Hmm.</think>Wait.", "tool_calls": calls});
        let server = Server::replying([completion(message, "stop")]).await;
        let reply = hello().plain(server.openai()).await.unwrap().message;
        ask([reloaded(&reply)]).plain(server.openai()).await.unwrap();
        let sent = &server.last_body().await["messages"][1];
        assert_eq!((&sent["content"], sent.get("thinking_tagged")), (&json!(sent_back), None));
    }
}

#[tokio::test]
async fn each_field_of_reasoning_is_shown_once() {
    let details = json!([{"type": "reasoning.summary", "summary": "Hmm."}]);
    let listed = json!([{"type": "text", "text": "Hmm."}]);
    for delta in [
        json!({"reasoning_content": "Hmm."}),
        json!({"reasoning_content": "", "reasoning": "Hmm.", "reasoning_details": details}),
        json!({"reasoning_details": details}),
        json!({"reasoning_text": "Hmm."}),
        json!({"content": [{"type": "thinking", "thinking": listed}]}),
        json!({"content": [{"type": "thinking", "thinking": "Hmm."}]}),
        json!({"content": [{"type": "reasoning", "summary": listed}]}),
        json!({"content": [{"type": "reasoning", "text": "Hmm."}]}),
    ] {
        let reply = stream([chunk(delta.clone()), chunk(json!({"content": "Hi"})), finish("stop")]);
        let (response, seen) = watch(Server::openai, reply).await;
        assert_eq!((&*seen.reasoning, &*response.message.text()), ("Hmm.", "Hi"), "{delta}");
    }
}

#[tokio::test]
async fn arguments_are_shown_as_they_come_with_their_call() {
    for (file, adapter) in [
        ("chat-parallel-stream.200.sse", Server::openai as Adapter),
        ("responses-parallel-stream.200.sse", Server::responses),
        ("messages-tool-stream.200.sse", Server::anthropic),
    ] {
        let (response, seen) = watch(adapter, recorded(file)).await;
        let calls = response.message.tool_calls.into_iter();
        let calls = calls.map(|call| (format!("{} {}", call.id, call.name), call.arguments));
        assert_eq!(seen.calls, calls.enumerate().collect());
    }
}

#[tokio::test]
async fn a_retry_after_reasoning_says_that_the_reply_starts_again() {
    let thought = |text: &str| chunk(json!({"reasoning": text}));
    let slip: Value =
        json!({"error": {"code": "tool_use_failed", "type": "invalid_request_error"}});
    let second = stream([thought("Again."), chunk(json!({"content": "Hi"})), finish("stop")]);
    let server = Server::replying([stream([thought("Hmm."), slip]), second]).await;
    let (response, seen) = hello().watched(&server.openai().build().unwrap()).await;
    assert_eq!(
        (&*response.unwrap().message.text(), &*seen.reasoning, seen.restarts),
        ("Hi", "Again.", 1)
    );
}

#[tokio::test]
async fn reasoning_that_the_last_release_stored_still_goes_back() {
    let server = Server::replying([fine()]).await;
    let host = server.0.address();
    let stored = json!({"role": "assistant", "content": "Hi", "provider_data": {
        format!("openai:{host}:491935070b65f228"): {"reasoning_content": "Hmm."},
        format!("anthropic:{host}:eddc2617e642bbab"): [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "bytes": 2}],
    }});
    let ask = ask([serde_json::from_value(stored).unwrap()]);
    let by_name = ChatModel::builder(Provider::DeepSeek, "small").base_url(server.url());
    for model in [server.openai(), by_name, server.anthropic()] {
        ask.plain(model).await.unwrap();
        assert!(server.last_body().await.to_string().contains("Hmm."));
    }
}

#[tokio::test]
async fn a_streamed_run_has_events_for_reasoning_arguments_and_a_restart() {
    let calling = responses::events(&[responses::reasoning("one"), responses::call("a")]);
    let cut = stream(calling[..3].to_vec());
    let answer = responses::events(&[responses::said("<think>So.</think>Mild.", "final_answer")]);
    let server = Server::replying([cut, stream(calling), stream(answer)]).await;
    let agent = Assistant::builder("forecaster").prompt("Help.").tool(weather().0);
    let agent = agent.model(server.responses().build().unwrap()).build().unwrap();

    let mut run = Run::new(agent, Caller::local(), "Oslo?").stream();
    let [mut reasoning, mut arguments, mut answer] = <[String; 3]>::default();
    while let Some(event) = run.next().await {
        match event.kind {
            EventKind::Reasoning { text } => reasoning += &text,
            EventKind::ToolArguments { text, .. } => arguments += &text,
            EventKind::Text { text } => answer += &text,
            EventKind::Retry { .. } => reasoning += "|",
            _ => {}
        }
    }
    assert_eq!([reasoning, arguments, answer], ["H|Hmm.So.", r#"{"city":"Oslo"}"#, "Mild."]);
    assert_eq!(run.finish().await.unwrap().text(), "Mild.");
}
