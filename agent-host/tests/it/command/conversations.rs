//! `run`, `chat` and `tool`.

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::{finish, model_server, tool_call};
use crate::folder::Folder;

/// Calls the tool that the user names, repeats a tool's result, and otherwise lists what the user has said.
fn obedient(messages: &[Value]) -> Value {
    let last = messages.last().unwrap();
    match (last["role"].as_str().unwrap(), last["content"].as_str().unwrap()) {
        ("tool", result) => json!({"content": format!("got {result}")}),
        (_, "refund") => tool_call("refund", &json!({})),
        (_, "ask") => tool_call("ask_user", &json!({"question": "Which order?"})),
        (_, "hang") => Value::Null,
        (_, "paint") => json!({"content": "a\u{1b}]0;title\u{7}\u{9b}2J\rb"}),
        _ => {
            let said = messages
                .iter()
                .filter(|message| message["role"] != "assistant")
                .map(|message| message["content"].as_str().unwrap());
            json!({"content": said.collect::<Vec<_>>().join("|")})
        }
    }
}

async fn shop() -> (Folder, MockServer) {
    let (server, profile) = model_server(obedient).await;
    Mock::given(matchers::path("/refund"))
        .respond_with(ResponseTemplate::new(200).set_body_string("refunded"))
        .mount(&server)
        .await;
    let folder = Folder::new(&format!("{profile}[variables]\nshop = \"berlin\""));
    let keys = format!(
        "can_ask: true\nwebhooks: [{{ name: refund, method: post, url: '{}/refund', require_approval: true }}]",
        server.uri()
    );
    folder.file("a", format!("---\n{keys}\n---\n#{{shop}}"));
    (folder, server)
}

async fn requests(server: &MockServer, path: &str) -> usize {
    server
        .received_requests()
        .await
        .unwrap()
        .iter()
        .filter(|request| request.url.path().ends_with(path))
        .count()
}

#[tokio::test]
async fn a_thread_goes_on_across_processes_for_its_own_user_only() {
    let (folder, _server) = shop().await;
    let first = folder
        .agents(&["run", "a", "one", "--thread", "t", "--user", "-ana/..", "--json"])
        .await
        .json(0);
    assert_eq!(
        first,
        json!({"status": "completed", "output": "berlin|one", "usage": {"input_tokens": 7, "output_tokens": 2}, "thread": "t"})
    );
    let second = finish(
        &mut folder
            .command(&["--var", "shop=a=b", "run", "a", "-", "--thread", "t", "--user", "-ana/.."]),
        "two",
    )
    .await;
    assert_eq!((second.exits(0), &*second.err), ("a=b|one|two\n", ""));
    for others in [
        &["--thread", "t"][..],
        &["--user", "-ana/.."],
        &["--thread", "t", "--user", "-ana/..", "--tenant", "acme"],
    ] {
        assert_eq!(
            folder.agents(&[&["run", "a", "new"], others].concat()).await.exits(0),
            "berlin|new\n"
        );
    }
}

#[tokio::test]
async fn a_call_waits_for_allow_and_runs_once() {
    let (folder, server) = shop().await;
    let paused = folder.agents(&["run", "a", "refund", "--json"]).await;
    let report = paused.json(3);
    assert_eq!(
        (&report["status"], &report["pending"][0]["tool"]),
        (&json!("paused"), &json!("refund"))
    );
    assert_eq!(requests(&server, "refund").await, 0);

    let hint = paused.err.split_once("agents ").unwrap().1.split_once(" (or").unwrap().0;
    let hint: Vec<&str> = hint.split(' ').collect();
    assert_eq!(folder.agents(&hint).await.exits(0), "got refunded\n");
    folder.agents(&hint).await.fails(1, "settled already");
    assert_eq!(requests(&server, "refund").await, 1);

    folder.agents(&["run", "a", "refund", "--thread", "t"]).await.exits(3);
    folder
        .agents(&["run", "a", "--thread", "t", "--user", "other", "--allow"])
        .await
        .fails(1, "no such call");
    folder.agents(&["run", "a", "too late", "--thread", "t", "--deny"]).await.prints("too late");
    assert_eq!(requests(&server, "refund").await, 1);
}

#[tokio::test]
async fn the_next_text_answers_a_question() {
    let (folder, _server) = shop().await;
    assert_eq!(
        folder.agents(&["run", "a", "ask", "--thread", "t"]).await.exits(3),
        "Which order?\n"
    );
    folder.agents(&["run", "a", "--allow", "--thread", "t"]).await.fails(1, "waits for an answer");
    assert_eq!(folder.agents(&["run", "a", "A-7", "--thread", "t"]).await.exits(0), "got A-7\n");
}

