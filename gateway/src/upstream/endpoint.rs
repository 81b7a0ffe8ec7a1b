//! One address of a cluster. Policies that name the same address and credentials share it.

use std::sync::Arc;

pub(crate) use super::health::Evidence;
use super::monitor::Monitor;
pub(crate) use super::state::{Dialect, Knowledge};
use muster_model::attempt::PendingRelease;
use muster_net::{Address, ClientSecurity};
use muster_proto::peer::Peer;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::Settings;

/// Per endpoint, so that one dark cluster cannot crowd out the releases of the others.
pub(crate) const MAX_PENDING_RELEASES: usize = 10_000;
/// An offer that finds no room comes again.
const MAX_OFFERS: usize = 256;

/// Where every endpoint's monitor sends what concerns the whole gateway.
#[derive(Clone)]
pub(crate) struct Listener {
    /// Told when an endpoint names another agent than it had.
    pub(crate) identified: Arc<Notify>,
    offers: mpsc::Sender<Offer>,
}

/// Releases that an agent keeps for other clusters.
pub(crate) struct Offer {
    pub(crate) releases: Vec<PendingRelease>,
    pub(crate) keeper: Arc<dyn Peer>,
}

impl Listener {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Offer>) {
        let (offers, offered) = mpsc::channel(MAX_OFFERS);
        (Self { identified: Arc::default(), offers }, offered)
    }
}

pub(crate) struct Endpoint {
    pub(crate) peer: Arc<dyn Peer>,
    pub(crate) knowledge: Arc<Knowledge>,
    pub(crate) release_slots: Arc<Semaphore>,
    /// Tells apart the TLS settings that one address is dialled with. Empty for plaintext.
    pub(crate) credentials: String,
    _monitor: AbortOnDropHandle<()>,
}

impl Endpoint {
    pub(crate) fn open(
        address: &Address,
        security: &ClientSecurity,
        settings: &Settings,
        listener: &Listener,
    ) -> Arc<Self> {
        let peer = (settings.dial)(address, security);
        let knowledge =
            Arc::new(Knowledge::new(address.to_string(), settings.timing, listener.identified.clone()));
        let monitor = tokio::spawn(Monitor::run(
            peer.clone(),
            knowledge.clone(),
            listener.offers.clone(),
            settings.timing.silence,
        ));
        let release_slots = Arc::new(Semaphore::new(MAX_PENDING_RELEASES));
        let credentials = match security {
            ClientSecurity::Tls(tls) => tls.fingerprint(),
            ClientSecurity::Plaintext => String::new(),
        };
        Arc::new(Self {
            peer,
            knowledge,
            release_slots,
            credentials,
            _monitor: AbortOnDropHandle::new(monitor),
        })
    }
}
