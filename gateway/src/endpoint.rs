//! One address of a cluster. Policies that name the same address and credentials share it.

use std::sync::Arc;

use muster_transport::{Address, ClientSecurity, Link};

use crate::peer::Peer;

pub(crate) struct Endpoint {
    /// As `host:port`.
    pub(crate) address: String,
    pub(crate) peer: Arc<dyn Peer>,
}

impl Endpoint {
    pub(crate) fn open(address: &Address, security: &ClientSecurity) -> Arc<Self> {
        let peer = Arc::new(Link::new(address.clone(), security.clone()));
        Arc::new(Self { address: address.to_string(), peer })
    }
}
