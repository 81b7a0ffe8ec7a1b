//! Certificates and keys from PEM text.

use std::time::{Duration, SystemTime};

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{PROVIDER, TlsError};

/// PEM text, and what to call it in an error.
#[derive(PartialEq, Eq)]
pub(super) struct Pem {
    name: String,
    text: Vec<u8>,
}

/// A certificate chain and the key that belongs to its first certificate.
pub(super) struct CertificateAndKey {
    pub(super) certified: CertifiedKey,
    pub(super) expires_at: SystemTime,
}

impl Pem {
    pub(super) fn new(name: impl Into<String>, raw: &[u8]) -> Self {
        // A bundle made by joining files can have a byte order mark on any line.
        let lines = raw.split(|&byte| byte == b'\n');
        let lines = lines.map(|line| crate::text_files::without_bom(line).trim_ascii());
        Self { name: name.into(), text: lines.collect::<Vec<_>>().join(&b'\n') }
    }

    /// At least one certificate, each of which parses.
    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let certificates = self.any_certificates()?;
        if certificates.is_empty() {
            return Err(self.error("no PEM certificate found"));
        }
        Ok(certificates)
    }

    pub(super) fn any_certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        CertificateDer::pem_slice_iter(&self.text)
            .map(|der| {
                let der = der.map_err(|error| self.malformed(&error))?;
                self.parse(&der)?;
                Ok(der)
            })
            .collect()
    }

    pub(super) fn with_key(&self, key: &Pem) -> Result<CertificateAndKey, TlsError> {
        let chain = self.certificates()?;
        let signer = PROVIDER.key_provider.load_private_key(key.private_key()?).map_err(|_| {
            key.error("unsupported or damaged key; use RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
        })?;
        // rustls has this check too, but it cannot read version 1 certificates.
        let leaf = self.parse(&chain[0])?;
        if signer.public_key().is_some_and(|public| public.as_ref() != leaf.public_key().raw) {
            return Err(key.error(format!("the key does not match the {}", self.name)));
        }
        let seconds = u64::try_from(leaf.validity().not_after.timestamp()).unwrap_or(0);
        let expires_at = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        Ok(CertificateAndKey { certified: CertifiedKey::new(chain, signer), expires_at })
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        const ENCRYPTED: &[u8] = b"ENCRYPTED";
        PrivateKeyDer::from_pem_slice(&self.text).map_err(|error| match error {
            _ if self.text.windows(ENCRYPTED.len()).any(|word| word == ENCRYPTED) => {
                self.error("the key is encrypted; remove its passphrase")
            }
            pem::Error::NoItemsFound => self.error("no PEM private key found"),
            error => self.malformed(&error),
        })
    }

    fn parse<'a>(&self, der: &'a [u8]) -> Result<X509Certificate<'a>, TlsError> {
        let parsed = X509Certificate::from_der(der);
        parsed.map(|(_, certificate)| certificate).map_err(|_| self.error("not a valid X.509 certificate"))
    }

    /// The parser's own messages quote the offending line, which may be a whole key.
    fn malformed(&self, error: &pem::Error) -> TlsError {
        self.error(match error {
            pem::Error::MissingSectionEnd { .. } => "malformed PEM: an END line is missing",
            pem::Error::IllegalSectionStart { .. } => "malformed PEM: BEGIN must be on a line of its own",
            _ => "malformed PEM: the text between BEGIN and END is damaged",
        })
    }

    fn error(&self, cause: impl std::fmt::Display) -> TlsError {
        TlsError::named(&self.name, cause)
    }
}
