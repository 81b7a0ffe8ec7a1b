//! Routing's reasons and errors, as callers and operators read them.

use std::fmt::{Display, Formatter, Result, from_fn};

use muster_model::allocation::{Failure, FailureKind};
use muster_model::split::Build;
use muster_model::validation::quoted;

use super::decision_log::LogEntry;
use super::outcome::{CallError, Stop};
use super::reason::{Exclusion, Latency, Reason};
use super::view::{DownReason, EndpointProblem};

/// The most clusters that a message names as not tried.
const MAX_UNASKED: usize = 8;
const NOT_MEASURED: &str = "not every player has measured its region";

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        use CallError::*;
        let kind = error.kind();
        let full = Self::full().message;
        let message = match error {
            NoPolicyInNamespace(name) => {
                format!("namespace {} has no GameServerAllocationPolicy", quoted(&name))
            }
            NoPolicySelected => "no GameServerAllocationPolicy matches the policySelector".into(),
            NoPolicyHasRequiredLabels => "no selected GameServerAllocationPolicy has the required labels; \
                a choice of values is written LABEL in (a,b)"
                .into(),
            NoUsablePolicy(problem) => format!("no usable policy: {problem}"),
            AllZeroWeight => format!("{full}: every selected policy has weight 0"),
            AllDrainedOrZeroWeight => format!("{full}: every selected policy is drained or has weight 0"),
            LocalClusterDrained => format!("{full}: the local cluster is drained"),
            AllTooFar(cap) => format!(
                "{full}: no open region that the players have measured is within the {cap} of muster-max-latency"
            ),
            KeyHeldOutsideRequirement => {
                "this idempotency-key already has a server, outside where the request must go".into()
            }
            Final(failure) => failure.message,
            Exhausted { errors, stop, unasked } => {
                let headline = match kind {
                    FailureKind::Full => &full,
                    FailureKind::TimedOut => "no cluster answered in time",
                    _ => "no cluster could serve the request",
                };
                let why = match stop {
                    Stop::OutOfRetries => "it is down and the retry budget is spent",
                    Stop::Busy => "it is busy, down or has no matching server",
                    Stop::OutOfTime | Stop::NoneLeft => "time ran out",
                };
                let asked = errors.iter().map(|(cluster, error)| format!("{cluster}: {}", error.failure));
                let unasked =
                    unasked.iter().take(MAX_UNASKED).map(|it| format!("{it}: not tried, since {why}"));
                let mut details = Vec::from_iter(asked.chain(unasked));
                details.sort();
                details.dedup();
                if details.is_empty() {
                    headline.into()
                } else {
                    format!("{headline} ({})", details.join("; "))
                }
            }
        };
        Self::new(kind, message)
    }
}

impl LogEntry {
    /// `server` is the one that the call got.
    pub(crate) fn words(&self, server: Option<&str>) -> impl Display {
        from_fn(move |f| self.write(server, f))
    }

    fn write(&self, server: Option<&str>, f: &mut Formatter<'_>) -> Result {
        match &self.also {
            Some(problem) => write!(f, "{problem}; also, {}", self.reason)?,
            None => self.reason.fmt(f)?,
        }
        if let (Reason::Allocated, Some(server)) = (&self.reason, server) {
            write!(f, " {server}")?;
        }
        let is_tie = matches!(self.reason, Reason::LowerPriority { .. } | Reason::LostDraw { .. });
        match self.latency {
            Latency::NotGiven => {}
            Latency::NotMeasured => write!(f, "; {NOT_MEASURED}")?,
            Latency::Worst(own) if is_tie => write!(f, "; its worst player's {own} counts as equally near")?,
            Latency::Worst(own) => write!(f, "; its worst player has {own}")?,
        }
        let Some(draw) = &self.draw else { return Ok(()) };
        let (split, Build { value, weight }) = (&draw.source.split, draw.build());
        write!(
            f,
            "; the split drew {}={value}, which has {weight} in {}",
            split.label(),
            split.total_weight()
        )
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        use Exclusion::*;
        use Reason::*;
        match self {
            Excluded(NotSelected) => write!(f, "it does not match the policySelector"),
            Excluded(NotRequired) => write!(f, "its labels are not those that the request requires"),
            Excluded(Drained(why)) => write!(f, "it is drained: {why}"),
            Excluded(ZeroWeight) => write!(f, "it has weight 0"),
            Excluded(BrokenPolicy(problem)) => write!(f, "its policy is broken: {problem}"),
            Excluded(TooFar { latency: Some(own), cap }) => {
                write!(f, "its worst player has {own}, above the cap of {cap}")
            }
            Excluded(TooFar { latency: None, cap }) => {
                write!(f, "{NOT_MEASURED}, and there is a cap of {cap}")
            }
            NothingToJoin(why) => write!(f, "it has no match to join, and is drained: {why}"),
            NoCapacity { report_age, shortage } => {
                write!(f, "it had no matching server as of {} ms ago", report_age.as_millis())?;
                shortage.iter().try_for_each(|shortage| write!(f, "; {shortage}"))
            }
            Down(Some(problem)) => problem.fmt(f),
            Down(None) => write!(f, "it is down"),
            SlowStart { traffic_share } => {
                write!(
                    f,
                    "it is recovering from an outage, and gets {:.0}% of its calls",
                    100.0 * traffic_share
                )
            }
            Allocated => write!(f, "it allocated"),
            Replayed => write!(f, "it already had this idempotency key's server"),
            WouldTry { is_last_resort: false } => write!(f, "it would be asked first"),
            WouldTry { is_last_resort: true } => write!(f, "it would be asked first, for want of a better"),
            Failed { failure, problem: Some(problem), .. } => write!(f, "{failure}; {problem}"),
            Failed { failure, drain: Some(why), .. } => write!(f, "{failure}; it is drained: {why}"),
            Failed { failure, shortage: Some(shortage), .. } => write!(f, "{failure}; {shortage}"),
            Failed { failure, .. } => failure.fmt(f),
            CallerLeft => write!(f, "the caller left before it answered"),
            NotReached => write!(f, "the request ended before its turn"),
            LessPreferred { winner } => write!(f, "it comes after {winner} in the request's preference"),
            Farther { winner, theirs } => write!(f, "it comes after {winner}, at {theirs}"),
            LowerPriority { winner, own, theirs } => {
                write!(f, "it has priority {own}, behind {winner}'s {theirs}")
            }
            LostDraw { winner, own, theirs } => write!(f, "it lost the {theirs}:{own} draw to {winner}"),
        }
    }
}

impl Display for EndpointProblem {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Down { reason, since, length } => {
                let length = jiff::SignedDuration::from_secs(length.as_secs().try_into().unwrap_or(i64::MAX));
                write!(f, "it has been down since {} ({length:#}): {reason}", since.strftime("%H:%M:%S UTC"))
            }
            Self::Ejected => write!(f, "it is set aside, since calls to it fail or hang"),
            Self::Silent(length) => {
                write!(f, "it may be going down: it has been silent for {} ms", length.as_millis())
            }
        }
    }
}

impl Display for DownReason {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Silent => "it is silent",
            Self::Unreachable(cause) => cause,
            Self::Agent(problem) => return problem.fmt(f),
            Self::BehindProxy(words) => return write!(f, "a proxy in front of it cannot reach it: {words}"),
            Self::NotServing => "it reports that it is not serving",
        })
    }
}
