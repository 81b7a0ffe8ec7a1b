//! One attempt at one endpoint. However it ends, even by being dropped, it is accounted for.

use std::sync::Arc;
use std::time::Duration;

use muster_model::allocation::{Allocation, FailureKind};
use muster_model::attempt::{Attempt, AttemptId};
use muster_model::request::AllocationRequest;
use muster_proto::peer::PeerError;
use tokio::time::{Instant, timeout_at};

use crate::routing::Router;
use crate::routing::outcome::{Ending, Miss, classify};
use crate::routing::table::Route;
use crate::upstream::endpoint::{Endpoint, Evidence};

#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) route: &'a Route,
    pub(crate) endpoint: &'a Arc<Endpoint>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Patience {
    pub(crate) for_connection: Duration,
    /// The connection included.
    pub(crate) in_all: Duration,
    /// Whether to leave as soon as the endpoint is found silent or stalled.
    pub(crate) heeds_health: bool,
}

struct Account<'a> {
    router: &'a Router,
    target: Target<'a>,
    id: AttemptId,
    start: Instant,
    deadline: Instant,
    ending: Ending,
    evidence: Evidence,
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        let Target { route, endpoint } = self.target;
        endpoint.knowledge.attempt_ended(self.evidence);
        route.metrics.count_attempt(self.ending, self.start.elapsed());
        if self.ending == Ending::Unknown {
            self.router.releases.give_up(self.id, self.deadline, route, endpoint);
        }
    }
}

pub(crate) async fn make(
    router: &Router,
    target: Target<'_>,
    request: &AllocationRequest,
    attempt: &Attempt,
    patience: Patience,
) -> Result<Allocation, Miss> {
    let Endpoint { peer, knowledge, .. } = &**target.endpoint;
    let (start, given_up) = (Instant::now(), knowledge.given_up.notified());
    let deadline = start + patience.in_all;
    knowledge.attempt_began();
    let mut account = Account {
        router,
        target,
        id: attempt.id,
        start,
        deadline,
        ending: Ending::NotSent,
        evidence: Evidence::Unanswered,
    };

    let call = async {
        let mut answer = Err(PeerError::NotSent(String::new()));
        // A replica that is stopping turns the first try away, and the next connection reaches another.
        for _ in 0..2 {
            let connected = timeout_at(start + patience.for_connection, peer.connect()).await.ok()?;
            answer = match connected {
                Ok(()) => {
                    account.ending = Ending::Unknown;
                    peer.allocate(request, attempt, deadline - Instant::now()).await
                }
                Err(cause) => Err(PeerError::NotSent(cause)),
            };
            if !matches!(answer, Err(PeerError::NotSent(_))) {
                break;
            }
            account.ending = Ending::NotSent;
        }
        Some(answer)
    };
    let answer = tokio::select! {
        biased;
        answer = timeout_at(deadline, call) => answer.ok().flatten(),
        () = given_up, if patience.heeds_health => None,
    };
    let Some(answer) = answer else {
        let kind = if Instant::now() >= deadline { FailureKind::TimedOut } else { FailureKind::Unavailable };
        let what = if account.ending == Ending::NotSent { "connection" } else { "answer" };
        return Err(Miss::new(account.ending, kind, &format!("no {what} in {:.1?}", start.elapsed())));
    };
    let outcome = classify(answer, target.route.full_code);
    (account.ending, account.evidence) = outcome
        .as_ref()
        .map_or_else(|miss| (miss.ending, miss.evidence()), |_| (Ending::Allocated, Evidence::Works));
    outcome
}
