//! The clusters' gauges.

use std::sync::Arc;

use muster_model::admin_api::{CertificateRole, FleetStock, Health};
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts, Registry};

use super::{certificates, status};
use crate::upstream::ClusterManager;

pub(super) fn register(manager: Arc<ClusterManager>, registry: &Registry) -> prometheus::Result<()> {
    registry.register(Box::new(ClusterHealth { manager, described: ClusterHealth::gauges()? }))
}

/// Read from the table at each scrape, so a cluster's series goes when the cluster does.
struct ClusterHealth {
    manager: Arc<ClusterManager>,
    described: [GaugeVec; 10],
}

impl ClusterHealth {
    fn gauges() -> prometheus::Result<[GaugeVec; 10]> {
        let gauges = |name, help, labels: &[&str]| {
            GaugeVec::new(Opts::new(name, help).namespace("muster_gateway"), &[&["cluster"], labels].concat())
        };
        Ok([
            gauges("cluster_up", "1 while an endpoint of the cluster is up.", &[])?,
            gauges(
                "endpoint_connected",
                "1 while the endpoint answers with these credentials. Absent until the first dial ends.",
                &["endpoint", "credentials"],
            )?,
            gauges("cluster_drained", "1 while a policy of the cluster is drained.", &[])?,
            gauges(
                "cluster_servers",
                "The ready and allocated servers, as the cluster's agent last reported them.",
                &["state"],
            )?,
            gauges("cluster_data_age_seconds", "Time since the cluster was last heard from.", &[])?,
            gauges("cluster_busy", "1 while the cluster gets more calls than it can serve in time.", &[])?,
            gauges(
                "policy_target_empty",
                "1 while the target namespace has no Fleet or server.",
                &["policy"],
            )?,
            gauges(
                "fleet_failing",
                "1 while the Fleet's servers do not start, and absent otherwise.",
                &["namespace", "fleet", "cause"],
            )?,
            gauges(
                "cluster_handshake_ok",
                "0 while a new connection fails on a certificate, though the open one works.",
                &[],
            )?,
            gauges(
                "certificate_expiry_timestamp_seconds",
                "When a policy's client certificate or server_ca expires, or the server certificate that its cluster shows.",
                &["policy", "certificate"],
            )?,
        ])
    }
}

impl Collector for ClusterHealth {
    fn desc(&self) -> Vec<&Desc> {
        self.described.iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let Ok(all) = Self::gauges() else { return Vec::new() };
        let clusters = self.manager.current.load();
        let [up, connected, drained, servers, age, busy, empty, failing, handshake, expiry] = &all;
        for cluster in status::clusters(&clusters) {
            let name = cluster.name.as_str();
            up.with_label_values(&[name]).set((cluster.health != Health::Down).into());
            drained.with_label_values(&[name]).set(cluster.drained.is_some().into());
            busy.with_label_values(&[name]).set(cluster.busy.into());
            let is_ok = cluster.endpoints.iter().all(|it| it.handshake_problem.is_none());
            handshake.with_label_values(&[name]).set(is_ok.into());
            for fleet in cluster.fleets.iter().flatten() {
                if let Some(shortage) = fleet.shortage.as_ref().filter(|it| it.cause.is_fault()) {
                    failing
                        .with_label_values(&[name, &fleet.namespace, &fleet.name, shortage.cause.as_str()])
                        .set(1.0);
                }
            }
            let freshest = cluster.endpoints.iter().map(|it| it.data_age_ms / 1000.0).reduce(f64::min);
            age.with_label_values(&[name]).set(freshest.unwrap_or_default());
            if let Some(fleets) = cluster.fleets.filter(|_| cluster.same_as.is_none()) {
                let total =
                    |count: fn(&FleetStock) -> u64| fleets.iter().fold(0.0, |sum, it| sum + count(it) as f64);
                servers.with_label_values(&[name, "ready"]).set(total(|it| it.ready));
                servers.with_label_values(&[name, "allocated"]).set(total(|it| it.allocated));
            }
        }
        for policy in status::policies(&clusters).iter().filter(|it| it.problem.is_none()) {
            let name = format!("{}/{}", policy.namespace, policy.name);
            empty.with_label_values(&[&policy.cluster, &name]).set(policy.target_is_empty.into());
        }
        for it in certificates::of_policies(&clusters) {
            let role = match it.role {
                CertificateRole::Client => "client",
                CertificateRole::ServerCa => "server_ca",
                _ => "server",
            };
            let [cluster, policy] = [&it.cluster, &it.policy].map(|it| it.as_deref().unwrap_or_default());
            expiry.with_label_values(&[cluster, policy, role]).set(it.not_after.as_second() as f64);
        }
        for route in clusters.planner.table.routes() {
            for endpoint in clusters.endpoints_of(route) {
                if let Some(is_connected) = endpoint.state.is_connected() {
                    let labels = [&*route.cluster, &endpoint.state.address, &endpoint.credentials];
                    connected.with_label_values(&labels).set(is_connected.into());
                }
            }
        }
        all.iter().flat_map(Collector::collect).collect()
    }
}
