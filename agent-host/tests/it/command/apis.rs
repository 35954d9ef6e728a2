//! `openapi` in an agent file, `agents tool` as a list, mocks and attachments.

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::{finish, model_server, tool_call};
use crate::folder::{Folder, MOCK};

const PETS: &str = "
openapi: 3.0.3
paths:
  /{shop}/pets/{id}:
    get: { operationId: pets/get, summary: Finds a pet. }
    delete: { operationId: pets/delete }
    put: { operationId: pets/photo, requestBody: { content: { image/png: {} } } }
";

#[tokio::test]
async fn an_apis_operations_are_listed_called_and_trusted_by_their_host() {
    let server = MockServer::start().await;
    Mock::given(matchers::path("/berlin/pets/7"))
        .and(matchers::bearer_token("t0p-s3cret"))
        .respond_with(ResponseTemplate::new(200).set_body_json(json!({"name": "Rex"})))
        .mount(&server)
        .await;
    let folder = Folder::new(&format!(
        "{MOCK}[variables]\nshop = \"berlin\"\n[secrets]\ntoken = \"PETS_TOKEN\""
    ));
    folder.write("pets.yaml", format!("{PETS}servers: [{{ url: '{}' }}]", server.uri()));
    let api = "openapi:\n- spec: pets.yaml\n  bind: { shop: '#{shop}' }\n  auth: { type: bearer, token: '#{token}' }";
    folder.agent("a", api).assert_faults(&[("a.md:3: warning", "`pets/photo` is left out")]);
    assert_eq!(
        folder.agents(&["tool", "a"]).await.exits(0),
        "pets_get     Finds a pet.\npets_delete  DELETE /{shop}/pets/{id}\n"
    );
    assert_eq!(
        folder.agents(&["tool", "a", "--json"]).await.json(0)[0]["parameters"]["required"],
        json!(["id"])
    );

    let chosen = "operations:\n  - { id: pets/get, jmespath_query: name }\n  - { id: pets/delete, require_approval: true }";
    folder.agent("a", &format!("{api}\n  {chosen}")).assert_faults(&[]);
    let call = async |tool| {
        finish(
            folder
                .command(&["tool", "a", tool, "--args", r#"{"id": 7}"#])
                .env("PETS_TOKEN", "t0p-s3cret"),
            "",
        )
        .await
    };
    call("pets_get").await.fails(1, &format!("PETS_TOKEN, for {}", server.uri()));
    folder.agents(&["trust"]).await.exits(0);
    assert_eq!(call("pets_get").await.exits(0), "Rex\n");
    call("pets_delete").await.exits(3);
    folder.write("pets.yaml", format!("{PETS}servers: [{{ url: 'https://elsewhere.example' }}]"));
    call("pets_get").await.fails(1, "PETS_TOKEN, for https://elsewhere.example");

    folder.agent("a", &format!("{api}\n  operations:\n  - pets/get\n  - pets/photo"));
    folder.assert_faults(&[("a.md:8: error", "cannot be a webhook: its body is image/png")]);
}

#[tokio::test]
async fn a_mocks_result_is_marked_for_the_person_and_not_for_the_model() {
    let reply = |messages: &[Value]| match messages.last().filter(|last| last["role"] == "tool") {
        Some(result) => json!({"content": result["content"]}),
        None => tool_call("w", &json!({})),
    };
    let (_server, profile) = model_server(reply).await;
    let folder = Folder::new(&profile);
    folder.agent("a", "webhooks: [{ name: w, url: 'https://a.example', mock_response_enabled: true, mock_response: [1] }]");
    for command in [["run", "a", "Hi"], ["tool", "a", "w"]] {
        let ended = folder.agents(&command).await;
        ended.fails(0, "(mock) w answered from its file");
        assert_eq!(ended.out, "[1]\n");
    }
    assert_eq!(folder.agents(&["tool", "a"]).await.exits(0), "w  (mock)\n");
}

#[tokio::test]
async fn files_are_attached_by_what_they_hold() {
    let echo =
        |messages: &[Value]| json!({"content": messages.last().unwrap()["content"].to_string()});
    let (_server, profile) = model_server(echo).await;
    let folder = Folder::new(&profile);
    folder
        .agent("a", "")
        .write("scan.jpg", b"\x89PNG\r\n")
        .write("notes.csv", b"\xff\xfeh\0\r\0i\0");
    folder.write("sheet.xlsx", b"PK\x03\x04\0").write("empty.pdf", "");
    let ended = folder
        .agents(&["run", "a", "Read these", "--file", "scan.jpg", "--file", "notes.csv"])
        .await;
    for words in ["Read these", "data:image/png;base64,iVBORw0K", "notes.csv", r"h\ni"] {
        ended.prints(words);
    }
    folder.agents(&["run", "a", "--file", "scan.jpg"]).await.prints("image/png");
    for (file, cause) in
        [("sheet.xlsx", "save it as PDF"), ("empty.pdf", "is empty"), ("gone.pdf", "gone.pdf")]
    {
        folder.agents(&["run", "a", "Hi", "--file", file]).await.fails(1, cause);
    }
}
