use agent_core::{Media, MediaKind, Message, Part};
use agent_models::Dialect;
use serde_json::json;

use crate::openai::sent;
use crate::support::*;

#[tokio::test]
async fn media_go_where_the_api_has_room_for_them() {
    let image = || Part::from(Media::from_bytes("image/png", b"png"));
    let attached = [
        image(),
        Media::from_bytes("text/csv", "a,b").into(),
        Media::from_url(MediaKind::File, "https://files.example/a.zip").into(),
    ];
    let history = [
        Message::user(attached),
        calling(&["a", "b"]),
        Message::tool_result("a", [Part::text("A chart."), image()]),
        Message::tool_result("b", "ok"),
    ];
    let messages = sent(Dialect::OpenAi, ask(history)).await["messages"].take();
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}});
    let parts = &messages[0]["content"];
    assert_eq!(parts[0], image);
    assert_eq!(parts[1]["text"], "[An attachment of type text/csv:]\na,b");
    assert_eq!(
        parts[2]["text"],
        "[An attachment at https://files.example/a.zip, which you cannot open.]"
    );
    assert_eq!(messages[2]["content"], "A chart.\n\n[The attachments follow.]");
    assert_eq!(messages[3]["tool_call_id"], "b");
    assert_eq!((&messages[4]["role"], &messages[4]["content"][1]), (&json!("user"), &image));
}

#[tokio::test]
async fn media_that_would_be_refused_become_a_note() {
    let server = Server::replying([fine()]).await;
    let image = Part::from(Media::from_bytes("image/png", b"png"));
    let uploaded = json!({"role": "user", "content": [{"type": "file", "file": {"file_id": "f"}}]});
    let uploaded = Message::from_openai(&uploaded).unwrap();
    let linked = |url| Message::user([Media::from_url(MediaKind::Image, url).into()]);
    for (model, message) in [
        (server.openai().dialect(Dialect::DeepSeek), Message::user([image.clone()])),
        (server.openai().media(false), Message::user([image.clone()])),
        (server.anthropic().media(false), Message::user([image.clone()])),
        (server.openai(), Message::user([Media::from_bytes("audio/ogg", b"ogg").into()])),
        (server.openai(), linked("data:image/svg+xml,<svg/>")),
        (server.anthropic(), linked("file:///chart.png")),
        (server.openai(), Message::assistant([image.clone()])),
        (server.anthropic(), Message::assistant([image.clone()])),
        (server.anthropic(), Message::system([image])),
        (server.anthropic(), uploaded.clone()),
        (server.openai().dialect(Dialect::Gemini), uploaded),
    ] {
        ask([message]).plain(model).await.unwrap();
        let body = server.last_body().await.to_string();
        assert!(body.contains("which you cannot open"), "{body}");
    }
}

#[tokio::test]
async fn each_dialect_gets_a_pdf_in_the_part_that_it_reads() {
    let url = "data:application/pdf;base64,cGRm";
    let file = json!({"type": "file", "file": {"file_data": url, "filename": "document.pdf"}});
    for (dialect, expected) in [
        (Dialect::OpenAi, file),
        (Dialect::Mistral, json!({"type": "document_url", "document_url": url})),
        (Dialect::Gemini, json!({"type": "image_url", "image_url": {"url": url}})),
    ] {
        let pdf = Message::user([Media::from_bytes("application/pdf", b"pdf").into()]);
        assert_eq!(sent(dialect, ask([pdf])).await["messages"][0]["content"][0], expected);
    }
}

#[tokio::test]
async fn anthropic_gets_a_failed_calls_image_without_the_error_flag() {
    let server = Server::replying([fine()]).await;
    let failed = Message::tool_error("a", [Media::from_bytes("image/png", b"png").into()]);
    ask([calling(&["a"]), failed]).plain(server.anthropic()).await.unwrap();
    let result = server.last_body().await["messages"][2]["content"][0].take();
    assert_eq!(result.get("is_error"), None);
    assert_eq!(result["content"][0]["text"], "Error:");
    assert_eq!(result["content"][1]["type"], "image");
}
