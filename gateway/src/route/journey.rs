//! Tries clusters one at a time, within one deadline.
//!
//! The plan gives the order that the policies ask for. What is known of health and capacity only moves
//! candidates back, and is read afresh before each attempt.

use std::cmp::Reverse;
use std::time::Duration;

use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::Keyed;
use muster_model::request::AllocationRequest;
use tokio::time::Instant;
use tower::retry::budget::Budget;

use super::Router;
use super::attempt::{self, Patience, Target};
use super::outcome::{Ending, Miss, sum_up};
use super::plan::plan;
use crate::Timing;
use crate::endpoint::Dialect;
use crate::table::{Route, Table};

/// Long enough to find that an endpoint is back, and short enough not to hold up an answer for one that is not.
const GLANCE: Duration = Duration::from_millis(250);

pub(crate) struct Journey<'a> {
    router: &'a Router,
    request: AllocationRequest,
    key: Option<Keyed>,
    deadline: Instant,
    misses: Vec<(&'a str, Miss)>,
}

/// Best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Promising,
    Recovering,
    NoCapacity,
    Down,
}

/// What the journey can still turn to after an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fallback {
    Healthy,
    /// Endpoints that are down, or the "full" that a cluster has already given.
    Poor,
    None,
}

impl<'a> Journey<'a> {
    pub(crate) fn new(
        router: &'a Router,
        request: AllocationRequest,
        key: Option<Keyed>,
        deadline: Instant,
    ) -> Self {
        Self { router, request, key, deadline, misses: Vec::new() }
    }

