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

use super::outcome::{Ending, Miss, Stop, sum_up};
use super::plan::plan;
use super::timeouts::{Fallback, Standing, patience};
use super::{Geography, Router, Trail};
use crate::routing::table::{Route, Table};
use crate::upstream::attempt::{self, Patience, Target};
use crate::upstream::endpoint::{Dialect, Endpoint};
use crate::upstream::releases::release_of;

pub(crate) struct Journey<'a, 't> {
    router: &'a Router,
    geography: Geography,
    trail: &'t mut Trail<'a>,
    /// As it was last sent, with that cluster's namespace.
    request: AllocationRequest,
    /// The one that the caller named.
    namespace: String,
    key: Option<Keyed>,
    deadline: Instant,
    misses: Vec<(&'a str, Miss)>,
    given_up: Vec<PendingRelease>,
}

pub(crate) struct Served<'a> {
    pub(crate) route: &'a Route,
    pub(crate) endpoint: &'a Arc<Endpoint>,
    pub(crate) attempt: AttemptId,
    pub(crate) allocation: Allocation,
}

impl<'a, 't> Journey<'a, 't> {
    pub(crate) fn new(
        router: &'a Router,
        request: AllocationRequest,
        key: Option<Keyed>,
        geography: Geography,
        deadline: Instant,
        trail: &'t mut Trail<'a>,
    ) -> Self {
        let namespace = request.namespace.clone();
        Self {
            router,
            geography,
            trail,
            request,
            namespace,
            key,
            deadline,
            misses: Vec::new(),
            given_up: Vec::new(),
        }
    }

