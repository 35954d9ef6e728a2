//! Reading cards of every version, and checking their signatures.

use agent_a2a::card::{Card, CardError, KeyLocation, SecurityScheme, TrustedKeys};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::support::*;

const VERIFIABLE: [&str; 8] = [
    "py-1.4.1-plain-es256",
    "py-1.4.1-plain-eddsa",
    "py-1.4.1-plain-rs256",
    "py-1.4.1",
    "py-1.4.1-edge",
    "py-1.4.1-compat-0.3",
    "js-1.3.0",
    "py-0.3.26",
];

fn vector(name: &str) -> (Value, TrustedKeys) {
    let read = |kind| {
        std::fs::read_to_string(format!(
            "{}/tests/data/signed/{name}.{kind}.json",
            env!("CARGO_MANIFEST_DIR")
        ))
    };
    (
        serde_json::from_str(&read("card").unwrap()).unwrap(),
        TrustedKeys::parse(&read("jwks").unwrap()).unwrap(),
    )
}

pub(crate) struct Signer(Ed25519KeyPair);

impl Signer {
    pub(crate) fn new() -> Self {
        Self(Ed25519KeyPair::generate().unwrap())
    }

    pub(crate) fn jwks(&self) -> String {
        json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "k", "x": URL_SAFE_NO_PAD.encode(self.0.public_key())}]}).to_string()
    }

    pub(crate) fn sign(&self, header: &Value, payload: &str) -> Value {
        let protected = URL_SAFE_NO_PAD.encode(header.to_string());
        let signature =
            self.0.sign(format!("{protected}.{}", URL_SAFE_NO_PAD.encode(payload)).as_bytes());
        json!({"protected": protected, "signature": URL_SAFE_NO_PAD.encode(signature)})
    }
}

#[test]
fn every_sdk_signature_verifies_and_fails_once_altered() {
    for name in VERIFIABLE {
        let (card, keys) = vector(name);
        assert_eq!(keys.verify(&card.to_string()).expect(name).signed_by.as_deref(), Some("peer"));

        let url = if name == "py-0.3.26" { "/url" } else { "/supportedInterfaces/0/url" };
        for (place, value) in [
            ("/name", json!("other")),
            (url, json!("https://other.example")),
            ("/capabilities/streaming", json!(false)),
        ] {
            let mut altered = card.clone();
            *altered.pointer_mut(place).unwrap() = value;
            assert_eq!(
                keys.verify(&altered.to_string()),
                Err(CardError::BadSignature),
                "{name} {place}"
            );
        }
        let strangers = TrustedKeys::parse(&Signer::new().jwks()).unwrap();
        assert_eq!(strangers.verify(&card.to_string()), Err(CardError::BadSignature));
    }
    let (card, keys) = vector("js-1.3.0-compat-0.3");
    assert_eq!(keys.verify(&card.to_string()), Err(CardError::BadSignature));
}

#[test]
fn what_a_signature_leaves_out_is_not_in_the_verified_card() {
    let (mut card, keys) = vector("py-1.4.1-compat-0.3");
    card["url"] = json!("https://other.example");
    card["securitySchemes"]["key"]["in"] = json!("query");
    let verified = keys.verify(&card.to_string()).unwrap();
    assert!(!verified.json().to_string().contains("other.example"));
    assert_eq!(verified.interfaces.len(), 2);
    assert!(matches!(
        verified.security_schemes["key"],
        SecurityScheme::ApiKey { location: KeyLocation::Header, .. }
    ));

    let (card, keys) = vector("js-1.3.0");
    assert!(keys.verify(&card.to_string()).unwrap().security_schemes.is_empty());
}

#[test]
fn the_payload_of_the_specification_verifies_and_unsafe_headers_do_not() {
    let signer = Signer::new();
    let keys = TrustedKeys::parse(&signer.jwks()).unwrap();
    let payload =
        r#"{"capabilities":{"streaming":false},"description":"","name":"Café","skills":[]}"#;
    let verify = |signatures: Value| {
        let capabilities = json!({"streaming": false, "extensions": []});
        let card = json!({"name": "Café", "description": "", "capabilities": capabilities, "skills": [], "signatures": signatures});
        keys.verify(&card.to_string()).map(|card| card.name)
    };
    let good = signer.sign(&json!({"alg": "EdDSA", "kid": "k"}), payload);
    assert_eq!(verify(json!([{"protected": "?"}, good])), Ok("Café".into()));
    assert_eq!(verify(json!([])), Err(CardError::Unsigned));
    for header in [
        json!({"alg": "none"}),
        json!({"alg": "HS256"}),
        json!({"alg": "EdDSA", "kid": "other"}),
        json!({"alg": "EdDSA", "crit": ["b64"]}),
    ] {
        assert_eq!(
            verify(json!([signer.sign(&header, payload)])),
            Err(CardError::BadSignature),
            "{header}"
        );
    }
    assert_says(
        TrustedKeys::parse(r#"{"keys": [{"kty": "oct", "k": "AA"}]}"#).unwrap_err(),
        &["no P-256"],
    );
}

#[test]
fn all_four_shapes_of_security_scheme_read_alike() {
    for name in ["py-1.4.1", "py-0.3.26", "js-1.3.0", "py-1.4.1-compat-0.3"] {
        let card = Card::parse(&vector(name).0.to_string()).unwrap();
        let key =
            SecurityScheme::ApiKey { location: KeyLocation::Header, name: "X-API-Key".into() };
        assert_eq!(
            (&card.security_schemes["bearer"], &card.security_schemes["key"]),
            (&SecurityScheme::Bearer, &key)
        );
        assert_eq!(
            json!(card.security_requirements),
            json!([{"bearer": []}, {"key": []}]),
            "{name}"
        );
        assert!(card.streaming && card.has_extended_card && card.signed_by.is_none());
    }
    let flow = json!({"tokenUrl": "https://id.example/token"});
    let shapes = [
        json!({"type": "oauth2", "flows": {"clientCredentials": flow}}),
        json!({"oauth2SecurityScheme": {"flows": {"clientCredentials": flow}}}),
        json!({"scheme": {"$case": "oauth2SecurityScheme", "value": {"flows": {"flow": {"$case": "clientCredentials", "value": flow}}}}}),
    ];
    for shape in shapes {
        let card = Card::parse(
            &json!({"name": "a", "securitySchemes": {"s": shape, "new": {"quantum": 1}}})
                .to_string(),
        )
        .unwrap();
        assert_eq!(
            card.security_schemes["s"],
            SecurityScheme::OAuth2 { token_url: Some("https://id.example/token".into()) }
        );
        assert_eq!(card.security_schemes["new"], SecurityScheme::Other);
    }
}

#[test]
fn a_damaged_card_that_still_verifies_says_what_the_original_did() {
    let mut random = fastrand::Rng::with_seed(12);
    for name in VERIFIABLE {
        let (card, keys) = vector(name);
        let original = keys.verify(&card.to_string()).unwrap();
        for _ in 0..100 {
            let mut damaged = card.clone();
            mutate(&mut damaged, &mut random);
            let _ = Card::parse(&damaged.to_string());
            if let Ok(verified) = keys.verify(&damaged.to_string()) {
                assert_eq!(verified, original, "{damaged}");
            }
        }
    }
}
