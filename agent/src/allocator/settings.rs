//! What an allocator is told at its start.

use std::sync::Arc;
use std::time::Duration;

use muster_model::ping::PingAddress;
use muster_model::report::AdvertisedCa;
use muster_net::{Address, ClientSecurity};
use muster_proto::allocation::Callers;
use muster_proto::peer::Dial;
use tokio::sync::watch;

use crate::environment::Environment;
use crate::store::Key;

#[derive(Clone)]
pub struct Settings {
    /// Told to gateways, which check their policies against it.
    pub cluster: Arc<str>,
    /// Replicas that name the same Lease work as one.
    pub lease: Key,
    /// Where other replicas can reach this one.
    pub advertise: Option<Address>,
    pub replica_security: ClientSecurity,
    /// Where multi-cluster requests go. Without it they are refused.
    pub gateway: Option<(Address, ClientSecurity)>,
    /// How long the API server may leave every call unanswered before gateways are told.
    pub stall_timeout: Duration,
    /// Told to gateways, which list it for matchmakers.
    pub ping: watch::Receiver<Arc<[PingAddress]>>,
    /// Told to gateways, which then trust them for this agent.
    pub cas: watch::Receiver<Arc<[AdvertisedCa]>>,
    pub callers: Callers,
    pub dial: Dial,
    pub environment: Environment,
}

impl Settings {
    /// The Lease is named after the cluster, in `namespace`.
    pub fn new(cluster: &str, namespace: &str) -> Self {
        Self {
            cluster: cluster.into(),
            lease: Key::new(namespace, &format!("muster-{cluster}-allocator")),
            advertise: None,
            replica_security: ClientSecurity::Plaintext,
            gateway: None,
            stall_timeout: Duration::from_secs(1),
            ping: watch::channel(Arc::default()).1,
            cas: watch::channel(Arc::default()).1,
            callers: Callers::default(),
            dial: muster_proto::peer::grpc(),
            environment: Environment::real(),
        }
    }
}
