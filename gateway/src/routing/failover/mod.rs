//! Tries clusters one at a time, within one deadline.
//!
//! The plan gives the order that the policies ask for. What is known of health and capacity only moves
//! candidates back, and is read afresh before each attempt.

mod replay;

use std::borrow::Cow;
use std::sync::Arc;

use muster_model::admin_api::Verdict;
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::{Attempt, AttemptId, Keyed, PendingRelease};
use muster_model::request::{AllocationRequest, Selector, WantedState};
use tokio::time::Instant;
use tower::retry::budget::Budget;

use super::outcome::{AttemptError, AttemptOutcome, Stop, sum_up};
use super::plan::plan;
use super::timeouts::{Fallback, Readiness, timeouts};
use super::{DecisionLog, Router, RoutingOptions};
use crate::routing::table::{Route, RouteTable};
use crate::upstream::attempt::{self, AttemptTimeouts, Target};
use crate::upstream::endpoint::{Endpoint, Protocol};
use crate::upstream::releases::release_of;

pub(crate) struct Failover<'a, 't> {
    router: &'a Router,
    options: RoutingOptions,
    log: &'t mut DecisionLog<'a>,
    /// As it was last sent, with that cluster's namespace.
    request: AllocationRequest,
    /// The one that the caller named.
    namespace: String,
    key: Option<Keyed>,
    deadline: Instant,
    errors: Vec<(&'a str, AttemptError)>,
    abandoned: Vec<PendingRelease>,
}

pub(crate) struct Served<'a> {
    pub(crate) route: &'a Route,
    pub(crate) endpoint: &'a Arc<Endpoint>,
    pub(crate) attempt: AttemptId,
    pub(crate) allocation: Allocation,
}

impl<'a, 't> Failover<'a, 't> {
    pub(crate) fn new(
        router: &'a Router,
        request: AllocationRequest,
        key: Option<Keyed>,
        options: RoutingOptions,
        deadline: Instant,
        log: &'t mut DecisionLog<'a>,
    ) -> Self {
        let namespace = request.namespace.clone();
        Self {
            router,
            options,
            log,
            request,
            namespace,
            key,
            deadline,
            errors: Vec::new(),
            abandoned: Vec::new(),
        }
    }

