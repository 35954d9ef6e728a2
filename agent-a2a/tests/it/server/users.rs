//! Whom a served run is for.

use agent_a2a::server::Authenticator;
use agent_core::Caller;
use axum::http::request::Parts;

use super::*;

/// Sends a message in a context, with a bearer token and an end user unless they are empty.
async fn ask(url: &str, (token, user): (&str, &str), context: &str, text: &str) -> Value {
    let mut params = message(text);
    params["message"]["contextId"] = json!(context);
    answer(url, (token, user), "SendMessage", params).await
}

async fn answer(url: &str, (token, user): (&str, &str), method: &str, params: Value) -> Value {
    let mut request = post(url, method, params);
    if !token.is_empty() {
        request = request.bearer_auth(token);
    }
    if !user.is_empty() {
        request = request.header("x-end-user", user.as_bytes());
    }
    request.send().await.unwrap().json().await.unwrap()
}

fn text(answer: &Value) -> &str {
    let text = answer["result"]["task"]["artifacts"][0]["parts"][0]["text"].as_str();
    text.unwrap_or_else(|| panic!("{answer}"))
}

#[tokio::test]
async fn each_context_is_a_user_unless_the_caller_names_one_of_its_own() {
    let named = limited(json!({"tenant": "acme"})).caller("ann", "ann").caller("ann@x", "odd");
    let (named, local) = (start(named).await, start(puppet()).await);
    let cases = [
        (&named, ("ann", ""), "c1", ["acme", "a2a:ann/c1"]),
        (&named, ("ann", ""), "c2", ["acme", "a2a:ann/c2"]),
        (&named, ("ann", "zoë"), "c1", ["acme", "a2a:ann@zoë"]),
        (&named, ("ann", "zoë"), "c2", ["acme", "a2a:ann@zoë"]),
        (&named, ("ann", "x@y"), "c1", ["acme", "a2a:ann@x@y"]),
        (&named, ("odd", "y"), "c1", ["acme", "a2a:ann%40x@y"]),
        (&local, ("", ""), "c1", ["a2a", "a2a/c1"]),
        (&local, ("", "zoë"), "c1", ["a2a", "a2a@zoë"]),
    ];
    for (url, who, context, [tenant, user]) in cases {
        assert_eq!(
            text(&ask(url, who, context, "whoami").await),
            json!([tenant, user, null]).to_string()
        );
    }
}

#[tokio::test]
async fn one_end_user_reaches_no_task_or_conversation_of_another() {
    let url = start(puppet().caller("shop", "shop")).await;
    let (ann, bob, shop) = (("shop", "ann"), ("shop", "bob"), ("shop", ""));
    ask(&url, ann, "c1", "a confidence").await;
    for other in [bob, shop] {
        assert_eq!(text(&ask(&url, other, "c1", "recall").await), "recall");
    }
    let id = ask(&url, ann, "c1", "ask-whoami").await["result"]["task"]["id"].take();
    assert_eq!(answer(&url, bob, "GetTask", json!({"id": id})).await["error"]["code"], -32001);
    for (who, count) in [(ann, 2), (bob, 1), (shop, 4)] {
        assert_eq!(answer(&url, who, "ListTasks", json!({})).await["result"]["totalSize"], count);
    }

    let mut reply = message("yes");
    reply["message"]["taskId"] = id;
    assert_eq!(answer(&url, bob, "SendMessage", reply.clone()).await["error"]["code"], -32001);
    assert_eq!(text(&answer(&url, shop, "SendMessage", reply).await), "a2a:shop@ann");
}

#[tokio::test]
async fn an_end_user_who_is_not_one_callers_own_is_refused() {
    struct ByToken;
    #[async_trait]
    impl Authenticator for ByToken {
        async fn authenticate(&self, request: &Parts) -> Option<Caller> {
            match request.headers.get("authorization")?.as_bytes() {
                b"Bearer person" => Some(Caller::new("acme", "ann")),
                _ => Some(
                    Caller::from(agent_core::Identity::for_tenant("acme"))
                        .variable("shop", "berlin"),
                ),
            }
        }
    }
    let url = start(puppet().authenticator(ByToken).allow_anonymous()).await;
    for who in
        [("", "ann"), ("person", "bob"), ("service", " "), ("service", "x".repeat(257).as_str())]
    {
        let refused = ask(&url, who, "", "whoami").await;
        crate::support::assert_says(&refused["error"]["message"], &["X-End-User"]);
    }
    let twice = post(&url, "ListTasks", json!({})).bearer_auth("service");
    assert_eq!(
        twice.header("x-end-user", "a").header("x-end-user", "b").send().await.unwrap().status(),
        400
    );

    for (who, identity) in [
        (("person", "ann"), json!(["acme", "ann", null])),
        (("service", "ann"), json!(["acme", "a2a-tenant@ann", "berlin"])),
        (("service", ""), json!(["acme", "a2a-tenant/c1", "berlin"])),
    ] {
        assert_eq!(text(&ask(&url, who, "c1", "whoami").await), identity.to_string());
    }
}

