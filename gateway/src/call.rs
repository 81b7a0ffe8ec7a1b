//! One call at the gateway: a failover, and more of them if it waits for a server.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::AttemptId;
use muster_net::Caller;
use muster_proto::allocation::header_names::{CLUSTER, POLICY, REQUEST_ID};
use muster_proto::allocation::{Meter, Permit, Reply, WaitTimes};
use tokio::time::{Instant, sleep_until};

use crate::admin::DecisionRecord;
use crate::hints;
use crate::metrics::Metrics;
use crate::routing::{Failover, Reach, Request};
use crate::upstream::{Abandoned, Dispatch, Granted, Upstream};
use crate::waiting::{Ending, Place, Try, Waiting};

const STOPPING: &str = "this gateway is stopping; call again to wait at another";
const NO_MEASURED_REGION: &str = "muster-latency had no effect: no region that every player measured is the label region of a usable policy";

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
    /// If its rights can change while it waits.
    pub(crate) caller: Option<Box<Caller>>,
    pub(crate) permit: Option<Permit>,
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
        let clusters = self.upstream.clusters.current.load_full();
        let timing = self.upstream.clusters.settings.timing;
        let mut routed = Routed {
            failover: Failover::new(&clusters.planner, request, timing, deadline, reach),
            dispatch: self.upstream.dispatch(&clusters, request.flow),
            record: &mut self.record,
            metrics: self.metrics,
        };
        let mut served = match routed.dispatch.run(&mut routed.failover, &mut self.abandoned).await {
            Ok(served) => served,
            Err(error) => {
                let mut failure = error.into();
                if reach == Reach::All {
                    let access = self.upstream.clusters.settings.callers.access(self.caller.as_deref());
                    hints::add_to(&mut failure, request, &clusters, |namespace| access.allows(namespace));
                }
                return Err(failure);
            }
        };
        if let Some(named) = self.named {
            self.granted.remember(named, served.endpoint, served.attempt);
        }
        routed.record.entry.decision.cluster = Some(served.route.cluster.to_string());
        routed.record.entry.decision.build = served.build;
        if routed.failover.log.has_no_measured_region() {
            served.allocation.warnings.push(NO_MEASURED_REGION.into());
        }
        routed.record.entry.decision.hint = hints::for_preference(request, &clusters.planner.table);
        served.allocation.warnings.extend(routed.record.entry.decision.hint.clone());
        self.waiting.note_allocation(request, &served.route.cluster);
        self.headers.insert(CLUSTER, header_text(&served.route.cluster));
        self.headers.extend(served.route.policy.as_ref().map(|policy| (POLICY, header_text(policy))));
        Ok(served.allocation)
    }

    /// Each try is boxed, so that a call does not carry one while it waits.
    pub(crate) async fn route_or_wait(
        &mut self,
        request: &mut Arc<Request>,
        times: WaitTimes,
    ) -> Result<Allocation, Failure> {
        let (start, arrival) = (Instant::now(), self.waiting.arrive(request));
        let mut this_try = Try::First;
        let mut place = None;
        let mut may_try = !self.waiting.has_queue(arrival) || self.has_key_holder(request);
        loop {
            if may_try {
                let length = this_try.length(times, self.upstream.clusters.settings.timing.attempt);
                let deadline = (start + times.total).min(Instant::now() + length);
                let outcome = Box::pin(self.route(request, deadline, this_try.reach())).await;
                let failure = outcome.as_ref().err().map(|it| it.kind);
                let ends = self.abandoned.may_have_leaked
                    || this_try.ends_call(failure, start.elapsed() < times.wait);
                place.iter_mut().for_each(|place: &mut Place<'_>| place.end_turn(failure, ends));
                if ends {
                    return outcome;
                }
            }
            let place = match &mut place {
                Some(place) => place,
                None => place.insert(self.waiting.enter(arrival, request)?),
            };
            // Waiters have a limit of their own.
            self.permit = None;
            self.record.wait();
            (this_try, may_try) = (self.next_turn(place, request, start, times.wait).await?, true);
            self.upstream
                .clusters
                .settings
                .callers
                .authorize(self.caller.as_deref(), &request.body.namespace)?;
        }
    }

    pub(crate) fn finish(mut self, outcome: Result<Allocation, Failure>) -> Reply {
        let mut id = header_text(&self.record.entry.decision.request_id);
        // Keeps it out of HTTP/2's header table, where a value that never repeats only displaces others.
        id.set_sensitive(true);
        self.headers.insert(REQUEST_ID, id);
        if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Overloaded) {
            self.metrics.shed_routed.inc();
        }
        self.record.finish(&outcome);
        self.meter.finish(&outcome);
        Reply { outcome, headers: self.headers }
    }

    async fn next_turn(
        &mut self,
        place: &mut Place<'_>,
        request: &mut Arc<Request>,
        start: Instant,
        wait: Duration,
    ) -> Result<Try, Failure> {
        let _pause = self.meter.pause();
        loop {
            let widens_at = request.options.widens_at().filter(|at| *at <= wait);
            tokio::select! {
                biased;
                () = self.waiting.stopping.cancelled() => {
                    place.ending = Ending::Stopped;
                    return Err(Failure::new(FailureKind::Unavailable, STOPPING));
                }
                () = sleep_until(start + widens_at.unwrap_or(wait)) => {}
                () = place.turn() => return Ok(Try::Turn),
            }
            let Some(waited) = widens_at else { return Ok(Try::Last) };
            *request =
                Arc::new(Request { options: request.options.after(waited), ..Request::clone(request) });
            place.widen(request);
        }
    }

    /// A retry whose key has a server has nothing to wait for.
    fn has_key_holder(&self, request: &Request) -> bool {
        let clusters = self.upstream.clusters.current.load();
        let holders =
            request.key_holders(&clusters.planner.table, &self.upstream.dispatch(&clusters, request.flow));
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
fn header_text(text: &str) -> HeaderValue {
    const MAX_BYTES: usize = 253;
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'\\' | b'\'' | b'"');
    let value = match text.len() <= MAX_BYTES && text.bytes().all(is_plain) {
        true => HeaderValue::from_str(text),
        false => HeaderValue::try_from(String::from_iter(text.escape_default().take(MAX_BYTES))),
    };
    value.expect("escaping leaves only printable ASCII")
}
