//! Jitter, so that what failed together is not retried together.

use std::time::Duration;

/// A number from 0 to 1, drawn at random. It picks a pause between half the limit and all of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Jitter(pub(super) f64);

impl Jitter {
    pub(super) const SHORTEST: Self = Self(0.0);

    pub(super) fn of(self, limit: Duration) -> Duration {
        limit.mul_f64(0.5 + self.0 / 2.0)
    }
}