    pub(crate) async fn follow(mut self, table: &'a RouteTable) -> Result<Served<'a>, Failure> {
        self.router.retry_budget.deposit();
        let plan = plan(table, &self.request, &self.options, |cluster| self.draw("order", cluster));
        let holders = self.holders(table)?;
        // The target must serve it by itself, not pass it on.
        self.request.multi_cluster = None;
        if let Some(served) = self.replay(holders).await? {
            return Ok(served);
        }

        self.log.lay_out(&plan);
        plan.failure().map_or(Ok(()), Err)?;
        let mut targets: Vec<_> = plan.order.iter().flat_map(|place| targets_of(place.route)).collect();
        let mut has_left_first = false;
        while let Some((target, readiness, first)) = self.take_best(&mut targets) {
            if !has_left_first && !std::ptr::eq(target.route, plan.order[0].route) {
                has_left_first = true;
                let reason = self.errors.last().map_or(first.as_str(), |(_, error)| error.ending.as_str());
                self.router.failovers.with_label_values(&[reason]).inc();
            }
            let is_out_of_time = Instant::now() >= self.deadline;
            if is_out_of_time || !self.may_retry() {
                targets.insert(0, target);
                return Err(
                    self.fail(if is_out_of_time { Stop::OutOfTime } else { Stop::OutOfRetries }, &targets)
                );
            }
            let generation = target.endpoint.state.generation();
            let (left, fallback) = (self.deadline - Instant::now(), self.fallback(&targets));
            let timeouts = timeouts(&self.router.timing, left, readiness, fallback, self.heard_full());
            match self.attempt(target, self.key, timeouts).await {
                Ok(served) => return Ok(served),
                Err(error) if error.failure.kind == FailureKind::Invalid => return Err(error.failure),
                Err(error) => {
                    if error.ending == AttemptOutcome::Full {
                        let (namespace, selectors) =
                            (&self.request.namespace, &self.selectors_in(target.route));
                        self.router.full_answers.remember(
                            &target.endpoint.state,
                            namespace,
                            selectors,
                            generation,
                        );
                        // The cluster's other endpoints lead to the same servers.
                        targets.retain(|other| !std::ptr::eq(other.route, target.route));
                    }
                    if self.deserves_second_try(target, &error, fallback) {
                        targets.push(target);
                    }
                    self.errors.push((&target.route.cluster, error));
                }
            }
        }
        Err(self.fail(Stop::NoneLeft, &[]))
    }

    fn fail(&self, stop: Stop, left: &[Target<'a>]) -> Failure {
        let clusters = left.iter().map(|target| target.route.cluster.as_str());
        let unasked: Vec<_> =
            clusters.filter(|it| self.errors.iter().all(|(asked, _)| asked != it)).collect();
        sum_up(&self.errors, stop, &unasked)
    }

    /// The cluster that would be asked first, and why it may not serve. Nothing is sent.
    pub(crate) fn dry_run(mut self, table: &'a RouteTable) -> Result<(&'a Route, Option<String>), Failure> {
        let plan = plan(table, &self.request, &self.options, |cluster| self.draw("order", cluster));
        self.log.lay_out(&plan);
        let mut targets = plan.order.iter().flat_map(|place| targets_of(place.route)).collect();
        let Some((target, readiness, _)) = self.take_best(&mut targets) else {
            return Err(plan.failure().unwrap_or_else(Failure::full));
        };
        let doubt = (readiness > Readiness::Recovering).then(|| doubt(target, readiness));
        let reason = if doubt.is_some() {
            "it would be asked first, for want of a better"
        } else {
            "it would be asked first"
        };
        self.log.hear(target.route, Verdict::Chosen, reason.into());
        Ok((target.route, doubt))
    }

    async fn attempt(
        &mut self,
        target: Target<'a>,
        key: Option<Keyed>,
        timeouts: AttemptTimeouts,
    ) -> Result<Served<'a>, AttemptError> {
        let (route, state) = (target.route, &target.endpoint.state);
        self.request.namespace.clone_from(route.namespace.as_ref().unwrap_or(&self.namespace));
        let is_replay = key.is_some_and(|key| key.replay_only);
        let request = match self.selectors_in(route) {
            Cow::Owned(selectors) if !is_replay => &AllocationRequest { selectors, ..self.request.clone() },
            _ => &self.request,
        };
        self.log.ask(route);
        let replaces = self.abandoned[self.abandoned.len().saturating_sub(Attempt::MAX_REPLACED)..].into();
        let attempt = Attempt { key, replaces, ..Attempt::new(AttemptId(self.router.random())) };
        let outcome = attempt::make(self.router, target, request, &attempt, timeouts).await;
        if outcome.as_ref().is_err_and(|error| error.ending == AttemptOutcome::Unknown) {
            self.abandoned.extend(release_of(attempt.id, route, target.endpoint));
        }
        let (verdict, reason) = match (&outcome, state.worry(), &route.drain) {
            (Ok(_), ..) if is_replay => {
                (Verdict::Chosen, "it already had this idempotency key's server".into())
            }
            (Ok(allocation), ..) => (Verdict::Chosen, format!("it allocated {}", allocation.name)),
            (Err(error), Some(worry), _) => (Verdict::Failed, format!("{}; {worry}", error.failure)),
            (Err(error), _, Some(reason)) => {
                (Verdict::Failed, format!("{}; it is drained: {reason}", error.failure))
            }
            (Err(error), ..) => (Verdict::Failed, error.failure.to_string()),
        };
        self.log.hear(route, verdict, reason);
        let mut allocation = outcome?;
        allocation.source = if route.is_local { Allocation::LOCAL } else { &state.address }.to_owned();
        match key {
            Some(_) if state.has_no_agent() => {
                allocation
                    .warnings
                    .push("idempotency-key has no effect: this cluster has no Muster agent".into());
            }
            Some(key) if !key.replay_only => state.note_key(&key, &self.request.namespace),
            _ => {}
        }
        Ok(Served { route, endpoint: target.endpoint, attempt: attempt.id, allocation })
    }

    /// Also gives the readiness of the target that was first in line.
    fn take_best(&mut self, targets: &mut Vec<Target<'a>>) -> Option<(Target<'a>, Readiness, Readiness)> {
        let mut ranks = Vec::new();
        for target in &*targets {
            ranks.push(self.readiness(target));
            if ranks.last() == Some(&Readiness::Promising) {
                break;
            }
        }
        let (position, best) = ranks.iter().enumerate().min_by_key(|(_, readiness)| **readiness)?;
        for (target, readiness) in targets.iter().zip(&ranks).take(position) {
            self.log.skip(target.route, || doubt(*target, *readiness));
        }
        Some((targets.remove(position), *best, ranks[0]))
    }

    fn readiness(&self, target: &Target<'a>) -> Readiness {
        let (state, selectors) = (&target.endpoint.state, &self.selectors_in(target.route));
        let (share, namespace) = (state.share(), self.namespace_in(target.route));
        if share == 0.0 {
            Readiness::Down
        } else if !state.may_match(namespace, selectors)
            || self.router.full_answers.recalls(state, namespace, selectors)
        {
            Readiness::NoCapacity
        } else if share < 1.0 && self.draw("recovery", &target.route.cluster) >= share {
            Readiness::Recovering
        } else {
            Readiness::Promising
        }
    }

    fn fallback(&self, rest: &[Target<'a>]) -> Fallback {
        match rest {
            [] => Fallback::None,
            _ if rest.iter().any(|target| target.endpoint.state.share() > 0.0) => Fallback::Healthy,
            _ => Fallback::Poor,
        }
    }

    /// When one replica crashes or freezes, another behind the same address can serve. Only an agent's
    /// first try can be taken back.
    fn deserves_second_try(&self, target: Target<'a>, error: &AttemptError, fallback: Fallback) -> bool {
        let state = &target.endpoint.state;
        error.ending == AttemptOutcome::Unknown
            && fallback != Fallback::Healthy
            && state.protocol() == Protocol::Agent
            && state.share() > 0.0
            && self.errors.iter().all(|(_, earlier)| earlier.ending != AttemptOutcome::Unknown)
    }

    fn heard_full(&self) -> bool {
        self.errors.iter().any(|(_, error)| error.ending == AttemptOutcome::Full)
    }

    /// One failover is free, so that a region going dark fails nobody. "Full" and "not sent" cost clusters
    /// next to nothing, so they are free too.
    fn may_retry(&self) -> bool {
        let is_costly = |(_, error): &(_, AttemptError)| {
            matches!(error.ending, AttemptOutcome::Refused | AttemptOutcome::Unknown)
        };
        let needs_budget = self.errors.last().is_some_and(is_costly)
            && self.errors.iter().filter(|m| is_costly(m)).count() > 1;
        !needs_budget || self.router.retry_budget.withdraw()
    }

    /// A keyed request draws alike on every gateway, so a retry that outruns the reports goes the same way.
    fn draw(&self, purpose: &str, cluster: &str) -> f64 {
        self.key.map_or_else(|| self.router.random(), |key| key.draw(purpose, cluster))
    }

    /// A drained cluster starts no match, but players may still join those that it has.
    fn selectors_in(&self, route: &Route) -> Cow<'_, [Selector]> {
        match route.drain {
            Some(_) => self
                .request
                .selectors
                .iter()
                .filter(|it| it.state == WantedState::Allocated)
                .cloned()
                .collect(),
            None => Cow::Borrowed(&self.request.selectors),
        }
    }

    fn namespace_in<'b>(&'b self, route: &'b Route) -> &'b str {
        route.namespace.as_deref().unwrap_or(&self.namespace)
    }
}

fn doubt(target: Target<'_>, readiness: Readiness) -> String {
    let state = &target.endpoint.state;
    match (readiness, &target.route.drain) {
        (Readiness::NoCapacity, Some(reason)) => format!("it has no match to join, and is drained: {reason}"),
        (Readiness::NoCapacity, None) => {
            format!("it had no matching server as of {} ms ago", state.age().as_millis())
        }
        (Readiness::Down, _) => state.worry().unwrap_or_else(|| "it is down".into()),
        _ => format!("it is recovering from an outage, and gets {:.0}% of its calls", 100.0 * state.share()),
    }
}

fn targets_of(route: &Route) -> impl Iterator<Item = Target<'_>> {
    route.endpoints.iter().map(move |endpoint| Target { route, endpoint })
}
