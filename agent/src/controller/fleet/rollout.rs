//! How a Fleet's replicas are shared among its sets.

use muster_model::resources::{RollingUpdate, Share, Strategy, StrategyKind, Totals};

/// One set, counted from its servers and not from its status, which lags.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SetCounts {
    /// Its `spec.replicas`.
    pub(super) wanted: i64,
    pub(super) live: i64,
    pub(super) ready: i64,
    /// Reserved or Allocated.
    pub(super) busy: i64,
}

impl SetCounts {
    pub(super) fn new(wanted: i32, totals: &Totals) -> Self {
        Self {
            wanted: wanted.into(),
            live: totals.replicas.into(),
            ready: totals.ready_replicas.into(),
            busy: i64::from(totals.reserved_replicas) + i64::from(totals.allocated_replicas),
        }
    }

    pub(super) fn has_started(self) -> bool {
        self.ready + self.busy > 0
    }

    fn idle(self) -> i64 {
        (self.wanted - self.busy).max(0)
    }

    /// Those beyond `wanted` are about to go.
    fn staying_ready(self) -> i64 {
        self.ready.min(self.idle())
    }
}

/// The next `spec.replicas` of the active set, and of each old one. `old` is newest first.
pub(super) fn plan(
    replicas: i64,
    strategy: &Strategy,
    active: SetCounts,
    old: &[SetCounts],
) -> (i64, Vec<i64>) {
    let share = (replicas - old.iter().map(|set| set.busy).sum::<i64>()).max(0);
    if strategy.kind == Some(StrategyKind::Recreate) || old.iter().all(|set| set.wanted == 0) {
        return (share, vec![0; old.len()]);
    }
    let floor = floor(strategy, (share - active.busy).max(0));
    let needed = (floor - SetCounts { wanted: active.wanted.min(share), ..active }.staying_ready()).max(0);
    let left = keep(needed, old, Some(old).filter(|_| share > 0 && !active.has_started()).and_then(standby));
    let taken: i64 = old.iter().zip(&left).map(|(set, left)| set.wanted.max(set.live).max(*left)).sum();
    ((replicas + surge(strategy, replicas) - taken).max(active.wanted).min(share), left)
}

/// Until the new template has started a server, one old set refills the floor as matches begin and end.
fn standby(old: &[SetCounts]) -> Option<usize> {
    let is_proven = |set: &SetCounts| set.wanted > 0 && set.has_started();
    old.iter().position(is_proven).or_else(|| old.iter().rposition(|set| set.wanted > 0))
}

/// The old sets keep just the idle servers that the floor needs: Ready ones first, then those that may yet be.
fn keep(mut needed: i64, old: &[SetCounts], standby: Option<usize>) -> Vec<i64> {
    let mut idle = vec![0; old.len()];
    let may_be_ready: fn(SetCounts) -> i64 = if standby.is_some() { |_| 0 } else { SetCounts::idle };
    for most in [SetCounts::staying_ready, may_be_ready] {
        for (idle, set) in idle.iter_mut().zip(old) {
            let more = (most(*set) - *idle).clamp(0, needed);
            *idle += more;
            needed -= more;
        }
    }
    let wanted = |(index, (idle, set)): (usize, (i64, &SetCounts))| match idle {
        _ if standby == Some(index) => idle + needed + set.busy,
        // At 0, a set no longer replaces the matches that end.
        0 => 0,
        _ => idle + set.busy,
    };
    idle.into_iter().zip(old).enumerate().map(wanted).collect()
}

pub(super) fn surge(strategy: &Strategy, replicas: i64) -> i64 {
    match step(strategy, |steps| steps.max_surge) {
        Share::Count(count) => count.min(i32::MAX.into()),
        Share::Percent(percent) => (replicas * percent + 99) / 100,
    }
}

/// How many Ready servers a rollout leaves, of `idle` that are not in use.
pub(super) fn floor(strategy: &Strategy, idle: i64) -> i64 {
    let unavailable = match step(strategy, |steps| steps.max_unavailable) {
        Share::Count(count) => count,
        Share::Percent(percent) => (idle * percent / 100).max(1),
    };
    (idle - unavailable).max(0)
}

fn step(strategy: &Strategy, which: fn(&RollingUpdate) -> Option<Share>) -> Share {
    let given = strategy.rolling_update.as_ref().and_then(which);
    given.filter(|share| share.check().is_ok()).unwrap_or(RollingUpdate::DEFAULT_STEP)
}
