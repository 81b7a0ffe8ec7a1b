//! What can be read from one certificate, without judging whether to trust it.

use ring::digest::{SHA256, digest};
use rustls::client::verify_server_name;
use rustls::pki_types::CertificateDer;
use rustls::server::ParsedCertificate;

use super::pem::Pem;
use super::{TlsError, signature};
use crate::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate(pub(super) CertificateDer<'static>);

impl Certificate {
    /// The first one in `pem`, which an error calls `name`.
    pub fn from_pem(name: &str, pem: &[u8]) -> Result<Self, TlsError> {
        Ok(Self(Pem::new(name, pem).certificates()?.swap_remove(0)))
    }

    pub fn all_in(name: &str, pem: &[u8]) -> Result<Vec<Self>, TlsError> {
        Ok(Pem::new(name, pem).certificates()?.into_iter().map(Self).collect())
    }

    pub fn from_der(der: &[u8]) -> Option<Self> {
        signature::parse(der).is_ok().then(|| Self(der.to_vec().into()))
    }

    /// Written afresh, since the file that it came from may also hold its key.
    pub fn pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der()), config)
    }

    /// A hash of the public key of each one in `pem`. A CA that is renewed with its key keeps it.
    pub fn keys_in(pem: &[u8]) -> Vec<String> {
        let all = Pem::new("", pem).certificates().unwrap_or_default();
        all.iter().filter_map(|der| Some(fingerprint(signature::parse(der).ok()?.public_key().raw))).collect()
    }

    pub fn der(&self) -> &[u8] {
        &self.0
    }

    /// The first 16 hexadecimal digits of its SHA-256 hash, as listeners log it.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.0)
    }

    /// What a listener calls its holder.
    pub fn identity(&self) -> Option<String> {
        signature::parse(&self.0).ok().as_ref().map(super::identity::identity)
    }

    /// Whether it is valid for the host of `address`.
    pub fn names(&self, address: &Address) -> bool {
        ParsedCertificate::try_from(&self.0)
            .is_ok_and(|parsed| verify_server_name(&parsed, &address.server_name()).is_ok())
    }
}

pub(super) fn fingerprint(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
