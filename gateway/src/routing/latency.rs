//! Orders regions by their players' latency.

use muster_proto::allocation::Millis;

/// The latencies at which ranks begin. Each rank holds the regions within the tolerance of its nearest.
pub(super) struct LatencyRanks(Vec<Millis>);

impl LatencyRanks {
    /// `latencies` are those of the regions that the request may use, since another must not shift the ranks.
    pub(super) fn new(latencies: impl Iterator<Item = Millis>, tolerance: Millis) -> Self {
        let mut firsts = Vec::from_iter(latencies);
        firsts.sort_unstable();
        firsts.dedup_by(|later, first| later.0 - first.0 <= tolerance.0);
        Self(firsts)
    }

    /// Lower goes first. A region that is not measured comes last.
    pub(super) fn of(&self, latency: Option<Millis>) -> usize {
        latency.map_or(usize::MAX, |latency| self.0.partition_point(|first| *first <= latency))
    }
}

#[cfg(test)]
mod tests;
