//! Keeps the clusters in step with the policies, and with which agent each endpoint turns out to be.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use muster_model::allocation::{Failure, FailureKind};
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce, watch};
use tokio::time::{sleep, timeout};

use super::clusters::Clusters;
use super::monitor::MonitorEvents;
use crate::config::{Configuration, Readiness};
use crate::metrics::Metrics;
use crate::settings::Settings;

/// How long a gateway with some usable policies waits for the Secrets of the rest. One Secret that the API server
/// can never serve must not keep every gateway from starting.
const PARTIAL_WAIT: Duration = Duration::from_secs(30);
const LINK_POLL: Duration = Duration::from_millis(25);

pub(crate) struct ClusterManager {
    pub(crate) current: ArcSwap<Clusters>,
    pub(crate) settings: Settings,
    metrics: Metrics,
    pub(super) events: MonitorEvents,
    /// Locked for the whole of a build, so that an older table never replaces a newer one.
    configuration: Mutex<Configuration>,
    /// Set by the first configuration that is not blocked.
    configured: SetOnce<()>,
    readiness: watch::Sender<Readiness>,
    source_error: Mutex<Option<String>>,
    /// Why the configuration is blocked, or else the source's own error.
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
            readiness: watch::Sender::new(Readiness::Ready),
            source_error: Mutex::default(),
            source_problem: Mutex::default(),
        }
    }

    pub(crate) fn configure(&self, configuration: Configuration) {
        let mut held = self.configuration.lock();
        *held = configuration;
        self.build(&held);
        let usable = self.metrics.policies.get() as usize + usize::from(self.settings.local_agent.is_some());
        let readiness = Readiness::of(&held, usable);
        self.readiness.send_replace(readiness.clone());
        self.show_source_problem();
        match readiness {
            Readiness::Blocked(problem) => tracing::warn!(problem, "cannot serve any call"),
            Readiness::Ready | Readiness::Partial => _ = self.configured.set(()),
        }
        tracing::info!(
            usable = self.metrics.policies.get(),
            broken = self.metrics.policy_errors.get(),
            "loaded policies"
        );
    }

    pub(crate) fn check_configured(&self) -> Result<(), Failure> {
        if self.configured.initialized() {
            return Ok(());
        }
        let cause = self.source_problem.lock().as_ref().map(|it| format!(": {it}"));
        let message = format!("the gateway has not yet loaded its policies{}", cause.unwrap_or_default());
        Err(Failure::new(FailureKind::Unavailable, message))
    }

    /// Told of each change in capacity, health or policies. It has one listener.
    pub(crate) fn changed(&self) -> &Notify {
        &self.events.changed
    }

    pub(crate) fn set_source_health(&self, health: Result<(), String>) {
        if let Err(error) = &health {
            tracing::warn!(%error, "cannot load policies; keeping the last good ones");
        }
        *self.source_error.lock() = health.err();
        self.show_source_problem();
    }

    fn show_source_problem(&self) {
        let mut shown = self.source_problem.lock();
        *shown = match &*self.readiness.borrow() {
            Readiness::Blocked(problem) => Some(problem.clone()),
            Readiness::Ready | Readiness::Partial => self.source_error.lock().clone(),
        };
        self.metrics.policy_source_ok.set(shown.is_none().into());
    }

    pub(crate) async fn ready(&self) {
        self.configured.wait().await;
        let mut readiness = self.readiness.subscribe();
        timeout(PARTIAL_WAIT, readiness.wait_for(|it| *it == Readiness::Ready)).await.ok();
        self.links_arrived().await;
        let clusters = self.current.load_full();
        let first_checks = async {
            for endpoint in clusters.endpoints() {
                endpoint.state.first_check.wait().await;
            }
        };
        timeout(3 * self.settings.timing.silence, first_checks).await.ok();
        self.refresh();
    }

    /// A gateway cannot dial a linked cluster, so that it is absent at the start says nothing yet.
    async fn links_arrived(&self) {
        let Some(links) = &self.settings.links else { return };
        let arrived = async {
            while self.current.load().lacks_a_link() {
                sleep(LINK_POLL).await;
            }
        };
        if timeout(links.wait, arrived).await.is_err() {
            tracing::warn!(waited = ?links.wait, "taking calls, though a linked cluster is still down");
        }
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
        self.events.changed.notify_one();
        self.metrics.policies.set((configuration.policies.len() - broken) as i64);
        self.metrics.policy_errors.set(broken as i64);
    }
}
