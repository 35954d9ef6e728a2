//! Checks a server's certificate against a file, as libpq does.
//!
//! The web's rules refuse what PostgreSQL's own manual makes: a self-signed certificate that is marked
//! as an authority, one of X.509 version 1, and one that has its host only as the common name.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::certificate::Version;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};
use x509_cert::{Certificate, der};

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` accepts any certificate whose key the server has.
    roots: Option<Vec<CertificateDer<'static>>>,
    anchors: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(
        roots: Option<Vec<CertificateDer<'static>>>,
        checks_name: bool,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Result<Self, Error> {
        let mut anchors = RootCertStore::empty();
        for root in roots.iter().flatten() {
            anchors.add(root.clone())?;
        }
        Ok(Self { roots, anchors, checks_name, algorithms })
    }

    /// Whether one of the roots signed it. Nothing here applies a root's limits on names, so one
    /// that has any does not count.
    fn is_signed_by_root(&self, certificate: &Certificate) -> der::Result<bool> {
        let (signed, signature) = (certificate.tbs_certificate.to_der()?, &certificate.signature);
        let algorithm = contents(&certificate.signature_algorithm)?;
        let mut candidates = self.algorithms.all.to_vec();
        candidates.retain(|candidate| *candidate.signature_alg_id() == *algorithm);
        for (root, anchor) in self.roots.iter().flatten().zip(&self.anchors.roots) {
            let Ok(Certificate { tbs_certificate: root, .. }) = Certificate::from_der(root) else {
                continue;
            };
            let key = &root.subject_public_key_info;
            if root.subject == certificate.tbs_certificate.issuer
                && anchor.name_constraints.is_none()
                && has_signed(key, &signed, signature.raw_bytes(), &candidates)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let certificate = Certificate::from_der(shown).map_err(malformed)?;
        if roots.iter().any(|root| root == shown) {
            check_dates(&certificate, now)?;
        } else if certificate.tbs_certificate.version == Version::V1 {
            if !self.is_signed_by_root(&certificate).map_err(malformed)? {
                return Err(CertificateError::UnknownIssuer.into());
            }
            check_dates(&certificate, now)?;
        } else {
            let (parsed, algorithms) = (ParsedCertificate::try_from(shown)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.anchors,
                intermediates,
                now,
                algorithms,
            )?;
        }

        if self.checks_name {
            if certificate.tbs_certificate.get::<SubjectAltName>().map_err(malformed)?.is_some() {
                verify_server_name(&ParsedCertificate::try_from(shown)?, host)?;
            } else if !has_common_name(&certificate, &host.to_str()) {
                return Err(CertificateError::NotValidForName.into());
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let candidates = scheme.map_or(&[][..], |(_, candidates)| candidates);
        match has_signed(&key(shown)?, message, signed.signature(), candidates) {
            Ok(true) => Ok(HandshakeSignatureValid::assertion()),
            _ => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = key(shown)?.to_der().map_err(malformed)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn key(shown: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoOwned, Error> {
    Ok(Certificate::from_der(shown).map_err(malformed)?.tbs_certificate.subject_public_key_info)
}

fn has_signed(
    key: &SubjectPublicKeyInfoOwned,
    message: &[u8],
    signature: &[u8],
    candidates: &[&dyn SignatureVerificationAlgorithm],
) -> der::Result<bool> {
    let (kind, key) = (contents(&key.algorithm)?, key.subject_public_key.raw_bytes());
    let mut fitting = candidates.iter().filter(|candidate| *candidate.public_key_alg_id() == *kind);
    Ok(fitting.any(|algorithm| algorithm.verify_signature(key, message, signature).is_ok()))
}

/// An algorithm as rustls names it: its encoding without the outer tag and length.
fn contents(algorithm: &AlgorithmIdentifierOwned) -> der::Result<Vec<u8>> {
    Ok(Any::encode_from(algorithm)?.value().to_vec())
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    match now.as_secs() {
        now if now < validity.not_before.to_unix_duration().as_secs() => {
            Err(CertificateError::NotValidYet)
        }
        now if now > validity.not_after.to_unix_duration().as_secs() => {
            Err(CertificateError::Expired)
        }
        _ => Ok(()),
    }
}

/// Only the first common name counts, and a `*` in it stands for one label.
fn has_common_name(certificate: &Certificate, host: &str) -> bool {
    let mut fields = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let Some(name) = fields.find(|field| field.oid == COMMON_NAME) else { return false };
    match (name.value.value().strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, parent))) => domain.eq_ignore_ascii_case(parent.as_bytes()),
        _ => name.value.value().eq_ignore_ascii_case(host.as_bytes()),
    }
}

fn malformed(_: der::Error) -> Error {
    CertificateError::BadEncoding.into()
}
