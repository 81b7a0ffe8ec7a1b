//! Whether an endpoint is fit for traffic, from what its monitor hears and how attempts on it end.

use std::time::Duration;

use tokio::time::Instant;

use crate::Timing;

/// Failed attempts in a row that set an endpoint aside, though it still shows signs of life.
const MAX_STRIKES: u32 = 3;
const FIRST_SUSPENSION: Duration = Duration::from_secs(5);
const LONGEST_SUSPENSION: Duration = Duration::from_secs(60);
/// The part of its traffic that an endpoint gets the moment it is back.
const FIRST_SHARE: f64 = 0.1;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("it is silent")]
    Silent,
    #[error("{0}")]
    Unreachable(String),
    #[error("it is starting, or its API server does not answer")]
    Stalled,
    #[error("it reports that it is not serving")]
    NotServing,
}

/// What one attempt shows of its endpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// It gave a sound answer. "Full" and "invalid" are sound.
    Works,
    Failed,
    /// The wait ended first.
    Unanswered,
}

pub(super) struct Health {
    timing: Timing,
    down: Option<(Trouble, Instant)>,
    strikes: u32,
    next_suspension: Duration,
    /// From when, and over how long, its share grows back. A start in the future is a suspension.
    ramp: Option<(Instant, Duration)>,
    waiting: usize,
    /// The last sound answer, or when attempts began to wait after it.
    progress_at: Instant,
}

impl Health {
    pub(super) fn new(timing: Timing, now: Instant) -> Self {
        Self {
            timing,
            down: None,
            strikes: 0,
            next_suspension: FIRST_SUSPENSION,
            ramp: None,
            waiting: 0,
            progress_at: now,
        }
    }

    pub(super) fn trouble(&self) -> Option<&Trouble> {
        self.down.as_ref().map(|(trouble, _)| trouble)
    }

    /// Why its share is 0, if it is.
    pub(super) fn outage(&self, now: Instant) -> Option<String> {
        match &self.down {
            Some((trouble, since)) => {
                let (length, clock) = (now - *since, jiff::Timestamp::now());
                let since = clock.checked_sub(length).unwrap_or(clock).strftime("%H:%M:%S UTC");
                let length = jiff::SignedDuration::from_secs(length.as_secs().try_into().unwrap_or(i64::MAX));
                Some(format!("it has been down since {since} ({length:#}): {trouble}"))
            }
            None => {
                (self.share(now) == 0.0).then(|| "it is set aside, since calls to it fail or hang".into())
            }
        }
    }

    /// The part of its usual traffic that it should get: 0 while it is down, and 1 when it is well.
    pub(super) fn share(&self, now: Instant) -> f64 {
        let is_hanging = self.waiting > 0 && now - self.progress_at >= 2 * self.timing.silence;
        match self.ramp {
            _ if self.down.is_some() || is_hanging => 0.0,
            Some((start, _)) if now < start => 0.0,
            Some((start, length)) if now - start < length => {
                (now - start).div_duration_f64(length).max(FIRST_SHARE)
            }
            _ => 1.0,
        }
    }

    pub(super) fn mark_down(&mut self, trouble: Trouble, now: Instant) {
        self.down = Some((trouble, self.down.take().map_or(now, |(_, since)| since)));
    }

    pub(super) fn mark_up(&mut self, now: Instant) {
        if let Some((_, since)) = self.down.take() {
            // A blip, such as a restart, should not send traffic abroad for longer than it lasted.
            self.ramp = Some((now, self.timing.recovery.min(now - since)));
            self.strikes = 0;
        }
    }

    pub(super) fn attempt_began(&mut self, now: Instant) {
        if self.waiting == 0 {
            self.progress_at = now;
        }
        self.waiting += 1;
    }

    /// Returns how long it is set aside for, if this attempt was the last straw.
    pub(super) fn attempt_ended(&mut self, evidence: Evidence, now: Instant) -> Option<Duration> {
        self.waiting -= 1;
        let is_suspended = self.ramp.is_some_and(|(start, _)| now < start);
        self.strikes += match evidence {
            Evidence::Works => {
                (self.strikes, self.progress_at, self.next_suspension) = (0, now, FIRST_SUSPENSION);
                self.ramp = self.ramp.map(|(start, length)| (start.min(now), length));
                return None;
            }
            _ if self.down.is_some() || is_suspended => return None,
            Evidence::Failed => 1,
            // While others get answers it is only slow, and a hasty caller proves nothing.
            Evidence::Unanswered if now - self.progress_at < self.timing.silence => return None,
            Evidence::Unanswered => MAX_STRIKES,
        };
        (self.strikes >= MAX_STRIKES).then(|| {
            let length = self.next_suspension;
            self.ramp = Some((now + length, self.timing.recovery));
            (self.strikes, self.next_suspension) = (0, LONGEST_SUSPENSION.min(2 * length));
            length
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Evidence::{Failed, Unanswered, Works};
    use super::*;

    enum Step {
        Down,
        Up,
        Begin,
        End(Evidence),
        Share(f64),
    }

    #[test]
    fn the_share_follows_what_was_seen() {
        use Step::*;
        let thrice = |at, evidence| (0..3).flat_map(move |_| [(at, Begin), (at, End(evidence))]);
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
                "each suspension is longer",
                thrice(0, Failed)
                    .chain([(5000, Share(0.1))])
                    .chain(thrice(6000, Failed))
                    .chain([(15_999, Share(0.0)), (16_000, Share(0.1))])
                    .collect(),
            ),
            (
                "an answer ends a suspension",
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
            for (millis, step) in steps {
                let now = start + Duration::from_millis(millis);
                match step {
                    Down => health.mark_down(Trouble::Silent, now),
                    Up => health.mark_up(now),
                    Begin => health.attempt_began(now),
                    End(evidence) => _ = health.attempt_ended(evidence, now),
                    Share(want) => assert_eq!(health.share(now), want, "{name}, at {millis} ms"),
                }
            }
        }
    }
}
