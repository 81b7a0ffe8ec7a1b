//! The clients whose handshakes a listener refused.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::{CertificateError, Error};

use super::identity::short_name;
use super::signature::parse;

const MAX_CLIENTS: usize = 20;

tokio::task_local! {
    /// rustls does not give out a certificate that it refused, and all connections share one verifier.
    static REFUSED: Cell<Option<CertificateNames>>;
}

/// The client's own text, unverified: printable ASCII of a bounded length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertificateNames {
    pub subject: String,
    pub issuer: String,
}

impl CertificateNames {
    /// Runs a handshake, and gives the names in the certificate that it refused, if it did.
    pub(crate) async fn refused_in<T>(handshake: impl Future<Output = T>) -> (T, Option<Self>) {
        REFUSED.scope(Cell::new(None), async { (handshake.await, REFUSED.with(Cell::take)) }).await
    }

    pub(super) fn note_refused(der: &CertificateDer<'_>) {
        let names = parse(der)
            .ok()
            .map(|it| Self { subject: short_name(it.subject()), issuer: short_name(it.issuer()) });
        REFUSED.try_with(|refused| refused.set(names)).ok();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalReason {
    Untrusted,
    Expired,
    NoCertificate,
    /// The client ended the handshake with an alert, as when it does not trust the serving certificate.
    ClientAlert,
    Other,
}

impl RefusalReason {
    pub const ALL: [Self; 5] =
        [Self::Untrusted, Self::Expired, Self::NoCertificate, Self::ClientAlert, Self::Other];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Untrusted => "untrusted",
            Self::Expired => "expired",
            Self::NoCertificate => "no_certificate",
            Self::ClientAlert => "client_alert",
            Self::Other => "other",
        }
    }

    pub(crate) fn of(error: &io::Error) -> Self {
        use CertificateError::{Expired, ExpiredContext};
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Error::InvalidCertificate(Expired | ExpiredContext { .. })) => Self::Expired,
            Some(Error::InvalidCertificate(_)) => Self::Untrusted,
            Some(Error::NoCertificatesPresented) => Self::NoCertificate,
            Some(Error::AlertReceived(_)) => Self::ClientAlert,
            _ => Self::Other,
        }
    }
}

/// One refused handshake.
pub(crate) struct Refusal {
    pub(crate) reason: RefusalReason,
    /// In plain words.
    pub(crate) cause: String,
    pub(crate) names: Option<CertificateNames>,
}

impl Refusal {
    pub(crate) fn other(cause: impl Into<String>) -> Self {
        Self { reason: RefusalReason::Other, cause: cause.into(), names: None }
    }
}

/// The refusals of certificates that bear the same names. All but the count are of the latest.
#[derive(Clone, Debug)]
pub struct RefusedClient {
    pub names: CertificateNames,
    pub address: IpAddr,
    pub cause: String,
    pub count: u64,
    pub at: SystemTime,
}

#[derive(Default)]
pub struct Refusals(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    counts: [u64; RefusalReason::ALL.len()],
    latest_first: VecDeque<RefusedClient>,
}

impl Refusals {
    pub fn count(&self, reason: RefusalReason) -> u64 {
        self.0.lock().counts[reason as usize]
    }

    /// Those that showed a certificate, the latest first.
    pub fn clients(&self) -> Vec<RefusedClient> {
        self.0.lock().latest_first.iter().cloned().collect()
    }

    pub(crate) fn record(&self, refusal: &Refusal, address: IpAddr, at: SystemTime) {
        let Tally { counts, latest_first } = &mut *self.0.lock();
        counts[refusal.reason as usize] += 1;
        let Some(names) = refusal.names.clone() else { return };
        let known = latest_first.iter().position(|it| it.names == names);
        let count = 1 + known.and_then(|at| latest_first.remove(at)).map_or(0, |it| it.count);
        latest_first.push_front(RefusedClient { names, address, cause: refusal.cause.clone(), count, at });
        latest_first.truncate(MAX_CLIENTS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_refusal_is_counted_and_only_the_latest_clients_are_kept() {
        let refusals = Refusals::default();
        for n in (0..100).chain([90, 90]) {
            let names = Some(CertificateNames { subject: format!("CN={n}"), issuer: "CN=ca".into() });
            let refusal = Refusal { reason: RefusalReason::Untrusted, cause: String::new(), names };
            refusals.record(&refusal, [192, 0, 2, 1].into(), SystemTime::UNIX_EPOCH);
        }
        let clients = refusals.clients();
        assert_eq!((refusals.count(RefusalReason::Untrusted), clients.len()), (102, MAX_CLIENTS));
        assert_eq!((&*clients[0].names.subject, clients[0].count), ("CN=90", 3));
    }
}
