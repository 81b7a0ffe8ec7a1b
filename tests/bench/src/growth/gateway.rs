//! One gateway process with more and more clusters, each named by ten policies.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use muster_agent::Environment;
use muster_model::labels::LabelSelector;
use muster_model::request::AllocationRequest;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Scale;
use crate::cluster::{NAMESPACE, fleet_request, workable};
use crate::figures::{Figure, Reading, compare};
use crate::meters::micros_each;
use crate::network::{Backend, Gateway, policy};

const FEW_CLUSTERS: usize = 20;
const POLICIES_PER_CLUSTER: usize = 10;
const ALLOCATIONS: usize = 4_000;
/// The same load at both sizes, so that neither gains from serving more requests per wake-up.
const PAUSE: Duration = Duration::from_millis(1);
const IN_FLIGHT: usize = 8;
const IDLE_MILLIS: usize = 5_000;

/// How policies are divided among game titles. A request selects one title's.
#[derive(Clone, Copy)]
struct Layout {
    name: &'static str,
    clusters_per_title: usize,
    titles: usize,
    shares_namespace: bool,
}

pub(crate) async fn measure(scale: Scale) -> anyhow::Result<Vec<Figure>> {
    let (few, mut cases) = (scale.of(FEW_CLUSTERS), Vec::new());
    for clusters in [few, 10 * few] {
        let mut backends = Vec::new();
        for _ in 0..clusters {
            backends.push(Backend::start(workable(0), Environment::real()).await?);
        }
        let (policies, mut readings) = (clusters * POLICIES_PER_CLUSTER, Vec::new());
        for (name, clusters_per_title, shares_namespace) in
            [("by namespace", few, false), ("by label", few, true), ("all clusters", clusters, false)]
        {
            let layout =
                Layout { name, clusters_per_title, titles: policies / clusters_per_title, shares_namespace };
            readings.extend(layout.readings(&backends, scale).await?);
        }
        cases.push((format!("{clusters} clusters, {policies} policies"), readings));
    }
    Ok(compare(&cases, 0))
}

impl Layout {
    async fn readings(self, backends: &[Backend], scale: Scale) -> anyhow::Result<Vec<Reading>> {
        let (gateway, name) = (Gateway::start(self.policies(backends)).await, self.name);
        let (idle, start) = (Duration::from_millis(scale.of(IDLE_MILLIS) as u64), gateway.usage()?);
        sleep(idle).await;
        let idle_share = (gateway.usage()?.cpu - start.cpu).div_duration_f64(idle);

        let count = scale.of(ALLOCATIONS);
        self.load(&gateway, backends, count / 4, false).await?;
        let mut readings = Vec::new();
        for (is_keyed, suffix) in [(false, ""), (true, ", keyed")] {
            let micros = micros_each(self.load(&gateway, backends, count, is_keyed).await?, count);
            readings.push(
                Reading::new(format!("gateway, {name}: CPU per allocation{suffix}"), micros, "µs")
                    .within(2.0),
            );
        }
        readings.extend([
            Reading::new(format!("gateway, {name}: idle CPU"), 100.0 * idle_share, "% of a core"),
            Reading::new(format!("gateway, {name}: resident memory"), gateway.usage()?.resident_mib, "MiB")
                .within(10.0),
        ]);
        Ok(readings)
    }

    /// All the CPU time that the gateway used meanwhile, for reports and its log too.
    async fn load(
        self,
        gateway: &Gateway,
        backends: &[Backend],
        count: usize,
        is_keyed: bool,
    ) -> anyhow::Result<Duration> {
        let (start, before) = (Instant::now(), gateway.usage()?.cpu);
        let play = async |n: usize| {
            sleep_until(start + PAUSE * n as u32).await;
            gateway.play(&self.request(n), is_keyed.then_some(n), backends).await
        };
        stream::iter(0..count).map(Ok).try_for_each_concurrent(IN_FLIGHT, play).await?;
        Ok(gateway.usage()?.cpu - before)
    }

    fn policies(self, backends: &[Backend]) -> Vec<Value> {
        let policies = (0..self.titles * self.clusters_per_title).map(|n| {
            let (title, cluster) = (title(n / self.clusters_per_title), n % backends.len());
            policy(self.namespace(&title), &title, cluster, backends[cluster].address)
        });
        policies.collect()
    }

    fn request(self, n: usize) -> AllocationRequest {
        // Ten in a row ask one title for each of the fleets.
        let title = title(n / 10 % self.titles);
        let namespace = self.namespace(&title).into();
        let match_labels = self.shares_namespace.then(|| ("title".into(), title)).into_iter().collect();
        let multi_cluster = Some(LabelSelector { match_labels, ..LabelSelector::default() });
        AllocationRequest { namespace, multi_cluster, ..fleet_request(n) }
    }

    fn namespace(self, title: &str) -> &str {
        if self.shares_namespace { NAMESPACE } else { title }
    }
}

fn title(number: usize) -> String {
    format!("title-{number}")
}
