//! Signature checks that also work for X.509 version 1 certificates.
//!
//! webpki reads only version 3, while `openssl x509 -req` before 3.2 writes version 1 unless it is given
//! extensions, and Go accepts those. So the public key is taken out here and handed to rustls' algorithms.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer};
use rustls::{CertificateError, DigitallySignedStruct, Error};
use x509_parser::asn1_rs::Any;
use x509_parser::prelude::{FromDer, X509Certificate, X509Version};

use super::PROVIDER;

/// The methods that rustls asks alike of a verifier of clients and of servers.
macro_rules! handshake_checks {
    () => {
        $crate::tls::signature::handshake_checks!(verify_tls12_signature by verify_tls12);
        $crate::tls::signature::handshake_checks!(verify_tls13_signature by verify_tls13);

        fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
            $crate::tls::PROVIDER.signature_verification_algorithms.supported_schemes()
        }
    };
    ($method:ident by $check:ident) => {
        fn $method(
            &self,
            message: &[u8],
            leaf: &rustls::pki_types::CertificateDer<'_>,
            signed: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            $crate::tls::signature::$check(message, leaf, signed)
        }
    };
}
pub(super) use handshake_checks;

pub(super) fn parse<'a>(der: &'a [u8]) -> Result<X509Certificate<'a>, Error> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(CertificateError::BadEncoding.into()),
    }
}

pub(super) fn verify_tls13(
    message: &[u8],
    der: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let certificate = parse(der)?;
    let key = SubjectPublicKeyInfoDer::from(certificate.public_key().raw);
    let algorithms = &PROVIDER.signature_verification_algorithms;
    rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signed, algorithms)
}

pub(super) fn verify_tls12(
    message: &[u8],
    der: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let certificate = parse(der)?;
    let algorithms = &PROVIDER.signature_verification_algorithms;
    if certificate.version() != X509Version::V1 {
        return rustls::crypto::verify_tls12_signature(message, der, signed, algorithms);
    }
    let mut candidates =
        algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme).flat_map(|(_, all)| *all);
    if candidates.any(|algorithm| signed_by(&certificate, *algorithm, message, signed.signature())) {
        Ok(HandshakeSignatureValid::assertion())
    } else {
        Err(CertificateError::BadSignature.into())
    }
}

/// Whether `issuer` signed `leaf`. This says nothing of whether it was entitled to.
pub(super) fn issued(issuer: &X509Certificate<'_>, leaf: &X509Certificate<'_>) -> bool {
    let signed_part = leaf.tbs_certificate.as_ref();
    // With no version field, the signature algorithm comes second, after the serial number.
    let Some(algorithm_id) = field(signed_part, 1) else { return false };
    issuer.subject().as_raw() == leaf.issuer().as_raw()
        && PROVIDER.signature_verification_algorithms.all.iter().any(|algorithm| {
            algorithm.signature_alg_id().as_ref() == algorithm_id
                && signed_by(issuer, *algorithm, signed_part, &leaf.signature_value.data)
        })
}

fn signed_by(
    signer: &X509Certificate<'_>,
    algorithm: &dyn SignatureVerificationAlgorithm,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.public_key();
    field(key.raw, 0) == Some(algorithm.public_key_alg_id().as_ref())
        && algorithm.verify_signature(&key.subject_public_key.data, message, signature).is_ok()
}

/// The contents of one field of a DER sequence.
fn field(sequence: &[u8], index: usize) -> Option<&[u8]> {
    let mut rest = Any::from_der(sequence).ok()?.1.data;
    for _ in 0..index {
        rest = Any::from_der(rest).ok()?.0;
    }
    Some(Any::from_der(rest).ok()?.1.data)
}
