//! Chooses a call's attempts, one at a time, within one deadline.
//!
//! The clusters that hold the call's idempotency key come first, and then those of the plan. What is known of health
//! and capacity only moves candidates back, and is read afresh before each attempt.

mod candidate;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use candidate::{Candidate, Request};
use muster_model::allocation::FailureKind;
use muster_model::request::WantedState;
use tokio::time::Instant;

use super::decision_log::DecisionLog;
use super::outcome::{AttemptError, AttemptOutcome, CallError, Stop};
use super::plan::Planner;
use super::reason::{FailoverReason, Readiness, Reason};
use super::shedding::all_are_busy;
use super::table::Route;
use super::timeouts::{AttemptTimeouts, Fallback, timeouts};
use super::view::{Patience, Protocol, View};
use crate::settings::Timing;

/// A longer wait behind other writes is worse than a turn to the next cluster.
const MAX_QUEUE_BEFORE_SPILL: Duration = Duration::from_millis(300);
const OVER_LIMIT: &str = "the cluster is busy: it already has as many calls as it can serve in time";

/// Its driver calls [`Self::next`], makes that attempt, and tells [`Self::succeeded`] or [`Self::failed`].
pub(crate) struct Failover<'a> {
    planner: &'a Planner,
    pub(crate) request: &'a Request,
    deadline: Instant,
    reach: Reach,
    timing: Timing,
    phase: Phase<'a>,
    candidates: Vec<Candidate<'a>>,
    errors: Vec<(Arc<str>, AttemptError)>,
    pub(crate) log: DecisionLog<'a>,
}

/// Which clusters are asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    All,
    /// Those that are up, but for agents that have reported no match. Its failure is never told to a caller.
    Likely,
}

#[derive(Clone, Copy)]
enum Phase<'a> {
    New,
    /// The candidates are the key's holders.
    Replaying,
    Planned {
        first_choice: &'a Route,
    },
}

/// What an endpoint's limit means for an attempt.
enum Admission {
    Send,
    /// It counts as "busy" without being sent.
    Skip,
    /// So does every other that could follow.
    Shed,
}

pub(crate) struct NextAttempt<'a> {
    pub(crate) candidate: Candidate<'a>,
    pub(crate) timeouts: AttemptTimeouts,
    /// It may take only the server that the key already has.
    pub(crate) is_replay: bool,
    /// Set while the call has another cluster to spill to.
    pub(crate) max_queue: Option<Duration>,
    fallback: Fallback,
}

impl NextAttempt<'_> {
    pub(crate) fn patience(&self) -> Patience {
        Patience { total: self.timeouts.total, max_queue: self.max_queue }
    }
}

impl<'a> Failover<'a> {
    pub(crate) fn new(
        planner: &'a Planner,
        request: &'a Request,
        timing: Timing,
        deadline: Instant,
        reach: Reach,
    ) -> Self {
        Self {
            planner,
            request,
            deadline,
            reach,
            timing,
            phase: Phase::New,
            candidates: Vec::new(),
            errors: Vec::new(),
            log: DecisionLog::default(),
        }
    }