#[tokio::test]
async fn one_caller_costs_another_neither_a_conversation_nor_a_place() {
    let server = limited(json!({"max_running_tasks": 2})).caller("ann", "ann").caller("bob", "bob");
    let url = start(server).await;
    ask(&url, ("ann", ""), "c1", "hello").await;
    let bob = approved(RemoteAgent::builder("remote", &url).bearer("bob")).await;
    let first = bob.send("ask").await.unwrap();
    for _ in 0..1000 {
        bob.send("ask").await.unwrap();
    }
    let answered = bob.send(agent_a2a::protocol::Message::from("red").after(&first)).await;
    assert_eq!(answered.unwrap().text(), "answer: red");
    for is_admitted in [true, true, false] {
        assert_eq!(bob.submit("slow").await.is_ok(), is_admitted);
    }
    assert_eq!(text(&ask(&url, ("ann", ""), "c1", "recall").await), "hello|hello|recall");
}

#[tokio::test]
async fn a_message_id_is_compared_unless_that_could_join_two_visitors() {
    let url = start(puppet().caller("shop", "shop").allow_anonymous()).await;
    let long = "an-id-that-is-long-enough";
    for (who, id, context, is_one_task) in [
        (("shop", ""), long, "", true),
        (("shop", ""), "1", "c1", true),
        (("shop", "ann"), "1", "", true),
        (("shop", ""), "1", "", false),
        (("", ""), long, long, false),
    ] {
        let mut params = message("Hi");
        (params["message"]["messageId"], params["message"]["contextId"]) =
            (json!(id), json!(context));
        let send = async || {
            let answer = answer(&url, who, "SendMessage", params.clone()).await;
            answer["result"]["task"]["id"].as_str().unwrap().to_owned()
        };
        assert_eq!(send().await == send().await, is_one_task, "{who:?} {id} {context}");
    }
}

#[tokio::test]
async fn a_visitor_who_fills_the_memory_costs_no_other_a_conversation() {
    let evicted = Arc::<Mutex<Vec<String>>>::default();
    let log = Arc::clone(&evicted);
    let server = puppet().expire_with(move |key| {
        log.lock().unwrap().push(key.thread);
        async { Ok(()) }
    });
    let url = start(server.allow_anonymous().caller("shop", "shop").memory_quota(50_000)).await;
    let (visitor, shop, first) = (("", ""), ("shop", ""), "the-first-visitors-context");
    for (who, has_room, recalled) in
        [(visitor, false, "hello|hello|recall"), (shop, true, "recall")]
    {
        ask(&url, who, first, "hello").await;
        let mut last = Value::Null;
        for _ in 0..20 {
            last = ask(&url, who, "", &"x".repeat(1000)).await;
        }
        assert_eq!(last["error"]["data"].to_string().contains("RetryInfo"), !has_room, "{last}");
        assert_eq!(text(&ask(&url, who, first, "recall").await), recalled);
        assert_eq!(evicted.lock().unwrap().contains(&first.to_owned()), has_room);
    }
}

#[tokio::test]
async fn a_conversation_that_outgrows_the_quota_blocks_no_small_one() {
    let url = start(puppet().allow_anonymous().memory_quota(100_000)).await;
    let (visitor, small, large) = (("", ""), "a-small-conversation", "a-large-conversation");
    ask(&url, visitor, small, "hello").await;
    let mut last = Value::Null;
    for _ in 0..10 {
        last = ask(&url, visitor, large, &"x".repeat(5000)).await;
    }
    crate::support::assert_says(last, &["no memory left"]);
    assert_eq!(text(&ask(&url, visitor, small, "recall").await), "hello|hello|recall");
}
