//! A client's standing for as long as its connection lasts.

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::gate::Gate;
use super::identity::identity;
use super::server::Settings;
use super::signature;
use crate::Caller;

/// One connection's view of the settings: those it began under, and every later change.
pub(crate) struct Session {
    settings: watch::Receiver<Settings>,
    gate: Gate,
    accepts_replicas: bool,
    began: UnixTime,
}

/// Why an open connection's client would not be admitted now.
pub(crate) enum Withdrawal {
    /// Its certificate has expired or, for a replica, been renewed. Calls in flight may finish.
    Lapsed,
    /// Trust in it was taken away.
    Revoked,
}

impl Session {
    pub(super) fn begin(mut settings: watch::Receiver<Settings>, accepts_replicas: bool) -> Self {
        let gate = settings.borrow_and_update().gate(accepts_replicas).clone();
        Self { settings, gate, accepts_replicas, began: UnixTime::now() }
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.gate.config.clone().into()
    }

    /// The caller behind the certificates of a finished handshake.
    pub(crate) fn caller(&self, chain: &[CertificateDer<'static>]) -> Option<Caller> {
        if self.gate.verifier.is_open {
            return Some(Caller::unverified(chain));
        }
        let leaf = chain.first()?;
        Some(Caller::new(identity(&signature::parse(leaf).ok()?), self.gate.verifier.is_replica(leaf)))
    }

    /// Waits for a reload that no longer admits this client.
    pub(crate) async fn withdrawn(mut self, chain: &[CertificateDer<'_>]) -> Withdrawal {
        let [leaf, rest @ ..] = chain else { return std::future::pending().await };
        let was_replica = self.gate.verifier.is_replica(leaf);
        while self.settings.changed().await.is_ok() {
            let verifier = self.settings.borrow_and_update().gate(self.accepts_replicas).verifier.clone();
            let trusted_at = |time| verifier.verify_client_cert(leaf, rest, time).is_ok();
            if trusted_at(UnixTime::now()) && verifier.is_replica(leaf) == was_replica {
                continue;
            }
            return if was_replica || trusted_at(self.began) {
                Withdrawal::Lapsed
            } else {
                Withdrawal::Revoked
            };
        }
        std::future::pending().await
    }
}
