//! When the certificates that a connection depends on expire.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use rustls::pki_types::CertificateDer;
use x509_parser::prelude::{ASN1Time, X509Certificate};

use super::identity::short_name;
use super::signature::parse;

/// Of one listener's trusted certificates.
const MAX_LISTED: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// Printable ASCII, of a bounded length.
    pub subject: String,
    pub not_before: SystemTime,
    pub not_after: SystemTime,
}

impl Expiry {
    fn of(certificate: &X509Certificate<'_>) -> Self {
        let time = |it: ASN1Time| {
            SystemTime::UNIX_EPOCH + Duration::from_secs(it.timestamp().try_into().unwrap_or(0))
        };
        Self {
            subject: short_name(certificate.subject()),
            not_before: time(certificate.validity().not_before),
            not_after: time(certificate.validity().not_after),
        }
    }

    /// The first to expire. A root that is sent along is left out, since peers go by their own copy.
    pub(super) fn of_chain<'a>(chain: impl IntoIterator<Item = &'a CertificateDer<'a>>) -> Option<Self> {
        let chain = chain.into_iter().filter_map(|der| parse(der).ok()).enumerate();
        let needed = chain.filter(|(n, it)| *n == 0 || it.subject() != it.issuer());
        needed.map(|(_, it)| Self::of(&it)).min_by_key(|it| it.not_after)
    }

    /// The soonest first. A certificate that was renewed with the same name and key no longer counts.
    pub(super) fn of_each(trusted: &[CertificateDer<'_>]) -> Vec<Self> {
        let mut all = Vec::from_iter(trusted.iter().filter_map(|der| parse(der).ok()));
        all.sort_by_key(|it| Reverse(it.validity().not_after));
        let mut seen = HashSet::new();
        all.retain(|it| seen.insert((it.subject().as_raw().to_vec(), it.public_key().raw.to_vec())));
        all.iter().rev().take(MAX_LISTED).map(Self::of).collect()
    }

    /// The last to expire of those that `chain` is or names as an issuer, or else of them all.
    pub(super) fn of_issuer(trusted: &[CertificateDer<'_>], chain: &[CertificateDer<'_>]) -> Option<Self> {
        let shown = Vec::from_iter(chain.iter().filter_map(|der| parse(der).ok()));
        let candidates = trusted.iter().filter_map(|der| {
            let certificate = parse(der).ok()?;
            let is_issuer = shown.iter().any(|it| it.issuer() == certificate.subject());
            Some((is_issuer || chain.first() == Some(der), Self::of(&certificate)))
        });
        candidates.max_by_key(|(is_used, it)| (*is_used, it.not_after)).map(|(_, it)| it)
    }
}

/// What a client's connections depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientExpiries {
    pub client: Option<Expiry>,
    /// Absent for the system's CAs.
    pub server_ca: Option<Expiry>,
    /// As of the last handshake in which it was trusted.
    pub server: Option<Expiry>,
}
