//! Hands out one cluster's GameServers, at the cost of at most one conditional write each.
//!
//! A request picks its server from the `index` and leaves a `claim` in the `cache`. That server's
//! `writer` folds the waiting claims into a `batch`, writes it, and answers them. A standby replica
//! passes its requests `forward` to the active one instead.

mod backups;
mod batch;
mod cache;
mod claim;
mod core;
mod fleets;
mod forward;
mod holders;
mod index;
mod keys;
mod metrics;
mod nodes;
mod relay;
mod reports;
mod scrape;
mod service;
mod stored;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use forward::Forwarder;
use metrics::Metrics;
use muster_model::digest::Digest;
use muster_model::report::{AgentId, AgentInfo};
use muster_net::{Address, ClientSecurity};
use muster_proto::peer::Dial;
use prometheus::Registry;
use relay::Relay;
use scrape::Scraped;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::core::Core;
use crate::Environment;
use crate::election::{Election, Leadership, Role};
use crate::events::{Events, Pace};
use crate::store::{Key, Monitored, Store};

const MAX_WAITING: usize = 10_000;
const EVENT_PACE: Pace = Pace { backlog: 32, pause: Duration::from_millis(200) };
/// Standbys serve by themselves while the active replica is away, so a short Lease risks nothing.
const LEASE_DURATION: Duration = Duration::from_secs(5);
/// The Lease's calls are also what shows, in an idle cluster, that the API server answers.
const LEASE_INTERVAL: Duration = Duration::from_millis(500);
const FINISH_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
#[non_exhaustive]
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
            dial: muster_proto::peer::grpc(),
            environment: Environment::real(),
        }
    }
}

/// Dropping it stops its watch and its Lease. Writes in flight still finish.
pub struct Allocator {
    replica: Arc<Replica>,
    _tasks: [AbortOnDropHandle<()>; 3],
}

struct Replica {
    cluster: Arc<str>,
    core: Arc<Core>,
    forwarder: Forwarder,
    relay: Relay,
    scraped: Scraped,
    leadership: Leadership,
    waiting_slots: Semaphore,
    /// Ends the report streams.
    closed: CancellationToken,
}

impl Allocator {
    pub fn start(store: Arc<dyn Store>, registry: &Registry, settings: Settings) -> prometheus::Result<Self> {
        let (metrics, environment) = (Metrics::register(registry)?, settings.environment.clone());
        let (events, write_events) =
            Events::new(store.clone(), EVENT_PACE, metrics.events_dropped.clone(), environment.clone());
        let store = Arc::new(Monitored::new(store, settings.stall_timeout));
        let core = Arc::new(Core::new(store, events, metrics, environment));
        let replica = Arc::new(Replica {
            cluster: settings.cluster.clone(),
            core: core.clone(),
            forwarder: Forwarder::default(),
            relay: Relay::new(settings.gateway.clone()),
            scraped: Scraped::register(&core, registry)?,
            leadership: Leadership::default(),
            waiting_slots: Semaphore::new(MAX_WAITING),
            closed: CancellationToken::new(),
        });
        let run_election = tokio::spawn(replica.clone().run_election(settings));
        let tasks = [tokio::spawn(core.follow_watches()), tokio::spawn(write_events), run_election];
        Ok(Self { replica, _tasks: tasks.map(AbortOnDropHandle::new) })
    }

    /// The allocation API, and the gateway-agent protocol.
    pub fn routes(self: &Arc<Self>, serving: tokio::sync::watch::Receiver<bool>) -> axum::Router {
        muster_proto::allocation::router(self.clone(), serving)
            .merge(muster_proto::agent::router(self.clone()))
    }

    /// Returns once the cluster's servers have been listed.
    pub async fn ready(&self) {
        self.replica.listed().await;
    }

    /// The first step of a clean stop: lets another replica become the active one.
    pub fn resign(&self) {
        self.replica.leadership.resign.cancel();
    }

    /// The second, as the listener closes: ends the report streams, so that gateways dial again.
    pub fn close(&self) {
        self.replica.closed.cancel();
    }

    /// The last: waits a few seconds at most for the Lease to be given up and for writes to land.
    pub async fn finish(&self) {
        let Replica { core, leadership, .. } = &*self.replica;
        core.writers.close();
        let finished = async {
            leadership.released().await;
            core.writers.wait().await;
        };
        timeout(FINISH_LIMIT, finished).await.ok();
    }
}

impl Replica {
    async fn listed(&self) {
        self.core.listed.subscribe().wait_for(|listed| *listed).await.ok();
    }

    /// Replicas share their Lease, and no other agent has it.
    fn info(&self) -> Option<AgentInfo> {
        let uid = self.leadership.lease_uid.borrow();
        let id = Digest::of(&[b"agent", self.cluster.as_bytes(), uid.as_ref()?.as_bytes()]);
        Some(AgentInfo { id: AgentId(id), name: self.cluster.clone() })
    }

    async fn run_election(self: Arc<Self>, settings: Settings) {
        self.listed().await;
        let election = Election {
            store: self.core.store.clone(),
            lease: settings.lease.clone(),
            address: settings.advertise.as_ref().map(Address::to_string),
            lease_duration: LEASE_DURATION,
            interval: LEASE_INTERVAL,
            environment: settings.environment.clone(),
        };
        let report_role = async {
            let mut roles = self.leadership.role.subscribe();
            while roles.changed().await.is_ok() {
                self.core.metrics.active.set((*roles.borrow() == Role::Leader).into());
            }
        };
        let follow = self.forwarder.follow_election(&self.leadership, &settings);
        futures::future::join3(report_role, election.run(&self.leadership), follow).await;
    }
}