    pub(crate) async fn follow(mut self, table: &'a Table) -> Result<Served<'a>, Failure> {
        self.router.retry_budget.deposit();
        let plan = plan(table, &self.request, &self.geography, |cluster| self.draw("order", cluster));
        let holders = self.holders(table)?;
        // The target must serve it by itself, not pass it on.
        self.request.multi_cluster = None;
        if let Some(served) = self.replay(holders).await? {
            return Ok(served);
        }

        self.trail.lay_out(&plan);
        plan.failure().map_or(Ok(()), Err)?;
        let mut targets: Vec<_> = plan.order.iter().flat_map(|place| targets_of(place.route)).collect();
        let mut has_left_first = false;
        while let Some((target, standing, first)) = self.take_best(&mut targets) {
            if !has_left_first && !std::ptr::eq(target.route, plan.order[0].route) {
                has_left_first = true;
                let reason = self.misses.last().map_or(first.as_str(), |(_, miss)| miss.ending.as_str());
                self.router.failovers.with_label_values(&[reason]).inc();
            }
            let is_out_of_time = Instant::now() >= self.deadline;
            if is_out_of_time || !self.may_retry() {
                targets.insert(0, target);
                return Err(
                    self.fail(if is_out_of_time { Stop::OutOfTime } else { Stop::OutOfRetries }, &targets)
                );
            }
            let generation = target.endpoint.knowledge.generation();
            let (left, fallback) = (self.deadline - Instant::now(), self.fallback(&targets));
            let patience = patience(&self.router.timing, left, standing, fallback, self.heard_full());
            match self.attempt(target, self.key, patience).await {
                Ok(served) => return Ok(served),
                Err(miss) if miss.failure.kind == FailureKind::Invalid => return Err(miss.failure),
                Err(miss) => {
                    if miss.ending == Ending::Full {
                        let (namespace, selectors) =
                            (&self.request.namespace, &self.selectors_in(target.route));
                        self.router.full_answers.remember(
                            &target.endpoint.knowledge,
                            namespace,
                            selectors,
                            generation,
                        );
                        // The cluster's other endpoints lead to the same servers.
                        targets.retain(|other| !std::ptr::eq(other.route, target.route));
                    }
                    if self.deserves_second_try(target, &miss, fallback) {
                        targets.push(target);
                    }
                    self.misses.push((&target.route.cluster, miss));
                }
            }
        }
        Err(self.fail(Stop::NoneLeft, &[]))
    }

    fn fail(&self, stop: Stop, left: &[Target<'a>]) -> Failure {
        let clusters = left.iter().map(|target| target.route.cluster.as_str());
        let unasked: Vec<_> =
            clusters.filter(|it| self.misses.iter().all(|(asked, _)| asked != it)).collect();
        sum_up(&self.misses, stop, &unasked)
    }

    /// The cluster that would be asked first, and why it may not serve. Nothing is sent.
    pub(crate) fn rehearse(mut self, table: &'a Table) -> Result<(&'a Route, Option<String>), Failure> {
        let plan = plan(table, &self.request, &self.geography, |cluster| self.draw("order", cluster));
        self.trail.lay_out(&plan);
        let mut targets = plan.order.iter().flat_map(|place| targets_of(place.route)).collect();
        let Some((target, standing, _)) = self.take_best(&mut targets) else {
            return Err(plan.failure().unwrap_or_else(Failure::full));
        };
        let doubt = (standing > Standing::Recovering).then(|| doubt(target, standing));
        let reason = if doubt.is_some() {
            "it would be asked first, for want of a better"
        } else {
            "it would be asked first"
        };
        self.trail.hear(target.route, Verdict::Chosen, reason.into());
        Ok((target.route, doubt))
    }

    async fn attempt(
        &mut self,
        target: Target<'a>,
        key: Option<Keyed>,
        patience: Patience,
    ) -> Result<Served<'a>, Miss> {
        let (route, knowledge) = (target.route, &target.endpoint.knowledge);
        self.request.namespace.clone_from(route.namespace.as_ref().unwrap_or(&self.namespace));
        let is_replay = key.is_some_and(|key| key.replay_only);
        let request = match self.selectors_in(route) {
            Cow::Owned(selectors) if !is_replay => &AllocationRequest { selectors, ..self.request.clone() },
            _ => &self.request,
        };
        self.trail.ask(route);
        let replaces = self.given_up[self.given_up.len().saturating_sub(Attempt::MAX_REPLACED)..].into();
        let attempt = Attempt { key, replaces, ..Attempt::new(AttemptId(self.router.random())) };
        let outcome = attempt::make(self.router, target, request, &attempt, patience).await;
        if outcome.as_ref().is_err_and(|miss| miss.ending == Ending::Unknown) {
            self.given_up.extend(release_of(attempt.id, route, target.endpoint));
        }
        let (verdict, reason) = match (&outcome, knowledge.worry(), &route.drain) {
            (Ok(_), ..) if is_replay => {
                (Verdict::Chosen, "it already had this idempotency key's server".into())
            }
            (Ok(allocation), ..) => (Verdict::Chosen, format!("it allocated {}", allocation.name)),
            (Err(miss), Some(worry), _) => (Verdict::Failed, format!("{}; {worry}", miss.failure)),
            (Err(miss), _, Some(reason)) => {
                (Verdict::Failed, format!("{}; it is drained: {reason}", miss.failure))
            }
            (Err(miss), ..) => (Verdict::Failed, miss.failure.to_string()),
        };
        self.trail.hear(route, verdict, reason);
        let mut allocation = outcome?;
        allocation.source = if route.is_local { Allocation::LOCAL } else { &knowledge.address }.to_owned();
        match key {
            Some(_) if knowledge.has_no_agent() => {
                allocation
                    .warnings
                    .push("idempotency-key has no effect: this cluster has no Muster agent".into());
            }
            Some(key) if !key.replay_only => knowledge.note_key(&key, &self.request.namespace),
            _ => {}
        }
        Ok(Served { route, endpoint: target.endpoint, attempt: attempt.id, allocation })
    }

    /// Also gives the standing of the target that was first in line.
    fn take_best(&mut self, targets: &mut Vec<Target<'a>>) -> Option<(Target<'a>, Standing, Standing)> {
        let mut standings = Vec::new();
        for target in &*targets {
            standings.push(self.standing(target));
            if standings.last() == Some(&Standing::Promising) {
                break;
            }
        }
        let (position, best) = standings.iter().enumerate().min_by_key(|(_, standing)| **standing)?;
        for (target, standing) in targets.iter().zip(&standings).take(position) {
            self.trail.skip(target.route, || doubt(*target, *standing));
        }
        Some((targets.remove(position), *best, standings[0]))
    }

    fn standing(&self, target: &Target<'a>) -> Standing {
        let (knowledge, selectors) = (&target.endpoint.knowledge, &self.selectors_in(target.route));
        let (share, namespace) = (knowledge.share(), self.namespace_in(target.route));
        if share == 0.0 {
            Standing::Down
        } else if !knowledge.may_match(namespace, selectors)
            || self.router.full_answers.recalls(knowledge, namespace, selectors)
        {
            Standing::NoCapacity
        } else if share < 1.0 && self.draw("recovery", &target.route.cluster) >= share {
            Standing::Recovering
        } else {
            Standing::Promising
        }
    }

    fn fallback(&self, rest: &[Target<'a>]) -> Fallback {
        match rest {
            [] => Fallback::None,
            _ if rest.iter().any(|target| target.endpoint.knowledge.share() > 0.0) => Fallback::Healthy,
            _ => Fallback::Poor,
        }
    }

    /// When one replica crashes or freezes, another behind the same address can serve. Only an agent's
    /// first try can be taken back.
    fn deserves_second_try(&self, target: Target<'a>, miss: &Miss, fallback: Fallback) -> bool {
        let knowledge = &target.endpoint.knowledge;
        miss.ending == Ending::Unknown
            && fallback != Fallback::Healthy
            && knowledge.dialect() == Dialect::Agent
            && knowledge.share() > 0.0
            && self.misses.iter().all(|(_, earlier)| earlier.ending != Ending::Unknown)
    }

    fn heard_full(&self) -> bool {
        self.misses.iter().any(|(_, miss)| miss.ending == Ending::Full)
    }

    /// One failover is free, so that a region going dark fails nobody. "Full" and "not sent" cost clusters
    /// next to nothing, so they are free too.
    fn may_retry(&self) -> bool {
        let is_costly = |(_, miss): &(_, Miss)| matches!(miss.ending, Ending::Refused | Ending::Unknown);
        let needs_budget = self.misses.last().is_some_and(is_costly)
            && self.misses.iter().filter(|m| is_costly(m)).count() > 1;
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

fn doubt(target: Target<'_>, standing: Standing) -> String {
    let knowledge = &target.endpoint.knowledge;
    match (standing, &target.route.drain) {
        (Standing::NoCapacity, Some(reason)) => format!("it has no match to join, and is drained: {reason}"),
        (Standing::NoCapacity, None) => {
            format!("it had no matching server as of {} ms ago", knowledge.age().as_millis())
        }
        (Standing::Down, _) => knowledge.worry().unwrap_or_else(|| "it is down".into()),
        _ => format!(
            "it is recovering from an outage, and gets {:.0}% of its calls",
            100.0 * knowledge.share()
        ),
    }
}

fn targets_of(route: &Route) -> impl Iterator<Item = Target<'_>> {
    route.endpoints.iter().map(move |endpoint| Target { route, endpoint })
}
