//! The allocator behind the allocation API and the gateway-agent protocol.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use http::Extensions;
use muster_model::allocation::{Allocation, Failure, FailureKind, time_allowed};
use muster_model::attempt::{Attempt, AttemptId, Holder, Release, Scope};
use muster_model::receipt::KeyRecord;
use muster_model::report::Report;
use muster_transport::Caller;
use muster_wire::agent::{self, Interest};
use muster_wire::allocation::{self, Call, Reply};
use tokio::time::Instant;

use super::claim::Ask;
use super::core::Core;
use super::scrape::Asked;
use super::{Allocator, MAX_WAITING, Replica, reports};

#[async_trait]
impl allocation::Service for Allocator {
    async fn allocate(&self, call: Call) -> Reply {
        let meter = self.replica.core.metrics.requests.start();
        let (asked, start) = (Asked::from(&call.request), Instant::now());
        // The replica that forwarded it counts it.
        let is_forwarded = forwarded_for(&call).is_some();
        let mut headers = http::HeaderMap::new();
        let outcome = match self.replica.relay.cause(&call) {
            Some(field) => self.replica.relay.pass_on(&call, field, &mut headers).await,
            None => self.replica.serve(call).await,
        };
        meter.finish(&outcome);
        if !is_forwarded {
            self.replica.scraped.count(&asked, &outcome, start.elapsed());
        }
        Reply { outcome, headers }
    }

    fn count_invalid(&self) {
        self.replica.core.metrics.requests.count_invalid();
    }

    fn count_overloaded(&self) {
        self.replica.core.metrics.requests.count_overloaded();
    }
}

#[async_trait]
impl agent::Service for Allocator {
    fn watch(&self, interest: Interest, extensions: &Extensions) -> BoxStream<'static, Report> {
        reports::stream(self.replica.clone(), interest, Scope::of(Caller::identity_in(extensions)))
    }

    async fn release(&self, attempt: AttemptId) -> Release {
        let core = &self.replica.core;
        match core.with_ledger(|ledger| ledger.abandon(attempt.holder())) {
            // Without a working watch, it may only be that this replica has not seen it.
            Release::NotFound if !core.can_write() => Release::Pending,
            outcome => outcome,
        }
    }
}

impl Replica {
    async fn serve(&self, call: Call) -> Result<Allocation, Failure> {
        let _slot = self.waiting_slots.try_acquire().map_err(|_| {
            Failure::new(
                FailureKind::Overloaded,
                format!("{MAX_WAITING} requests already wait for the API server"),
            )
        })?;
        let (core, identity) = (&self.core, Caller::identity_in(&call.extensions));
        let mint = || Attempt {
            id: AttemptId(core.environment.random()),
            key: call.keyed(identity),
            forwarded_for: None,
        };
        let attempt = call.attempt.unwrap_or_else(mint);
        // Whoever made the attempt gives it up. For a caller that made none, that is this replica.
        let mut unanswered = Unanswered { core, holder: call.attempt.is_none().then(|| attempt.id.holder()) };

        let forwarded_for = forwarded_for(&call);
        let scope = forwarded_for.unwrap_or_else(|| Scope::of(identity));
        let deadline = Instant::now() + time_allowed(call.timeout);
        let onward = Attempt { forwarded_for: Some(scope), ..attempt };
        let forwarded = match forwarded_for {
            None => self.forwarder.forward(&call.request, &onward, deadline).await,
            Some(_) => None,
        };
        let outcome = match forwarded {
            Some(outcome) => outcome,
            None => {
                let key = attempt.key.map(|keyed| {
                    KeyRecord::new(
                        keyed.stored(scope, &call.request.namespace),
                        keyed.request,
                        core.environment.now(),
                    )
                });
                let replay_only = attempt.key.is_some_and(|keyed| keyed.replay_only);
                let holder = attempt.id.holder();
                core.allocate(Ask { request: Arc::new(call.request), holder, key, replay_only, deadline })
                    .await
            }
        };
        if !outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::TimedOut) {
            unanswered.holder = None;
        }
        outcome
    }
}

/// The caller that a replica is acting for. From anyone else, that claim is ignored.
fn forwarded_for(call: &Call) -> Option<Scope> {
    call.attempt?.forwarded_for.filter(|_| call.extensions.get().is_none_or(Caller::is_replica))
}

/// Gives an attempt up when its caller hangs up, or is told that time ran out.
struct Unanswered<'a> {
    core: &'a Arc<Core>,
    holder: Option<Holder>,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(holder) = self.holder {
            self.core.with_ledger(|ledger| ledger.abandon(holder));
        }
    }
}
