use agent_core::Embedder;
use agent_models::{Hub, LoadError, LocalEmbedder};
use wiremock::ResponseTemplate;

use crate::support::Server;

#[tokio::test]
#[ignore = "downloads 91 MB from the model hub"]
async fn vectors_match_onnx_runtimes() {
    // From ONNX Runtime and the Python tokenizers, on the same files.
    let cases = [
        ("The cat sleeps.".to_owned(), [0.09299, 0.01354, -0.02473, 0.09489]),
        ("猫在睡觉 café ok🙂".to_owned(), [0.06121, 0.03064, 0.05823, 0.03926]),
        (String::new(), [-0.11884, 0.0483, -0.00255, -0.01101]),
    ];
    let embedder = LocalEmbedder::from_hub().await.unwrap();
    assert_eq!(embedder.model(), "all-MiniLM-L6-v2");
    let texts: Vec<_> = cases.iter().map(|(text, _)| text.as_str()).collect();
    let vectors = embedder.embed(&texts).await.unwrap();
    assert_eq!(vectors.len(), cases.len());
    for (vector, (text, start)) in vectors.iter().zip(&cases) {
        assert_eq!(vector.len(), 384);
        let is_close = vector.iter().zip(start).all(|(x, y)| (x - y).abs() < 1e-4);
        assert!(is_close, "{text:.20}: {:?}", &vector[..4]);
    }
}

#[tokio::test]
async fn a_download_with_other_content_is_not_kept() {
    let storage = Server::replying([ResponseTemplate::new(200).set_body_string("{}")]).await;
    let redirect = ResponseTemplate::new(302).insert_header("location", storage.url());
    let (hub, cache) = (Server::replying([redirect]).await, tempfile::tempdir().unwrap());
    let hub = Hub::default().endpoint(hub.url().parse().unwrap()).cache(cache.path());

    assert!(matches!(hub.download().await, Err(LoadError::Checksum("tokenizer.json"))));
    assert_eq!(cache.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_missing_or_damaged_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for _ in ["missing", "damaged"] {
        let error = LocalEmbedder::from_folder(folder.path()).await.unwrap_err();
        assert!(error.to_string().contains("tokenizer.json"), "{error}");
        std::fs::write(folder.path().join("tokenizer.json"), "{").unwrap();
    }
}

#[tokio::test]
#[ignore = "downloads 91 MB from the model hub"]
async fn a_flat_folder_loads_after_an_editor_has_saved_its_tokenizer() {
    let (hub, folder) = (Hub::default().download().await.unwrap(), tempfile::tempdir().unwrap());
    let tokenizer = std::fs::read_to_string(hub.join("tokenizer.json")).unwrap();
    let saved = format!("\u{feff}{}", tokenizer.replace('\n', "\r\n"));
    std::fs::write(folder.path().join("tokenizer.json"), saved).unwrap();
    std::fs::copy(hub.join("onnx/model.onnx"), folder.path().join("model.onnx")).unwrap();

    let embedder = LocalEmbedder::from_folder(folder.path()).await.unwrap();
    assert_eq!(embedder.model(), "all-MiniLM-L6-v2");
}
