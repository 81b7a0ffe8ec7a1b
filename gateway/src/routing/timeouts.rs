//! How long to wait for one attempt, given what else there is.

use std::time::Duration;

use super::reason::Readiness;
use crate::settings::Timing;

/// Long enough to find that an endpoint is back, and short enough not to hold up an answer for one that is not.
const QUICK_CONNECT: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AttemptTimeouts {
    pub(crate) connect: Duration,
    /// The connection included.
    pub(crate) total: Duration,
    /// Whether to leave as soon as the endpoint is found silent or stalled.
    pub(crate) ends_when_down: bool,
}

/// What the call can still turn to after an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fallback {
    Healthy,
    /// Only endpoints that are down.
    Poor,
    None,
}

pub(super) fn timeouts(
    timing: &Timing,
    left: Duration,
    readiness: Readiness,
    fallback: Fallback,
    heard_full: bool,
) -> AttemptTimeouts {
    let is_unlikely = readiness == Readiness::Down && (heard_full || fallback == Fallback::Healthy);
    // Half leaves a hasty caller time to fail over, but silence is given its chance to be noticed first.
    let part = (left / 2).max(timing.silence + QUICK_CONNECT).min(timing.attempt).min(left);
    let total = match fallback {
        Fallback::None if !is_unlikely => left,
        Fallback::Healthy if is_unlikely => part.min(timing.silence),
        _ => part,
    };
    let connect = match (readiness, fallback) {
        _ if is_unlikely => QUICK_CONNECT,
        (Readiness::Down, Fallback::Poor) => timing.silence,
        _ => total,
    };
    AttemptTimeouts { connect, total, ends_when_down: fallback == Fallback::Healthy }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeouts_follow_what_else_there_is() {
        use Readiness::{Down, Ready};
        let cases = [
            ("others are up", 10_000, Ready, Fallback::Healthy, false, (5000, 5000, true)),
            ("a short deadline is shared", 4000, Ready, Fallback::Healthy, false, (2000, 2000, true)),
            ("but not below the silence timeout", 1000, Ready, Fallback::Healthy, false, (1000, 1000, true)),
            ("only down ones follow", 10_000, Ready, Fallback::Poor, false, (5000, 5000, false)),
            ("the last gets all the time", 10_000, Ready, Fallback::None, true, (10_000, 10_000, false)),
            ("all are down", 10_000, Down, Fallback::Poor, false, (1000, 5000, false)),
            ("all are down, and this is the last", 9000, Down, Fallback::None, false, (9000, 9000, false)),
            (
                "a dark cluster does not hold up \"full\"",
                10_000,
                Down,
                Fallback::None,
                true,
                (250, 5000, false),
            ),
            ("a key's cluster is down", 10_000, Down, Fallback::Healthy, false, (250, 1000, true)),
        ];
        for (name, left, readiness, fallback, heard_full, want) in cases {
            let got =
                timeouts(&Timing::default(), Duration::from_millis(left), readiness, fallback, heard_full);
            assert_eq!((got.connect.as_millis(), got.total.as_millis(), got.ends_when_down), want, "{name}");
        }
    }
}
