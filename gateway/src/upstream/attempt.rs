//! One attempt at one endpoint. However it ends, even by being dropped, it is accounted for.

use std::sync::Arc;
use std::time::Duration;

use muster_model::allocation::{Allocation, FailureKind};
use muster_model::attempt::{Attempt, AttemptId};
use muster_model::request::AllocationRequest;
use muster_proto::peer::PeerError;
use tokio::time::{Instant, timeout_at};

use crate::routing::Router;
use crate::routing::outcome::{AttemptError, AttemptOutcome, classify};
use crate::routing::table::Route;
use crate::upstream::endpoint::{Endpoint, HealthSignal};

#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) route: &'a Route,
    pub(crate) endpoint: &'a Arc<Endpoint>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AttemptTimeouts {
    pub(crate) connect: Duration,
    /// The connection included.
    pub(crate) total: Duration,
    /// Whether to leave as soon as the endpoint is found silent or stalled.
    pub(crate) ends_when_down: bool,
}

struct Account<'a> {
    router: &'a Router,
    target: Target<'a>,
    id: AttemptId,
    start: Instant,
    deadline: Instant,
    ending: AttemptOutcome,
    signal: HealthSignal,
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        let Target { route, endpoint } = self.target;
        endpoint.state.attempt_ended(self.signal);
        route.metrics.count_attempt(self.ending, self.start.elapsed());
        if self.ending == AttemptOutcome::Unknown {
            self.router.releases.give_up(self.id, self.deadline, route, endpoint);
        }
    }
}

pub(crate) async fn make(
    router: &Router,
    target: Target<'_>,
    request: &AllocationRequest,
    attempt: &Attempt,
    timeouts: AttemptTimeouts,
) -> Result<Allocation, AttemptError> {
    let Endpoint { peer, state, .. } = &**target.endpoint;
    let (start, abandoned) = (Instant::now(), state.abandoned.notified());
    let deadline = start + timeouts.total;
    state.attempt_began();
    let mut account = Account {
        router,
        target,
        id: attempt.id,
        start,
        deadline,
        ending: AttemptOutcome::NotSent,
        signal: HealthSignal::Unanswered,
    };

    let call = async {
        let mut answer = Err(PeerError::NotSent(String::new()));
        // A replica that is stopping turns the first try away, and the next connection reaches another.
        for _ in 0..2 {
            let connected = timeout_at(start + timeouts.connect, peer.connect()).await.ok()?;
            answer = match connected {
                Ok(()) => {
                    account.ending = AttemptOutcome::Unknown;
                    peer.allocate(request, attempt, deadline - Instant::now()).await
                }
                Err(cause) => Err(PeerError::NotSent(cause)),
            };
            if !matches!(answer, Err(PeerError::NotSent(_))) {
                break;
            }
            account.ending = AttemptOutcome::NotSent;
        }
        Some(answer)
    };
    let answer = tokio::select! {
        biased;
        answer = timeout_at(deadline, call) => answer.ok().flatten(),
        () = abandoned, if timeouts.ends_when_down => None,
    };
    let Some(answer) = answer else {
        let kind = if Instant::now() >= deadline { FailureKind::TimedOut } else { FailureKind::Unavailable };
        let what = if account.ending == AttemptOutcome::NotSent { "connection" } else { "answer" };
        return Err(AttemptError::new(
            account.ending,
            kind,
            &format!("no {what} in {:.1?}", start.elapsed()),
        ));
    };
    let outcome = classify(answer, target.route.full_code);
    (account.ending, account.signal) = outcome.as_ref().map_or_else(
        |error| (error.ending, error.signal()),
        |_| (AttemptOutcome::Allocated, HealthSignal::Works),
    );
    outcome
}
