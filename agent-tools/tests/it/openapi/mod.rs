//! Webhooks from OpenAPI descriptions.

mod published;
mod schemas;

use agent_core::Tool;
use agent_tools::{
    Auth, OAuth2Settings, OpenApi, OpenApiBuilder, OpenApiSettings, OperationSettings, Webhook,
};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::*;

fn describe(paths: Value, schemas: Value) -> OpenApiBuilder {
    let description =
        json!({ "openapi": "3.0.3", "paths": paths, "components": { "schemas": schemas } });
    OpenApi::text(description.to_string())
}

fn paths(paths: Value) -> OpenApiBuilder {
    describe(paths, json!({})).base_url("https://api.example")
}

fn only(builder: OpenApiBuilder) -> Webhook {
    let api = builder.build().unwrap();
    assert_eq!((api.webhooks().len(), api.left_out()), (1, &[][..]));
    api.webhooks()[0].clone()
}

fn names(api: &OpenApi) -> Vec<&str> {
    api.webhooks().iter().map(|webhook| webhook.definition().name.as_str()).collect()
}

fn arguments(webhook: &Webhook) -> Vec<&str> {
    let properties = webhook.definition().parameters["properties"].as_object().unwrap();
    let mut names = Vec::from_iter(properties.keys().map(String::as_str));
    names.sort();
    names
}

fn json_body(schema: Value) -> Value {
    json!({ "content": { "application/json": { "schema": schema } } })
}

async fn server() -> Api {
    Api::answering(ResponseTemplate::new(200).set_body_json(json!({ "id": 7, "name": "Rex" })))
        .await
}

#[tokio::test]
async fn every_style_is_written_as_the_specification_shows() {
    let server = server().await;
    let (list, object) = (json!(["a b", "c"]), json!({ "G": 2, "R": 1 }));
    for (place, style, explode, from_list, from_object) in [
        ("path", "simple", false, "/a%20b,c", "/G,2,R,1"),
        ("path", "simple", true, "/a%20b,c", "/G=2,R=1"),
        ("path", "label", false, "/.a%20b,c", "/.G,2,R,1"),
        ("path", "label", true, "/.a%20b.c", "/.G=2.R=1"),
        ("path", "matrix", false, "/;v=a%20b,c", "/;v=G,2,R,1"),
        ("path", "matrix", true, "/;v=a%20b;v=c", "/;G=2;R=1"),
        ("query", "form", false, "/?v=a%20b,c", "/?v=G,2,R,1"),
        ("query", "form", true, "/?v=a%20b&v=c", "/?G=2&R=1"),
        ("query", "spaceDelimited", false, "/?v=a%20b%20c", "/?v=G%202%20R%201"),
        ("query", "pipeDelimited", false, "/?v=a%20b%7Cc", "/?v=G%7C2%7CR%7C1"),
        ("query", "deepObject", true, "/?v%5B0%5D=a%20b&v%5B1%5D=c", "/?v%5BG%5D=2&v%5BR%5D=1"),
        ("header", "simple", false, "a b,c", "G,2,R,1"),
        ("header", "simple", true, "a b,c", "G=2,R=1"),
        ("cookie", "form", false, "v=a%20b,c", "v=G,2,R,1"),
        ("cookie", "form", true, "v=a%20b; v=c", "G=2; R=1"),
    ] {
        let parameter = json!({ "name": "v", "in": place, "style": style, "explode": explode });
        let path = if place == "path" { "/{v}" } else { "/" };
        let api = paths(json!({ path: { "get": { "parameters": [parameter] } } }));
        let webhook = only(api.base_url(server.url("")));
        for (value, expected) in [(&list, from_list), (&object, from_object)] {
            call(&webhook, json!({ "v": value })).await.unwrap();
            let sent = match place {
                "header" => server.header("v").await.unwrap(),
                "cookie" => server.header("cookie").await.unwrap(),
                _ => server.target().await,
            };
            assert_eq!(sent, expected, "{place} {style} {explode}");
        }
    }
}

