use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

fn raw(body: impl Into<Vec<u8>>, media_type: &str) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_raw(body, media_type)
}

async fn reply_to(response: ResponseTemplate, mut settings: Value) -> Result<String, String> {
    let api = Api::answering(response).await;
    settings["url"] = api.url("/").into();
    call(&hook(settings), json!({})).await
}

#[tokio::test]
async fn an_empty_success_is_a_success() {
    let empty = ResponseTemplate::new(204).insert_header("content-type", "application/json");
    let result = reply_to(
        empty,
        json!({ "method": "DELETE", "jmespath_query": "length(items)" }),
    )
    .await;
    assert_eq!(
        result.unwrap(),
        "HTTP 204 No Content: the request succeeded."
    );
}

#[tokio::test]
async fn text_is_text_in_its_charset_and_binary_is_a_note() {
    for (response, expected) in [
        (raw("<a> b </a>", "text/xml"), "<a> b </a>"),
        (raw(*b"Jos\xe9", "text/plain; charset=ISO-8859-1"), "José"),
        (raw("a: b", "application/yaml"), "a: b"),
        (raw("OK", "application/json"), "OK"),
        (
            raw(*b"\x89PNG\r\n\x1a\n", "image/png"),
            "HTTP 200 OK: binary content (image/png, 8 bytes), not shown.",
        ),
        (
            raw(*b"\x00\x01", "application/octet-stream"),
            "HTTP 200 OK: binary content (application/octet-stream, 2 bytes), not shown.",
        ),
        (
            raw(*b"\x00\x01", "text/plain"),
            "HTTP 200 OK: binary content (text/plain), not shown.",
        ),
    ] {
        assert_eq!(
            reply_to(response, json!({ "jmespath_query": "a" }))
                .await
                .unwrap(),
            expected
        );
    }
}

#[tokio::test]
async fn json_is_shortened_but_keeps_its_digits_and_order() {
    let body = "\u{feff}{\n  \"z\": 123456789012345678901234567890,\n  \"a\": [1.10, \"Jos\\u00e9 \\\" \\/\"]\n}\n";
    let result = reply_to(raw(body, "application/json"), json!({})).await;
    assert_eq!(
        result.unwrap(),
        r#"{"z":123456789012345678901234567890,"a":[1.10,"José \" /"]}"#
    );
}

#[tokio::test]
async fn shortening_never_changes_what_json_means() {
    let pieces = [
        " ",
        "a",
        "é",
        "\\\\",
        "\\\"",
        "\\/",
        "\\n",
        "\\u0022",
        "\\u005c",
        "\\ud83d\\ude00",
        "u",
        ",",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let mut string = || format!("\"{}\"", jumble(&mut random, &pieces, 6));
    let items: Vec<_> = (0..2000)
        .map(|_| format!("{{ {} :\t[{} ]}}", string(), string()))
        .collect();
    let body = format!("[{}]", items.join(" ,\r\n"));
    let result = reply_to(raw(body.clone(), "application/json"), json!({}))
        .await
        .unwrap();
    assert_eq!(
        result,
        serde_json::from_str::<Value>(&body).unwrap().to_string()
    );
}

#[tokio::test]
async fn an_error_gives_its_status_and_capped_body_without_the_query() {
    let refusal = ResponseTemplate::new(422).set_body_json(json!({ "errors": ["bad date"] }));
    let error = reply_to(refusal, json!({ "jmespath_query": "data" }))
        .await
        .unwrap_err();
    assert_eq!(
        error,
        r#"HTTP 422 Unprocessable Entity: {"errors":["bad date"]}"#
    );

    let page = ResponseTemplate::new(500).set_body_string("x".repeat(1 << 20));
    assert!(reply_to(page, json!({})).await.unwrap_err().len() < 4200);
}

#[tokio::test]
async fn size_is_capped_after_decompression() {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(&vec![b' '; 1 << 20]).unwrap();
    let response =
        raw(zipped.finish().unwrap(), "application/json").insert_header("content-encoding", "gzip");
    let error = reply_to(response, json!({ "max_response_bytes": 100_000 }))
        .await
        .unwrap_err();
    assert_has(&error, "the request succeeded");
    assert_has(&error, "max_response_bytes");
}

#[tokio::test]
async fn a_long_result_is_masked_and_then_cut() {
    let response = raw(format!("é{SECRET} and more"), "text/plain");
    let result = reply_to(response, json!({ "max_result_chars": 6 }))
        .await
        .unwrap();
    assert_has(result, "é[reda\n[Cut here: 14 more");
}

#[tokio::test]
async fn what_a_query_cannot_filter_is_not_passed_on() {
    for response in [
        raw(r#"{"card": "4111", "items": NaN}"#, "application/json"),
        ok(json!({ "card": "4111" })),
    ] {
        let error = reply_to(response, json!({ "jmespath_query": "length(items)" }))
            .await
            .unwrap_err();
        assert_has(&error, "the request succeeded");
        assert!(!error.contains("4111"));
    }
}

#[tokio::test]
async fn saved_values_serve_later_calls_and_never_go_stale() {
    let found = Api::answering(ok(json!({ "cart": { "id": 42 }, "shop": "other" }))).await;
    let empty = api().await;
    let saving = |api: &Api| {
        hook(
            json!({ "url": api.url("/"), "save": { "cart": "cart.id", "shop": "shop" }, "jmespath_query": "'done'" }),
        )
    };
    let using = hook(json!({ "url": empty.url("/#{shop}/#{cart}") }));
    let run = context(json!({ "shop": "berlin" }));

    assert_eq!(
        call_in(&saving(&found), json!({}), &run).await.unwrap(),
        "done"
    );
    call_in(&using, json!({}), &run).await.unwrap();
    assert_eq!(empty.target().await, "/berlin/42");

    call_in(&saving(&empty), json!({}), &run).await.unwrap();
    assert_has(
        call_in(&using, json!({}), &run).await.unwrap_err(),
        "`cart` is null",
    );
}

#[tokio::test]
async fn a_mock_is_validated_and_queried_and_opens_no_connection() {
    let api = api().await;
    let tool = hook(json!({
        "url": api.url("/#{id}"),
        "parameters": { "id": text() },
        "auth": { "type": "bearer", "token": "#{unset}" },
        "jmespath_query": "{state: status}",
        "mock_response_enabled": true,
        "mock_response": { "status": "shipped", "cost": 3 },
    }));
    assert_eq!(
        call(&tool, json!({ "id": "1" })).await.unwrap(),
        r#"{"state":"shipped"}"#
    );
    assert!(call(&tool, json!({ "id": 1 })).await.is_err());
    assert!(call(&tool, json!({ "id": ".." })).await.is_err());
    assert!(api.requests().await.is_empty());
}
