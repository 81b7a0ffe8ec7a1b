//! One address of a cluster. Policies that name the same address and credentials share it.

use std::sync::Arc;

pub(crate) use super::health::HealthSignal;
use super::monitor::Monitor;
pub(crate) use super::state::{EndpointState, Protocol};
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
pub(crate) struct MonitorEvents {
    /// Told when an endpoint names another agent than it had.
    pub(crate) identified: Arc<Notify>,
    offers: mpsc::Sender<Offer>,
}

/// Releases that an agent keeps for other clusters.
pub(crate) struct Offer {
    pub(crate) releases: Vec<PendingRelease>,
    pub(crate) keeper: Arc<dyn Peer>,
}

impl MonitorEvents {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Offer>) {
        let (offers, offered) = mpsc::channel(MAX_OFFERS);
        (Self { identified: Arc::default(), offers }, offered)
    }
}

pub(crate) struct Endpoint {
    pub(crate) peer: Arc<dyn Peer>,
    pub(crate) state: Arc<EndpointState>,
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
        events: &MonitorEvents,
    ) -> Arc<Self> {
        let peer = (settings.dial)(address, security);
        let state =
            Arc::new(EndpointState::new(address.to_string(), settings.timing, events.identified.clone()));
        let monitor = tokio::spawn(Monitor::run(
            peer.clone(),
            state.clone(),
            events.offers.clone(),
            settings.timing.silence,
        ));
        let release_slots = Arc::new(Semaphore::new(MAX_PENDING_RELEASES));
        let credentials = match security {
            ClientSecurity::Tls(tls) => tls.fingerprint(),
            ClientSecurity::Plaintext => String::new(),
        };
        Arc::new(Self { peer, state, release_slots, credentials, _monitor: AbortOnDropHandle::new(monitor) })
    }
}
