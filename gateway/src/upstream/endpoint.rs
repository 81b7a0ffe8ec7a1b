//! One address of a cluster. Policies that name the same address and credentials share it.

use std::sync::Arc;

use muster_net::{ClientSecurity, EndpointAddress};
use muster_proto::peer::{Peer, grpc_over};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::handshake_check::HandshakeCheck;
use super::monitor::{Monitor, MonitorEvents};
use super::state::EndpointState;
use crate::region_cas;
use crate::settings::Settings;

/// Per endpoint, so that one dark cluster cannot crowd out the releases of the others.
pub(super) const MAX_PENDING_RELEASES: usize = 10_000;

pub(crate) struct Endpoint {
    pub(crate) peer: Arc<dyn Peer>,
    pub(crate) state: Arc<EndpointState>,
    pub(crate) release_slots: Arc<Semaphore>,
    /// Tells apart the TLS settings that one address is dialled with. Empty for plaintext.
    pub(crate) credentials: String,
    pub(crate) handshakes: Option<HandshakeCheck>,
    _monitor: AbortOnDropHandle<()>,
    _ca_follower: Option<AbortOnDropHandle<()>>,
}

impl Endpoint {
    pub(super) fn open(
        address: &EndpointAddress,
        security: &ClientSecurity,
        settings: &Settings,
        events: &MonitorEvents,
    ) -> Arc<Self> {
        let security = &security.for_one_server();
        let handshakes = HandshakeCheck::start(&settings.dial, address, security);
        let peer = match address {
            EndpointAddress::Dialled(address) => (settings.dial)(address, security),
            EndpointAddress::Link(name) => {
                // Without a link port, such a policy is broken and has no endpoint.
                let links = settings.links.as_ref().map(|it| it.links.clone()).unwrap_or_default();
                grpc_over(links.channel(name.clone(), security.clone()), address)
            }
        };
        let state = Arc::new(EndpointState::new(
            address.to_string(),
            settings.timing,
            events.identified.clone(),
            events.changed.clone(),
        ));
        let _ca_follower = match (&settings.ca_store, security) {
            (Some(store), ClientSecurity::Tls(tls)) => {
                region_cas::follow(store, address, tls, state.cas.subscribe())
            }
            _ => None,
        };
        let monitor = tokio::spawn(Monitor::run(peer.clone(), state.clone(), events.clone()));
        let release_slots = Arc::new(Semaphore::new(MAX_PENDING_RELEASES));
        let credentials = match security {
            ClientSecurity::Tls(tls) => tls.fingerprint(),
            ClientSecurity::Plaintext => String::new(),
        };
        Arc::new(Self {
            peer,
            state,
            release_slots,
            credentials,
            handshakes,
            _monitor: AbortOnDropHandle::new(monitor),
            _ca_follower,
        })
    }
}
