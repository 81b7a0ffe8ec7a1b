//! One attempt at one endpoint. However it ends, even by being dropped, it is accounted for.

use std::sync::Arc;
use std::time::Duration;

use muster_model::allocation::{Allocation, FailureKind};
use muster_model::attempt::{Attempt, AttemptId};
use muster_model::flow::Flow;
use muster_model::request::{AllocationRequest, Effort};
use muster_proto::peer::{Code, PeerError, retry_unsent};
use tokio::time::{Instant, timeout_at};

use super::clusters::Clusters;
use super::endpoint::Endpoint;
use super::health::HealthSignal;
use super::limit::Slot;
use super::releases::Releases;
use crate::config::FullCode;
use crate::routing::{AttemptError, AttemptOutcome, AttemptTimeouts, NextAttempt, Route};

/// A round trip this short is mostly the work at both ends.
const NEARBY: Duration = Duration::from_millis(20);

pub(super) struct InFlight<'a> {
    releases: &'a Arc<Releases>,
    clusters: &'a Clusters,
    route: &'a Route,
    endpoint: &'a Arc<Endpoint>,
    id: AttemptId,
    slot: Slot,
    start: Instant,
    timeouts: AttemptTimeouts,
    outcome: AttemptOutcome,
    signal: HealthSignal,
}

impl<'a> InFlight<'a> {
    pub(super) fn begin(
        releases: &'a Arc<Releases>,
        clusters: &'a Clusters,
        next: &NextAttempt<'a>,
        id: AttemptId,
        effort: Effort,
        flow: Flow,
    ) -> Self {
        let endpoint = &clusters[next.candidate.endpoint];
        Self {
            releases,
            clusters,
            route: next.candidate.route,
            endpoint,
            id,
            slot: endpoint.state.attempt_began(next.patience(), effort, flow),
            start: Instant::now(),
            timeouts: next.timeouts,
            outcome: AttemptOutcome::NotSent,
            signal: HealthSignal::Unanswered,
        }
    }

    pub(super) async fn send(
        mut self,
        request: &AllocationRequest,
        attempt: &Attempt,
    ) -> Result<Allocation, AttemptError> {
        let Endpoint { peer, state, .. } = &**self.endpoint;
        let went_down = state.went_down.notified();
        let deadline = self.start + self.timeouts.total;
        let connect_by = self.start + self.timeouts.connect;
        // What the cluster finishes later would not get back in time.
        let transit = state.round_trip().unwrap_or_default().saturating_sub(NEARBY);
        let outcome = parking_lot::Mutex::new(&mut self.outcome);
        let try_once = || async {
            if let Err(cause) = timeout_at(connect_by, peer.connect()).await.ok()? {
                return Some(Err(PeerError::NotSent(cause)));
            }
            **outcome.lock() = AttemptOutcome::Unknown;
            let left = deadline - Instant::now();
            let answer = peer.allocate(request, attempt, left - transit.min(left / 2)).await;
            if matches!(answer, Err(PeerError::NotSent(_))) {
                **outcome.lock() = AttemptOutcome::NotSent;
            }
            Some(answer)
        };
        let call = retry_unsent(try_once, |answer| matches!(answer, Some(Err(PeerError::NotSent(_)))));
        let answer = tokio::select! {
            biased;
            answer = timeout_at(deadline, call) => answer.ok().flatten(),
            () = went_down, if self.timeouts.ends_when_down => None,
        };
        let Some(answer) = answer else {
            let kind =
                if Instant::now() >= deadline { FailureKind::TimedOut } else { FailureKind::Unavailable };
            let what = if self.outcome == AttemptOutcome::NotSent { "connection" } else { "answer" };
            return Err(AttemptError::new(
                self.outcome,
                kind,
                &format!("no {what} in {:.1?}", self.start.elapsed()),
            ));
        };
        let is_denied = matches!(answer, Err(PeerError::Answered { code: Code::PermissionDenied, .. }));
        let result = classify(answer, self.route.full_code);
        self.outcome = result.as_ref().map_or_else(|error| error.outcome, |_| AttemptOutcome::Allocated);
        self.signal = match &result {
            Ok(_) => HealthSignal::Works,
            // It may be only this request's namespace that is closed.
            Err(_) if is_denied => HealthSignal::Neutral,
            Err(error) => signal(error.failure.kind),
        };
        result
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        // A dial that is still under way is the monitor's to judge.
        let is_dialling = self.outcome == AttemptOutcome::NotSent && self.signal == HealthSignal::Unanswered;
        let signal = if is_dialling { HealthSignal::Neutral } else { self.signal };
        self.endpoint.state.attempt_ended(self.slot, self.outcome, signal);
        self.clusters.metrics[&self.route.cluster].count_attempt(self.outcome, self.start.elapsed());
        if self.outcome == AttemptOutcome::Unknown {
            let deadline = self.start + self.timeouts.total;
            self.releases.give_up(self.id, deadline, self.clusters, self.route, self.endpoint);
        }
    }
}

