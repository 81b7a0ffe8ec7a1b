//! Whether an endpoint is fit for traffic, from what its monitor hears and how attempts on it end.

use std::time::Duration;

use tokio::time::Instant;

use crate::routing::DownReason;
use crate::settings::Timing;

/// Failed attempts in a row that eject an endpoint, though it still shows signs of life.
const MAX_CONSECUTIVE_FAILURES: u32 = 3;
const FIRST_EJECTION: Duration = Duration::from_secs(5);
const LONGEST_EJECTION: Duration = Duration::from_secs(60);
/// The part of its traffic that an endpoint gets the moment it is back.
const FIRST_SHARE: f64 = 0.1;

/// What one attempt shows of its endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HealthSignal {
    /// It gave a sound answer. "Full" and "invalid" are sound.
    Works,
    /// It shows nothing either way.
    Neutral,
    Failed,
    /// The wait ended first.
    Unanswered,
}

pub(super) struct Health {
    recovery: Duration,
    /// Follows the round trip.
    pub(super) silence: Duration,
    down: Option<(DownReason, Instant)>,
    consecutive_failures: u32,
    next_ejection: Duration,
    /// From when, and over how long, its share grows back. A start in the future is an ejection.
    slow_start: Option<(Instant, Duration)>,
    waiting: usize,
    /// The last sound answer, or when attempts began to wait after it.
    progress_at: Instant,
}

impl Health {
    pub(super) fn new(timing: Timing, now: Instant) -> Self {
        Self {
            recovery: timing.recovery,
            silence: timing.silence_at(None),
            down: None,
            consecutive_failures: 0,
            next_ejection: FIRST_EJECTION,
            slow_start: None,
            waiting: 0,
            progress_at: now,
        }
    }

    /// Why, and since when.
    pub(super) fn down(&self) -> Option<&(DownReason, Instant)> {
        self.down.as_ref()
    }

    /// The part of its usual traffic that it should get: 0 while it is down, and 1 when it is well.
    pub(super) fn share(&self, now: Instant) -> f64 {
        let is_hanging = self.waiting > 0 && now - self.progress_at >= 2 * self.silence;
        match self.slow_start {
            _ if self.down.is_some() || is_hanging => 0.0,
            Some((start, _)) if now < start => 0.0,
            Some((start, length)) if now - start < length => {
                (now - start).div_duration_f64(length).max(FIRST_SHARE)
            }
            _ => 1.0,
        }
    }

    pub(super) fn mark_down(&mut self, reason: DownReason, now: Instant) {
        self.down = Some((reason, self.down.take().map_or(now, |(_, since)| since)));
    }

    pub(super) fn mark_up(&mut self, now: Instant) {
        if let Some((_, since)) = self.down.take() {
            // A blip, such as a restart, should not send traffic abroad for longer than it lasted.
            self.slow_start = Some((now, self.recovery.min(now - since)));
            self.consecutive_failures = 0;
        }
    }

    pub(super) fn attempt_began(&mut self, now: Instant) {
        if self.waiting == 0 {
            self.progress_at = now;
        }
        self.waiting += 1;
    }

    /// Returns how long it is ejected for, if this attempt ejects it.
    pub(super) fn attempt_ended(&mut self, signal: HealthSignal, now: Instant) -> Option<Duration> {
        self.waiting -= 1;
        let is_ejected = self.slow_start.is_some_and(|(start, _)| now < start);
        self.consecutive_failures += match signal {
            HealthSignal::Works => {
                self.consecutive_failures = 0;
                self.progress_at = now;
                self.next_ejection = FIRST_EJECTION;
                self.slow_start = self.slow_start.map(|(start, length)| (start.min(now), length));
                return None;
            }
            HealthSignal::Neutral => return None,
            _ if self.down.is_some() || is_ejected => return None,
            HealthSignal::Failed => 1,
            // While others get answers it is only slow, and a hasty caller proves nothing.
            HealthSignal::Unanswered if now - self.progress_at < self.silence => return None,
            HealthSignal::Unanswered => MAX_CONSECUTIVE_FAILURES,
        };
        (self.consecutive_failures >= MAX_CONSECUTIVE_FAILURES).then(|| {
            let length = self.next_ejection;
            self.slow_start = Some((now + length, self.recovery));
            self.consecutive_failures = 0;
            self.next_ejection = LONGEST_EJECTION.min(2 * length);
            length
        })
    }
}

#[cfg(test)]
mod tests {
    use super::HealthSignal::{Failed, Unanswered, Works};
    use super::*;

    enum Step {
        Down,
        Up,
        Begin,
        End(HealthSignal),
        Share(f64),
    }

    #[test]
    fn the_share_follows_what_was_seen() {
        use Step::*;
        let thrice = |at, signal| (0..3).flat_map(move |_| [(at, Begin), (at, End(signal))]);
        let cases: Vec<(&str, Vec<(u64, Step)>)> = vec![
            ("unknown is well", vec![(0, Share(1.0))]),
            (
                "recovery is gradual",
                vec![
                    (0, Down),
                    (1, Share(0.0)),
                    (9000, Down),
                    (10_000, Up),
                    (10_000, Share(0.1)),
                    (12_500, Share(0.5)),
                    (15_000, Share(1.0)),
                ],
            ),
            ("a blip is soon forgotten", vec![(0, Down), (200, Up), (400, Share(1.0))]),
            (
                "slow is not dead",
                vec![
                    (0, Begin),
                    (0, Begin),
                    (0, Begin),
                    (1500, End(Works)),
                    (3000, End(Works)),
                    (3500, End(Unanswered)),
                    (3500, Share(1.0)),
                ],
            ),
            ("busy is not broken", thrice(0, HealthSignal::Neutral).chain([(0, Share(1.0))]).collect()),
            ("hasty callers prove nothing", thrice(0, Unanswered).chain([(0, Share(1.0))]).collect()),
            (
                "alive, but no attempt is answered",
                vec![
                    (0, Begin),
                    (1900, Share(1.0)),
                    (2000, Share(0.0)),
                    (5000, End(Unanswered)),
                    (9999, Share(0.0)),
                    (15_000, Share(1.0)),
                ],
            ),
            (
                "each ejection is longer",
                thrice(0, Failed)
                    .chain([(5000, Share(0.1))])
                    .chain(thrice(6000, Failed))
                    .chain([(15_999, Share(0.0)), (16_000, Share(0.1))])
                    .collect(),
            ),
            (
                "an answer ends a ejection",
                thrice(0, Failed).chain(thrice(1, Works)).chain([(1, Share(0.1))]).collect(),
            ),
            (
                "an outage is not punished twice",
                vec![(0, Begin), (1000, Down), (1000, End(Unanswered)), (1100, Up), (1200, Share(1.0))],
            ),
        ];
        for (name, steps) in cases {
            let start = Instant::now();
            let mut health = Health::new(Timing::default(), start);
            health.silence = Timing::default().silence;
            for (millis, step) in steps {
                let now = start + Duration::from_millis(millis);
                match step {
                    Down => health.mark_down(DownReason::Silent, now),
                    Up => health.mark_up(now),
                    Begin => health.attempt_began(now),
                    End(signal) => _ = health.attempt_ended(signal, now),
                    Share(want) => assert_eq!(health.share(now), want, "{name}, at {millis} ms"),
                }
            }
        }
    }
}
