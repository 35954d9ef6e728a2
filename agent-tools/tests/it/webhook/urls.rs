use percent_encoding::percent_decode_str;

use super::*;

#[tokio::test]
async fn a_path_value_stays_in_its_segment() {
    let api = api().await;
    let tool =
        hook(json!({ "url": api.url("/records/#{id}/detail"), "parameters": { "id": text() } }));
    for (id, sent) in [
        ("a?x=1", "a%3Fx%3D1"),
        ("a/b#c", "a%2Fb%23c"),
        ("%2e%2e", "%252e%252e"),
        (".\t.", ".%09."),
        ("é ", "%C3%A9%20"),
    ] {
        call(&tool, json!({ "id": id })).await.unwrap();
        assert_eq!(api.target().await, format!("/records/{sent}/detail"));
    }
}

#[tokio::test]
async fn dots_and_empty_values_in_a_path_send_nothing() {
    let api = api().await;
    let tool = hook(json!({ "url": api.url("/files/#{name}"), "parameters": { "name": text() } }));
    for name in ["..", ".", "", "../x", "x/../y", "a\\..\\..", "x/."] {
        assert_has(call(&tool, json!({ "name": name })).await.unwrap_err(), "`name`");
    }
    let completes_dots = hook(json!({ "url": api.url("/files/.%2#{name}") }));
    assert!(call_in(&completes_dots, json!({}), &context(json!({ "name": "e" }))).await.is_err());
    assert!(api.requests().await.is_empty());
}

#[tokio::test]
async fn false_and_zero_are_sent_and_only_absent_optionals_are_left_out() {
    let api = api().await;
    let tool = hook(json!({
        "url": api.url("/items?q=name:#{q}&active=#{active}&page=#{page}&size=#{size}&flag"),
        "headers": { "X-Trace": "id #{trace}" },
        "parameters": {
            "q": { "type": "string", "enum": ["a"], "required": false },
            "active": { "type": "boolean", "required": false },
            "page": { "type": "integer", "required": false },
            "size": { "type": "integer", "default": 20 },
            "trace": { "type": "string", "required": false },
        },
    }));
    call(&tool, json!({ "active": false, "page": 0, "q": null })).await.unwrap();
    assert_eq!(api.target().await, "/items?active=false&page=0&size=20&flag");
    assert_eq!(api.header("x-trace").await, None);

    call(&tool, json!({ "q": "a", "size": 5.0, "trace": "José" })).await.unwrap();
    assert_eq!(api.target().await, "/items?q=name:a&size=5&flag");
    assert_eq!(api.header("x-trace").await.unwrap(), "id José");
}

#[tokio::test]
async fn lists_repeat_their_key_or_are_joined_by_commas() {
    let api = api().await;
    let tool = hook(json!({
        "url": api.url("/#{joined}?a=#{joined}&b=#{repeated}"),
        "parameters": { "joined": { "type": "array", "explode": false }, "repeated": { "type": "array" } },
    }));
    call(&tool, json!({ "joined": ["a", "b,c"], "repeated": ["a", 2] })).await.unwrap();
    assert_eq!(api.target().await, "/a,b%2Cc?a=a,b%2Cc&b=a&b=2");
    call(&tool, json!({ "joined": ["a"], "repeated": [] })).await.unwrap();
    assert_eq!(api.target().await, "/a?a=a&b=");
}

#[tokio::test]
async fn a_missing_or_null_variable_sends_nothing() {
    let api = api().await;
    let tool = hook(json!({ "url": api.url("/orders?customer=#{customer}") }));
    let missing = call(&tool, json!({})).await.unwrap_err();
    assert_has(&missing, "set it");
    assert_has(&missing, "`parameters`");
    assert_has(
        call_in(&tool, json!({}), &context(json!({ "customer": null }))).await.unwrap_err(),
        "null",
    );
    assert!(
        call_in(&tool, json!({ "customer": "other" }), &context(json!({ "customer": "me" })))
            .await
            .is_err()
    );
    assert!(api.requests().await.is_empty());
}

#[tokio::test]
async fn a_doubled_hash_is_literal_and_values_are_filled_once() {
    let api = api().await;
    let tool = hook(json!({ "url": api.url("/##{a}?v=#{v}"), "headers": { "X-A": "##{a} #{v}" } }));
    call_in(&tool, json!({}), &context(json!({ "v": "#{token}" }))).await.unwrap();
    assert_eq!(api.target().await, "/%23%7Ba%7D?v=%23%7Btoken%7D");
    assert_eq!(api.header("x-a").await.unwrap(), "#{a} #{token}");
}

#[tokio::test]
async fn only_the_application_chooses_the_host() {
    for url in [
        "#{v}/x",
        "https://#{v}.shop.example/",
        "https://shop.example:#{v}/",
        "#{v}://shop.example",
        "https://shop.example#{v}",
    ] {
        let faults = try_hook(json!({ "url": url, "parameters": { "v": text() } })).unwrap_err();
        assert_has(faults, "may not choose");
    }

    let api = api().await;
    let based = hook(json!({ "url": "#{base}/orders" }));
    call_in(&based, json!({}), &context(json!({ "base": api.url("/v1/") }))).await.unwrap();
    assert_eq!(api.target().await, "/v1/orders");

    let saved = context(json!({}));
    saved.save_variable("base", api.url("").into());
    assert_has(call_in(&based, json!({}), &saved).await.unwrap_err(), "may not choose");
    assert_eq!(api.requests().await.len(), 1);
}

