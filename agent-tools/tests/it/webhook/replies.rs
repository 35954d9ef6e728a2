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
    let result =
        reply_to(empty, json!({ "method": "DELETE", "jmespath_query": "length(items)" })).await;
    assert_eq!(result.unwrap(), "HTTP 204 No Content: the request succeeded.");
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
        (raw(*b"\x00\x01", "text/plain"), "HTTP 200 OK: binary content (text/plain), not shown."),
    ] {
        assert_eq!(reply_to(response, json!({ "jmespath_query": "a" })).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn json_is_shortened_but_keeps_its_digits_and_order() {
    let body = "\u{feff}{\n  \"z\": 123456789012345678901234567890,\n  \"a\": [1.10, \"Jos\\u00e9 \\\" \\/\"]\n}\n";
    let result = reply_to(raw(body, "application/json"), json!({})).await;
    assert_eq!(result.unwrap(), r#"{"z":123456789012345678901234567890,"a":[1.10,"José \" /"]}"#);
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
    let items: Vec<_> =
        (0..2000).map(|_| format!("{{ {} :\t[{} ]}}", string(), string())).collect();
    let body = format!("[{}]", items.join(" ,\r\n"));
    let result = reply_to(raw(body.clone(), "application/json"), json!({})).await.unwrap();
    assert_eq!(result, serde_json::from_str::<Value>(&body).unwrap().to_string());
}

#[tokio::test]
async fn an_error_gives_its_status_and_capped_body_without_the_query() {
    let refusal = ResponseTemplate::new(422).set_body_json(json!({ "errors": ["bad date"] }));
    let error = reply_to(refusal, json!({ "jmespath_query": "data" })).await.unwrap_err();
    assert_eq!(error, r#"HTTP 422 Unprocessable Entity: {"errors":["bad date"]}"#);

    let page = ResponseTemplate::new(500).set_body_string("x".repeat(1 << 20));
    assert!(reply_to(page, json!({})).await.unwrap_err().len() < 4200);
}

#[tokio::test]
async fn size_is_capped_after_decompression() {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(&vec![b' '; 1 << 20]).unwrap();
    let response =
        raw(zipped.finish().unwrap(), "application/json").insert_header("content-encoding", "gzip");
    let error = reply_to(response, json!({ "max_reply_bytes": 100_000 })).await.unwrap_err();
    assert_has(&error, "the request succeeded");
    assert_has(&error, "max_reply_bytes");
}

#[tokio::test]
async fn a_long_result_is_masked_and_then_cut() {
    let response = raw(format!("é{SECRET} and more"), "text/plain");
    let result = reply_to(response, json!({ "max_result_chars": 6 })).await.unwrap();
    assert_has(result, "é[reda\n[Cut here: 14 more");
}

#[tokio::test]
async fn what_a_query_cannot_filter_is_not_passed_on() {
    for response in [
        raw(r#"{"card": "4111", "items": NaN}"#, "application/json"),
        ok(json!({ "card": "4111" })),
    ] {
        let error =
            reply_to(response, json!({ "jmespath_query": "length(items)" })).await.unwrap_err();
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

    assert_eq!(call_in(&saving(&found), json!({}), &run).await.unwrap(), "done");
    call_in(&using, json!({}), &run).await.unwrap();
    assert_eq!(empty.target().await, "/berlin/42");

    call_in(&saving(&empty), json!({}), &run).await.unwrap();
    assert_has(call_in(&using, json!({}), &run).await.unwrap_err(), "`cart` is null");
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
    assert_eq!(call(&tool, json!({ "id": "1" })).await.unwrap(), r#"{"state":"shipped"}"#);
    assert!(call(&tool, json!({ "id": 1 })).await.is_err());
    assert!(call(&tool, json!({ "id": ".." })).await.is_err());
    assert!(api.requests().await.is_empty());
}

#[tokio::test]
async fn only_json_is_shortened() {
    for (body, expected) in [
        ("{\"a\": 1}\n{\"a\": null}\n", "{\"a\":1}\n{\"a\":null}"),
        (r#"[ "\ud83d \u000a \u+123", tru ]"#, ""),
        (r#"[ "\ud83d \u000a \u+123" ]"#, r#"["\ud83d \n \u+123"]"#),
        ("[INFO] a, b ", ""),
        ("[1 2, 3]", ""),
        ("[1, 2] 3, 4", ""),
        (" 1, 2\n3, 4\n", ""),
        ("\"a\", \"C:\\/\"\n", ""),
    ] {
        let expected = if expected.is_empty() { body } else { expected };
        let result = reply_to(raw(body, "text/plain"), json!({})).await;
        assert_eq!(result.unwrap(), expected);
    }
}

#[tokio::test]
async fn broken_json_loses_none_of_its_letters() {
    let pieces = ["[", "]", "{", "\"", "\\", "\\u", "d83d", "é", "x", " ", ",", "null", "/"];
    let mut random = fastrand::Rng::with_seed(5);
    let api = Api::answering(|request: &wiremock::Request| {
        raw(request.body_json::<Value>().unwrap()["text"].as_str().unwrap(), "text/plain")
    })
    .await;
    let tool =
        hook(json!({ "method": "POST", "url": api.url("/"), "body_schema": { "type": "object" } }));
    let run = context(Value::Null);
    for _ in 0..1000 {
        let body = format!("[{}", jumble(&mut random, &pieces, 10));
        let result = tool.call(json!({ "text": body }), &run).await.unwrap();
        let letters = |text: &str| text.matches(['é', 'x']).count();
        assert_eq!(letters(&result.text()), letters(&body), "{body}");
    }
}

#[tokio::test]
async fn a_secret_is_masked_however_json_escapes_it() {
    let escaped = SECRET.replace('+', r"\u002B").replace('<', r"\u003c");
    let json = format!(r#"{{"key":"{escaped}"}}"#);
    let bodies = [
        format!("data: {json}\n\n"),
        json!({ "echo": json }).to_string(),
        json!([json!(SECRET).to_string().replace('/', r"\/")]).to_string(),
        format!(r#"["{escaped}","{}"]"#, "x".repeat(100_000)),
        // An error's body is cut in the middle of this one.
        format!("{}{SECRET}", "x".repeat(4096 - 11)),
    ];
    for (body, status) in bodies.iter().flat_map(|body| [(body, 200), (body, 400)]) {
        let response = ResponseTemplate::new(status).set_body_string(body);
        let (Ok(shown) | Err(shown)) = reply_to(response, json!({})).await;
        assert!(!shown.contains("s3cret"), "{status} {shown:.200}");
        assert_has(shown, "[redacted]");
    }
}

#[tokio::test]
async fn a_query_neither_respells_nor_saves_a_secret() {
    let query = json!({ "jmespath_query": "reverse(key)" });
    let result = reply_to(ok(json!({ "key": SECRET })), query).await;
    assert_eq!(result.unwrap(), "]detcader[");

    let api = Api::answering(ok(json!(SECRET.replace('<', r"\u003c")))).await;
    let tool = hook(json!({ "url": api.url("/"), "save": { "echo": "@" } }));
    let run = context(Value::Null);
    call_in(&tool, json!({}), &run).await.unwrap();
    assert_eq!(*run.public_variable("echo").unwrap(), "[redacted]");
}

#[tokio::test]
async fn loosely_labelled_text_is_decoded_and_queried() {
    for response in [
        raw(*b"{\"a\":\"Jos\xe9\",\"card\":1}", "application/javascript; Charset=latin1"),
        raw("\u{feff}{\"a\":\"José\",\"card\":1}", "application/octet-stream"),
    ] {
        let result = reply_to(response, json!({ "jmespath_query": "a" })).await;
        assert_eq!(result.unwrap(), "José");
    }
}

#[tokio::test]
async fn a_large_reply_is_queried_and_saved_and_an_unread_one_leaves_nothing_stale() {
    let api = Api::answering(ok(json!({ "id": 7, "text": "x".repeat(3 << 20) }))).await;
    let tool = Webhook::get("hook", api.url("/")).save("id", "id").jmespath_query("id");
    let run = context(Value::Null);
    let saved = || run.public_variable("id").unwrap().into_owned();

    let result = call_in(&tool.clone().build().unwrap(), json!({}), &run).await;
    assert_eq!((result.unwrap(), saved()), ("7".into(), json!(7)));
    let capped = tool.max_reply_bytes(10).build().unwrap();
    assert!(call_in(&capped, json!({}), &run).await.is_err());
    assert_eq!(saved(), Value::Null);
}

#[tokio::test]
async fn the_model_learns_the_address_of_what_was_created() {
    let created = ResponseTemplate::new(201).insert_header("location", "/notes/7");
    for (response, start) in [
        (created.clone(), "HTTP 201 Created: the request succeeded."),
        (created.set_body_json(json!({ "id": 7 })), r#"{"id":7}"#),
    ] {
        let api = Api::answering(response).await;
        let result =
            call(&hook(json!({ "method": "POST", "url": api.url("/notes") })), json!({})).await;
        assert_eq!(result.unwrap(), format!("{start}\nLocation: {}", api.url("/notes/7")));
    }
}

#[tokio::test]
async fn a_redirected_write_is_sent_again_or_not_reported_as_done() {
    for (status, target, method) in [
        (301, "/notes/", "POST"),
        (301, "/v2", "POST"),
        (302, "/notes/", "POST"),
        (302, "/login", "GET"),
    ] {
        let api = Api::answering(move |request: &wiremock::Request| match request.url.path() {
            "/notes" => ResponseTemplate::new(status).insert_header("location", target),
            _ => ok(json!("page")),
        })
        .await;
        let hook = hook(json!({ "method": "POST", "url": api.url("/notes"), "body": { "a": 1 } }));
        let (result, last) = (call(&hook, json!({})).await.unwrap(), api.last().await);
        assert_eq!((last.method.as_str(), last.body.is_empty()), (method, method == "GET"));
        assert_eq!(result.contains("does not confirm"), method == "GET", "{result}");
    }
}

#[tokio::test]
async fn a_reply_of_tiny_objects_is_refused_before_it_is_parsed() {
    let tiny = format!("[{}1]", r#"{"a":1},"#.repeat(300_000));
    let api =
        Api::answering(ResponseTemplate::new(200).set_body_raw(tiny, "application/json")).await;
    let queried =
        call(&hook(json!({ "url": api.url("/"), "jmespath_query": "[0]" })), json!({})).await;
    assert_has(queried.unwrap_err(), "so many small values");
    assert_has(call(&hook(json!({ "url": api.url("/") })), json!({})).await.unwrap(), "Cut here");
}

#[tokio::test]
async fn a_secret_behind_html_entities_is_masked() {
    let page = "<p>t0p&#43;s3cret&#x2F;k&lt;ey</p>";
    let api = Api::answering(ResponseTemplate::new(200).set_body_raw(page, "text/html")).await;
    assert_eq!(
        call(&hook(json!({ "url": api.url("/") })), json!({})).await.unwrap(),
        "<p>[redacted]</p>"
    );
}
