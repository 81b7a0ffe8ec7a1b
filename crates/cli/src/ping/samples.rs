//! The round trips to one address.

use std::time::Duration;

/// Between pings to one address. Agones answers 20 a second.
pub(super) const INTERVAL: Duration = Duration::from_millis(55);
/// For a name's lookup, and for TCP and TLS.
pub(super) const SET_UP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub(super) struct Sampling {
    pub(super) count: usize,
    /// For each reply.
    pub(super) timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Samples {
    /// Of an even number, the lower one: noise only ever adds time.
    pub(super) median: Duration,
    pub(super) sent: usize,
    pub(super) received: usize,
}

impl Samples {
    /// `None` without any reply.
    pub(super) fn of(mut times: Vec<Duration>, sent: usize) -> Option<Self> {
        times.sort();
        Some(Self { median: times[times.len().checked_sub(1)? / 2], sent, received: times.len() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_reply_does_not_count() {
        for (millis, want) in [(&[][..], None), (&[900, 20], Some(20)), (&[22, 900, 20], Some(22))] {
            let samples = Samples::of(millis.iter().copied().map(Duration::from_millis).collect(), 5);
            assert_eq!(samples.map(|it| it.median.as_millis()), want);
        }
    }
}
