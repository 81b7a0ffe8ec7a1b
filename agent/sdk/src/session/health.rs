//! Whether the game's pings come often enough.

use std::time::Duration;

use muster_model::resources::{HealthTiming, State};
use tokio::time::Instant;

/// A check that runs this late shows that the sidecar itself stood still, and may not have read the pings.
const STALL: Duration = Duration::from_millis(500);

pub(super) struct HealthCheck {
    pub(super) period: Duration,
    threshold: i32,
    last_ping: Instant,
    failures: i32,
    /// The game's health stream broke with an earlier sidecar, and some clients never open another.
    has_lost_stream: bool,
}

impl HealthCheck {
    /// The start counts as a ping. `state` is the server's at the start.
    pub(super) fn new(timing: HealthTiming, state: Option<State>, now: Instant) -> Self {
        let period = Duration::from_secs(timing.period_seconds.unsigned_abs().into());
        // Only a game leads to these states, and it starts after its first sidecar.
        let has_lost_stream =
            matches!(state, Some(State::RequestReady | State::Ready | State::Reserved | State::Allocated));
        Self { period, threshold: timing.failure_threshold, last_ping: now, failures: 0, has_lost_stream }
    }

    /// Once unhealthy, a game stays so.
    pub(super) fn is_healthy(&self) -> bool {
        self.failures < self.threshold
    }

    pub(super) fn ping(&mut self, now: Instant) {
        if self.is_healthy() {
            (self.last_ping, self.failures, self.has_lost_stream) = (now, 0, false);
        }
    }

    /// For when pings could not be received. Earlier failures still count.
    pub(super) fn restart_period(&mut self, now: Instant) {
        self.last_ping = now;
    }

    /// Runs the check that was `due`. Gives the reason, if the game is unhealthy.
    pub(super) fn check(&mut self, state: Option<State>, due: Instant, now: Instant) -> Option<String> {
        let is_in_use = matches!(state, Some(State::Reserved | State::Allocated));
        if now.duration_since(due) > STALL || self.has_lost_stream && is_in_use {
            self.restart_period(now);
        }
        if self.is_healthy() && now.duration_since(self.last_ping) > self.period {
            self.failures += 1;
        }
        let seconds = self.period.as_secs();
        (!self.is_healthy())
            .then(|| format!("the game sent no health ping for {} periods of {seconds} s", self.threshold))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_counts_only_if_a_ping_could_have_been_heard() {
        use State::*;
        for (first, current, has_pinged, late_ms, is_healthy) in [
            (Scheduled, Allocated, false, 0, false),
            (Scheduled, Allocated, true, 100, false),
            (Scheduled, Allocated, true, 60_000, true),
            (Allocated, Allocated, false, 0, true),
            (Ready, Reserved, false, 0, true),
            (Allocated, Allocated, true, 0, false),
            (Allocated, Ready, false, 0, false),
        ] {
            let timing = HealthTiming { period_seconds: 5, failure_threshold: 1, initial_delay_seconds: 0 };
            let start = Instant::now();
            let mut health = HealthCheck::new(timing, Some(first), start);
            if has_pinged {
                health.ping(start);
            }
            let due = start + Duration::from_secs(6);
            let reason = health.check(Some(current), due, due + Duration::from_millis(late_ms));
            assert_eq!(reason.is_none(), is_healthy, "{first:?} {current:?} {has_pinged} {late_ms}");
        }
    }
}
