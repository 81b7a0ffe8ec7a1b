//! The gateway's metrics. Label values come from closed sets or from policies, never from a request.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use muster_model::admin_api::Health;
use muster_proto::allocation::RequestMetrics;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry};

use crate::routing::AttemptOutcome;
use crate::routing::table::RouteTable;

#[derive(Clone)]
pub(crate) struct Metrics {
    pub(crate) requests: RequestMetrics,
    attempts: IntCounterVec,
    attempt_duration: HistogramVec,
    pub(crate) first_choices: IntCounter,
    pub(crate) failovers: IntCounterVec,
    pub(crate) possible_leaks: IntCounter,
    pub(crate) releases: IntCounterVec,
    pub(crate) releases_pending: IntGauge,
    pub(crate) releases_adopted: IntCounter,
    pub(crate) policies: IntGauge,
    pub(crate) policy_errors: IntGauge,
    pub(crate) policy_source_ok: IntGauge,
}

/// Holds its series, so that a call which outlives its cluster cannot bring them back.
pub(crate) struct ClusterMetrics {
    attempts: [IntCounter; AttemptOutcome::ALL.len()],
    duration: Histogram,
}

impl Metrics {
    pub(crate) fn register(registry: &Registry, table: Arc<ArcSwap<RouteTable>>) -> prometheus::Result<Self> {
        let counters = |name, help, labels| {
            prometheus::register_int_counter_vec_with_registry!(name, help, labels, registry)
        };
        let counter = |name, help| prometheus::register_int_counter_with_registry!(name, help, registry);
        let gauge = |name, help| prometheus::register_int_gauge_with_registry!(name, help, registry);
        registry.register(Box::new(ClusterHealth { table, described: ClusterHealth::gauges()? }))?;
        Ok(Self {
            requests: RequestMetrics::register("muster_gateway", registry)?,
            attempts: counters(
                "muster_gateway_attempts_total",
                "Attempts at a cluster.",
                &["cluster", "outcome"][..],
            )?,
            attempt_duration: prometheus::register_histogram_vec_with_registry!(
                "muster_gateway_attempt_duration_seconds",
                "Time spent on an attempt at a cluster.",
                &["cluster"],
                RequestMetrics::LATENCY_BUCKETS.to_vec(),
                registry
            )?,
            first_choices: counter(
                "muster_gateway_first_choice_total",
                "Allocations by the cluster that the policies put first.",
            )?,
            failovers: counters(
                "muster_gateway_failovers_total",
                "Requests that turned from their first choice to another cluster.",
                &["reason"],
            )?,
            possible_leaks: counter(
                "muster_gateway_possible_leaks_total",
                "Abandoned attempts that may have left a server allocated.",
            )?,
            releases: counters(
                "muster_gateway_releases_total",
                "Abandoned attempts, by how they ended.",
                &["outcome"],
            )?,
            releases_pending: gauge(
                "muster_gateway_releases_pending",
                "Abandoned attempts not yet settled.",
            )?,
            releases_adopted: counter(
                "muster_gateway_releases_adopted_total",
                "Releases that another gateway left with an agent, and that this one took up.",
            )?,
            policies: gauge("muster_policies", "Policies in use.")?,
            policy_errors: gauge(
                "muster_policy_errors",
                "Policies that are skipped because they are broken.",
            )?,
            policy_source_ok: gauge(
                "muster_policy_source_ok",
                "0 while policies cannot be read or watched.",
            )?,
        })
    }

    pub(crate) fn cluster(&self, name: &str) -> ClusterMetrics {
        ClusterMetrics {
            attempts: AttemptOutcome::ALL
                .map(|ending| self.attempts.with_label_values(&[name, ending.as_str()])),
            duration: self.attempt_duration.with_label_values(&[name]),
        }
    }

    pub(crate) fn forget_cluster(&self, name: &str) {
        self.attempt_duration.remove_label_values(&[name]).ok();
        for ending in AttemptOutcome::ALL {
            self.attempts.remove_label_values(&[name, ending.as_str()]).ok();
        }
    }
}

impl ClusterMetrics {
    pub(crate) fn count_attempt(&self, ending: AttemptOutcome, took: Duration) {
        self.duration.observe(took.as_secs_f64());
        self.attempts[ending as usize].inc();
    }
}

/// Read from the table at each scrape, so a cluster's series goes when the cluster does.
struct ClusterHealth {
    table: Arc<ArcSwap<RouteTable>>,
    described: [GaugeVec; 5],
}

impl ClusterHealth {
    fn gauges() -> prometheus::Result<[GaugeVec; 5]> {
        let gauges = |name, help, labels| GaugeVec::new(Opts::new(name, help), labels);
        Ok([
            gauges(
                "muster_gateway_cluster_up",
                "1 while an endpoint of the cluster is up.",
                &["cluster"][..],
            )?,
            gauges(
                "muster_gateway_endpoint_connected",
                "1 while the endpoint answers with these credentials. Absent until the first dial ends.",
                &["cluster", "endpoint", "credentials"],
            )?,
            gauges(
                "muster_gateway_cluster_drained",
                "1 while a policy of the cluster is drained.",
                &["cluster"],
            )?,
            gauges(
                "muster_gateway_cluster_servers",
                "Servers as the cluster's agent last reported them.",
                &["cluster", "state"],
            )?,
            gauges(
                "muster_gateway_cluster_data_age_seconds",
                "Time since the cluster was last heard from.",
                &["cluster"],
            )?,
        ])
    }
}

impl Collector for ClusterHealth {
    fn desc(&self) -> Vec<&Desc> {
        self.described.iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let (Ok(all), table) = (Self::gauges(), self.table.load()) else {
            return Vec::new();
        };
        let [up, connected, drained, servers, age] = &all;
        for cluster in crate::admin::status::clusters(&table) {
            let name = cluster.name.as_str();
            up.with_label_values(&[name]).set((cluster.health != Health::Down).into());
            drained.with_label_values(&[name]).set(cluster.drained.is_some().into());
            let freshest = cluster.endpoints.iter().map(|it| it.data_age_ms / 1000.0).reduce(f64::min);
            age.with_label_values(&[name]).set(freshest.unwrap_or_default());
            if let Some(fleets) = cluster.fleets.filter(|_| cluster.same_as.is_none()) {
                servers
                    .with_label_values(&[name, "ready"])
                    .set(fleets.iter().map(|it| it.ready as f64).fold(0.0, |a, b| a + b));
                servers
                    .with_label_values(&[name, "allocated"])
                    .set(fleets.iter().map(|it| it.allocated as f64).fold(0.0, |a, b| a + b));
            }
        }
        for route in table.routes() {
            for endpoint in &route.endpoints {
                if let Some(is_connected) = endpoint.state.is_connected() {
                    let labels = [&route.cluster, &endpoint.state.address, &endpoint.credentials];
                    connected.with_label_values(&labels).set(is_connected.into());
                }
            }
        }
        all.iter().flat_map(Collector::collect).collect()
    }
}