    pub(crate) async fn follow(mut self, table: &'a Table) -> Result<(&'a Route, Allocation), Failure> {
        self.router.retry_budget.deposit();
        let (plan, holders) =
            (plan(table, &self.request, |cluster| self.draw("order", cluster)), self.holders(table));
        // The target must serve it by itself, not pass it on.
        self.request.multi_cluster = None;
        if let Some(served) = self.replay(holders).await? {
            return Ok(served);
        }

        let mut targets: Vec<_> = plan?.into_iter().flat_map(targets_of).collect();
        while let Some((target, standing)) = self.take_best(&mut targets) {
            if Instant::now() >= self.deadline {
                return Err(sum_up(&self.misses, true));
            }
            if !self.may_retry() {
                let spent = Miss::new(
                    Ending::NotSent,
                    FailureKind::Unavailable,
                    "not tried, since the retry budget is spent",
                );
                self.misses.push((&target.route.cluster, spent));
                break;
            }
            let generation = target.endpoint.knowledge.generation();
            let (left, fallback) = (self.deadline - Instant::now(), self.fallback(&targets));
            let patience = patience(&self.router.timing, left, standing, fallback, self.heard_full());
            match self.attempt(target, self.key, patience).await {
                Ok(allocation) => return Ok((target.route, allocation)),
                Err(miss) if miss.failure.kind == FailureKind::Invalid => return Err(miss.failure),
                Err(miss) => {
                    if miss.ending == Ending::Full {
                        let AllocationRequest { namespace, selectors, .. } = &self.request;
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
        Err(sum_up(&self.misses, false))
    }

    /// Where the key has been seen, selected or not. After a failover it can be two clusters, and the later
    /// one is where the caller was sent.
    fn holders(&self, table: &'a Table) -> Vec<Target<'a>> {
        let Some(key) = &self.key else {
            return Vec::new();
        };
        let policies = table.namespaces.get(&self.request.namespace).into_iter();
        let routes = policies.flat_map(|policies| &policies.routes).chain(&table.local);
        let mut holders: Vec<_> = (routes.flat_map(targets_of))
            .filter_map(|t| Some((t.endpoint.knowledge.key_expiry(key, self.namespace_in(t.route))?, t)))
            .collect();
        holders.sort_by_key(|(expiry, target)| (!target.endpoint.knowledge.can_hear_us(), Reverse(*expiry)));
        holders.into_iter().map(|(_, target)| target).collect()
    }

    async fn replay(&mut self, holders: Vec<Target<'a>>) -> Result<Option<(&'a Route, Allocation)>, Failure> {
        let key = self.key.map(|key| Keyed { replay_only: true, ..key });
        // A plain allocator that has taken an agent's place would allocate instead.
        for target in
            holders.into_iter().filter(|target| target.endpoint.knowledge.dialect() == Dialect::Agent)
        {
            let (left, timing) = (self.deadline - Instant::now(), &self.router.timing);
            let patience = match target.endpoint.knowledge.share() {
                0.0 => patience(timing, left, Standing::Down, Fallback::Healthy, false),
                // Slowness is no reason to take a second server.
                _ => Patience { for_connection: left, in_all: left, heeds_health: true },
            };
            match self.attempt(target, key, patience).await {
                Ok(allocation) => return Ok(Some((target.route, allocation))),
                // The cluster is there and may well have the server, so a second one would be a mistake.
                Err(miss)
                    if miss.ending == Ending::Refused && miss.failure.kind != FailureKind::Unavailable =>
                {
                    return Err(miss.failure);
                }
                Err(_) => {}
            }
        }
        Ok(None)
    }

    async fn attempt(
        &mut self,
        target: Target<'a>,
        key: Option<Keyed>,
        patience: Patience,
    ) -> Result<Allocation, Miss> {
        let (route, knowledge) = (target.route, &target.endpoint.knowledge);
        if let Some(namespace) = &route.namespace {
            self.request.namespace.clone_from(namespace);
        }
        let mut allocation = attempt::make(self.router, target, &self.request, key, patience).await?;
        allocation.source = if route.is_local { Allocation::LOCAL } else { &knowledge.address }.to_owned();
        match key {
            Some(_) if knowledge.dialect() == Dialect::Plain => {
                allocation
                    .warnings
                    .push("idempotency-key has no effect: this cluster has no Muster agent".into());
            }
            Some(key) if !key.replay_only => knowledge.note_key(&key, &self.request.namespace),
            _ => {}
        }
        Ok(allocation)
    }

    fn take_best(&self, targets: &mut Vec<Target<'a>>) -> Option<(Target<'a>, Standing)> {
        let mut best: Option<(Standing, usize)> = None;
        for (position, target) in targets.iter().enumerate() {
            let standing = self.standing(target);
            best = best.filter(|(known, _)| *known <= standing).or(Some((standing, position)));
            if standing == Standing::Promising {
                break;
            }
        }
        best.map(|(standing, position)| (targets.remove(position), standing))
    }

    fn standing(&self, target: &Target<'a>) -> Standing {
        let (knowledge, selectors) = (&target.endpoint.knowledge, &self.request.selectors);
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

    fn namespace_in<'b>(&'b self, route: &'b Route) -> &'b str {
        route.namespace.as_deref().unwrap_or(&self.request.namespace)
    }
}

fn targets_of(route: &Route) -> impl Iterator<Item = Target<'_>> {
    route.endpoints.iter().map(move |endpoint| Target { route, endpoint })
}

fn patience(
    timing: &Timing,
    left: Duration,
    standing: Standing,
    fallback: Fallback,
    heard_full: bool,
) -> Patience {
    let is_long_shot = standing == Standing::Down && (heard_full || fallback == Fallback::Healthy);
    // Half leaves a hasty caller time to fail over, but silence is given its chance to be noticed first.
    let part = (left / 2).max(timing.silence + GLANCE).min(timing.attempt).min(left);
    let in_all = match fallback {
        Fallback::None if !is_long_shot => left,
        Fallback::Healthy if is_long_shot => part.min(timing.silence),
        _ => part,
    };
    let for_connection = match (standing, fallback) {
        _ if is_long_shot => GLANCE,
        (Standing::Down, Fallback::Poor) => timing.silence,
        _ => in_all,
    };
    Patience { for_connection, in_all, heeds_health: fallback == Fallback::Healthy }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patience_follows_what_else_there_is() {
        use Standing::{Down, Promising};
        let cases = [
            ("others are up", 10_000, Promising, Fallback::Healthy, false, (5000, 5000, true)),
            ("a short deadline is shared", 4000, Promising, Fallback::Healthy, false, (2000, 2000, true)),
            (
                "but not below the silence timeout",
                1000,
                Promising,
                Fallback::Healthy,
                false,
                (1000, 1000, true),
            ),
            ("only down ones follow", 10_000, Promising, Fallback::Poor, false, (5000, 5000, false)),
            ("the last gets all the time", 10_000, Promising, Fallback::None, true, (10_000, 10_000, false)),
            ("all are down", 10_000, Down, Fallback::Poor, false, (1000, 5000, false)),
            ("all are down, and this is the last", 9000, Down, Fallback::None, false, (9000, 9000, false)),
            (
                "a dark cluster does not hold up \"full\"",
                10_000,
                Down,
                Fallback::None,
                true,
                (250, 5000, false),
            ),
            ("a key's cluster is down", 10_000, Down, Fallback::Healthy, false, (250, 1000, true)),
        ];
        for (name, left, standing, fallback, heard_full, want) in cases {
            let got =
                patience(&Timing::default(), Duration::from_millis(left), standing, fallback, heard_full);
            assert_eq!(
                (got.for_connection.as_millis(), got.in_all.as_millis(), got.heeds_health),
                want,
                "{name}"
            );
        }
    }
}
