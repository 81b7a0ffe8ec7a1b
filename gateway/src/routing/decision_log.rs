//! What became of each cluster in one call.

use std::sync::Arc;
use std::time::Duration;

use muster_model::admin_api::Verdict;
use tokio::time::Instant;

use super::narrowing::BuildDraw;
use super::plan::{Plan, PlannedRoute};
use super::reason::{Exclusion, FailoverReason, Latency, Reason};
use super::selection::Selection;
use super::table::Route;
use super::view::{EndpointProblem, View};

const MAX_ENTRIES: usize = 64;

#[derive(Default)]
pub(crate) struct DecisionLog<'a> {
    steps: Vec<Step<'a>>,
    selection: Option<Arc<Selection>>,
    too_far: Vec<(&'a Route, Exclusion)>,
    pub(crate) failover: Option<FailoverReason>,
    /// It has no policy through no fault of its caller's: those selected are broken, or the gateway has none at all.
    pub(crate) lacks_policies: bool,
}

pub(crate) struct LogEntry {
    pub(crate) cluster: Arc<str>,
    pub(crate) reason: Reason,
    /// An outage is worth telling even where it decided nothing.
    pub(crate) also: Option<EndpointProblem>,
    pub(crate) took: Option<Duration>,
    pub(crate) latency: Latency,
    /// If it was asked, or would be.
    pub(crate) draw: Option<BuildDraw>,
}

struct Step<'a> {
    planned: PlannedRoute<'a>,
    reason: Reason,
    /// Of an attempt that has not ended.
    began: Option<Instant>,
    draw: Option<BuildDraw>,
    took: Option<Duration>,
}

impl<'a> DecisionLog<'a> {
    pub(super) fn planned(&mut self, plan: &Plan<'a>) {
        // A key's cluster may have been asked already.
        let asked = std::mem::replace(&mut self.steps, plan.order.iter().copied().map(Step::new).collect());
        for step in asked {
            let known = self.step(step.planned.route);
            *known = Step { planned: known.planned, ..step };
        }
        self.selection = Some(plan.selection.clone());
        self.too_far.clone_from(&plan.too_far);
    }

    pub(super) fn skipped(&mut self, route: &'a Route, reason: impl FnOnce() -> Reason) {
        let step = self.step(route);
        if step.reason == Reason::NotReached {
            step.reason = reason();
        }
    }

    pub(super) fn drew(&mut self, route: &'a Route, draw: Option<&BuildDraw>) {
        if draw.is_some() {
            self.step(route).draw = draw.cloned();
        }
    }

    /// Whether the request gave latencies, and none for any cluster that it may use.
    pub(crate) fn has_no_measured_region(&self) -> bool {
        self.steps.iter().all(|step| step.planned.latency == Latency::NotMeasured)
    }

    pub(super) fn began(&mut self, route: &'a Route, now: Instant) {
        let step = self.step(route);
        step.reason = Reason::CallerLeft;
        step.began = Some(now);
    }

    pub(super) fn ended(&mut self, route: &'a Route, reason: Reason, now: Instant) {
        let step = self.step(route);
        step.stop_clock(now);
        step.reason = reason;
    }

    /// Whether the cluster that the policies put first was the one to serve.
    pub(crate) fn got_first_choice(&self) -> bool {
        self.steps.first().is_some_and(Step::is_chosen)
    }

    /// Also returns how many are left out. Those that played no part are the first to go.
    pub(crate) fn finish(mut self, now: Instant, view: &impl View) -> (Vec<LogEntry>, usize) {
        let winner = self.steps.iter().find(|step| step.is_chosen()).map(|step| step.planned);
        // A key's cluster is asked whether or not it is selected.
        let asked = self.steps.iter().filter(|step| step.took.is_some() || step.began.is_some());
        let asked = Vec::from_iter(asked.map(|step| &step.planned.route.cluster));
        let excluded = self.selection.iter().flat_map(|selection| &selection.excluded);
        let too_far = self.too_far.iter().map(|(route, why)| (&route.cluster, why));
        let excluded = too_far.chain(excluded.map(|(cluster, why)| (cluster, why)));
        let excluded = excluded.filter(|(cluster, _)| !asked.contains(cluster));
        let total = self.steps.len() + excluded.clone().count();
        if let Some(late) = self.steps.iter().skip(MAX_ENTRIES).position(Step::is_chosen) {
            self.steps.swap(MAX_ENTRIES - 1, MAX_ENTRIES + late);
        }
        let excluded = excluded.map(|(cluster, why)| LogEntry {
            cluster: cluster.clone(),
            reason: Reason::Excluded(why.clone()),
            also: None,
            took: None,
            latency: Latency::NotGiven,
            draw: None,
        });
        let planned = self.steps.into_iter().map(|step| step.finish(winner, now, view));
        // Thousands of these are kept, so none has spare room.
        let mut entries = Vec::with_capacity(total.min(MAX_ENTRIES));
        entries.extend(planned.chain(excluded).take(MAX_ENTRIES));
        (entries, total.saturating_sub(MAX_ENTRIES))
    }

    fn step(&mut self, route: &'a Route) -> &mut Step<'a> {
        let known = self.steps.iter().position(|step| step.planned.route.cluster == route.cluster);
        let index = known.unwrap_or_else(|| {
            self.steps.push(Step::new(PlannedRoute::alone(route)));
            self.steps.len() - 1
        });
        &mut self.steps[index]
    }
}

impl<'a> Step<'a> {
    fn new(planned: PlannedRoute<'a>) -> Self {
        Self { planned, reason: Reason::NotReached, began: None, draw: None, took: None }
    }

    fn is_chosen(&self) -> bool {
        self.reason.verdict() == Verdict::Chosen
    }

    fn stop_clock(&mut self, now: Instant) {
        if let Some(began) = self.began.take() {
            *self.took.get_or_insert_default() += now - began;
        }
    }

    fn finish(mut self, winner: Option<PlannedRoute<'_>>, now: Instant, view: &impl View) -> LogEntry {
        self.stop_clock(now);
        let route = self.planned.route;
        let mut also = None;
        if matches!(self.reason, Reason::NotReached | Reason::CallerLeft) {
            let problems: Option<Vec<_>> =
                route.endpoints.iter().map(|it| view.endpoint(*it).problem).collect();
            also = problems.and_then(|mut all| all.pop());
        }
        let reason = match (self.reason, winner) {
            (Reason::NotReached, Some(winner)) => lost_to(self.planned, winner),
            (reason, _) => reason,
        };
        LogEntry {
            cluster: route.cluster.clone(),
            reason,
            also,
            took: self.took,
            latency: self.planned.latency,
            draw: self.draw,
        }
    }
}

fn lost_to(own: PlannedRoute<'_>, other: PlannedRoute<'_>) -> Reason {
    let winner = other.route.cluster.clone();
    if own.rank != other.rank {
        match other.latency {
            Latency::Worst(theirs) => Reason::Farther { winner, theirs },
            Latency::NotGiven | Latency::NotMeasured => Reason::LessPreferred { winner },
        }
    } else if own.route.priority != other.route.priority {
        Reason::LowerPriority { winner, own: own.route.priority, theirs: other.route.priority }
    } else {
        Reason::LostDraw { winner, own: own.weight, theirs: other.weight }
    }
}
