//! Whether the game's pings come often enough.

use std::time::Duration;

use muster_model::resources::HealthTiming;
use tokio::time::Instant;

pub(super) struct Pulse {
    pub(super) period: Duration,
    threshold: i32,
    last_ping: Instant,
    failures: i32,
}

impl Pulse {
    /// The start counts as a ping.
    pub(super) fn new(timing: HealthTiming, now: Instant) -> Self {
        let period = Duration::from_secs(timing.period_seconds.unsigned_abs().into());
        Self { period, threshold: timing.failure_threshold, last_ping: now, failures: 0 }
    }

    /// Once unhealthy, a game stays so.
    pub(super) fn is_healthy(&self) -> bool {
        self.failures < self.threshold
    }

    pub(super) fn ping(&mut self, now: Instant) {
        if self.is_healthy() {
            (self.last_ping, self.failures) = (now, 0);
        }
    }

    /// The reason, if the game is unhealthy.
    pub(super) fn check(&mut self, now: Instant) -> Option<String> {
        if self.is_healthy() && now.duration_since(self.last_ping) > self.period {
            self.failures += 1;
        }
        let (checks, seconds) = (self.threshold, self.period.as_secs());
        (!self.is_healthy())
            .then(|| format!("the game sent no health ping for {checks} periods of {seconds} s"))
    }
}
