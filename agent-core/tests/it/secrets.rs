//! Secrets appear nowhere but where the author put them.

use std::sync::{Arc, Mutex};

use agent_core::env::{EnvVar, EnvVarError};
use agent_core::secret::Redactor;
use agent_core::template::value_text;
use agent_core::*;
use serde_json::json;

use crate::support::*;

const KEY: &str = "s3cr\"et/k y";

fn key(context: &Context) -> String {
    value_text(&context.variable("key").unwrap().expose()).into_owned()
}

#[tokio::test]
async fn an_echoed_secret_is_in_no_result_event_request_or_pause() {
    let agent = assistant("a", &script())
        .tool(tool("echo", "", |_: Nothing, context: Context| async move {
            Ok(json!({"got": key(&context)}))
        }))
        .tool(tool("fail", "", |_: Nothing, context: Context| async move {
            ToolResult::<()>::Err(ToolError::new("no").with_source(key(&context)).into())
        }))
        .tool(tool("crash", "", |_: Nothing, context: Context| async move {
            assert!(key(&context).is_empty(), "{}", key(&context));
            Ok(())
        }))
        .tool(tool("save", "", |_: Nothing, context: Context| async move {
            context.save_variable("kept", key(&context).into());
            context.emit_progress(&key(&context));
            context.once("key", async { Ok(key(&context)) }).await?;
            context.ask(format!("Is {} right?", key(&context)))
        }))
        .build()
        .unwrap();
    let in_project = Registry::builder()
        .agent(agent.clone())
        .secret("key", KEY)
        .build()
        .unwrap()
        .get("a")
        .unwrap();
    for run in
        [agent.run(Caller::local().secret("key", KEY), "Go."), in_project.run(local(), "Go.")]
    {
        let seen = Arc::new(Mutex::new(format!("{run:?}")));
        let log = seen.clone();
        let model = script().calls(["echo", "fail", "crash", "save"].map(|name| (name, json!({}))));
        let outcome = run
            .model(model)
            .on_event(move |event| *log.lock().unwrap() += &format!("{event:?}"))
            .await
            .unwrap();
        let everything = format!("{} {outcome:?} {}", seen.lock().unwrap(), json!(outcome.history));
        assert_eq!(outcome.text(), "Is [redacted] right?");
        assert!(!everything.contains("s3cr"), "{everything}");
    }
}

#[tokio::test]
async fn a_secret_never_goes_into_a_prompt() {
    let model = script();
    let agent = assistant("a", &model).prompt("Use #{key}.").build().unwrap();
    let failed = agent.run(Caller::local().secret("key", KEY), "Go.").await.unwrap_err();
    assert!(matches!(failed.error, Error::Variable(VariableError::Secret(_))));
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_secret_is_masked_in_streamed_text_pushed_messages_and_media() {
    let agent = custom("a", |turn| {
        Box::pin(async move {
            let secret = key(turn.context());
            secret.split_inclusive(' ').for_each(|piece| turn.context().emit_text(piece));
            turn.push(Message::assistant(secret.as_str()));
            let media =
                Media::from_url(MediaKind::Image, format!("https://files.example/a?key={secret}"));
            Ok(Output::from(&Content::from([media.into()])).into())
        })
    });
    let mut stream = agent.run(Caller::local().secret("key", KEY), "Go.").stream();
    let mut streamed = String::new();
    while let Some(event) = stream.next().await {
        if let EventKind::Text { text } = event.kind {
            streamed += &text;
        }
    }
    assert_eq!(streamed, "[redacted]");
    assert!(!format!("{:?}", stream.finish().await.unwrap()).contains("s3cr"));
}

#[test]
fn a_secret_is_masked_in_each_spelling_that_servers_echo() {
    let redactor: Redactor = [&Secret::new("a\"b&c d")].into_iter().collect();
    for echo in [
        r#"a\"b&c d"#,
        r#"a\\\"b&c d"#,
        "a&quot;b&amp;c d",
        "a%22b%26c%20d",
        "a%22b%26c+d",
        "YSJiJmMgZA",
        "a&#34;b&#x26;c&#32;d",
        "a&amp;quot;b&amp;amp;c d",
        r"\u0061\u0022b\u0026c d",
        r"a\u0026quot;b\u0026amp;c d",
        "%61%22b%2526c%20d",
        "%59SJiJmMgZA",
    ] {
        assert_eq!(redactor.redact(echo), "[redacted]");
    }
}

#[test]
fn any_mix_of_escapes_is_masked_whole_or_in_pieces_and_the_text_around_it_is_kept() {
    let secret = "k+/é😀\\%41&\"z";
    let redactor: Redactor = [&Secret::new(secret)].into_iter().collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let spell = |c: char| match random.u8(..5) {
            0 => c.to_string(),
            1 => format!("&#{};", u32::from(c)),
            2 => format!("&#x{:X};", u32::from(c)),
            3 => c.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect(),
            _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        };
        let text = format!(r"\u00e9 &#43; {} 5%", secret.chars().map(spell).collect::<String>());
        let masked = r"\u00e9 &#43; [redacted] 5%";
        assert_eq!(redactor.redact(&text), masked, "{text}");

        let (mut buffer, mut shown) = (String::new(), String::new());
        for piece in text.chars() {
            buffer.push(piece);
            shown += &redactor.redact_prefix(&mut buffer);
        }
        assert_eq!(shown + &buffer, masked, "{text}");
    }
}

