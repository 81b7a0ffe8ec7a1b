//! Whether a client is still trusted, for as long as its connection lasts.

use std::future::pending;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustls::pki_types::{CertificateDer, UnixTime};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::identity::{KeyHash, identity};
use super::server_context::{LoadedTls, ServerContext};
use super::signature;
use crate::Caller;

/// Timers follow neither a clock that is set nor a machine that is suspended.
const CLOCK_CHECK: Duration = Duration::from_secs(60);

/// One connection's view of the settings: those it began under, and every later change.
pub(crate) struct ClientTrust {
    settings: watch::Receiver<LoadedTls>,
    context: ServerContext,
    accepts_replicas: bool,
    began: UnixTime,
}

/// Why an open connection's client would not be admitted now.
pub(crate) enum TrustChange {
    /// It would be another caller now, as a replica is after a renewal. Calls in flight may finish.
    Changed,
    /// Its certificate has expired, or one that vouched for it.
    Expired,
    /// Trust in it was taken away.
    Revoked,
}

impl ClientTrust {
    pub(super) fn begin(mut settings: watch::Receiver<LoadedTls>, accepts_replicas: bool) -> Self {
        let context = settings.borrow_and_update().context(accepts_replicas).clone();
        Self { settings, context, accepts_replicas, began: UnixTime::now() }
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.context.config.clone().into()
    }

    /// The caller behind the certificates of a finished handshake.
    pub(crate) fn caller(&self, chain: &[CertificateDer<'static>]) -> Option<Caller> {
        if self.context.verifier.is_open {
            return Some(Caller::unverified(chain));
        }
        let (leaf, rest) = chain.split_first()?;
        let issuer = self.context.verifier.admit(leaf, rest, UnixTime::now()).ok()?;
        Some(Caller::new(
            identity(&signature::parse(leaf).ok()?),
            issuer,
            self.context.verifier.is_replica(leaf),
        ))
    }

    /// Waits for a reload or an expiry after which this client would not be admitted as the same caller.
    pub(crate) async fn changed(mut self, chain: &[CertificateDer<'_>], caller: Caller) -> TrustChange {
        let [leaf, rest @ ..] = chain else { return pending().await };
        let mut verifier = self.context.verifier.clone();
        let mut checked = self.began;
        loop {
            tokio::select! {
                Ok(()) = self.settings.changed() => {}
                () = clock_reaches(verifier.trust.next_expiry(chain, checked)) => {}
            }
            verifier = self.settings.borrow_and_update().context(self.accepts_replicas).verifier.clone();
            checked = UnixTime::now();
            let is_same = |issuer: Option<KeyHash>| {
                issuer.as_ref().map_or(&[][..], KeyHash::as_bytes) == caller.issuer()
                    && verifier.is_replica(leaf) == caller.is_replica()
            };
            return match verifier.admit(leaf, rest, checked) {
                Ok(issuer) if is_same(issuer) => continue,
                Ok(_) => TrustChange::Changed,
                Err(_) if verifier.admit(leaf, rest, self.began).is_ok() => TrustChange::Expired,
                Err(_) if caller.is_replica() => TrustChange::Changed,
                Err(_) => TrustChange::Revoked,
            };
        }
    }
}

/// Waits for a second of Unix time, or for ever.
async fn clock_reaches(second: Option<u64>) {
    let Some(time) = second.and_then(|it| UNIX_EPOCH.checked_add(Duration::from_secs(it))) else {
        return pending().await;
    };
    while let Ok(left) = time.duration_since(SystemTime::now()) {
        tokio::time::sleep(left.min(CLOCK_CHECK)).await;
    }
}
