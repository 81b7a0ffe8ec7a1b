//! Hands out one cluster's GameServers, at the cost of at most one conditional write each.
//!
//! A request picks its server from the `index` and leaves a `claim` in the `cache`. That server's
//! `writer` folds the waiting claims into a `batch`, writes it, and answers them. A standby replica
//! passes its requests `forward` to the active one instead.

mod admission;
mod allocate;
mod backups;
mod batch;
mod budget;
mod cache;
mod claim;
mod core;
mod entry;
mod fleets;
mod forward;
mod holders;
mod index;
mod keys;
mod lag;
mod listing;
mod metrics;
mod nodes;
mod probes;
mod refusals;
mod relay;
mod replica;
mod reports;
mod scrape;
mod service;
mod settings;
mod shards;
mod shared_servers;
mod stored;
#[cfg(test)]
mod tests;
mod turns;
mod unhealthy;
mod watches;
mod write_slots;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use forward::Forwarder;
use futures::StreamExt;
use listing::Lister;
use metrics::Metrics;
use muster_proto::allocation::ConcurrencyLimit;
use prometheus::Registry;
use relay::Relay;
use replica::Replica;
use scrape::Scraped;
pub use settings::Settings;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::core::Core;
use crate::demand::Publisher;
use crate::election::Leadership;
use crate::events::{Events, Pace};
use crate::shortages::ShortageMonitor;
use crate::store::{Kind, Monitored, Store};

/// Twice what the relay takes, since a gateway may send those very calls back.
const MAX_CALLS: usize = 20_000;
const EVENT_PACE: Pace = Pace { backlog: 32, pause: Duration::from_millis(200) };
const FINISH_LIMIT: Duration = Duration::from_secs(5);

/// Dropping it stops its watch and its Lease. Writes in flight still finish.
pub struct Allocator {
    calls: ConcurrencyLimit,
    lister: Arc<Lister>,
    replica: Arc<Replica>,
    _tasks: [AbortOnDropHandle<()>; 6],
}

impl Allocator {
    pub fn start(store: Arc<dyn Store>, registry: &Registry, settings: Settings) -> prometheus::Result<Self> {
        let metrics = Metrics::register(registry)?;
        let environment = settings.environment.clone();
        let (events, write_events) =
            Events::new(store.clone(), EVENT_PACE, metrics.events_dropped.clone(), environment.clone());
        // Not monitored, since its calls say nothing of whether servers can be allocated.
        let demand = Arc::new(Publisher::new(store.clone(), &settings.lease, environment.clone()));
        let (shortages, unmonitored) = (Arc::new(ShortageMonitor::new(environment.clone())), store.clone());
        let store = Arc::new(Monitored::new(store, settings.stall_timeout));
        let (servers, watch) = store.watch_closely(Kind::GameServer);
        let observer = shortages.clone();
        let servers = servers.inspect(move |event| observer.observe_server(event)).boxed();
        let core = Arc::new(Core::new(store, watch, events, metrics, environment, writer::spawn));
        let replica = Arc::new(Replica {
            cluster: settings.cluster.clone(),
            core: core.clone(),
            demand: demand.clone(),
            shortages,
            ping: settings.ping.clone(),
            cas: settings.cas.clone(),
            callers: settings.callers.clone(),
            forwarder: Forwarder::default(),
            relay: Relay::new(settings.gateway.clone()),
            scraped: Scraped::register(&core, registry)?,
            leadership: Leadership::default(),
            closed: CancellationToken::new(),
        });
        let lister = Arc::new(Lister::new(core.clone(), settings.callers.clone()));
        let run_election = tokio::spawn(replica.clone().run_election(settings));
        let tasks = [
            tokio::spawn(watches::follow(core.clone(), servers)),
            tokio::spawn(probes::run(core)),
            tokio::spawn(write_events),
            tokio::spawn(replica.clone().monitor_shortages(unmonitored)),
            run_election,
            tokio::spawn(async move { demand.run().await }),
        ];
        Ok(Self {
            calls: ConcurrencyLimit::new(MAX_CALLS, "are already in flight at the agent"),
            lister,
            replica,
            _tasks: tasks.map(AbortOnDropHandle::new),
        })
    }

    /// The allocation API, and the gateway-agent protocol.
    pub fn routes(self: &Arc<Self>, serving: tokio::sync::watch::Receiver<bool>) -> axum::Router {
        muster_proto::allocation::router(self.clone(), serving)
            .merge(muster_proto::agent::router(self.clone()))
            .merge(muster_proto::servers::router(self.lister.clone()))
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
