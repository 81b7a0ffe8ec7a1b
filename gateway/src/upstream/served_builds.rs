//! How many calls each build of one policy's split has served.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use prometheus::{IntCounter, IntCounterVec};

use crate::routing::PolicySplit;

/// The label value for servers of none of the builds. No build can be so named.
const OTHER: &str = "(other)";

/// It lasts for as long as the weights stay the same.
pub(crate) struct ServedBuilds {
    pub(super) source: Arc<PolicySplit>,
    pub(crate) since: Timestamp,
    /// For each build, and then for the others. The series outlast a change of weights.
    counts: Vec<(AtomicU64, IntCounter)>,
}

impl ServedBuilds {
    pub(super) fn new(source: Arc<PolicySplit>, metric: &IntCounterVec) -> Self {
        let counts =
            series(&source).map(|labels| (AtomicU64::new(0), metric.with_label_values(&labels))).collect();
        Self { source, since: Timestamp::now(), counts }
    }

    pub(super) fn count(&self, build: Option<&String>) {
        let builds = self.source.split.builds();
        let (count, series) =
            &self.counts[builds.iter().position(|it| Some(&it.value) == build).unwrap_or(builds.len())];
        count.fetch_add(1, Ordering::Relaxed);
        series.inc();
    }

    /// For each build, and then for the others.
    pub(crate) fn counts(&self) -> impl Iterator<Item = u64> {
        self.counts.iter().map(|(count, _)| count.load(Ordering::Relaxed))
    }

    /// Removes the series that the policy's `next` split does not have.
    pub(super) fn forget(&self, next: Option<&Self>, metric: &IntCounterVec) {
        let is_kept =
            |labels: &[&str; 3]| next.is_some_and(|next| series(&next.source).any(|it| it == *labels));
        series(&self.source).filter(|it| !is_kept(it)).for_each(|it| _ = metric.remove_label_values(&it));
    }
}

fn series(PolicySplit { policy, split }: &PolicySplit) -> impl Iterator<Item = [&str; 3]> {
    let builds = split.builds().iter().map(|build| build.value.as_str()).chain([OTHER]);
    builds.map(|build| [&*policy.namespace, &*policy.name, build])
}