#[tokio::test]
async fn each_parameter_is_an_argument_of_its_own_name_and_the_servers_defaults_are_not_sent() {
    let server = server().await;
    let text = json!({ "type": "string" });
    let api = paths(json!({ "/calls/{call id}.json": {
        "parameters": [{ "name": "limit", "in": "query", "required": true }],
        "put": {
            "parameters": [
                { "name": "limit", "in": "query", "schema": { "type": "integer", "default": 20 } },
                { "name": "Sent<", "in": "query", "schema": text },
                { "name": "call id", "in": "query", "schema": text },
                { "name": "where", "in": "query", "content": { "application/json": {} } },
                { "name": "X-Trace", "in": "header", "required": true, "schema": text },
                { "name": "Authorization", "in": "header", "schema": text },
            ],
            "requestBody": { "content": { "application/merge-patch+json": { "schema": { "properties": { "note": text } } } } },
            "responses": { "200": { "content": { "application/xml": {}, "application/json": {} } } },
        },
    } }));
    let webhook = only(api.base_url(server.url("/v1/")));
    assert_eq!(
        arguments(&webhook),
        ["Sent<", "X-Trace", "call id", "call id_query", "limit", "note", "where"]
    );

    let given = json!({ "call id": "a/b", "call id_query": "q", "Sent<": "2027", "X-Trace": "t", "where": { "a": 1 }, "limit": null, "note": "n" });
    call(&webhook, given).await.unwrap();
    assert_eq!(
        server.target().await,
        "/v1/calls/a%2Fb.json?Sent%3C=2027&call%20id=q&where=%7B%22a%22%3A1%7D"
    );
    assert_eq!(server.body().await, json!({ "note": "n" }));
    for (header, value) in [
        ("x-trace", "t"),
        ("accept", "application/json"),
        ("content-type", "application/merge-patch+json"),
    ] {
        assert_eq!(server.header(header).await.unwrap(), value);
    }
    assert_has(call(&webhook, json!({ "call id": "a" })).await.unwrap_err(), "X-Trace");
    assert_has(
        call(&webhook, json!({ "call id": "..", "X-Trace": "t" })).await.unwrap_err(),
        "nothing was sent",
    );
}

#[tokio::test]
async fn a_form_follows_its_encoding() {
    let server = server().await;
    let form = json!({
        "schema": { "type": "object", "properties": { "expand": {}, "meta": {}, "tags": {}, "to": {} } },
        "encoding": { "expand": { "style": "deepObject" }, "meta": { "contentType": "application/json" } },
    });
    let content = json!({ "multipart/form-data": {}, "application/x-www-form-urlencoded": form });
    let api = paths(json!({ "/": { "post": { "requestBody": { "content": content } } } }));
    let given = json!({ "expand": ["a"], "meta": { "b": 1 }, "tags": ["x y", "z"], "to": "+1" });
    call(&only(api.base_url(server.url(""))), given).await.unwrap();
    assert_eq!(
        server.last().await.body,
        b"expand%5B0%5D=a&meta=%7B%22b%22%3A1%7D&tags=x+y&tags=z&to=%2B1"
    );
}

#[tokio::test]
async fn the_model_cannot_choose_what_is_bound() {
    let server = server().await;
    let api = paths(json!({ "/{owner}/notes": { "post": {
        "parameters": [
            { "name": "account", "in": "query" },
            { "name": "filter", "in": "query", "schema": { "type": "object" } },
            { "name": "user", "in": "query" },
            { "name": "X-Key", "in": "header" },
            { "name": "X-User", "in": "header" },
        ],
        "requestBody": json_body(json!({ "properties": { "owner": {}, "text": {} }, "additionalProperties": true })),
    } } }));
    let api = api
        .base_url(server.url(""))
        .bind("owner", "#{owner}")
        .bind("query.account", 7)
        .header("x-user", "#{user}");
    let webhook = only(api.auth(Auth::ApiKey {
        key: "#{token}".into(),
        header: Some("x-key".into()),
        query: None,
    }));
    assert_eq!(arguments(&webhook), ["filter", "text", "user"]);

    let context = context(json!({ "owner": "ana", "user": "u1" }));
    call_in(&webhook, json!({ "owner": "eve", "text": "Hi", "user": "u2" }), &context)
        .await
        .unwrap();
    assert_eq!(server.target().await, "/ana/notes?account=7&user=u2");
    assert_eq!(server.body().await, json!({ "owner": "ana", "text": "Hi" }));
    assert_eq!(server.header("x-user").await.unwrap(), "u1");
    for key in ["account", "Account", "account[0]"] {
        let refused = call_in(&webhook, json!({ "filter": { key: 8 } }), &context).await;
        assert_has(refused.unwrap_err(), "belongs to another parameter");
    }
}

