//! Pauses that double with each failure, with jitter so that what failed together is not retried together.

use std::time::Duration;

/// A number from 0 to 1, drawn at random. It picks a pause between half the limit and all of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Jitter(pub(super) f64);

#[derive(Debug, Clone, Copy)]
pub(super) struct Backoff {
    pub(super) first: Duration,
    pub(super) longest: Duration,
}

impl Jitter {
    pub(super) const SHORTEST: Self = Self(0.0);

    pub(super) fn of(self, limit: Duration) -> Duration {
        limit.mul_f64(0.5 + self.0 / 2.0)
    }
}

impl Backoff {
    pub(super) fn pause(self, doublings: u32, jitter: Jitter) -> Duration {
        jitter.of(self.first.saturating_mul(2_u32.saturating_pow(doublings)).min(self.longest))
    }
}