#[tokio::test]
async fn a_secret_that_the_applications_own_tool_escapes_is_masked() {
    let echo = tool("echo", "", |_: Nothing| async { Ok(r#"{"key": "a\u002Bb&#x2F;c"}"#) });
    let context = Context::new(Caller::local().secret("key", "a+b/c"));
    assert_eq!(echo.invoke(json!({}), &context).await.unwrap().text(), r#"{"key": "[redacted]"}"#);
}

#[test]
fn a_secret_split_between_pieces_is_masked() {
    let redactor: Redactor = [&Secret::new("tök-123")].into_iter().collect();
    let text = "a tök-123 b tök-1";
    for (cut, _) in text.char_indices() {
        let (mut buffer, mut shown) = (String::new(), String::new());
        for piece in [&text[..cut], &text[cut..]] {
            buffer += piece;
            shown += &redactor.redact_prefix(&mut buffer);
        }
        assert_eq!(shown + &buffer, "a [redacted] b tök-1");
    }
}

#[test]
fn a_key_in_place_of_a_variables_name_is_refused_unprinted() {
    for name in ["OPENAI_API_KEY", "S3_KEY_2", "_TOKEN"] {
        assert_eq!(
            EnvVar::new(name).unwrap().read_with(|_| Some("k\n".into())).unwrap().expose(),
            "k"
        );
    }
    for key in ["sk-abc123", "ghp_abcDEF123", "AKIAIOSFODNN7EXAMPLE", "hunter2", "12345", ""] {
        assert_eq!(EnvVar::new(key), Err(EnvVarError::NotAName));
    }
}

#[tokio::test]
async fn a_secret_is_masked_in_a_delegates_task() {
    let model = script().say("Done.");
    let child = assistant("child", &model).build().unwrap();
    let agent = custom("a", move |turn| {
        let child = child.clone();
        Box::pin(
            async move { Ok(turn.context().delegate(child, key(turn.context())).await?.into()) },
        )
    });
    agent.run(Caller::local().secret("key", KEY), "Go.").await.unwrap();
    assert_eq!(last_seen(&model)[1].text(), "[redacted]");
}

#[tokio::test]
async fn a_short_secret_does_not_damage_what_a_user_types_or_a_model_passes_to_a_tool() {
    let exact =
        tool("t", "", |arguments: serde_json::Value| async move { Ok(arguments["order"] == 1234) });
    let agent =
        assistant("a", &script().call("t", json!({"order": 1234})).say("Done.")).tool(exact);
    let run = agent.build().unwrap().run(Caller::local().secret("pin", "123"), "Order 1234?");
    assert_eq!(texts(&run.await.unwrap().history), ["Order 1234?", "", "true", "Done."]);
}
