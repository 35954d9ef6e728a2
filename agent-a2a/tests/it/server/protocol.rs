use super::*;
use crate::support::{CARD, assert_says, mutate};

#[tokio::test]
async fn the_card_suits_both_versions_and_can_be_cached() {
    let url = start(puppet().caller("ann", "ann-token")).await;
    let response = http().get(format!("{url}{CARD}")).send().await.unwrap();
    let headers = response.headers().clone();
    let card: Value = response.json().await.unwrap();
    assert_eq!(
        card["supportedInterfaces"][0],
        json!({"url": format!("{url}/"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"})
    );
    assert_eq!(
        (&card["url"], &card["security"]),
        (&json!(format!("{url}/")), &json!([{"bearer": []}]))
    );
    assert_eq!(card["capabilities"], json!({"streaming": true, "pushNotifications": false}));
    assert_eq!(card["skills"][0]["description"], "Does as it is told.");

    assert_says(format!("{headers:?}"), &["max-age=", " GMT"]);
    let again = http()
        .get(format!("{url}{CARD}"))
        .header("if-none-match", &headers["etag"])
        .send()
        .await
        .unwrap();
    assert_eq!(again.status(), 304);
}

#[tokio::test]
async fn a_stream_opens_with_the_task_and_closes_at_its_end_in_both_versions() {
    let url = start(puppet()).await;
    let events =
        results(post(&url, "SendStreamingMessage", message("hello")).send().await.unwrap()).await;
    let kinds: Vec<_> =
        events.iter().map(|event| event.as_object().unwrap().keys().next().unwrap()).collect();
    assert_eq!(kinds, ["task", "statusUpdate", "artifactUpdate", "statusUpdate"]);
    let [submitted, working] = [&events[0]["task"], &events[1]["statusUpdate"]]
        .map(|event| event["status"]["timestamp"].as_str().unwrap());
    assert!(submitted <= working);
    assert!(events[3]["statusUpdate"]["status"]["timestamp"].as_str().unwrap().ends_with('Z'));

    let old = json!({"message": {"kind": "message", "messageId": "m1", "role": "user", "parts": [{"kind": "text", "text": "ask"}]}});
    let events = results(post(&url, "message/stream", old).send().await.unwrap()).await;
    let shown: Value = events
        .iter()
        .map(|event| json!([event["kind"], event["status"]["state"], event["final"]]))
        .collect();
    assert_eq!(
        shown,
        json!([
            ["task", "submitted", null],
            ["status-update", "working", false],
            ["status-update", "input-required", true]
        ])
    );
}

#[tokio::test]
async fn each_bad_request_gets_its_own_code() {
    let url = start(puppet()).await;
    let with = |field: &str, value: Value| {
        let mut params = message("hi");
        params["message"][field] = value;
        params
    };
    let waiting = call(&url, "SendMessage", message("ask")).await["result"]["task"]["id"].take();
    let mut mismatched = with("taskId", waiting);
    mismatched["message"]["contextId"] = json!("other");
    let mut pushed = message("hi");
    pushed["configuration"] =
        json!({"taskPushNotificationConfig": {"url": "https://hooks.invalid"}});
    let calls = [
        ("Nothing", json!({}), -32601),
        ("SendMessage", json!({}), -32602),
        ("SendMessage", with("parts", json!([])), -32602),
        ("SendMessage", with("parts", json!([{}])), -32602),
        ("SendMessage", with("role", json!("ROLE_AGENT")), -32602),
        ("SendMessage", with("contextId", json!("x".repeat(257))), -32602),
        ("SendMessage", mismatched, -32602),
        (
            "SendMessage",
            with("parts", json!([{"raw": "AA", "mediaType": "application/x-odd"}])),
            -32005,
        ),
        ("SendMessage", with("taskId", json!("none")), -32001),
        ("SendMessage", pushed, -32003),
        ("GetTask", json!({"id": "none", "historyLength": -1}), -32602),
        ("CancelTask", json!({"id": "none"}), -32001),
        ("SubscribeToTask", json!({"id": "none"}), -32001),
        ("ListTasks", json!({"pageSize": 101}), -32602),
        ("ListTasks", json!({"pageToken": "made-up"}), -32602),
        ("ListTasks", json!({"status": "TASK_STATE_ASLEEP"}), -32602),
        ("CreateTaskPushNotificationConfig", json!({}), -32003),
        ("tasks/pushNotificationConfig/get", json!({}), -32003),
        ("GetExtendedAgentCard", json!({}), -32004),
    ];
    for (method, params, code) in calls {
        let answer = call(&url, method, params.clone()).await;
        assert_eq!(
            (&answer["error"]["code"], &answer["id"]),
            (&json!(code), &json!("r1")),
            "{method} {params}"
        );
    }
    let info = json!([{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "TASK_NOT_FOUND", "domain": "a2a-protocol.org"}]);
    assert_eq!(call(&url, "GetTask", json!({"id": "none"})).await["error"]["data"], info);

    let raw = |media_type: &str, body: &'static str| {
        http().post(&url).header("content-type", media_type).body(body)
    };
    let requests = [
        (raw("application/json", "{"), -32700),
        (raw("application/json", "[]"), -32600),
        (raw("Application/JSON; charset=utf-8", r#"{"id": 1, "method": "GetTask"}"#), -32600),
        (raw("text/plain", "{}"), -32005),
        (post(&url, "SendMessage", message("hi")).header("a2a-version", "99.0"), -32009),
        (post(&url, "message/send", message("hi")).header("a2a-version", "1.0"), -32601),
    ];
    for (request, code) in requests {
        assert_eq!(
            request.send().await.unwrap().json::<Value>().await.unwrap()["error"]["code"],
            code
        );
    }
}

#[tokio::test]
async fn a_large_body_is_refused() {
    let url = start(limited(json!({"max_body_bytes": 1000}))).await;
    let response = post(&url, "SendMessage", message(&"x".repeat(1000))).send().await.unwrap();
    assert_eq!(response.status(), 413);
    assert_says(response.text().await.unwrap(), &["1000 bytes"]);
}

#[tokio::test]
async fn every_damaged_request_gets_a_result_or_an_error() {
    let (url, http) = (start(puppet()).await, http());
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let mut request =
            json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": message("hi")});
        request["params"]["configuration"] =
            json!({"historyLength": 1, "returnImmediately": false});
        mutate(&mut request, &mut random);
        let answer: Value =
            http.post(&url).json(&request).send().await.unwrap().json().await.unwrap();
        assert!(
            answer["result"].is_object() != answer["error"]["code"].is_i64(),
            "{request} {answer}"
        );
    }
}

#[tokio::test]
async fn the_card_has_only_the_fields_of_1_0_when_the_caller_or_the_settings_say_so() {
    for (legacy_card_fields, version) in [(true, "1.0"), (false, "")] {
        let server = limited(json!({"legacy_card_fields": legacy_card_fields}));
        let url = start(server.caller("ann", "ann-token")).await;
        let request = http().get(format!("{url}{CARD}")).header("a2a-version", version);
        let card: Value = request.send().await.unwrap().json().await.unwrap();
        for field in ["url", "preferredTransport", "protocolVersion", "security"] {
            assert_eq!(card.get(field), None);
        }
        assert_eq!(
            card["securitySchemes"],
            json!({"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}})
        );
    }
}

#[tokio::test]
async fn the_version_is_matched_whole_in_a_header_or_a_parameter() {
    let url = start(puppet()).await;
    let cases = [
        ("1.7", "", false),
        ("1.0.3", "", true),
        ("", "1.0", true),
        ("", "1.7", false),
        ("1.0", "9.9", true),
    ];
    for (header, parameter, is_served) in cases {
        let request = post(&format!("{url}/?A2A-Version={parameter}"), "ListTasks", json!({}));
        let answer: Value =
            request.header("a2a-version", header).send().await.unwrap().json().await.unwrap();
        assert_eq!(
            answer["error"]["code"],
            if is_served { Value::Null } else { json!(-32009) },
            "{header} {parameter}"
        );
    }
}

#[tokio::test]
async fn enums_may_be_numbers_and_integers_may_be_quoted() {
    let url = start(puppet()).await;
    let mut params = message("hi");
    params["message"]["role"] = json!(1);
    params["configuration"] = json!({"historyLength": "0"});
    let task = call(&url, "SendMessage", params).await["result"]["task"].take();
    assert!(task["id"].is_string() && task["history"].is_null(), "{task}");
    for (status, total) in [(3, json!(1)), (0, json!(1)), (4, json!(0)), (99, Value::Null)] {
        let page = call(&url, "ListTasks", json!({"status": status, "pageSize": "2"})).await;
        assert_eq!(page["result"]["totalSize"], total, "{page}");
    }
}
