//! How long to wait after a failure.

use std::time::Duration;

/// Exponential, with jitter so that clients that failed together do not come back together.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub factor: f64,
    pub longest: Duration,
}

impl Backoff {
    /// The pause after `failures` in a row. `chance`, from 0 to 1, places it in the upper half of its step.
    pub fn pause(&self, failures: u32, chance: f64) -> Duration {
        let step = self.first.as_secs_f64() * self.factor.powf(failures.saturating_sub(1).into());
        let seconds = step.min(self.longest.as_secs_f64()) * (1.0 + chance) / 2.0;
        Duration::try_from_secs_f64(seconds).unwrap_or(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_keep_their_jitter_there() {
        let backoff =
            Backoff { first: Duration::from_secs(1), factor: 2.0, longest: Duration::from_secs(30) };
        let cases = [
            (0, 500, 1000),
            (1, 500, 1000),
            (3, 2000, 4000),
            (6, 15_000, 30_000),
            (u32::MAX, 15_000, 30_000),
        ];
        for (failures, least, most) in cases {
            let got = [0.0, 1.0].map(|chance| backoff.pause(failures, chance).as_millis());
            assert_eq!(got, [least, most], "{failures}");
        }
    }
}
