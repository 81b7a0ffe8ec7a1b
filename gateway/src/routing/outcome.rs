//! How an attempt ends, and how a call ends that got no server.

use std::sync::Arc;

use muster_model::allocation::{Failure, FailureKind};
use muster_proto::allocation::Millis;

/// The most of one cluster's message that is passed on.
const MAX_MESSAGE_CHARS: usize = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AttemptOutcome {
    Allocated,
    Full,
    /// It answered, and allocated nothing.
    Refused,
    NotSent,
    /// It may have allocated a server.
    Unknown,
    /// It has no time for the write. That takes nothing, and is no sign of bad health.
    Busy,
}

/// An attempt that gave no server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct AttemptError {
    pub(crate) outcome: AttemptOutcome,
    pub(crate) failure: Failure,
}

impl AttemptError {
    pub(crate) fn new(outcome: AttemptOutcome, kind: FailureKind, message: &str) -> Self {
        Self {
            outcome,
            failure: Failure::new(kind, String::from_iter(message.chars().take(MAX_MESSAGE_CHARS))),
        }
    }
}

/// Why a call makes no further attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    NoneLeft,
    OutOfTime,
    OutOfRetries,
    /// A cluster is busy, and the rest are busy too, are down, or have reported no matching server.
    Busy,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum CallError {
    NoPolicyInNamespace(String),
    NoPolicySelected,
    NoPolicyHasRequiredLabels,
    /// The problem of the first broken policy that is selected.
    NoUsablePolicy(Arc<str>),
    AllZeroWeight,
    AllDrainedOrZeroWeight,
    LocalClusterDrained,
    AllTooFar(Millis),
    KeyHeldOutsideRequirement,
    /// One cluster's answer, which no other could better.
    Final(Failure),
    Exhausted {
        errors: Vec<(Arc<str>, AttemptError)>,
        stop: Stop,
        unasked: Vec<Arc<str>>,
    },
}

impl CallError {
    /// Goes by the set of errors, never by their order, so the status does not depend on the draw.
    /// It is never "full" while a cluster is unasked or busy.
    pub(crate) fn kind(&self) -> FailureKind {
        use FailureKind::*;
        match self {
            Self::NoPolicyInNamespace(_)
            | Self::NoPolicySelected
            | Self::NoPolicyHasRequiredLabels
            | Self::NoUsablePolicy(_) => NoPolicy,
            Self::AllZeroWeight
            | Self::AllDrainedOrZeroWeight
            | Self::LocalClusterDrained
            | Self::AllTooFar(_) => Full,
            Self::KeyHeldOutsideRequirement => Invalid,
            Self::Final(failure) => failure.kind,
            Self::Exhausted { errors, stop, unasked } => {
                let applies = |kind: &FailureKind| match kind {
                    Full if !unasked.is_empty() => false,
                    // It may be valid where nobody answered, and callers do not retry what is invalid.
                    Invalid => !errors.is_empty() && errors.iter().all(|(_, it)| it.failure.kind == Invalid),
                    TimedOut if *stop == Stop::OutOfTime => true,
                    _ => errors.iter().any(|(_, error)| error.failure.kind == *kind),
                };
                [Overloaded, Full, Contention, WriteRefused, TimedOut, Invalid]
                    .into_iter()
                    .find(applies)
                    .unwrap_or(Unavailable)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use FailureKind::*;

    use super::*;

    fn sum_up(errors: &[(&str, AttemptError)], stop: Stop, unasked: &[&str]) -> Failure {
        let errors = errors.iter().map(|(cluster, error)| ((*cluster).into(), error.clone())).collect();
        CallError::Exhausted { errors, stop, unasked: unasked.iter().map(|it| (*it).into()).collect() }.into()
    }

    #[test]
    fn a_call_that_left_a_cluster_unasked_is_not_told_full() {
        for (stop, want, why) in
            [(Stop::OutOfRetries, Unavailable, "retry budget"), (Stop::OutOfTime, TimedOut, "time ran out")]
        {
            let failure = sum_up(&[("a", AttemptError::new(AttemptOutcome::Full, Full, ""))], stop, &["b"]);
            assert_eq!(failure.kind, want);
            assert!(failure.message.contains("b: not tried") && failure.message.contains(why), "{failure}");
        }
    }

    #[test]
    fn the_final_status_is_the_same_in_either_order() {
        let cases = [
            (Unavailable, Full, false, Full),
            (Overloaded, Full, false, Overloaded),
            (TimedOut, Full, true, Full),
            (Unavailable, Unavailable, false, Unavailable),
            (Unavailable, Unavailable, true, TimedOut),
            (Unavailable, TimedOut, false, TimedOut),
            (Unavailable, Contention, false, Contention),
        ];
        for (a, b, out_of_time, want) in cases {
            let [a, b] = [("a", a), ("b", b)]
                .map(|(name, kind)| (name, AttemptError::new(AttemptOutcome::Refused, kind, "why")));
            let stop = if out_of_time { Stop::OutOfTime } else { Stop::NoneLeft };
            let failure = sum_up(&[a.clone(), b.clone()], stop, &[]);
            assert_eq!(failure, sum_up(&[b, a], stop, &[]));
            assert_eq!(failure.kind, want);
            assert!(failure.message.ends_with("(a: why; b: why)"), "{failure}");
        }
    }
}