#[tokio::test]
async fn a_variable_in_the_host_cannot_end_it() {
    let tool = hook(json!({ "url": "https://#{tenant}.shop.example/x" }));
    let show = async |tenant| tool.dry_run(json!({}), &context(json!({ "tenant": tenant }))).await;
    assert_eq!(show("acme").await.unwrap(), "GET https://acme.shop.example/x\n");
    for tenant in ["other.example/", "other.example#", "other.example?", "a@b", "a\\", "", "a:1"] {
        assert!(show(tenant).await.is_err(), "{tenant}");
    }
}

#[tokio::test]
async fn a_value_adds_no_header_or_cookie() {
    let api = api().await;
    let tool = hook(json!({
        "url": api.url("/"),
        "headers": { "X-Note": "#{note}", "Cookie": "cart=#{cart}" },
        "parameters": { "note": text(), "cart": text() },
    }));
    assert_has(
        call(&tool, json!({ "note": "a\r\nX-Admin: 1", "cart": "1" })).await.unwrap_err(),
        "x-note",
    );
    assert_has(
        call(&tool, json!({ "note": "a", "cart": "1; admin=1" })).await.unwrap_err(),
        "`cart`",
    );
    assert!(api.requests().await.is_empty());
}

#[tokio::test]
async fn any_value_arrives_whole_in_its_own_place_or_is_refused() {
    let api = api().await;
    let tool = hook(json!({
        "method": "POST",
        "url": api.url("/a/#{v}/z?k=#{v}&end=1"),
        "body": { "v": "<#{v}>" },
        "parameters": { "v": text() },
    }));
    let pieces = [
        ".", "..", "/", "\\", "?", "#", "&", "=", "%", "2e", "+", " ", "\t", "\n", "\0", "\"", ";",
        "é", "#{token}", "x",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    let mut sent = Vec::new();
    for _ in 0..400 {
        let value = jumble(&mut random, &pieces, 5);
        let climbs =
            value.is_empty() || value.split(['/', '\\']).any(|part| part == "." || part == "..");
        assert_eq!(call(&tool, json!({ "v": value })).await.is_err(), climbs, "{value:?}");
        sent.extend((!climbs).then_some(value));
    }
    let requests = api.requests().await;
    assert_eq!(requests.len(), sent.len());
    for (request, value) in requests.iter().zip(sent) {
        let path = request.url.path_segments().unwrap();
        let path: Vec<_> = path.map(|s| percent_decode_str(s).decode_utf8_lossy()).collect();
        assert_eq!(path, ["a", &value, "z"]);
        let query: Vec<_> = request.url.query_pairs().collect();
        assert_eq!(query, [("k".into(), value.as_str().into()), ("end".into(), "1".into())]);
        assert_eq!(request.body_json::<Value>().unwrap(), json!({ "v": format!("<{value}>") }));
    }
}

#[tokio::test]
async fn whatever_the_template_a_parameter_never_moves_the_origin() {
    let pieces = [
        "#{p}", "#{p}", "/", "//", "://", "?", "&", "=", "#", "##{", "@", ":", ".", "h", "é", " ",
        "#{v}",
    ];
    let mut random = fastrand::Rng::with_seed(9);
    let run = context(json!({ "v": "https://h.example" }));
    let mut compared = 0;
    let urls = (0..3000).map(|_| {
        let start = random.choice(["https://h.example", "https://", "https:", "#{v}", ""]).unwrap();
        format!("{start}{}", jumble(&mut random, &pieces, 6))
    });
    for url in std::collections::BTreeSet::from_iter(urls) {
        let Ok(tool) = try_hook(json!({ "url": url, "parameters": { "p": text() } })) else {
            continue;
        };
        let origin = async |value| {
            let shown = tool.dry_run(json!({ "p": value }), &run).await.ok()?;
            Some(url::Url::parse(&shown["GET ".len()..]).unwrap().origin())
        };
        let first = origin("one").await;
        assert_eq!(first, origin("two").await, "{url}");
        compared += usize::from(first.is_some());
    }
    assert!(compared > 20, "{compared}");
}

#[tokio::test]
async fn an_object_in_the_query_follows_its_style() {
    let api = api().await;
    let with = |mut parameter: Value| {
        parameter["type"] = json!("object");
        hook(
            json!({ "url": api.url("/?shop=1&created=#{range}"), "parameters": { "range": parameter } }),
        )
    };
    for (parameter, query) in [
        (json!({}), "created%5Bgte%5D=1&created%5Blt%5D=2"),
        (json!({ "style": "deepObject", "explode": true }), "created%5Bgte%5D=1&created%5Blt%5D=2"),
        (json!({ "explode": true }), "gte=1&lt=2"),
        (json!({ "explode": false }), "created=gte,1,lt,2"),
        (json!({ "style": "json" }), "created=%7B%22gte%22%3A1%2C%22lt%22%3A2%7D"),
    ] {
        call(&with(parameter), json!({ "range": { "gte": 1, "lt": 2 } })).await.unwrap();
        assert_eq!(api.target().await, format!("/?shop=1&{query}"));
    }
    let taken = call(&with(json!({ "explode": true })), json!({ "range": { "shop": 2 } })).await;
    assert_has(taken.unwrap_err(), "belongs to another parameter");
}
