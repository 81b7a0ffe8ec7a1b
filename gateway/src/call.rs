//! One call at the gateway: a failover, and more of them if it waits for a server.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::AttemptId;
use muster_proto::allocation::header_names::{CLUSTER, POLICY};
use muster_proto::allocation::{Meter, Permit, WaitTimes};
use tokio::time::{Instant, sleep_until};

use crate::admin::DecisionRecord;
use crate::metrics::Metrics;
use crate::routing::{Failover, Reach, Request};
use crate::upstream::{Abandoned, Dispatch, Granted, Upstream};
use crate::waiting::{Ending, Place, Waiting};

pub(crate) struct ActiveCall<'a> {
    pub(crate) upstream: &'a Upstream,
    pub(crate) waiting: &'a Waiting,
    pub(crate) granted: &'a Granted,
    pub(crate) metrics: &'a Metrics,
    /// The id that its caller gave it, to release it by.
    pub(crate) named: Option<AttemptId>,
    pub(crate) abandoned: Abandoned,
    pub(crate) meter: Meter<'a>,
    pub(crate) record: DecisionRecord<'a>,
    /// Of the reply.
    pub(crate) headers: HeaderMap,
}

impl ActiveCall<'_> {
    pub(crate) async fn route(
        &mut self,
        request: &Request,
        deadline: Instant,
        reach: Reach,
    ) -> Result<Allocation, Failure> {
        // Boxed, so that a call does not carry it while it waits.
        Box::pin(async move {
            let clusters = self.upstream.clusters.current.load_full();
            let timing = self.upstream.clusters.settings.timing;
            let mut routed = Routed {
                failover: Failover::new(&clusters.planner, request, timing).within(deadline, reach),
                dispatch: self.upstream.dispatch(&clusters),
                record: &mut self.record,
                metrics: self.metrics,
            };
            let served = routed.dispatch.run(&mut routed.failover, &mut self.abandoned).await?;
            if let Some(named) = self.named {
                self.granted.remember(named, served.endpoint, served.attempt);
            }
            routed.record.entry.decision.cluster = Some(served.route.cluster.to_string());
            self.waiting.note_allocation(request, &served.route.cluster);
            self.headers.insert(CLUSTER, header_text(&served.route.cluster));
            self.headers.extend(served.route.policy.as_ref().map(|policy| (POLICY, header_text(policy))));
            Ok(served.allocation)
        })
        .await
    }

    /// The first and the last try get `per_try`, as far as the call's deadline allows.
    pub(crate) async fn route_or_wait(
        &mut self,
        request: Arc<Request>,
        times: WaitTimes,
        per_try: Duration,
        permit: Option<Permit>,
    ) -> Result<Allocation, Failure> {
        let (start, arrival) = (Instant::now(), self.waiting.arrive(&request));
        let deadline = |length: Duration| (start + times.total).min(Instant::now() + length);
        // A request that is lost must not use up the wait, or hold up its queue for long.
        let per_turn = per_try.min(self.upstream.clusters.settings.timing.attempt);
        if !self.waiting.has_queue(arrival) || self.has_key_holder(&request) {
            match self.route(&request, deadline(per_try), Reach::All).await {
                outcome if self.abandoned.may_have_leaked => return outcome,
                Err(failure) if failure.kind == FailureKind::Full => {}
                Err(failure) if failure.kind == FailureKind::TimedOut && start.elapsed() < times.wait => {}
                outcome => return outcome,
            }
        }
        let mut place = self.waiting.enter(arrival, &request)?;
        // Waiters have a limit of their own.
        drop(permit);
        self.record.begin_wait();
        let outcome = loop {
            let reach = self.next_turn(&mut place, start + times.wait).await?;
            let length = if reach == Reach::All { per_try } else { per_turn };
            let outcome = self.route(&request, deadline(length), reach).await;
            place.end_turn(&outcome);
            // A refusal of this very request would repeat, and hold up its queue. So might a leak.
            let is_final = |it: &Failure| matches!(it.kind, FailureKind::Invalid | FailureKind::WriteRefused);
            if reach == Reach::All
                || self.abandoned.may_have_leaked
                || outcome.as_ref().err().is_none_or(is_final)
            {
                break outcome;
            }
        };
        place.ending = if outcome.is_ok() { Ending::Allocated } else { Ending::Expired };
        outcome
    }

    /// At the `end` every cluster is asked, since reports alone never say "full".
    async fn next_turn(&mut self, place: &mut Place<'_>, end: Instant) -> Result<Reach, Failure> {
        let _pause = self.meter.pause();
        tokio::select! {
            biased;
            () = self.waiting.stopping.cancelled() => {
                place.ending = Ending::Stopped;
                Err(Failure::new(FailureKind::Unavailable, "this gateway is stopping; call again to wait at another"))
            }
            () = sleep_until(end) => Ok(Reach::All),
            () = place.turn() => Ok(Reach::Likely),
        }
    }

    /// A retry whose key has a server has nothing to wait for.
    fn has_key_holder(&self, request: &Request) -> bool {
        let clusters = self.upstream.clusters.current.load();
        let holders = request.key_holders(&clusters.planner.table, &self.upstream.dispatch(&clusters));
        !holders.is_ok_and(|it| it.is_empty())
    }
}

/// Counts and records a failover when dropped, so also when the caller hangs up.
struct Routed<'a, 'r> {
    failover: Failover<'a>,
    dispatch: Dispatch<'a>,
    record: &'a mut DecisionRecord<'r>,
    metrics: &'a Metrics,
}

impl Drop for Routed<'_, '_> {
    fn drop(&mut self) {
        let log = take(&mut self.failover.log);
        self.metrics.count_routing(&log);
        (self.record.entry.entries, self.record.entry.decision.omitted) =
            log.finish(Instant::now(), &self.dispatch);
    }
}

/// A cluster's name is free text, and a header takes only printable ASCII.
pub(crate) fn header_text(text: &str) -> HeaderValue {
    let escaped: String = text.escape_default().take(253).collect();
    HeaderValue::try_from(escaped).expect("escaping leaves only printable ASCII")
}
