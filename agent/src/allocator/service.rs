//! The allocator behind the allocation API and the gateway-agent protocol.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use http::Extensions;
use muster_model::allocation::{Allocation, Failure, FailureKind, time_allowed};
use muster_model::attempt::{Attempt, AttemptId, Backup, Delivery, Holder, Release, Scope};
use muster_model::demand::Demand;
use muster_model::flow::Flow;
use muster_model::receipt::KeyRecord;
use muster_model::report::{AgentProblem, Report};
use muster_net::Caller;
use muster_proto::agent::{self, Interest};
use muster_proto::allocation::{self, Access, Call, Permit, Reply};
use tokio::time::Instant;

use super::allocate::allocate;
use super::claim::Request;
use super::core::Core;
use super::holders::Extent;
use super::relay::Relay;
use super::replica::Replica;
use super::scrape::Asked;
use super::{Allocator, reports};

impl allocation::Service for Allocator {
    fn admit(&self, headers: &http::HeaderMap, caller: Option<&Caller>) -> Result<Permit, Failure> {
        self.replica.callers.admit(caller, |flow| self.calls.try_acquire(flow)).inspect_err(|refusal| {
            if refusal.kind != FailureKind::Denied {
                self.replica.keep_releases(allocation::attempt_in(headers).as_ref());
            }
        })
    }

    fn allocate(&self, call: Call) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let (callers, caller) = (&self.replica.callers, call.extensions.get());
            let access = callers.access(caller);
            let flow = access.flow(caller);
            let meter = self.replica.core.metrics.requests.start(access);
            let asked = Asked::from(&call.request);
            let start = Instant::now();
            // The replica that forwarded it counts it.
            let is_forwarded = forwarded_for(&call).is_some();
            let mut headers = http::HeaderMap::new();
            let outcome =
                match (callers.authorize(caller, &call.request.namespace), self.replica.relay.cause(&call)) {
                    (Err(denied), _) => Err(denied),
                    (Ok(()), Some(field)) => {
                        let attempt = Attempt { flow, ..self.replica.new_attempt(&call) };
                        self.replica.relay.pass_on(&call, &attempt, &field, &mut headers).await
                    }
                    (Ok(()), None) => {
                        let warning = Relay::warning(&call);
                        let mut outcome = self.replica.serve(call, flow).await;
                        outcome.iter_mut().for_each(|allocation| allocation.warnings.extend(warning.clone()));
                        outcome
                    }
                };
            meter.finish(&outcome);
            if !is_forwarded {
                self.replica.scraped.count(&asked, &outcome, start.elapsed());
            }
            Reply { outcome, headers }
        })
    }

    fn count_refusal(&self, kind: FailureKind) {
        self.replica.core.metrics.requests.count_refusal(kind);
    }
}

impl agent::Service for Allocator {
    fn watch(&self, interest: Interest, extensions: &Extensions) -> BoxStream<'static, Report> {
        reports::stream(self.replica.clone(), interest, extensions.get().cloned())
    }

    fn backup(&self, backup: Backup, extensions: &Extensions) {
        if self.replica.callers.access(extensions.get()) != Access::Unlisted {
            self.replica.core.with_cache(|cache| cache.backups.apply(backup, Instant::now()));
        }
    }

    fn demand(&self, mut demand: Demand, extensions: &Extensions) {
        let access = self.replica.callers.access(extensions.get());
        if access == Access::Unlisted {
            return;
        }
        demand.fleets.retain(|fleet| access.allows(&fleet.namespace));
        self.replica.demand.accept(demand);
    }
}

#[async_trait]
impl agent::ReleaseService for Allocator {
    fn may_release(&self, extensions: &Extensions) -> bool {
        self.replica.callers.access(extensions.get()) != Access::Unlisted
    }

    async fn release(&self, attempt: AttemptId) -> Release {
        let core = &self.replica.core;
        match core.with_cache(|cache| cache.abandon(attempt.holder(), Extent::Whole)) {
            // Without a working watch, it may only be that this replica has not seen it.
            Release::NotFound
                if core.problem() == Some(AgentProblem::Stalled) || !core.watch.is_current() =>
            {
                Release::Pending
            }
            outcome => outcome,
        }
    }
}

impl Replica {
    /// An attempt for a caller that made none.
    fn new_attempt(&self, call: &Call) -> Attempt {
        let keyed = call.keyed(Caller::identity_in(&call.extensions));
        let key = keyed.map(|keyed| keyed.issued_by(Caller::issuer_in(&call.extensions)));
        Attempt { key, ..Attempt::new(AttemptId(self.core.environment.random())) }
    }

    /// Those that an attempt carries are kept whatever becomes of it.
    fn keep_releases(&self, attempt: Option<&Attempt>) {
        for release in attempt.iter().flat_map(|attempt| &attempt.replaces) {
            self.core.with_cache(|cache| cache.backups.apply(Backup::Keep(*release), Instant::now()));
        }
    }

    async fn serve(&self, call: Call, flow: Flow) -> Result<Allocation, Failure> {
        self.keep_releases(call.attempt.as_ref());
        let core = &self.core;
        let identity = Caller::identity_in(&call.extensions);
        let forwarded_for = forwarded_for(&call);
        let attempt = call.attempt.clone().unwrap_or_else(|| self.new_attempt(&call));
        let holder = attempt.id.holder();
        let delivery =
            forwarded_for.and(attempt.delivery).unwrap_or_else(|| Delivery(core.environment.random()));
        let extent = if call.attempt.is_some() { Extent::Delivery(delivery) } else { Extent::Whole };
        let mut unanswered = Unanswered { core, holder: Some(holder), extent };

        // Only this replica knows such an attempt's id, and no retry can share its seat.
        let ends_here = call.attempt.is_none() && attempt.key.is_none();

        let scope = forwarded_for.unwrap_or_else(|| Scope::of(identity));
        let deadline = Instant::now() + time_allowed(call.timeout);
        let flow = if forwarded_for.is_some() { attempt.flow } else { flow.within(attempt.flow) };
        let attempt = Attempt { forwarded_for: Some(scope), delivery: Some(delivery), flow, ..attempt };
        let forwarded = match forwarded_for {
            None => self.forwarder.forward(&call.request, &attempt, deadline).await,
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
                let body = Arc::new(call.request);
                let replaces = attempt.replaces;
                let max_queue = attempt.max_queue;
                allocate(
                    core,
                    Request { body, holder, delivery, replaces, key, replay_only, deadline, max_queue, flow },
                )
                .await
            }
        };
        if !outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::TimedOut) {
            unanswered.holder = None;
        }
        if ends_here && outcome.is_ok() {
            core.with_cache(|cache| cache.answered(holder));
        }
        outcome
    }
}

/// The caller that a replica is acting for. From anyone else, that claim is ignored.
fn forwarded_for(call: &Call) -> Option<Scope> {
    call.attempt.as_ref()?.forwarded_for.filter(|_| call.extensions.get().is_none_or(Caller::is_replica))
}

/// Gives an attempt up when its caller hangs up, or is told that time ran out.
struct Unanswered<'a> {
    core: &'a Arc<Core>,
    holder: Option<Holder>,
    extent: Extent,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(holder) = self.holder {
            self.core.with_cache(|cache| cache.abandon(holder, self.extent));
        }
    }
}
