use agent_core::Embedder;
use agent_models::RemoteEmbedder;
use serde_json::{Value, json};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer};

use crate::support::*;

#[tokio::test]
async fn texts_go_in_batches_and_vectors_come_back_in_their_order() {
    let lengths_backwards = |request: &wiremock::Request| {
        let body: Value = request.body_json().unwrap();
        let texts = body["input"].as_array().unwrap().iter().enumerate().rev();
        let data = texts.map(|(index, text)| json!({"index": index, "embedding": [text.as_str().unwrap().len(), 0.5]}));
        json_reply(200, json!({"data": Value::from_iter(data)}))
    };
    let server = Server(MockServer::start().await);
    Mock::given(path("/v1/embeddings")).respond_with(lengths_backwards).mount(&server.0).await;
    let embedder =
        RemoteEmbedder::openai("small").base_url(server.url()).dimensions(2).build().unwrap();

    let long = "x".repeat(70);
    let texts: Vec<_> = (0..70).map(|length| &long[..length]).collect();
    let expected = (0..70u8).map(|length| vec![f32::from(length.max(1)), 0.5]);
    assert_eq!(embedder.embed(&texts).await.unwrap(), expected.collect::<Vec<_>>());
    assert!(embedder.embed(&[]).await.unwrap().is_empty());
    assert_eq!(server.requests().await.len(), 3);
    assert_eq!(server.last_body().await["dimensions"], 2);
    assert_eq!(embedder.model(), "small@2");
}

#[tokio::test]
async fn vectors_that_cannot_be_right_are_refused() {
    for vectors in [
        json!([[1]]),
        json!([[1], [1, 2]]),
        json!([[], []]),
        json!([[1], [1e300]]),
        json!([[1], "AAAA"]),
    ] {
        let data = vectors.as_array().unwrap().iter().map(|vector| json!({"embedding": vector}));
        let server =
            Server::replying([json_reply(200, json!({"data": Value::from_iter(data)}))]).await;
        let embedder = RemoteEmbedder::openai("small").base_url(server.url()).build().unwrap();
        let error = embedder.embed(&["a", "b"]).await.unwrap_err();
        assert!(error.to_string().contains("cannot be read"), "{error}");
    }
}

#[tokio::test]
async fn batches_shrink_to_what_the_server_takes_and_not_for_one_bad_text() {
    let at_most_ten = |request: &wiremock::Request| {
        let body: Value = request.body_json().unwrap();
        let texts = body["input"].as_array().unwrap();
        let numbers = texts.iter().map(|text| text.as_str().unwrap().parse::<u8>());
        match numbers.collect::<Result<Vec<_>, _>>() {
            _ if texts.len() > 10 => json_reply(400, json!({"error": "batch size is invalid"})),
            Err(_) => json_reply(400, json!({"error": "not a number"})),
            Ok(numbers) => {
                let data = numbers.into_iter().map(|number| json!({"embedding": [number]}));
                json_reply(200, json!({"data": Value::from_iter(data)}))
            }
        }
    };
    let server = Server(MockServer::start().await);
    Mock::given(path("/v1/embeddings")).respond_with(at_most_ten).mount(&server.0).await;
    let embedder = RemoteEmbedder::openai("small").base_url(server.url()).build().unwrap();
    let error = embedder.embed(&["1", "2", "3", "four"]).await.unwrap_err();
    assert!(error.to_string().contains("not a number"), "{error}");

    let texts: Vec<_> = (0..40u8).map(|number| number.to_string()).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    let expected: Vec<_> = (0..40u8).map(|number| vec![f32::from(number)]).collect();
    for requests in [2 + 5, 5] {
        let before = server.requests().await.len();
        assert_eq!(embedder.embed(&texts).await.unwrap(), expected);
        assert_eq!(server.requests().await.len() - before, requests);
    }
}
