//! How an attempt ended, and what a caller is told when none allocated.

use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_proto::peer::PeerError;
use tonic::Code;

use crate::config::FullCode;
use crate::upstream::endpoint::HealthSignal;

/// The most of one cluster's message that is passed on.
const MAX_REASON_CHARS: usize = 300;
/// The most clusters that a message names as not tried.
const MAX_UNASKED: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AttemptOutcome {
    Allocated,
    Full,
    /// It answered, and allocated nothing.
    Refused,
    NotSent,
    /// It may have allocated a server.
    Unknown,
}

impl AttemptOutcome {
    pub(crate) const ALL: [Self; 5] =
        [Self::Allocated, Self::Full, Self::Refused, Self::NotSent, Self::Unknown];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allocated => "allocated",
            Self::Full => "full",
            Self::Refused => "refused",
            Self::NotSent => "not_sent",
            Self::Unknown => "unknown",
        }
    }
}

/// An attempt that gave no server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct AttemptError {
    pub(crate) ending: AttemptOutcome,
    pub(crate) failure: Failure,
}

impl AttemptError {
    pub(crate) fn new(ending: AttemptOutcome, kind: FailureKind, message: &str) -> Self {
        Self {
            ending,
            failure: Failure::new(kind, message.chars().take(MAX_REASON_CHARS).collect::<String>()),
        }
    }

    /// What a request can bring about by itself never counts against a cluster.
    pub(crate) fn signal(&self) -> HealthSignal {
        match self.failure.kind {
            FailureKind::Full
            | FailureKind::Invalid
            | FailureKind::Contention
            | FailureKind::WriteRefused => HealthSignal::Works,
            FailureKind::TimedOut => HealthSignal::Unanswered,
            FailureKind::Unavailable | FailureKind::Overloaded | FailureKind::NoPolicy => {
                HealthSignal::Failed
            }
        }
    }

    fn full() -> Self {
        Self::new(AttemptOutcome::Full, FailureKind::Full, "no server matches")
    }
}

pub(crate) fn classify(
    answer: Result<Allocation, PeerError>,
    full: FullCode,
) -> Result<Allocation, AttemptError> {
    use FailureKind::{Contention, Full, Invalid, TimedOut, Unavailable};
    let (code, reason, message) = match answer {
        // Agones answers so when it is set to report "full" as HTTP 200.
        Ok(allocation) if allocation.name.is_empty() => return Err(AttemptError::full()),
        Ok(allocation) => return Ok(allocation),
        Err(PeerError::NotSent(message)) => {
            return Err(AttemptError::new(AttemptOutcome::NotSent, Unavailable, &message));
        }
        Err(PeerError::Broken(message)) => {
            return Err(AttemptError::new(AttemptOutcome::Unknown, Unavailable, &message));
        }
        Err(PeerError::Answered { code, reason, message }) => (code, reason, message),
    };
    let (ending, kind) = match (reason, code) {
        (Some(Full), _) | (None, Code::ResourceExhausted) => return Err(AttemptError::full()),
        (None, code) if code == full.0 => return Err(AttemptError::full()),
        (Some(TimedOut), _) | (None, Code::DeadlineExceeded) => (AttemptOutcome::Unknown, TimedOut),
        (Some(kind), _) => (AttemptOutcome::Refused, kind),
        (None, Code::InvalidArgument) => (AttemptOutcome::Refused, Invalid),
        (None, Code::Aborted) => (AttemptOutcome::Refused, Contention),
        (None, Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented) => {
            (AttemptOutcome::Refused, Unavailable)
        }
        // Agones reports a write that timed out as UNKNOWN, and a proxy may have lost the reply.
        (None, _) => (AttemptOutcome::Unknown, Unavailable),
    };
    Err(AttemptError::new(ending, kind, &message))
}

/// Why a call makes no further attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    NoneLeft,
    OutOfTime,
    OutOfRetries,
}

