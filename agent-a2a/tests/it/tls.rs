//! HTTPS, with a certificate authority made here.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

use crate::support::*;

/// Puts TLS in front of the mock, and returns its URL and the authority's certificate.
async fn behind_tls(mock: &Mock) -> (String, String) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions();
    let config = config
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into());
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, plain) =
        (format!("https://{}", listener.local_addr().unwrap()), mock.url.replace("http://", ""));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if let Ok(mut outer) = acceptor.accept(socket).await {
                let mut inner = TcpStream::connect(&plain).await.unwrap();
                tokio::spawn(
                    async move { tokio::io::copy_bidirectional(&mut outer, &mut inner).await },
                );
            }
        }
    });
    (url, authority.pem())
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_through_ca_file() {
    let (mock, folder) = (Mock::bare().await, tempfile::tempdir().unwrap());
    let (url, authority) = behind_tls(&mock).await;
    mock.on(CARD, [document(&card(&url, json!({})))]).on(STREAM, [completes("done")]);

    let untrusting = client(json!({})).agent("remote", &url).anonymous().build().unwrap();
    assert_says(untrusting.refresh().await.unwrap_err(), &["certificate"]);
    assert!(mock.all_seen().is_empty());

    let ca_file = folder.path().join("ca.pem");
    std::fs::write(&ca_file, authority).unwrap();
    let agent =
        approved(client(json!({"ca_file": ca_file})).agent("remote", &url).anonymous()).await;
    assert_eq!(agent.send("go").await.unwrap().text(), "done");
}