/// What a request can bring about by itself never counts against a cluster.
fn signal(kind: FailureKind) -> HealthSignal {
    use FailureKind::*;
    match kind {
        Full | Invalid | Contention | WriteRefused => HealthSignal::Works,
        TimedOut => HealthSignal::Unanswered,
        Overloaded | Denied | RateLimited => HealthSignal::Neutral,
        Unavailable | NoPolicy => HealthSignal::Failed,
    }
}

pub(crate) fn classify(
    answer: Result<Allocation, PeerError>,
    full_code: FullCode,
) -> Result<Allocation, AttemptError> {
    use AttemptOutcome::{NotSent, Refused, Unknown};
    use FailureKind::{Contention, Denied, Full, Invalid, Overloaded, RateLimited, TimedOut, Unavailable};
    let full = || Err(AttemptError::new(AttemptOutcome::Full, Full, "no server matches"));
    let (code, reason, message) = match answer {
        // Agones answers so when it is set to report "full" as HTTP 200.
        Ok(allocation) if allocation.name.is_empty() => return full(),
        Ok(allocation) => return Ok(allocation),
        Err(PeerError::NotSent(message)) => return Err(AttemptError::new(NotSent, Unavailable, &message)),
        Err(PeerError::Broken(message)) => return Err(AttemptError::new(Unknown, Unavailable, &message)),
        Err(PeerError::Answered { code, reason, message }) => (code, reason, message),
    };
    let (outcome, kind) = match (reason, code) {
        (Some(Full), _) | (None, Code::ResourceExhausted) => return full(),
        (None, code) if code == full_code.0 => return full(),
        (Some(TimedOut), _) | (None, Code::DeadlineExceeded) => (Unknown, TimedOut),
        (Some(Overloaded | RateLimited), _) => (AttemptOutcome::Busy, Overloaded),
        // It is the gateway that is denied, and not its caller.
        (Some(Denied), _) => (Refused, Unavailable),
        (Some(kind), _) => (Refused, kind),
        (None, Code::InvalidArgument) => (Refused, Invalid),
        (None, Code::Aborted) => (Refused, Contention),
        (None, Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented) => {
            (Refused, Unavailable)
        }
        // Agones reports a write that timed out as UNKNOWN, and a proxy may have lost the reply.
        (None, _) => (Unknown, Unavailable),
    };
    Err(AttemptError::new(outcome, kind, &message))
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
            (answered(Code::Unavailable, Some(Overloaded)), custom, AttemptOutcome::Busy, Overloaded),
            (answered(Code::DeadlineExceeded, Some(TimedOut)), usual, AttemptOutcome::Unknown, TimedOut),
            (answered(Code::Unknown, None), usual, AttemptOutcome::Unknown, Unavailable),
            (answered(Code::InvalidArgument, None), usual, AttemptOutcome::Refused, Invalid),
            (answered(Code::Aborted, None), usual, AttemptOutcome::Refused, Contention),
            (Err(PeerError::Broken(String::new())), custom, AttemptOutcome::Unknown, Unavailable),
            (Err(PeerError::NotSent(String::new())), custom, AttemptOutcome::NotSent, Unavailable),
        ];
        for (answer, full, outcome, kind) in cases {
            let error = classify(answer.clone(), full).unwrap_err();
            assert_eq!((error.outcome, error.failure.kind), (outcome, kind), "{answer:?}");
        }
    }
}
