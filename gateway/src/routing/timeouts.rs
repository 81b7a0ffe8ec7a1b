//! How long to wait for one attempt, given its endpoint and what else there is.

use std::time::Duration;

use super::view::{EndpointProblem, EndpointSnapshot};
use crate::settings::{Timing, distance_allowance};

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

/// What one attempt gets while others may follow. Half leaves a hasty caller time to fail over, but silence is given
/// its chance to be noticed first.
pub(super) fn shared_time(timing: &Timing, left: Duration) -> Duration {
    (left / 2).max(timing.silence + QUICK_CONNECT).min(timing.attempt).min(left)
}

pub(super) fn timeouts(
    timing: &Timing,
    left: Duration,
    endpoint: &EndpointSnapshot,
    fallback: Fallback,
    heard_full: bool,
) -> AttemptTimeouts {
    let allowance = endpoint.round_trip.map(distance_allowance).unwrap_or_default();
    let silence = timing.silence + allowance;
    let is_unlikely = !endpoint.is_up() && (heard_full || fallback == Fallback::Healthy);
    // A blip is worth waiting out when there is nothing else. An outage is not.
    let is_out = matches!(endpoint.problem, Some(EndpointProblem::Down { length, .. }) if length > silence);
    let part = shared_time(timing, left);
    let total = match fallback {
        Fallback::Healthy if is_unlikely => part.min(silence),
        _ if is_out => part.min(2 * silence),
        Fallback::None if !is_unlikely => left,
        _ => part,
    };
    let connect = match fallback {
        _ if is_unlikely || is_out => QUICK_CONNECT + allowance,
        Fallback::Healthy => silence,
        _ if endpoint.is_up() => total,
        _ => timing.silence_at(endpoint.round_trip),
    };
    AttemptTimeouts { connect: connect.min(total), total, ends_when_down: fallback == Fallback::Healthy }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::view::{DownReason, Protocol};

    fn endpoint(round_trip_ms: u64, down_ms: Option<u64>) -> EndpointSnapshot {
        let down = |millis| EndpointProblem::Down {
            reason: DownReason::Silent,
            since: Default::default(),
            length: Duration::from_millis(millis),
        };
        EndpointSnapshot {
            traffic_share: down_ms.is_none().into(),
            protocol: Protocol::Agent,
            silence: Duration::ZERO,
            round_trip: Some(Duration::from_millis(round_trip_ms)),
            problem: down_ms.map(down),
        }
    }

    #[test]
    fn timeouts_follow_the_endpoint_and_what_else_there_is() {
        use Fallback::{Healthy, Poor};
        let (up, far) = (&endpoint(0, None), &endpoint(300, None));
        let (blip, out, far_out) =
            (&endpoint(0, Some(100)), &endpoint(0, Some(9000)), &endpoint(300, Some(9000)));
        let ejected = &EndpointSnapshot { problem: Some(EndpointProblem::Ejected), ..out.clone() };
        let cases = [
            ("others are up", 10_000, up, Healthy, false, (1000, 5000, true)),
            ("a dial across an ocean takes longer", 10_000, far, Healthy, false, (2200, 5000, true)),
            ("a short deadline is shared", 4000, up, Healthy, false, (1000, 2000, true)),
            ("but not below the silence timeout", 1000, up, Healthy, false, (1000, 1000, true)),
            ("only down ones follow", 10_000, up, Poor, false, (5000, 5000, false)),
            ("the last gets all the time", 10_000, up, Fallback::None, true, (10_000, 10_000, false)),
            ("all have just gone down", 10_000, blip, Poor, false, (1000, 5000, false)),
            ("and this is the last", 9000, blip, Fallback::None, false, (1000, 9000, false)),
            ("an outage fails a call soon", 9000, out, Fallback::None, false, (250, 2000, false)),
            ("a far one less soon", 10_000, far_out, Fallback::None, false, (1450, 4400, false)),
            (
                "one that only answers slowly is waited for",
                9000,
                ejected,
                Fallback::None,
                false,
                (1000, 9000, false),
            ),
            (
                "a dark cluster does not hold up \"full\"",
                10_000,
                blip,
                Fallback::None,
                true,
                (250, 5000, false),
            ),
            ("a key's cluster is down", 10_000, blip, Healthy, false, (250, 1000, true)),
        ];
        for (name, left, endpoint, fallback, heard_full, want) in cases {
            let got =
                timeouts(&Timing::default(), Duration::from_millis(left), endpoint, fallback, heard_full);
            assert_eq!((got.connect.as_millis(), got.total.as_millis(), got.ends_when_down), want, "{name}");
        }
    }
}