#[tokio::test]
async fn chat_asks_for_approvals_and_answers() {
    let (folder, server) = shop().await;
    let chat = finish(
        &mut folder.command(&["chat", "a", "--thread", "t"]),
        "refund\nn\n\nrefund\ny\nask\nA-7\nrefund\n",
    )
    .await;
    let lines: Vec<&str> = chat.exits(3).lines().collect();
    assert!(lines[0].contains("denied"), "{lines:?}");
    assert_eq!(lines[1..], ["got refunded", "Which order?", "got A-7"]);
    assert_eq!(requests(&server, "refund").await, 1);
    assert_eq!(
        finish(&mut folder.command(&["chat", "a", "--thread", "t"]), "yes\n/exit\nunread")
            .await
            .exits(0),
        "got refunded\n"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupt_stops_the_run_and_keeps_the_conversation() {
    let (folder, server) = shop().await;
    let mut child = folder.command(&["run", "a", "hang", "--thread", "t"]).spawn().unwrap();
    while requests(&server, "completions").await == 0 {
        assert!(child.try_wait().unwrap().is_none());
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    std::process::Command::new("kill")
        .args(["-INT", &child.id().unwrap().to_string()])
        .status()
        .unwrap();
    super::wait(child).await.fails(1, "The conversation is kept");
    assert_eq!(
        folder.agents(&["run", "a", "again", "--thread", "t"]).await.exits(0),
        "berlin|hang\n\nagain\n"
    );
}

#[tokio::test]
async fn a_model_cannot_send_control_codes() {
    let (folder, _server) = shop().await;
    let shown = "a\\u001b]0;title\\u0007\\u009b2Jb\n";
    assert_eq!(folder.agents(&["run", "a", "paint"]).await.exits(0), shown);
    assert_eq!(finish(&mut folder.command(&["chat", "a"]), "paint").await.exits(0), shown);
    let report = folder.agents(&["run", "a", "paint", "--json"]).await;
    assert!(!report.out.trim_end().contains(char::is_control));
    assert_eq!(report.json(0)["output"], "a\u{1b}]0;title\u{7}\u{9b}2J\rb");
}

#[tokio::test]
async fn failures_say_what_to_do_next() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let folder = Folder::new(&format!(
        "[models.down]\nprovider = \"openai\"\nmodel = \"m\"\nretries = 0\nbase_url = \"http://{closed}\""
    ));
    folder.agent("down", "model: down").agent("bare", "").file("needy", "---\n---\n#{who}");
    let down = folder.agents(&["run", "down", "Hi", "--json"]).await;
    down.fails(1, "start its server");
    assert_eq!(down.json(1)["status"], "failed");
    assert_eq!(folder.agents(&["run", "nobody", "Hi", "--json"]).await.json(1)["status"], "failed");
    folder.agents(&["run", "bare", "Hi"]).await.fails(1, "add [models.default]");
    folder.agents(&["run", "needy", "Hi"]).await.fails(1, "--var");
    for wrong in [
        &["run", "bare"][..],
        &["run", "bare", " "],
        &["run", "bare", "--allow"],
        &["run", "bare", "Hi", "--var", "x"],
        &["runn"],
    ] {
        assert_eq!(folder.agents(wrong).await.exits(2), "");
    }
}

#[tokio::test]
async fn tool_sends_nothing_on_a_dry_run_or_without_approval() {
    let (folder, server) = shop().await;
    folder
        .agents(&["tool", "a", "refund", "--dry-run"])
        .await
        .prints(&format!("POST {}/refund", server.uri()));
    folder.agents(&["tool", "a", "refund"]).await.fails(3, "--allow");
    folder.agents(&["tool", "a", "refnud"]).await.fails(1, "did you mean `refund`?");
    folder.agents(&["tool", "a", "refund", "--args", "[1]"]).await.fails(2, "JSON object");
    assert_eq!(requests(&server, "refund").await, 0);
    assert_eq!(folder.agents(&["tool", "a", "refund", "--allow"]).await.exits(0), "refunded\n");
}

#[tokio::test]
async fn a_piped_chat_reads_text_as_people_save_it() {
    let folder = Folder::new(crate::folder::MOCK);
    let mut chat = folder.agent("a", "").command(&["chat", "a"]);
    let text = "\u{feff}Grüße\r\n-5\r\n";
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [text.as_bytes(), &wide] {
        assert_eq!(finish(&mut chat, input).await.exits(0), "heard Grüße\nheard -5\n");
    }
    finish(&mut chat, b"Gr\xfc\xdfe\n").await.fails(1, "save it as UTF-8");
    folder.agents(&["run", "a", "-5"]).await.prints("heard -5");
}

#[tokio::test]
async fn tool_reaches_what_a_proxy_offers_and_points_a_delegate_to_run() {
    let folder = Folder::new(crate::folder::MOCK);
    folder.agent("a", "delegates: [b, desk]").agent("b", "").agent(
        "desk",
        "type: proxy\nwebhooks: [{ name: w, url: 'https://a.example', mock_response_enabled: true, mock_response: { n: 7 } }]",
    );
    folder.agents(&["tool", "a", "w"]).await.prints(r#"{"n":7}"#);
    folder.agents(&["tool", "a", "b"]).await.fails(1, "agents run b");
    folder.agents(&["tool", "a", "w", "--project", "nowhere"]).await.fails(1, "agents init");
}
