//! A client's standing for as long as its connection lasts.

use std::future::pending;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustls::pki_types::{CertificateDer, UnixTime};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::gate::{Gate, Settings};
use super::identity::{KeyHash, identity};
use super::signature;
use crate::Caller;

/// Timers follow neither a clock that is set nor a machine that is suspended.
const CLOCK_CHECK: Duration = Duration::from_secs(60);

/// One connection's view of the settings: those it began under, and every later change.
pub(crate) struct Session {
    settings: watch::Receiver<Settings>,
    gate: Gate,
    accepts_replicas: bool,
    began: UnixTime,
}

/// Why an open connection's client would not be admitted now.
pub(crate) enum Withdrawal {
    /// It would be another caller now, as a replica is after a renewal. Calls in flight may finish.
    Changed,
    /// Its certificate has expired, or one that vouched for it.
    Expired,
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
        let (leaf, rest) = chain.split_first()?;
        let issuer = self.gate.verifier.admit(leaf, rest, UnixTime::now()).ok()?;
        Some(Caller::new(
            identity(&signature::parse(leaf).ok()?),
            issuer,
            self.gate.verifier.is_replica(leaf),
        ))
    }

    /// Waits for a reload or an expiry after which this client would not be admitted as the same caller.
    pub(crate) async fn withdrawn(mut self, chain: &[CertificateDer<'_>], caller: Caller) -> Withdrawal {
        let [leaf, rest @ ..] = chain else { return pending().await };
        let (mut verifier, mut checked) = (self.gate.verifier.clone(), self.began);
        loop {
            tokio::select! {
                Ok(()) = self.settings.changed() => {}
                () = clock_reaches(verifier.trust.next_expiry(chain, checked)) => {}
            }
            verifier = self.settings.borrow_and_update().gate(self.accepts_replicas).verifier.clone();
            checked = UnixTime::now();
            let is_same = |issuer: Option<KeyHash>| {
                issuer.as_ref().map_or(&[][..], KeyHash::as_bytes) == caller.issuer()
                    && verifier.is_replica(leaf) == caller.is_replica()
            };
            return match verifier.admit(leaf, rest, checked) {
                Ok(issuer) if is_same(issuer) => continue,
                Ok(_) => Withdrawal::Changed,
                Err(_) if verifier.admit(leaf, rest, self.began).is_ok() => Withdrawal::Expired,
                Err(_) if caller.is_replica() => Withdrawal::Changed,
                Err(_) => Withdrawal::Revoked,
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
