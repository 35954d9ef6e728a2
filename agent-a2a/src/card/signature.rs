//! Detached JWS signatures (RFC 7515), checked against keys that the user chose.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ED25519, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents,
    UnparsedPublicKey,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::{Card, CardError, Document, items, optional, payload};
use crate::Error;

/// Each signature is tried with every payload and key, so only this many are checked.
const MAX_SIGNATURES: usize = 16;

/// The public keys that are trusted to sign cards. A key that a card names or carries (`jku`, `jwk`) is never trusted.
#[derive(Clone, Debug)]
pub struct TrustedKeys(Vec<Key>);

#[derive(Clone, Debug)]
struct Key {
    id: Option<String>,
    material: Material,
}

#[derive(Clone, Debug)]
enum Material {
    P256(Vec<u8>),
    Ed25519(Vec<u8>),
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
}

impl TrustedKeys {
    /// Reads a JSON Web Key Set, or one key. Keys of unsupported kinds are ignored.
    ///
    /// # Errors
    ///
    /// Fails if the text is not JSON, or holds no P-256, Ed25519 or RSA key for signatures.
    pub fn parse(jwks: &str) -> Result<Self, Error> {
        let set: Value = serde_json::from_str(jwks)
            .map_err(|error| Error::Keys(format!("it is not JSON: {error}")))?;
        let keys: Vec<_> = items(&set["keys"]).chain([&set]).filter_map(Key::from_jwk).collect();
        if keys.is_empty() {
            return Err(Error::Keys("it holds no P-256, Ed25519 or RSA key for signatures".into()));
        }
        Ok(Self(keys))
    }

    /// Checks a card's signatures, and returns only the part of it that a valid signature covers.
    ///
    /// # Errors
    ///
    /// Fails if the card is malformed, or has no valid signature by one of these keys.
    pub fn verify(&self, card: &str) -> Result<Card, CardError> {
        self.signed_part(&Document::parse(card)?)
    }

    pub(super) fn signed_part(&self, document: &Document) -> Result<Card, CardError> {
        if items(&document.signatures).next().is_none() {
            return Err(CardError::Unsigned);
        }
        for (text, part) in payload::candidates(&document.content) {
            let payload = URL_SAFE_NO_PAD.encode(text);
            let mut signatures = items(&document.signatures).take(MAX_SIGNATURES);
            if let Some(key) = signatures.find_map(|signature| self.signer(signature, &payload)) {
                let signed_by = Some(key.id.clone().unwrap_or_default());
                return Ok(Card { signed_by, ..Card::from_json(part)? });
            }
        }
        Err(CardError::BadSignature)
    }

    fn signer(&self, signature: &Value, payload: &str) -> Option<&Key> {
        let header: Value = serde_json::from_slice(&decode(&signature["protected"])?).ok()?;
        // No extension is understood here, so one marked critical makes the signature void.
        if header.get("crit").is_some() {
            return None;
        }
        let (algorithm, id) = (header["alg"].as_str()?, optional(&header["kid"]));
        let signed = format!("{}.{payload}", signature["protected"].as_str()?);
        let signature = decode(&signature["signature"])?;
        let mut named =
            self.0.iter().filter(|key| id.is_none() || key.id.is_none() || key.id == id);
        named.find(|key| key.material.verifies(algorithm, signed.as_bytes(), &signature))
    }
}

impl Key {
    fn from_jwk(jwk: &Value) -> Option<Self> {
        if jwk.get("use").is_some_and(|purpose| purpose != "sig") {
            return None;
        }
        let field = |name| decode(&jwk[name]);
        let integer = |name| Some(field(name)?.into_iter().skip_while(|byte| *byte == 0).collect());
        let material = match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            ("EC", Some("P-256")) => Material::P256([vec![4], field("x")?, field("y")?].concat()),
            ("OKP", Some("Ed25519")) => Material::Ed25519(field("x")?),
            ("RSA", _) => {
                Material::Rsa(RsaPublicKeyComponents { n: integer("n")?, e: integer("e")? })
            }
            _ => return None,
        };
        Some(Self { id: optional(&jwk["kid"]), material })
    }
}

impl Material {
    fn verifies(&self, algorithm: &str, signed: &[u8], signature: &[u8]) -> bool {
        let verified = match (self, algorithm) {
            (Self::P256(key), "ES256") => {
                UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, key).verify(signed, signature)
            }
            (Self::Ed25519(key), "EdDSA" | "Ed25519") => {
                UnparsedPublicKey::new(&ED25519, key).verify(signed, signature)
            }
            (Self::Rsa(key), "RS256") => key.verify(&RSA_PKCS1_2048_8192_SHA256, signed, signature),
            _ => return false,
        };
        verified.is_ok()
    }
}

fn decode(value: &Value) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(value.as_str()?.trim_end_matches('=')).ok()
}