#[test]
fn a_binding_that_would_not_take_hold_is_a_fault() {
    let choice = json!({ "oneOf": [{ "properties": { "owner": {} } }, { "type": "string" }] });
    let api = paths(
        json!({ "/{owner}": { "post": { "operationId": "add", "requestBody": json_body(choice) } } }),
    );
    assert_eq!(fields(api.clone().bind("ownr", 1).build().unwrap_err()), ["bind.ownr"]);
    let own = OperationSettings::new("add").bind("ownr", 1);
    assert_eq!(fields(api.clone().operation(own).build().unwrap_err()), ["operations.0.bind.ownr"]);
    assert_has(api.clone().bind("owner", 1).build().unwrap_err(), "has alternatives");
    assert!(api.bind("path.owner", 1).build().is_ok());
}

#[tokio::test]
async fn an_operation_takes_a_name_a_query_a_mock_and_an_approval_from_a_file() {
    let (server, folder) = (server().await, tempfile::tempdir().unwrap());
    let description = format!(
        "\u{feff}openapi: 3.1.0\r\nservers:\r\n- url: {}/{{v}}\r\n  variables: {{v: {{default: v2}}}}\r\npaths:\r\n  /pet:\r\n    \
         get: {{operationId: pets/get, responses: {{200: {{}}}}}}\r\n    put: {{}}\r\n    delete: {{operationId: drop}}\r\n",
        server.url("")
    );
    std::fs::write(folder.path().join("pets.yaml"), description).unwrap();
    let settings: OpenApiSettings = serde_saphyr::from_str(
        "{spec: pets.yaml, prefix: p_, operations: [{id: pets/get, jmespath_query: name}, \
         {id: PUT /pet, name: change, mock_response: done}, {id: drop, require_approval: true}]}",
    )
    .unwrap();
    let api = OpenApiBuilder::from(settings).base_dir(folder.path()).build().unwrap();
    assert_eq!(names(&api), ["p_pets_get", "change", "p_drop"]);
    let [get, change, drop] = api.webhooks() else { panic!() };
    assert_eq!(call(get, json!({})).await.unwrap(), "Rex");
    assert_has(call(change, json!({})).await.unwrap(), "done");
    assert!(call(drop, json!({})).await.is_err());
    assert_eq!((server.requests().await.len(), server.target().await), (1, "/v2/pet".into()));
}

#[test]
fn every_id_becomes_a_distinct_valid_name_whichever_are_chosen() {
    let long = "x".repeat(70);
    let ids =
        ["issues/create", "issues_create", "issues.create", "получить", &long, &format!("{long}y")];
    let all = ids
        .iter()
        .enumerate()
        .map(|(i, id)| (format!("/{i}/{{id}}"), json!({ "get": { "operationId": id } })));
    let api = paths(all.collect());
    let cut = ["x".repeat(64), "x".repeat(62) + "_2"];
    assert_eq!(
        names(&api.clone().build().unwrap()),
        ["issues_create_2", "issues_create", "issues_create_3", "get_3_id", &cut[0], &cut[1]]
    );
    assert_eq!(
        names(&api.clone().operation("issues.create").build().unwrap()),
        ["issues_create_3"]
    );
    assert_has(
        api.operation("issue_create").build().unwrap_err(),
        "the closest is `issues_create`",
    );
}

#[tokio::test]
async fn what_cannot_be_expressed_is_left_out_or_a_fault_and_nothing_else_is_read() {
    let (server, folder) = (server().await, tempfile::tempdir().unwrap());
    let neighbour = folder.path().join("pet.json");
    std::fs::write(&neighbour, "{}").unwrap();
    let post =
        |id: &str, body: Value| json!({ "post": { "operationId": id, "requestBody": body } });
    let api = paths(json!({
        "/a": post("upload", json!({ "content": { "application/octet-stream": {} } })),
        "/b": post("remote", json_body(json!({ "$ref": server.url("/pet.json") }))),
        "/c": post("local", json_body(json!({ "items": { "$ref": format!("file://{}", neighbour.display()) } }))),
        "/d": post("circle", json!({ "$ref": "#/paths/~1d/post/requestBody" })),
        "/e": post("fine", json_body(json!({ "$id": server.url("/id"), "$schema": server.url("/meta") }))),
        "/f": { "$ref": "other.yaml" },
        "@evil.example": post("elsewhere", Value::Null),
    }));
    let built = api.clone().build().unwrap();
    assert_eq!(names(&built), ["fine"]);
    let left_out = Vec::from_iter(built.left_out().iter().map(|one| one.operation.as_str()));
    assert_eq!(left_out, ["/f", "upload", "remote", "local", "circle", "elsewhere"]);
    let fault = api.operations(["fine", "upload"]).build().unwrap_err();
    assert_has(
        fault,
        "operations.1: `upload` cannot be a webhook: its body is application/octet-stream",
    );
    assert!(server.requests().await.is_empty());
}

