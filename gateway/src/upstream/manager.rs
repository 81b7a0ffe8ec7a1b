//! Keeps the routing table in step with the policies, and with which agent each endpoint turns out to be.

use std::collections::HashSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::Settings;
use crate::config::Configuration;
use crate::metrics::Metrics;
use crate::routing::table::{Builder, RouteTable};
use crate::upstream::endpoint::MonitorEvents;

pub(crate) struct ClusterManager {
    pub(crate) current: Arc<ArcSwap<RouteTable>>,
    pub(crate) settings: Settings,
    pub(crate) metrics: Metrics,
    pub(crate) events: MonitorEvents,
    /// Locked for the whole of a build, so that an older table never replaces a newer one.
    pub(crate) configuration: Mutex<Configuration>,
}

impl ClusterManager {
    pub(crate) fn configure(&self, configuration: &Configuration) {
        let mut held = self.configuration.lock();
        held.clone_from(configuration);
        self.build(&held);
        let (usable, broken) = (self.metrics.policies.get(), self.metrics.policy_errors.get());
        tracing::info!(usable, broken, "loaded policies");
    }

    /// Builds the table again if an endpoint has named another agent than it had.
    pub(crate) fn refresh(&self) {
        let configuration = self.configuration.lock();
        if self.current.load().is_outdated() {
            self.build(&configuration);
        }
    }

    fn build(&self, configuration: &Configuration) {
        let previous = self.current.load_full();
        let table = Builder::new(&previous, &self.settings, &self.metrics, &self.events).build(configuration);
        let known: HashSet<_> = previous.problems().collect();
        for problem in table.problems().filter(|problem| !known.contains(problem)) {
            tracing::warn!(problem, "skipping a broken policy");
        }
        let broken = table.problems().count();
        self.current.store(Arc::new(table));
        self.metrics.policies.set((configuration.policies.len() - broken) as i64);
        self.metrics.policy_errors.set(broken as i64);
    }
}
