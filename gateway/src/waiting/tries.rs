//! The tries of a call that may wait, and which of them end it.

use std::time::Duration;

use muster_model::allocation::FailureKind;
use muster_proto::allocation::WaitTimes;

use crate::routing::Reach;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Try {
    /// Before it joins a queue.
    First,
    /// Its queue has woken it.
    Turn,
    /// Its time is up.
    Last,
}

impl Try {
    /// The last try asks every cluster, since reports alone never say "full".
    pub(crate) fn reach(self) -> Reach {
        if self == Self::Turn { Reach::Likely } else { Reach::All }
    }

    /// A request that is lost must not use up the wait, or hold up its queue for long.
    pub(crate) fn length(self, times: WaitTimes, attempt_timeout: Duration) -> Duration {
        if self == Self::Turn { times.per_try.min(attempt_timeout) } else { times.per_try }
    }

    pub(crate) fn ends_call(self, failure: Option<FailureKind>, has_time_left: bool) -> bool {
        match (self, failure) {
            (Self::First, Some(FailureKind::Full | FailureKind::TimedOut)) => !has_time_left,
            // A refusal of this very request would repeat, and hold up its queue.
            (Self::Turn, Some(kind)) => matches!(kind, FailureKind::Invalid | FailureKind::WriteRefused),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use FailureKind::*;

    use super::*;

    #[test]
    fn a_call_goes_on_only_after_what_a_wait_can_mend() {
        let cases: [(_, _, &[_]); 4] = [
            (Try::First, true, &[Full, TimedOut]),
            (Try::First, false, &[]),
            (
                Try::Turn,
                true,
                &[Full, Contention, NoPolicy, Overloaded, Unavailable, TimedOut, Denied, RateLimited],
            ),
            (Try::Last, false, &[]),
        ];
        for (this_try, has_time_left, want) in cases {
            let goes_on = |kind: &FailureKind| !this_try.ends_call(Some(*kind), has_time_left);
            assert_eq!(Vec::from_iter(FailureKind::ALL.into_iter().filter(goes_on)), want, "{this_try:?}");
            assert!(this_try.ends_call(None, has_time_left));
        }
    }
}
