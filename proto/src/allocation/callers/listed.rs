//! One caller of the `--callers` file, as it is in force.

use std::time::Duration;

use muster_model::callers::CallerRule;
use muster_model::flow::Flow;
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec};
use tokio::time::Instant;

use crate::allocation::outcomes;

/// The calls of this long may come at once.
const BURST: Duration = Duration::from_secs(1);

pub struct Listed {
    pub rule: CallerRule,
    pub(super) flow: Flow,
    /// When the calls so far would have ended, had they come at its rate.
    paid_until: Mutex<Instant>,
    /// Held here, so that a call which outlives its rule cannot bring them back.
    series: Vec<(&'static str, IntCounter)>,
}

impl Listed {
    pub(super) fn new(rule: CallerRule, requests: &IntCounterVec, now: Instant) -> Self {
        Self {
            flow: Flow::of(&[b"listed caller", rule.name.as_bytes()]),
            paid_until: Mutex::new(now),
            series: outcomes::all().map(|it| (it, requests.with_label_values(&[&*rule.name, it]))).collect(),
            rule,
        }
    }

    pub(super) fn take_turn(&self, now: Instant) -> bool {
        let Some(interval) = self.rule.rate.map(|rate| BURST.div_f64(rate)) else { return true };
        let mut paid_until = self.paid_until.lock();
        let next = now.max(*paid_until) + interval;
        let is_in_time = next <= now + BURST.max(interval);
        if is_in_time {
            *paid_until = next;
        }
        is_in_time
    }

    pub(in crate::allocation) fn count(&self, outcome: &str) {
        self.series.iter().filter(|(name, _)| *name == outcome).for_each(|(_, series)| series.inc());
    }

    pub(super) fn forget(&self, requests: &IntCounterVec) {
        outcomes::all().for_each(|it| _ = requests.remove_label_values(&[&*self.rule.name, it]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_gets_its_rate_and_one_second_of_it_at_once() {
        let requests = IntCounterVec::new(prometheus::opts!("a", "a"), &["caller", "outcome"]).unwrap();
        for (rate, at_once, in_ten_seconds) in
            [("", 1000, 10_000), ("200", 200, 1999), ("5", 5, 49), ("0.5", 1, 4)]
        {
            let rules = muster_model::callers::parse(&format!(
                "callers: [{{name: a, namespaces: b, rate: '{rate}'}}]"
            ));
            let start = Instant::now();
            let listed = Listed::new(rules.unwrap().remove(0), &requests, start);
            assert_eq!((0..1000).filter(|_| listed.take_turn(start)).count(), at_once, "{rate}");
            let steady = (0..10_000).filter(|ms| listed.take_turn(start + Duration::from_millis(*ms)));
            assert_eq!(steady.count(), in_ten_seconds, "{rate}");
        }
    }
}
