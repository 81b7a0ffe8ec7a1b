//! `muster-max-latency`: the farthest that a call may go, and how that widens while it waits.

use std::time::Duration;

use muster_model::validation::quoted;

use super::latency::Millis;
use super::wait::parse_wait;

const MAX_STEPS: usize = 8;

/// Written `50ms for 10s, 100ms`. Never empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct LatencyCap(Vec<Step>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Step {
    limit: Millis,
    /// From the call's arrival.
    ends: Option<Duration>,
}

impl LatencyCap {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut steps = Vec::<Step>::new();
        for written in text.to_ascii_lowercase().split(',') {
            let (limit, length) = written.split_once("for").map_or((written, None), |(a, b)| (a, Some(b)));
            let limit =
                Millis::parse(limit).or_else(|| Some(humantime::parse_duration(limit.trim()).ok()?.into()));
            let limit = limit.ok_or_else(|| {
                format!(
                    "expected a latency such as 50ms, or \"50ms for 10s, 100ms\", not {}",
                    quoted(written.trim())
                )
            })?;
            let begins = match steps.last() {
                None => Duration::ZERO,
                // A proxy may repeat a header.
                Some(Step { limit: last, ends: None }) if *last == limit && length.is_none() => continue,
                Some(Step { ends: None, .. }) => {
                    return Err("each step but the last needs \"for TIME\"".into());
                }
                Some(last) if last.limit > limit => {
                    return Err("a step must not be narrower than the last".into());
                }
                Some(_) if steps.len() == MAX_STEPS => {
                    return Err(format!("has more than {MAX_STEPS} steps"));
                }
                Some(Step { ends: Some(ends), .. }) => *ends,
            };
            steps.push(Step { limit, ends: length.map(parse_wait).transpose()?.map(|it| begins + it) });
        }
        Ok(Self(steps))
    }

    pub(super) fn limit(&self) -> Millis {
        self.0[0].limit
    }

    /// From the call's arrival.
    pub(super) fn widens_at(&self) -> Option<Duration> {
        self.0[0].ends
    }

    /// What is left of it after `waited`. Nothing is, once a last step with a time has ended.
    pub(super) fn after(&self, waited: Duration) -> Option<Self> {
        let current = self.0.iter().position(|step| step.ends.is_none_or(|ends| waited < ends))?;
        Some(Self(self.0[current..].into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_widens_step_by_step() {
        let cases = [
            ("50", [50, 50, 50, 50]),
            ("50ms, 50 MS", [50, 50, 50, 50]),
            ("0.1s", [100, 100, 100, 100]),
            ("50ms for 10s, 100ms", [50, 50, 100, 100]),
            (" 50ms FOR 10S,80ms for 5s , 200ms", [50, 50, 80, 200]),
            ("50ms for 15s", [50, 50, 50, 0]),
        ];
        for (text, want) in cases {
            let cap = LatencyCap::parse(text).unwrap();
            let limit = |seconds| cap.after(Duration::from_secs(seconds)).map_or(0, |it| it.limit().0);
            assert_eq!([0, 9, 10, 15].map(limit), want, "{text}");
        }
    }

    #[test]
    fn a_cap_that_cannot_be_read_is_refused_with_its_cause() {
        let cases = [
            ("near", "expected a latency"),
            ("50ms for 1s,", "expected a latency"),
            ("50ms for 10", "with its unit"),
            ("50ms for 6m", "5m"),
            ("50ms, 100ms", "for TIME"),
            ("100ms for 1s, 50ms", "narrower"),
            (&("50ms for 1s,".repeat(MAX_STEPS) + "60ms"), "more than 8"),
        ];
        for (text, want) in cases {
            assert!(LatencyCap::parse(text).unwrap_err().contains(want), "{text}");
        }
    }
}
