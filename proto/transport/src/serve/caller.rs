use std::sync::Arc;

use rustls::pki_types::CertificateDer;

/// Who sent a request. Every request carries one as an extension.
#[derive(Clone, Debug)]
pub struct Caller {
    identity: Arc<str>,
    is_replica: bool,
    /// What a client of an open listener showed. It holds the first one's key; nothing else is known.
    pub(crate) unverified_chain: Arc<[CertificateDer<'static>]>,
}

impl Caller {
    pub(crate) fn new(identity: String, is_replica: bool) -> Self {
        Self { identity: identity.into(), is_replica, unverified_chain: Arc::default() }
    }

    pub(crate) fn unverified(chain: &[CertificateDer<'static>]) -> Self {
        Self { unverified_chain: chain.into(), ..Self::new(String::new(), false) }
    }

    pub(super) fn insecure() -> Self {
        Self::new(String::new(), true)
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

    /// Whether the caller holds this listener's own certificate and key. True on an insecure listener.
    pub fn is_replica(&self) -> bool {
        self.is_replica
    }
}