/// Goes by the set of errors, never by their order, so the status does not depend on the draw.
/// It is never "full" while a cluster is `unasked`.
pub(crate) fn sum_up(errors: &[(&str, AttemptError)], stop: Stop, unasked: &[&str]) -> Failure {
    use FailureKind::{Contention, Full, Overloaded, TimedOut, Unavailable, WriteRefused};
    let happened = |kind| {
        errors.iter().any(|(_, error)| error.failure.kind == kind)
            || (kind == TimedOut && stop == Stop::OutOfTime)
    };
    let mut kinds = [Full, Contention, WriteRefused, Overloaded, TimedOut].into_iter();
    let kind = kinds.find(|kind| happened(*kind) && (*kind != Full || unasked.is_empty()));
    let headline = match kind {
        Some(Full) => Failure::full().message,
        Some(TimedOut) => "no cluster answered in time".into(),
        _ => "no cluster could serve the request".into(),
    };
    let mut reasons: Vec<_> =
        errors.iter().map(|(cluster, error)| format!("{cluster}: {}", error.failure)).collect();
    let why = if stop == Stop::OutOfRetries { "the retry budget is spent" } else { "time ran out" };
    reasons
        .extend(unasked.iter().take(MAX_UNASKED).map(|cluster| format!("{cluster}: not tried, since {why}")));
    reasons.sort();
    reasons.dedup();
    let details = if reasons.is_empty() { String::new() } else { format!(" ({})", reasons.join("; ")) };
    Failure::new(kind.unwrap_or(Unavailable), headline + &details)
}

#[cfg(test)]
mod tests {
    use FailureKind::*;

    use super::*;

    #[test]
    fn only_a_sure_refusal_counts_as_one() {
        let answered = |code, reason| Err(PeerError::Answered { code, reason, message: String::new() });
        let (usual, custom) = (FullCode::default(), FullCode(Code::Unavailable));
        let cases = [
            (Ok(Allocation::default()), usual, AttemptOutcome::Full, Full),
            (answered(Code::ResourceExhausted, None), custom, AttemptOutcome::Full, Full),
            (answered(Code::Unavailable, None), custom, AttemptOutcome::Full, Full),
            (answered(Code::Unavailable, None), usual, AttemptOutcome::Unknown, Unavailable),
            (answered(Code::Unavailable, Some(Overloaded)), custom, AttemptOutcome::Refused, Overloaded),
            (answered(Code::DeadlineExceeded, Some(TimedOut)), usual, AttemptOutcome::Unknown, TimedOut),
            (answered(Code::Unknown, None), usual, AttemptOutcome::Unknown, Unavailable),
            (answered(Code::InvalidArgument, None), usual, AttemptOutcome::Refused, Invalid),
            (answered(Code::Aborted, None), usual, AttemptOutcome::Refused, Contention),
            (Err(PeerError::Broken(String::new())), custom, AttemptOutcome::Unknown, Unavailable),
            (Err(PeerError::NotSent(String::new())), custom, AttemptOutcome::NotSent, Unavailable),
        ];
        for (answer, full, ending, kind) in cases {
            let error = classify(answer.clone(), full).unwrap_err();
            assert_eq!((error.ending, error.failure.kind), (ending, kind), "{answer:?}");
        }
    }

    #[test]
    fn a_call_that_left_a_cluster_unasked_is_not_told_full() {
        for (stop, want, why) in
            [(Stop::OutOfRetries, Unavailable, "retry budget"), (Stop::OutOfTime, TimedOut, "time ran out")]
        {
            let failure = sum_up(&[("a", AttemptError::full())], stop, &["b"]);
            assert_eq!(failure.kind, want);
            assert!(failure.message.contains("b: not tried") && failure.message.contains(why), "{failure}");
        }
    }

    #[test]
    fn the_final_status_is_the_same_in_either_order() {
        let cases = [
            (Unavailable, Full, false, Full),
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
