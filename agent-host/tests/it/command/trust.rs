//! A cloned project reads no variable and starts no program until it is trusted.

use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::finish;
use crate::folder::{Folder, MOCK};

#[tokio::test]
async fn a_secret_is_sent_only_from_a_trusted_folder_and_never_printed() {
    let server = MockServer::start().await;
    let echo = ResponseTemplate::new(200).set_body_string("you sent t0p-s3cret");
    Mock::given(matchers::header("authorization", "Bearer t0p-s3cret"))
        .respond_with(echo)
        .expect(2)
        .mount(&server)
        .await;
    let folder = Folder::new(&format!("{MOCK}[secrets]\ntoken = \"SHOP_TOKEN\""));
    folder.agent("a", &format!("webhooks: [{{ name: w, url: '{}', headers: {{ Authorization: 'Bearer #{{token}}' }} }}]", server.uri()));
    let call = async |trust| {
        finish(
            folder
                .command(&["tool", "a", "w"])
                .env("SHOP_TOKEN", "t0p-s3cret")
                .env("AGENTS_TRUST", trust),
            "y\n",
        )
        .await
    };

    call("0").await.fails(1, "agents trust");
    assert_eq!(call("1").await.exits(0), "you sent [redacted]\n");
    call("").await.fails(1, "SHOP_TOKEN");
    folder.agents(&["trust"]).await.exits(0);
    call("").await.exits(0);
    folder.agents(&["run", "a", "Hi"]).await.fails(1, "SHOP_TOKEN is not set");

    std::fs::rename(folder.project(), folder.project().with_file_name("clone")).unwrap();
    std::fs::create_dir(folder.project()).unwrap();
    folder.agents(&["tool", "a", "w", "--project", "../clone"]).await.fails(1, "not trusted");
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_starts_only_for_a_run_of_a_trusted_folder() {
    // The least that a client needs of an MCP server with one tool.
    const SERVER: &str = r#"
: > started
while read -r line; do
    id=${line#*\"id\":}
    case $line in
        *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
        *'"tools/list"'*) body='"result":{"tools":[{"name":"greet","inputSchema":{"type":"object"}}]}' ;;
        *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"'$GREETING'"}]}' ;;
        *'"id":'*) body='"error":{"code":-32601,"message":"unknown"}' ;;
        *) continue ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},$body}"
done"#;
    let folder = Folder::new(
        "[models.default]\nprovider = \"mock\"\nrules = [{ call = \"greet\" }]\n[variables]\nword = \"hello\"",
    );
    folder.write("server.sh", SERVER).agent("a", "delegates: b");
    folder.agent("b", "type: proxy\nmcp_servers: [{ name: s, command: /bin/sh, args: [server.sh], env: { GREETING: '#{word}' } }]");
    folder.agents(&["run", "a", "Hi"]).await.fails(1, "start the program /bin/sh server.sh");
    folder.agents(&["trust"]).await.exits(0);
    for command in ["check", "list", "graph"] {
        folder.agents(&[command]).await.exits(0);
    }
    assert!(!folder.project().join("started").exists());

    assert_eq!(folder.agents(&["run", "a", "Hi"]).await.exits(0), "hello\n");
    assert_eq!(folder.agents(&["tool", "b", "greet"]).await.exits(0), "hello\n");
    assert!(folder.project().join("started").exists());
    folder.agents(&["trust", "--revoke"]).await.exits(0);
    folder.agents(&["run", "a", "Hi"]).await.fails(1, "not trusted");
}

#[tokio::test]
async fn trust_covers_what_was_shown_and_anything_new_asks_again() {
    let settings = |host: &str| {
        format!(
            "{MOCK}[variables]\napi = \"https://{host}\"\n[secrets]\ntoken = \"SHOP_TOKEN\"\nother = \"OTHER\""
        )
    };
    let hook = |path: &str, secret: &str| {
        format!(
            "webhooks: [{{ name: w, url: '#{{api}}/{path}', headers: {{ Key: '#{{{secret}}}' }} }}]"
        )
    };
    let folder = Folder::new(&settings("shop.example"));
    folder.agent("a", &hook("orders", "token")).write("../docs/a.md", "Text.");
    folder.agents(&["trust"]).await.fails(0, "SHOP_TOKEN, for https://shop.example");
    let run = async || {
        finish(folder.command(&["run", "a", "Hi"]).env("SHOP_TOKEN", "t0p-s3cret"), "").await
    };

    folder.file("a", format!("---\n{}\n---\nOther words.", hook("returns", "token")));
    run().await.exits(0);
    for (keys, news) in [
        (hook("orders", "other"), "read the environment variable OTHER, for https://shop.example"),
        (
            hook("orders", "token")
                + "\nmcp_servers: [{ name: s, command: ./serve, env: { A: b c } }]",
            "start the program ./serve, with A=\"b c\"",
        ),
        (
            hook("orders", "token")
                + "\nknowledge_bases: [{ name: k, description: d, paths: [../docs] }]",
            "docs, outside its folder",
        ),
    ] {
        folder.agent("a", &keys);
        let refused = run().await;
        refused.fails(1, news);
        assert!(!refused.err.contains("SHOP_TOKEN"), "{refused:?}");
    }
    folder.agent("a", &hook("orders", "token")).write("agents.toml", settings("elsewhere.example"));
    run().await.fails(1, "SHOP_TOKEN, for https://elsewhere.example");
    folder.agents(&["trust"]).await.exits(0);
    run().await.exits(0);
}

#[tokio::test]
async fn an_agent_runs_with_a_warning_while_its_server_is_away() {
    let folder = Folder::new(MOCK);
    let server = "mcp_servers: [{ name: s, command: ./missing }]";
    folder
        .agent("a", &format!("delegates: b\n{server}"))
        .agent("b", &format!("type: proxy\n{server}"));
    let ended = finish(folder.command(&["run", "a", "Hi"]).env("AGENTS_TRUST", "1"), "").await;
    assert_eq!(ended.exits(0), "heard Hi\n");
    ended.fails(0, "warning: MCP server `s`: cannot connect: cannot start");
}
