//! Keeps the clusters in step with the policies, and with which agent each endpoint turns out to be.

use std::collections::HashSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::timeout;

use super::clusters::Clusters;
use super::monitor::MonitorEvents;
use crate::config::Configuration;
use crate::metrics::Metrics;
use crate::settings::Settings;

pub(crate) struct ClusterManager {
    pub(crate) current: ArcSwap<Clusters>,
    pub(crate) settings: Settings,
    metrics: Metrics,
    pub(super) events: MonitorEvents,
    /// Locked for the whole of a build, so that an older table never replaces a newer one.
    configuration: Mutex<Configuration>,
    pub(crate) configured: SetOnce<()>,
    pub(crate) source_problem: Mutex<Option<String>>,
}

impl ClusterManager {
    pub(super) fn new(settings: Settings, metrics: Metrics, events: MonitorEvents) -> Self {
        Self {
            current: ArcSwap::default(),
            settings,
            metrics,
            events,
            configuration: Mutex::default(),
            configured: SetOnce::new(),
            source_problem: Mutex::default(),
        }
    }

    pub(crate) fn configure(&self, configuration: Configuration) {
        let mut held = self.configuration.lock();
        *held = configuration;
        self.build(&held);
        self.configured.set(()).ok();
        tracing::info!(
            usable = self.metrics.policies.get(),
            broken = self.metrics.policy_errors.get(),
            "loaded policies"
        );
    }

    pub(crate) fn set_source_health(&self, health: Result<(), String>) {
        self.metrics.policy_source_ok.set(health.is_ok().into());
        if let Err(error) = &health {
            tracing::warn!(%error, "cannot load policies; keeping the last good ones");
        }
        *self.source_problem.lock() = health.err();
    }

    pub(crate) async fn ready(&self) {
        self.configured.wait().await;
        let clusters = self.current.load_full();
        let first_checks = async {
            for endpoint in clusters.endpoints() {
                endpoint.state.first_check.wait().await;
            }
        };
        timeout(3 * self.settings.timing.silence, first_checks).await.ok();
        self.refresh();
    }

    /// Builds the table again if an endpoint has named another agent than it had.
    pub(super) fn refresh(&self) {
        let configuration = self.configuration.lock();
        if self.current.load().is_outdated() {
            self.build(&configuration);
        }
    }

    fn build(&self, configuration: &Configuration) {
        let previous = self.current.load_full();
        let next = previous.rebuild(configuration, &self.settings, &self.metrics, &self.events);
        let known: HashSet<_> = previous.planner.table.problems().collect();
        for problem in next.planner.table.problems().filter(|problem| !known.contains(problem)) {
            tracing::warn!(problem, "skipping a broken policy");
        }
        let broken = next.planner.table.problems().count();
        self.current.store(Arc::new(next));
        self.metrics.policies.set((configuration.policies.len() - broken) as i64);
        self.metrics.policy_errors.set(broken as i64);
    }
}
