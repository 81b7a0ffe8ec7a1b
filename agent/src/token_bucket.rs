//! A limit on how often something is written.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Rate {
    pub(crate) burst: u32,
    /// The time in which one token comes back.
    pub(crate) interval: Duration,
}

/// Kept as the time at which it will be full again.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TokenBucket {
    rate: Rate,
    full_at: Instant,
}

impl TokenBucket {
    pub(crate) fn full(rate: Rate, now: Instant) -> Self {
        Self { rate, full_at: now }
    }

    /// Takes a token, or says when there will be one.
    pub(crate) fn take(&mut self, now: Instant) -> Result<(), Instant> {
        let owed = self.full_at.saturating_duration_since(now) + self.rate.interval;
        match owed.checked_sub(self.depth()).filter(|wait| !wait.is_zero()) {
            Some(wait) => Err(now + wait),
            None => {
                self.full_at = now + owed;
                Ok(())
            }
        }
    }

    /// Being refused uses up what has come back, so nothing passes for as long as the offered rate is too high.
    pub(crate) fn admit_if_calm(&mut self, now: Instant) -> bool {
        let is_admitted = self.take(now).is_ok();
        if !is_admitted {
            self.full_at = (self.full_at + self.rate.interval).min(now + self.depth() * 3 / 2);
        }
        is_admitted
    }

    fn depth(&self) -> Duration {
        self.rate.interval * self.rate.burst
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate { burst: 4, interval: Duration::from_secs(1) };

    #[test]
    fn a_burst_passes_and_then_one_for_each_interval() {
        let start = Instant::now();
        let mut bucket = TokenBucket::full(RATE, start);
        assert!((0..4).all(|_| bucket.take(start).is_ok()));
        let next = start + RATE.interval;
        assert_eq!([bucket.take(start), bucket.take(next)], [Err(next), Ok(())]);
        assert_eq!(bucket.take(next), Err(next + RATE.interval));
    }

    #[test]
    fn nothing_is_admitted_until_the_load_has_passed() {
        let start = Instant::now();
        let mut bucket = TokenBucket::full(RATE, start);
        let mut admitted = |millis: std::ops::Range<u64>, step| {
            millis.step_by(step).filter(|at| bucket.admit_if_calm(start + Duration::from_millis(*at))).count()
        };
        assert_eq!(admitted(0..60_000, 100), 4);
        assert_eq!(admitted(63_000..73_000, 1000), 10);
    }
}
