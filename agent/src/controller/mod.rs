//! Turns GameServers into running games, and keeps Fleets at their size.
//!
//! The replica that holds the Lease runs the `reconciler`. Watches fill the `cache`, and each change there
//! puts jobs in the `queue`. A job (`server`, `set`, `fleet` or `autoscaler`) compares one object with what
//! it should be, and makes the next write through the `context` and its `limiter`.

mod autoscaler;
mod cache;
mod child;
mod context;
mod fleet;
mod jitter;
mod limiter;
mod metrics;
mod patch;
mod queue;
mod reconciler;
mod scalers;
mod server;
mod set;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub use cache::{PortRange, PortRangeError, PortRanges};
use context::Dependencies;
use metrics::Metrics;
use prometheus::Registry;
pub(crate) use set::SUPERSEDED;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::election::{Election, Leadership};
use crate::events::{Events, Pace};
use crate::runtime::Runtime;
use crate::store::{Key, Store};
use crate::{CloudProduct, Environment};

const EVENT_PACE: Pace = Pace { backlog: 1024, pause: Duration::from_millis(20) };
const RENEWALS_PER_LEASE: u32 = 8;
const FINISH_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Settings {
    /// Of the replicas that name one Lease, one is active.
    pub lease: Key,
    /// How long a crash leaves the cluster without a controller, in whole seconds.
    pub lease_duration: Duration,
    pub port_ranges: PortRanges,
    pub cloud_product: CloudProduct,
    /// While it shows a sign of another controller in charge, this one does nothing.
    pub rival: watch::Receiver<Option<String>>,
    pub environment: Environment,
}

impl Settings {
    /// The Lease is named after the cluster, in `namespace`.
    pub fn new(cluster: &str, namespace: &str) -> Self {
        Self {
            lease: Key::new(namespace, &format!("muster-{cluster}-controller")),
            lease_duration: Duration::from_secs(15),
            port_ranges: PortRanges::default(),
            cloud_product: CloudProduct::default(),
            rival: watch::channel(None).1,
            environment: Environment::real(),
        }
    }
}

/// Dropping it stops it. Games run on.
pub struct Controller {
    leadership: Arc<Leadership>,
    stop: CancellationToken,
    _tasks: [AbortOnDropHandle<()>; 3],
}

impl Controller {
    pub fn start(
        store: Arc<dyn Store>,
        runtime: Arc<dyn Runtime>,
        registry: &Registry,
        settings: Settings,
    ) -> prometheus::Result<Self> {
        let Settings { lease, lease_duration, port_ranges, cloud_product, rival, environment } = settings;
        let metrics = Metrics::register(registry)?;
        let (events, write_events) =
            Events::new(store.clone(), EVENT_PACE, metrics.events_dropped.clone(), environment.clone());
        let election = Election {
            store: store.clone(),
            lease: lease.clone(),
            address: None,
            lease_duration,
            interval: lease_duration / RENEWALS_PER_LEASE,
            environment: environment.clone(),
        };
        let leadership = Arc::new(Leadership::default());
        let stop = CancellationToken::new();
        let deps = Arc::new(Dependencies {
            store,
            lease,
            runtime,
            events,
            metrics,
            environment,
            port_ranges,
            cloud_product,
        });
        let candidate = leadership.clone();
        let tasks = [
            tokio::spawn(async move { election.run(&candidate).await }),
            tokio::spawn(run_while_leading(deps, leadership.clone(), rival, stop.clone())),
            tokio::spawn(write_events),
        ];
        Ok(Self { leadership, stop, _tasks: tasks.map(AbortOnDropHandle::new) })
    }

    /// The first step of a clean stop: stops work, and then lets another replica take over.
    pub fn resign(&self) {
        self.stop.cancel();
    }

    /// The second step of a clean stop: waits a few seconds at most for the Lease to be given up.
    pub async fn finish(&self) {
        timeout(FINISH_LIMIT, self.leadership.released()).await.ok();
    }
}

async fn run_while_leading(
    deps: Arc<Dependencies>,
    leadership: Arc<Leadership>,
    mut rival: watch::Receiver<Option<String>>,
    stop: CancellationToken,
) {
    let term = async || {
        leadership.acquired().await;
        deps.metrics.active.set(1);
        tokio::select! {
            () = reconciler::run(deps.clone()) => {}
            () = leadership.lost() => tracing::warn!("the controller has lost its Lease, and pauses"),
        }
    };
    while !stop.is_cancelled() {
        stop.run_until_cancelled(async {
            stand_down_for(&mut rival, &deps.metrics).await;
            tokio::select! {
                biased;
                true = async { rival.wait_for(Option::is_some).await.is_ok() } => {}
                () = term() => {}
            }
        })
        .await;
        deps.metrics.set_inactive();
    }
    leadership.resign.cancel();
}

/// Returns once there is no rival.
async fn stand_down_for(rival: &mut watch::Receiver<Option<String>>, metrics: &Metrics) {
    let Some(sign) = rival.borrow().clone() else { return };
    tracing::warn!(sign, "Agones' controller is in charge, so this one stands down");
    metrics.standing_down.set(1);
    rival.wait_for(Option::is_none).await.ok();
    metrics.standing_down.set(0);
    tracing::info!("Agones' controller has gone");
}
