//! One day under each policy, and the fixed buffers that do as well as following demand.

use crate::fleet::{Policy, Tally, replay};
use crate::traffic::{HOUR, Traffic};

/// An autoscaler's default interval, and its shortest.
const INTERVALS: [f64; 2] = [30.0, 1.0];
const STEP: u32 = 10;

pub(crate) struct Figures {
    pub(crate) p99_wait: f64,
    /// Of Ready servers.
    pub(crate) idle_hours: f64,
    pub(crate) starting_hours: f64,
}

pub(crate) struct FixedBuffers {
    pub(crate) interval: f64,
    /// By buffer, smallest first.
    pub(crate) runs: Vec<(u32, Figures)>,
}

pub(crate) struct Comparison {
    pub(crate) following: Figures,
    pub(crate) fixed: [FixedBuffers; 2],
}

impl Comparison {
    pub(crate) fn of(day: &[Traffic]) -> Self {
        let following = measure(day, Policy::FollowDemand { floor: 0 });
        let fixed = INTERVALS.map(|interval| sweep(day, interval, following.p99_wait));
        Self { following, fixed }
    }

    /// The interval, buffer and figures of the run with the fewest idle hours whose wait is no longer.
    pub(crate) fn best_fixed(&self) -> Option<(f64, u32, &Figures)> {
        let runs = self.fixed.iter().flat_map(|all| all.runs.iter().map(|it| (all.interval, it.0, &it.1)));
        runs.filter(|it| it.2.p99_wait <= self.following.p99_wait)
            .min_by(|a, b| a.2.idle_hours.total_cmp(&b.2.idle_hours))
    }
}

/// Goes up in steps until the wait is short enough, and then bisects, so that no spare server counts against it.
fn sweep(day: &[Traffic], interval: f64, wait: f64) -> FixedBuffers {
    let mut runs = Vec::new();
    let mut suffices = |buffer| {
        let figures = measure(day, Policy::Fixed { buffer, interval });
        let suffices = figures.p99_wait <= wait;
        runs.push((buffer, figures));
        suffices
    };
    let (mut low, mut high) = (0, 3 * STEP);
    while !suffices(high) {
        (low, high) = (high, high + STEP);
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        if suffices(middle) { high = middle } else { low = middle }
    }
    runs.sort_by_key(|(buffer, _)| *buffer);
    FixedBuffers { interval, runs }
}

fn measure(day: &[Traffic], policy: Policy) -> Figures {
    let mut tally = Tally::default();
    day.iter().for_each(|region| replay(region, policy, &mut tally));
    let rank = tally.waits.len() * 99 / 100;
    Figures {
        p99_wait: *tally.waits.select_nth_unstable_by(rank, f64::total_cmp).1,
        idle_hours: tally.ready_seconds / HOUR,
        starting_hours: tally.starting_seconds / HOUR,
    }
}
