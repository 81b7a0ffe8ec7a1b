//! Shares a limit fairly. As in Kubernetes' API Priority and Fairness, a flow is the calls of one caller.

mod shares;

use std::collections::BTreeMap;

pub use shares::{Share, Shares};

use crate::digest::Digest;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flow(pub u64);

/// How many places each flow holds. One that holds none is forgotten.
#[derive(Debug, Default)]
pub struct Flows {
    held: BTreeMap<Flow, usize>,
    total: usize,
}

impl Flow {
    pub fn of(parts: &[&[u8]]) -> Self {
        Self(Digest::of(parts).as_bytes().iter().take(8).fold(0, |all, byte| all << 8 | u64::from(*byte)))
    }

    /// That of one of this caller's own callers.
    pub fn within(self, inner: Self) -> Self {
        Self(self.0.rotate_left(1) ^ inner.0)
    }
}

impl Flows {
    pub fn add(&mut self, flow: Flow) {
        *self.held.entry(flow).or_default() += 1;
        self.total += 1;
    }

    pub fn remove(&mut self, flow: Flow) {
        let Some(held) = self.held.get_mut(&flow) else { return };
        (*held, self.total) = (*held - 1, self.total - 1);
        if *held == 0 {
            self.held.remove(&flow);
        }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// The part of an equal share that `flow` would hold with one more place, up to 1.
    fn share_used(&self, flow: Flow) -> f64 {
        let own = self.held.get(&flow).copied().unwrap_or_default();
        let flows = self.held.len() + usize::from(own == 0);
        (((own + 1) * flows) as f64 / (self.total + 1) as f64).min(1.0)
    }

    /// What to hold against a limit before giving `flow` a place: the total if all held as much as it would.
    ///
    /// A flow below its share thus gets in while the others fill the limit, and they are refused until it holds again.
    /// The true total stays within `excess` times the limit.
    pub fn load_with(&self, flow: Flow, excess: f64) -> f64 {
        (self.total + 1) as f64 * self.share_used(flow).max(1.0 / excess)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;
    use crate::strategies::seeded;

    const LIMIT: f64 = 600.0;

    proptest! {
        #![proptest_config(seeded(32))]

        /// Each call holds its place for 10 ticks, so 60 a tick fill the limit.
        #[test]
        fn a_flow_within_its_share_is_never_refused_and_the_rest_is_used(
            heavy in prop::collection::vec(100..600usize, 1..3),
            light in 1..15usize,
        ) {
            let rates = [heavy, vec![light]].concat();
            let (mut flows, mut held) = (Flows::default(), VecDeque::new());
            for tick in 0..100 {
                while let Some((_, flow)) = held.pop_front_if(|(began, _)| *began + 10 <= tick) {
                    flows.remove(flow);
                }
                for (flow, rate) in (0..).map(Flow).zip(&rates) {
                    for _ in 0..*rate {
                        let fits = flows.load_with(flow, 1.5) <= LIMIT;
                        prop_assert!(fits || *rate > light || tick < 10, "tick {tick}");
                        if fits {
                            flows.add(flow);
                            held.push_back((tick, flow));
                        }
                    }
                }
                prop_assert!(tick < 10 || (LIMIT..=1.5 * LIMIT).contains(&(flows.total() as f64)));
            }
        }
    }
}
