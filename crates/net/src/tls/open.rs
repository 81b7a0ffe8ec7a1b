//! TLS for a port on which only some requests need a client certificate.

use std::path::PathBuf;

use rustls::pki_types::UnixTime;

use super::files::ListenerFiles;
use super::pem::Pem;
use super::trust::TrustStore;
use super::{Expiry, ServerTls, TlsError, signature};
use crate::Caller;

/// A serving certificate, which reloads while a listener serves with it.
#[derive(Clone, Debug)]
pub struct OpenTls(pub(super) ServerTls);

impl OpenTls {
    pub fn load(cert: PathBuf, key: PathBuf) -> Result<Self, TlsError> {
        ServerTls::from_files(ListenerFiles { cert, key, client_ca: None }).map(Self)
    }

    /// Of the chain now being served.
    pub fn expiry(&self) -> Option<Expiry> {
        self.0.expiry()
    }
}

/// Judges the certificates that the clients of an open listener show.
#[derive(Debug)]
pub struct TrustedClients(TrustStore);

impl TrustedClients {
    /// `source` names the text in an error.
    pub fn from_pem(source: &str, pem: &[u8]) -> Result<Self, TlsError> {
        Ok(Self(TrustStore::new(Pem::new(source, pem).certificates()?)))
    }

    /// The common name in the caller's certificate, if that is trusted now. Of several, the last, as in Go.
    pub fn name_of(&self, caller: &Caller) -> Option<String> {
        let (leaf, intermediates) = caller.unverified_chain.split_first()?;
        self.0.verify_client(leaf, intermediates, UnixTime::now()).ok()?;
        let leaf = signature::parse(leaf).ok()?;
        let name = leaf.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
        Some(name.unwrap_or_default().to_owned())
    }
}