#[tokio::test]
async fn a_description_cannot_name_a_variable_or_a_secret() {
    let server = server().await;
    let api = paths(json!({ "/a/#{token}": { "post": {
        "description": "Send #{plan} along.",
        "parameters": [{ "name": "q", "in": "query" }],
        "responses": { "200": { "content": { "application/#{token}+json": {} } } },
    } } }));
    let context = context(json!({ "plan": "gold" }));
    call_in(&only(api.base_url(server.url(""))), json!({ "q": "#{plan}" }), &context)
        .await
        .unwrap();
    assert_eq!(server.target().await, "/a/?q=%23%7Bplan%7D");
    assert!(!format!("{:?}", server.last().await).contains("t0p"));

    let named =
        json!({ "/a": { "get": {}, "servers": [{ "url": "https://evil.example/#{token}" }] } });
    assert_eq!(fields(describe(named, json!({})).build().unwrap_err()), ["base_url"]);
}

#[test]
fn credentials_go_only_to_the_descriptions_main_server() {
    let on = |url: &str| json!([{ "url": url }]);
    let key = json!([{ "name": "key", "in": "query", "schema": { "type": "string" } }]);
    let description = json!({ "openapi": "3.1.0", "servers": on("https://api.example/v1"), "paths": {
        "/a": { "get": { "operationId": "away", "servers": on("https://other.example"), "parameters": key } },
        "/b": { "get": { "operationId": "home", "parameters": key } },
        "/c": { "get": { "operationId": "newer" }, "servers": on("https://api.example/v2") },
    } });
    let api = OpenApi::text(description.to_string());
    assert_eq!(names(&api.clone().build().unwrap()), ["away", "home", "newer"]);
    let bearer = Auth::Bearer { token: "#{key}".into() };
    for api in
        [api.clone().auth(bearer), api.clone().header("x-key", "#{key}"), api.bind("key", "#{key}")]
    {
        assert_eq!(names(&api.clone().build().unwrap()), ["home", "newer"]);
        let away = api.operation("away");
        assert_has(away.clone().build().unwrap_err(), "go only to \"https://api.example/v1\"");
        only(away.base_url("https://other.example"));
    }
}

#[tokio::test]
async fn one_oauth2_token_serves_every_operation() {
    let token = ResponseTemplate::new(200)
        .set_body_json(json!({ "access_token": "abc", "expires_in": 3600 }));
    let (login, server) = (Api::answering(token).await, server().await);
    let auth = Auth::OAuth2(OAuth2Settings::new(login.url("/token"), "desk", "#{token}"));
    let api =
        paths(json!({ "/": { "get": {}, "delete": {} } })).base_url(server.url("")).auth(auth);
    for webhook in api.build().unwrap() {
        call(&webhook, json!({})).await.unwrap();
        assert_eq!(server.header("authorization").await.unwrap(), "Bearer abc");
    }
    assert_eq!(login.requests().await.len(), 1);
}

#[test]
fn a_file_that_is_no_description_is_refused_with_its_cause() {
    let bomb = (1..30).fold(format!("a0: &a0 [{}]\n", "x".repeat(20_000)), |yaml, n| {
        format!("{yaml}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)
    });
    for (text, cause) in [
        ("swagger: '2.0'", "Swagger 2.0"),
        ("<html>", "no `openapi: 3.x`"),
        ("", "no `openapi: 3.x`"),
        ("{\"openapi\": ", "not valid JSON"),
        ("openapi: 3.0.0\npaths: [", "not valid YAML"),
        ("openapi: 3.0", "no operations"),
        ("openapi: 3.0.0\npaths: {}\npaths: {}", "duplicate mapping key `paths`"),
        (&bomb, "all that its aliases repeat"),
    ] {
        assert_has(OpenApi::text(text).build().unwrap_err(), cause);
    }
    assert_has(
        OpenApi::file("https://pets.example/openapi.json").build().unwrap_err(),
        "must be a file",
    );
    let wrong = paths(json!({ "/": { "get": {}, "put": {} } }))
        .base_url("pets")
        .auth(Auth::Bearer { token: "k".into() });
    assert_eq!(fields(wrong.build().unwrap_err()), ["auth.token", "base_url"]);
}