    pub(crate) fn next(&mut self, now: Instant, view: &impl View) -> Result<NextAttempt<'a>, CallError> {
        let attempt = loop {
            match self.phase {
                Phase::New => {
                    self.candidates = self.request.key_holders(&self.planner.table, view)?;
                    self.phase = Phase::Replaying;
                }
                Phase::Replaying => match self.next_replay(now, view) {
                    Some(attempt) => break attempt,
                    None => self.plan(view)?,
                },
                Phase::Planned { first_choice } => {
                    let attempt = self.next_planned(first_choice, now, view)?;
                    let busy =
                        || AttemptError::new(AttemptOutcome::Busy, FailureKind::Overloaded, OVER_LIMIT);
                    match self.admission(&attempt, now, view) {
                        Admission::Send => break attempt,
                        Admission::Skip => self.failed(attempt, busy(), now, view)?,
                        Admission::Shed => {
                            self.failed(attempt, busy(), now, view)?;
                            return Err(self.exhausted(Stop::Busy));
                        }
                    }
                }
            }
        };
        self.log.began(attempt.candidate.route, now);
        self.log.drew(attempt.candidate.route, attempt.candidate.draw.as_ref());
        Ok(attempt)
    }

    pub(crate) fn succeeded(&mut self, attempt: &NextAttempt<'a>, now: Instant) {
        let reason = if attempt.is_replay { Reason::Replayed } else { Reason::Allocated };
        self.log.ended(attempt.candidate.route, reason, now);
    }

    /// An error ends the call.
    pub(crate) fn failed(
        &mut self,
        attempt: NextAttempt<'a>,
        error: AttemptError,
        now: Instant,
        view: &impl View,
    ) -> Result<(), CallError> {
        let route = attempt.candidate.route;
        let endpoint = view.endpoint(attempt.candidate.endpoint);
        let reason = Reason::Failed {
            failure: error.failure.clone(),
            problem: endpoint.problem.clone(),
            drain: route.drain.clone(),
            shortage: (error.outcome == AttemptOutcome::Full)
                .then(|| attempt.candidate.shortage(view))
                .flatten(),
        };
        self.log.ended(route, reason, now);
        match (error.outcome, error.failure.kind) {
            // The cluster is there and may well have the key's server, so a second one would be a mistake.
            (AttemptOutcome::Refused | AttemptOutcome::Busy, kind)
                if attempt.is_replay && kind != FailureKind::Unavailable =>
            {
                return Err(CallError::Final(error.failure));
            }
            _ if attempt.is_replay => return Ok(()),
            // Agones also calls invalid what its version or its feature gates lack.
            (_, FailureKind::Invalid) if endpoint.protocol != Protocol::Plain => {
                return Err(CallError::Final(error.failure));
            }
            // The cluster's other endpoints lead to the same servers.
            (AttemptOutcome::Full, _) => self.candidates.retain(|other| !std::ptr::eq(other.route, route)),
            // If no other cluster serves, the call may wait here after all.
            (AttemptOutcome::Busy, _) if attempt.max_queue.is_some() => {
                self.candidates.push(attempt.candidate);
                self.candidates.iter_mut().for_each(|it| it.was_busy |= std::ptr::eq(it.route, route));
                self.candidates.sort_by_key(|it| it.was_busy);
            }
            // When one replica crashes or freezes, another behind the same address can serve. Only an agent's
            // first try can be taken back.
            (AttemptOutcome::Unknown, _)
                if attempt.fallback != Fallback::Healthy
                    && endpoint.protocol == Protocol::Agent
                    && endpoint.is_up()
                    && !self.has_had(AttemptOutcome::Unknown) =>
            {
                self.candidates.push(attempt.candidate);
            }
            _ => {}
        }
        // A cluster's later answer replaces its "busy".
        self.errors.retain(|(cluster, it)| it.outcome != AttemptOutcome::Busy || *cluster != route.cluster);
        self.errors.push((route.cluster.clone(), error));
        Ok(())
    }

    /// The cluster that would be asked first, and why it may not serve.
    pub(crate) fn dry_run(
        &mut self,
        now: Instant,
        view: &impl View,
    ) -> Result<(&'a Route, Option<Reason>), CallError> {
        self.plan(view)?;
        let (candidate, readiness, _) = self.take_best(view)?;
        let doubt = (readiness > Readiness::SlowStart).then(|| candidate.reason(readiness, view));
        self.log.ended(candidate.route, Reason::WouldTry { is_last_resort: doubt.is_some() }, now);
        self.log.drew(candidate.route, candidate.draw.as_ref());
        Ok((candidate.route, doubt))
    }

    fn next_replay(&mut self, now: Instant, view: &impl View) -> Option<NextAttempt<'a>> {
        // A plain allocator that has taken an agent's place would allocate instead.
        let position =
            self.candidates.iter().position(|it| view.endpoint(it.endpoint).protocol == Protocol::Agent)?;
        let candidate = self.candidates.remove(position);
        let left = self.deadline - now;
        let endpoint = view.endpoint(candidate.endpoint);
        let timeouts = match endpoint.is_up() {
            // Slowness is no reason to take a second server.
            true => AttemptTimeouts { connect: left, total: left, ends_when_down: true },
            false => timeouts(&self.timing, left, &endpoint, Fallback::Healthy, false),
        };
        Some(NextAttempt {
            candidate,
            timeouts,
            is_replay: true,
            max_queue: None,
            fallback: Fallback::Healthy,
        })
    }

    fn plan(&mut self, view: &impl View) -> Result<(), CallError> {
        let request = self.request;
        let plan = self
            .planner
            .plan(&request.body, &request.options, |cluster| request.draw("order", cluster, view));
        self.log.planned(&plan);
        if let Some(error) = plan.error {
            self.log.lacks_policies = match error {
                CallError::NoPolicyInNamespace(_) => self.planner.table.routes().next().is_none(),
                _ => matches!(error, CallError::NoUsablePolicy(_)),
            };
            return Err(error);
        }
        self.candidates = request.candidates(&self.planner.table, &plan, || request.draw("build", "", view));
        if self.reach == Reach::Likely {
            self.candidates.retain(|it| view.is_worth_asking(it.endpoint, it.namespace, &it.selectors));
        }
        self.phase = Phase::Planned { first_choice: plan.order[0].route };
        Ok(())
    }

    fn next_planned(
        &mut self,
        first_choice: &Route,
        now: Instant,
        view: &impl View,
    ) -> Result<NextAttempt<'a>, CallError> {
        let (candidate, readiness, first_in_line) = self.take_best(view)?;
        if !std::ptr::eq(candidate.route, first_choice) {
            let failed = self.errors.last().map(|(_, error)| FailoverReason::Failed(error.outcome));
            self.log.failover.get_or_insert(failed.unwrap_or(FailoverReason::Skipped(first_in_line)));
        }
        let left = self.deadline - now;
        if let Some(stop) = self.reason_to_stop(readiness, left, view) {
            self.candidates.insert(0, candidate);
            return Err(self.exhausted(stop));
        }
        let fallback = match &*self.candidates {
            [] => Fallback::None,
            rest if rest.iter().any(|it| view.endpoint(it.endpoint).is_up()) => Fallback::Healthy,
            _ => Fallback::Poor,
        };
        let endpoint = view.endpoint(candidate.endpoint);
        let timeouts = timeouts(&self.timing, left, &endpoint, fallback, self.has_had(AttemptOutcome::Full));
        let is_other = |it: &Candidate<'_>| !it.was_busy && !std::ptr::eq(it.route, candidate.route);
        // A keyed call keeps to its draw, so that a retry which outruns the reports meets it.
        let can_spill = !candidate.was_busy
            && self.request.key.is_none()
            && self
                .candidates
                .iter()
                .any(|it| is_other(it) && it.readiness(self.request, view) == Readiness::Ready);
        let max_queue = can_spill.then_some(MAX_QUEUE_BEFORE_SPILL);
        Ok(NextAttempt { candidate, timeouts, is_replay: false, max_queue, fallback })
    }

    fn reason_to_stop(&self, readiness: Readiness, left: Duration, view: &impl View) -> Option<Stop> {
        match readiness {
            _ if left.is_zero() => Some(Stop::OutOfTime),
            // The caller is told to come back, and a long shot for each such call would hold up every refusal.
            Readiness::NoCapacity | Readiness::Down if self.has_had(AttemptOutcome::Busy) => Some(Stop::Busy),
            Readiness::Down if self.needs_retry_budget() && !view.take_retry() => Some(Stop::OutOfRetries),
            _ => None,
        }
    }

    fn admission(&self, attempt: &NextAttempt<'_>, now: Instant, view: &impl View) -> Admission {
        let Candidate { endpoint, selectors, .. } = &attempt.candidate;
        let may_join = selectors.iter().any(|it| it.state == WantedState::Allocated);
        let patience = Patience { max_queue: attempt.max_queue.filter(|_| !may_join), ..attempt.patience() };
        if view.has_room(*endpoint, patience) {
            return Admission::Send;
        }
        if self.request.key.is_none() && !may_join || view.endpoint(*endpoint).protocol == Protocol::Plain {
            return Admission::Skip;
        }
        // Only the agent knows whether it has the key, or a match to join. Its word is needed before going elsewhere.
        let others =
            self.candidates.iter().filter(|it| it.readiness(self.request, view) < Readiness::NoCapacity);
        let all = others.map(|it| it.endpoint).chain([*endpoint]);
        match all_are_busy(all, self.deadline - now, &self.timing, view) {
            true => Admission::Shed,
            false => Admission::Send,
        }
    }

    /// With its readiness, and that of the candidate that was first in line.
    fn take_best(&mut self, view: &impl View) -> Result<(Candidate<'a>, Readiness, Readiness), CallError> {
        let mut seen = Vec::new();
        for candidate in &self.candidates {
            seen.push(candidate.readiness(self.request, view));
            if seen.last() == Some(&Readiness::Ready) {
                break;
            }
        }
        let best = seen.iter().enumerate().min_by_key(|(_, readiness)| **readiness);
        let (position, best) = best.ok_or_else(|| self.exhausted(Stop::NoneLeft))?;
        for (candidate, readiness) in self.candidates.iter().zip(&seen).take(position) {
            self.log.skipped(candidate.route, || candidate.reason(*readiness, view));
        }
        Ok((self.candidates.remove(position), *best, seen[0]))
    }

    fn has_had(&self, outcome: AttemptOutcome) -> bool {
        self.errors.iter().any(|(_, error)| error.outcome == outcome)
    }

    /// For a cluster that is down. One failover is free. "Full", "busy" and "not sent" cost clusters next to nothing,
    /// so they are free too.
    fn needs_retry_budget(&self) -> bool {
        let mut costly = self
            .errors
            .iter()
            .map(|(_, it)| matches!(it.outcome, AttemptOutcome::Refused | AttemptOutcome::Unknown));
        costly.next_back() == Some(true) && costly.any(|is_costly| is_costly)
    }

    fn exhausted(&mut self, stop: Stop) -> CallError {
        let errors = std::mem::take(&mut self.errors);
        let left = self.candidates.iter().map(|it| &it.route.cluster);
        let unasked = left.filter(|it| errors.iter().all(|(asked, _)| asked != *it)).cloned().collect();
        CallError::Exhausted { errors, stop, unasked }
    }
}
