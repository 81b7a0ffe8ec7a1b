//! The client of a request, as its certificate names it.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;

use super::{Certificate, KeyHash};

/// Who sent a request. Every request carries one as an extension.
#[derive(Clone, Debug)]
pub struct Caller {
    identity: Arc<str>,
    issuer: Option<KeyHash>,
    is_replica: bool,
    /// What a client of an open listener showed. It holds the first one's key; nothing else is known.
    pub(crate) unverified_chain: Arc<[CertificateDer<'static>]>,
}

impl Caller {
    pub(crate) fn new(identity: String, issuer: Option<KeyHash>, is_replica: bool) -> Self {
        Self { identity: identity.into(), issuer, is_replica, unverified_chain: Arc::default() }
    }

    /// A client of an open listener, which has shown these.
    pub fn showing(chain: &[Certificate]) -> Self {
        Self::unverified(&Vec::from_iter(chain.iter().map(|it| it.0.clone())))
    }

    pub(crate) fn unverified(chain: &[CertificateDer<'static>]) -> Self {
        Self { unverified_chain: chain.into(), ..Self::new(String::new(), None, false) }
    }

    /// For a call from within this process. Nobody has vouched for the name.
    pub fn named(identity: &str) -> Self {
        Self::new(identity.into(), None, false)
    }

    pub(crate) fn insecure() -> Self {
        Self::new(String::new(), None, true)
    }

    /// The client certificate's subject and sorted alternative names, which a renewal keeps.
    /// Empty on an insecure or open listener.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// The identity of a request's caller. Empty too for a call from within this process.
    pub fn identity_in(extensions: &http::Extensions) -> &str {
        extensions.get().map_or("", Self::identity)
    }

    /// The SHA-256 of the public key of the CA that vouched for the client, or of its own if its certificate
    /// is itself trusted. Empty on an insecure or open listener.
    pub fn issuer(&self) -> &[u8] {
        self.issuer.as_ref().map_or(&[], KeyHash::as_bytes)
    }

    /// The issuer of a request's caller. Empty too for a call from within this process.
    pub fn issuer_in(extensions: &http::Extensions) -> &[u8] {
        extensions.get().map_or(&[], Self::issuer)
    }

    /// Whether the caller holds this listener's own certificate and key. True on an insecure listener.
    pub fn is_replica(&self) -> bool {
        self.is_replica
    }
}
