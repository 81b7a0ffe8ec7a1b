//! The gateway's metrics. Label values come from closed sets or from policies, never from a request.

use std::sync::Arc;

use arc_swap::ArcSwap;
use muster_wire::allocation::RequestMetrics;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};

use crate::route::Ending;
use crate::table::Table;

pub(crate) struct Metrics {
    pub(crate) requests: RequestMetrics,
    attempts: IntCounterVec,
    pub(crate) releases: IntCounterVec,
    pub(crate) releases_pending: IntGauge,
    pub(crate) policies: IntGauge,
    pub(crate) policy_errors: IntGauge,
    pub(crate) policy_source_ok: IntGauge,
}

/// Holds its series, so that a call which outlives its cluster cannot bring them back.
pub(crate) struct ClusterMetrics {
    attempts: [IntCounter; Ending::ALL.len()],
}

impl Metrics {
    pub(crate) fn register(registry: &Registry, table: Arc<ArcSwap<Table>>) -> prometheus::Result<Self> {
        let counters = |name, help, labels| {
            prometheus::register_int_counter_vec_with_registry!(name, help, labels, registry)
        };
        let gauge = |name, help| prometheus::register_int_gauge_with_registry!(name, help, registry);
        registry.register(Box::new(ClusterHealth { table, described: ClusterHealth::gauges()? }))?;
        Ok(Self {
            requests: RequestMetrics::register("muster_gateway", registry)?,
            attempts: counters(
                "muster_gateway_attempts_total",
                "Attempts at a cluster.",
                &["cluster", "outcome"][..],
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
            attempts: Ending::ALL.map(|ending| self.attempts.with_label_values(&[name, ending.as_str()])),
        }
    }

    pub(crate) fn forget_cluster(&self, name: &str) {
        for ending in Ending::ALL {
            self.attempts.remove_label_values(&[name, ending.as_str()]).ok();
        }
    }
}

impl ClusterMetrics {
    pub(crate) fn count_attempt(&self, ending: Ending) {
        self.attempts[ending as usize].inc();
    }
}

/// Read from the table at each scrape, so a cluster's series goes when the cluster does.
struct ClusterHealth {
    table: Arc<ArcSwap<Table>>,
    described: [IntGaugeVec; 2],
}

impl ClusterHealth {
    fn gauges() -> prometheus::Result<[IntGaugeVec; 2]> {
        let gauges = |name, help, labels| IntGaugeVec::new(Opts::new(name, help), labels);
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
        ])
    }
}

impl Collector for ClusterHealth {
    fn desc(&self) -> Vec<&Desc> {
        self.described.iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let Ok([clusters, endpoints]) = Self::gauges() else {
            return Vec::new();
        };
        for route in self.table.load().routes() {
            let gauge = clusters.with_label_values(&[&route.cluster]);
            if route.endpoints.iter().any(|endpoint| endpoint.knowledge.share() > 0.0) {
                gauge.set(1);
            }
            for endpoint in &route.endpoints {
                if let Some(is_connected) = endpoint.knowledge.is_connected() {
                    let labels = [&route.cluster, &endpoint.knowledge.address, &endpoint.credentials];
                    endpoints.with_label_values(&labels).set(is_connected.into());
                }
            }
        }
        [clusters, endpoints].iter().flat_map(Collector::collect).collect()
    }
}
