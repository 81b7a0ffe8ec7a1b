//! One address of a cluster. Policies that name the same address and credentials share it.

mod health;
mod keys;
mod knowledge;
mod monitor;

use std::sync::Arc;

pub(crate) use health::Evidence;
pub(crate) use knowledge::{Dialect, Knowledge};
use monitor::Monitor;
use muster_peer::Peer;
use muster_transport::{Address, ClientSecurity};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::Settings;

/// Per endpoint, so that one dark cluster cannot crowd out the releases of the others.
const MAX_PENDING_RELEASES: usize = 10_000;

pub(crate) struct Endpoint {
    pub(crate) peer: Arc<dyn Peer>,
    pub(crate) knowledge: Arc<Knowledge>,
    pub(crate) release_slots: Arc<Semaphore>,
    _monitor: AbortOnDropHandle<()>,
}

impl Endpoint {
    pub(crate) fn open(address: &Address, security: &ClientSecurity, settings: &Settings) -> Arc<Self> {
        let peer = (settings.dial)(address, security);
        let knowledge = Arc::new(Knowledge::new(address.to_string(), settings.timing));
        let monitor = tokio::spawn(Monitor::run(peer.clone(), knowledge.clone(), settings.timing.silence));
        let release_slots = Arc::new(Semaphore::new(MAX_PENDING_RELEASES));
        Arc::new(Self { peer, knowledge, release_slots, _monitor: AbortOnDropHandle::new(monitor) })
    }
}
