//! How the builds of a policy's split fare.

use muster_model::admin_api::{BuildServers, BuildStatus, SplitStatus};
use muster_model::labels::Labels;
use muster_model::report::UnhealthyServers;
use muster_model::request::WantedState;

use crate::routing::{PolicySplit, Route};
use crate::upstream::Clusters;

pub(super) fn status(route: &Route, clusters: &Clusters) -> Option<SplitStatus> {
    let PolicySplit { policy, split } = route.split.as_deref()?;
    let served = clusters.served_builds.get(policy)?;
    let mut counts = served.counts();
    let builds = split.builds().iter().zip(&mut counts).map(|(build, served)| BuildStatus {
        value: build.value.clone(),
        weight: build.weight,
        served,
        servers: servers(route, clusters, split.label(), &build.value),
    });
    let builds = builds.collect();
    Some(SplitStatus { label: split.label().into(), since: served.since, builds, served_other: counts.sum() })
}

fn servers(route: &Route, clusters: &Clusters, label: &str, value: &String) -> Option<BuildServers> {
    // Every endpoint leads to the same servers.
    let (summary, unhealthy) =
        clusters.endpoints_of(route).find_map(|it| Some((it.state.capacity()?, it.state.unhealthy())))?;
    let is_here = |namespace: &String| Some(namespace) == route.namespace.as_ref();
    // A summary does not say how many of a mixed group have which value.
    if summary.overflowed || summary.groups.iter().any(|it| is_here(&it.namespace) && it.varies(label)) {
        return None;
    }
    let counts = |namespace, labels: &Labels| is_here(namespace) && labels.get(label) == Some(value);
    let in_state = |state| {
        let groups =
            summary.groups.iter().filter(|it| it.state == state && counts(&it.namespace, &it.labels));
        groups.map(|it| it.count).fold(0, u64::saturating_add)
    };
    let turned = |count: fn(&UnhealthyServers) -> u64| {
        let sets = unhealthy.as_ref()?.iter().filter(|it| counts(&it.namespace, &it.labels));
        Some(sets.map(count).fold(0, u64::saturating_add))
    };
    Some(BuildServers {
        ready: in_state(WantedState::Ready),
        allocated: in_state(WantedState::Allocated),
        unhealthy: turned(|it| it.count),
        unhealthy_in_match: turned(|it| it.in_match),
    })
}
