//! Finds out why Fleets are short of Ready servers, for the allocator's reports.
//!
//! It reads only what the API server stores, so the controller may run in another Pod, or be Agones'. Without the
//! right to watch Fleets it goes by their servers alone.

mod diagnosis;
mod early_crashes;
mod observed;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use muster_model::capacity::Summary;
use muster_model::shortage::{Shortage, Shortages};
use observed::Observed;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::Environment;
use crate::store::{Kind, Store, WatchEvent};

/// The list goes out whole, so it changes at most this often, and less often when it is large.
const SHORTEST_HOLD: Duration = Duration::from_secs(1);
const BYTES_PER_SECOND: f64 = 4000.0;

pub(crate) struct ShortageMonitor {
    observed: Mutex<Observed>,
    current: Mutex<Shortages>,
    environment: Environment,
}

impl ShortageMonitor {
    pub(crate) fn new(environment: Environment) -> Self {
        Self { observed: Mutex::default(), current: Mutex::default(), environment }
    }

    pub(crate) fn current(&self) -> Shortages {
        self.current.lock().clone()
    }

    /// Takes each event of the allocator's own watch on GameServers.
    pub(crate) fn observe_server(&self, event: &WatchEvent) {
        self.observed.lock().server(event, self.environment.now());
    }

    /// Never returns. `summary` gives the servers that can be allocated.
    pub(crate) async fn run(&self, store: Arc<dyn Store>, summary: impl Fn() -> Arc<Summary>) {
        let follow_fleets = async {
            let mut fleets = store.watch_if_allowed(Kind::Fleet);
            while let Some(event) = fleets.next().await {
                self.observed.lock().fleet(&event);
            }
        };
        let diagnose = async {
            loop {
                let changed_bytes = self.refresh(&summary());
                sleep(SHORTEST_HOLD.max(Duration::from_secs_f64(changed_bytes as f64 / BYTES_PER_SECOND)))
                    .await;
            }
        };
        tokio::join!(biased; follow_fleets, diagnose);
    }

    /// Returns about how many bytes gateways are now sent.
    fn refresh(&self, summary: &Summary) -> usize {
        let old = self.current();
        let new = self.observed.lock().shortages(summary, self.environment.now());
        let Some(new) = new.filter(|new| *new != old) else { return 0 };
        for fault in Shortage::new_faults(&old, &new) {
            let Shortage { namespace, fleet, cause, detail, .. } = fault;
            tracing::warn!(
                namespace,
                fleet,
                cause = cause.as_str(),
                detail,
                "a Fleet's servers do not start"
            );
        }
        *self.current.lock() = new.clone();
        let labels = new.iter().flat_map(|it| &it.labels).map(|(key, value)| key.len() + value.len());
        labels.chain(new.iter().map(|it| it.namespace.len() + it.fleet.len() + it.detail.len())).sum()
    }
}
