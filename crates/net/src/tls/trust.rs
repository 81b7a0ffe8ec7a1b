//! Decides whether a peer's certificate is trusted.
//!
//! Certificates made for Agones were made for Go's rules, so three of those are added to webpki's: a
//! certificate that is itself in the set is accepted, only a CA within its dates vouches for others, and a
//! version 1 client certificate is accepted from a CA that signed it directly.

use std::sync::Arc;

use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, TrustAnchor, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, Error, OtherError, RootCertStore};
use x509_parser::prelude::{Validity, X509Certificate, X509Version};

use super::PROVIDER;
use super::identity::KeyHash;
use super::signature::{self, parse};

/// A set of trusted certificates.
#[derive(Debug)]
pub(super) struct TrustStore {
    certificates: Vec<CertificateDer<'static>>,
    authorities: Vec<Authority>,
}

#[derive(Debug)]
struct Authority {
    der: CertificateDer<'static>,
    anchor: TrustAnchor<'static>,
    subject: Vec<u8>,
    key: KeyHash,
    validity: Validity,
}

/// A refusal that rustls has no plain words for.
fn rejection(reason: &str) -> Error {
    CertificateError::Other(OtherError(Arc::new(std::io::Error::other(reason)))).into()
}

impl TrustStore {
    pub(super) fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut authorities: Vec<_> = certificates.iter().filter_map(Authority::new).collect();
        // Where several vouch for a client, every replica names the same one, whatever the files' order.
        authorities.sort_by_key(|authority| authority.key);
        Self { authorities, certificates }
    }

    pub(super) fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.certificates
    }

    /// The key that vouches for the client: a CA's, or its own if it is itself in the set.
    pub(super) fn verify_client(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<KeyHash, Error> {
        let leaf = parse(der)?;
        check_dates(leaf.validity(), now)?;
        if self.certificates.contains(der) {
            return Ok(KeyHash::of(&leaf));
        }
        if leaf.version() == X509Version::V1 {
            let issuer = self.authorities_at(now).find(|authority| authority.issued_version_1(&leaf));
            let reason = "it is X.509 version 1, and no trusted, unexpired CA signed it directly";
            return issuer.map(|issuer| issuer.key).ok_or_else(|| rejection(reason));
        }
        refuse_authority(&leaf)?;
        let others: Vec<_> = intermediates.iter().filter_map(|der| parse(der).ok()).collect();
        let is_named = |authority: &&Authority| {
            others.iter().chain([&leaf]).any(|it| it.issuer().as_raw() == authority.subject)
        };
        // One at a time, since rustls does not say which root it used.
        let mut refusal = CertificateError::UnknownIssuer.into();
        for authority in self.authorities_at(now).filter(is_named) {
            match authority.verify_client(der, intermediates, now) {
                Ok(()) => return Ok(authority.key),
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }

    /// The first second after `now` in which one of `chain`, or a CA, has newly expired.
    pub(super) fn next_expiry(&self, chain: &[CertificateDer<'_>], now: UnixTime) -> Option<u64> {
        let sent = chain.iter().filter_map(|der| Some(parse(der).ok()?.validity().not_after));
        let ends = sent.chain(self.authorities.iter().map(|authority| authority.validity.not_after));
        ends.filter_map(|end| u64::try_from(end.timestamp() + 1).ok()).filter(|at| *at > now.as_secs()).min()
    }

    pub(super) fn verify_server(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let leaf = parse(der)?;
        check_dates(leaf.validity(), now)?;
        if leaf.version() == X509Version::V1 {
            let reason = "it is X.509 version 1, which cannot name a host; reissue it with a subjectAltName";
            return Err(rejection(reason));
        }
        let parsed = ParsedCertificate::try_from(der)?;
        if !self.certificates.contains(der) {
            refuse_authority(&leaf)?;
            let roots = self.authorities_at(now).map(|authority| authority.anchor.clone()).collect();
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, algorithms)?;
        }
        verify_server_name(&parsed, name)
    }

    fn authorities_at(&self, now: UnixTime) -> impl Iterator<Item = &Authority> {
        self.authorities.iter().filter(move |authority| check_dates(&authority.validity, now).is_ok())
    }
}

impl Authority {
    fn new(der: &CertificateDer<'static>) -> Option<Self> {
        let certificate = parse(der).ok()?;
        // Version 1 cannot say whether it is a CA; a root is self-signed.
        let old_root = certificate.version() == X509Version::V1 && is_self_issued(&certificate);
        if !certificate.is_ca() && !old_root {
            return None;
        }
        let mut store = RootCertStore::empty();
        store.add(der.clone()).ok()?;
        Some(Self {
            der: der.clone(),
            anchor: store.roots.pop()?,
            subject: certificate.subject().as_raw().to_vec(),
            key: KeyHash::of(&certificate),
            validity: certificate.validity().clone(),
        })
    }

    fn verify_client(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let roots = RootCertStore { roots: vec![self.anchor.clone()] };
        WebPkiClientVerifier::builder_with_provider(Arc::new(roots), PROVIDER.clone())
            .build()
            .map_err(|_no_roots| CertificateError::UnknownIssuer)?
            .verify_client_cert(der, intermediates, now)
            .map(drop)
    }

    /// Name constraints are not evaluated on this path, so a CA that has any is not used.
    fn issued_version_1(&self, leaf: &X509Certificate<'_>) -> bool {
        self.anchor.name_constraints.is_none()
            && leaf.extensions().is_empty()
            && parse(&self.der).is_ok_and(|issuer| signature::issued(&issuer, leaf))
    }
}

/// Accepts `der` only if it is `expected` and within its dates.
pub(super) fn verify_exactly(der: &[u8], expected: &[u8], now: UnixTime) -> Result<(), Error> {
    if der != expected {
        return Err(CertificateError::ApplicationVerificationFailure.into());
    }
    check_dates(parse(der)?.validity(), now)
}

fn check_dates(validity: &Validity, now: UnixTime) -> Result<(), Error> {
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet.into())
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired.into())
    } else {
        Ok(())
    }
}

/// webpki refuses a CA as a leaf too, but less clearly.
fn refuse_authority(leaf: &X509Certificate<'_>) -> Result<(), Error> {
    match (leaf.is_ca(), is_self_issued(leaf)) {
        (false, _) => Ok(()),
        (true, true) => Err(CertificateError::UnknownIssuer.into()),
        (true, false) => {
            Err(rejection("it is marked CA:TRUE, so it must itself be among the trusted certificates"))
        }
    }
}

fn is_self_issued(certificate: &X509Certificate<'_>) -> bool {
    certificate.subject().as_raw() == certificate.issuer().as_raw()
}
