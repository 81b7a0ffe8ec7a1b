//! One replica of the allocator: its parts, and its turn at being the active one.

use std::sync::Arc;
use std::time::Duration;

use muster_model::digest::Digest;
use muster_model::ping::PingAddress;
use muster_model::report::{AdvertisedCa, AgentId, AgentInfo};
use muster_net::Address;
use muster_proto::allocation::Callers;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::core::Core;
use super::forward::Forwarder;
use super::relay::Relay;
use super::scrape::Scraped;
use super::settings::Settings;
use crate::demand::Publisher;
use crate::election::{Election, Leadership, Role};
use crate::shortages::ShortageMonitor;
use crate::store::Store;

/// Standbys serve by themselves while the active replica is away, so a short Lease risks nothing.
const LEASE_DURATION: Duration = Duration::from_secs(5);
/// The Lease's calls are also what shows, in an idle cluster, that the API server answers.
const LEASE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Replica {
    pub(super) cluster: Arc<str>,
    pub(super) core: Arc<Core>,
    pub(super) demand: Arc<Publisher>,
    pub(super) shortages: Arc<ShortageMonitor>,
    pub(super) ping: watch::Receiver<Arc<[PingAddress]>>,
    pub(super) cas: watch::Receiver<Arc<[AdvertisedCa]>>,
    pub(super) callers: Callers,
    pub(super) forwarder: Forwarder,
    pub(super) relay: Relay,
    pub(super) scraped: Scraped,
    pub(super) leadership: Leadership,
    /// Ends the report streams.
    pub(super) closed: CancellationToken,
}

impl Replica {
    pub(super) async fn listed(&self) {
        self.core.listed.wait().await;
    }

    /// Replicas share their Lease, and no other agent has it.
    pub(super) fn info(&self) -> Option<AgentInfo> {
        let uid = self.leadership.lease_uid.borrow();
        let id = Digest::of(&[b"agent", self.cluster.as_bytes(), uid.as_ref()?.as_bytes()]);
        Some(AgentInfo { id: AgentId(id), name: self.cluster.clone() })
    }

    pub(super) async fn monitor_shortages(self: Arc<Self>, store: Arc<dyn Store>) {
        self.listed().await;
        self.shortages.run(store, || self.core.with_cache(|cache| cache.summary())).await;
    }

    pub(super) async fn run_election(self: Arc<Self>, settings: Settings) {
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
