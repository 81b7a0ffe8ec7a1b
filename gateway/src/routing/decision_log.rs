//! What became of each cluster on one journey, in words for an operator.

use std::sync::Arc;
use std::time::Duration;

use muster_model::admin_api::{Considered, Verdict};
use tokio::time::Instant;

use super::plan::{Place, Plan};
use super::selection::Selection;
use crate::routing::table::Route;

const MAX_CLUSTERS: usize = 64;

#[derive(Default)]
pub(crate) struct DecisionLog<'a> {
    steps: Vec<Step<'a>>,
    selection: Option<Arc<Selection>>,
}

struct Step<'a> {
    place: Place<'a>,
    verdict: Verdict,
    reason: String,
    /// Of an attempt that has not ended.
    began: Option<Instant>,
    took: Option<Duration>,
}

impl<'a> DecisionLog<'a> {
    pub(crate) fn lay_out(&mut self, plan: &Plan<'a>) {
        // A key's cluster may have been asked already.
        let asked = std::mem::take(&mut self.steps);
        self.steps = plan.order.iter().map(|place| Step::new(*place)).collect();
        for step in asked {
            let planned = self.step(step.place.route);
            *planned = Step { place: planned.place, ..step };
        }
        self.selection = Some(plan.selection.clone());
    }

    pub(crate) fn skip(&mut self, route: &'a Route, reason: impl FnOnce() -> String) {
        let step = self.step(route);
        if step.verdict == Verdict::NotNeeded {
            (step.verdict, step.reason) = (Verdict::Skipped, reason());
        }
    }

    pub(crate) fn ask(&mut self, route: &'a Route) {
        let step = self.step(route);
        (step.verdict, step.began) = (Verdict::Failed, Some(Instant::now()));
        step.reason = "the caller left before it answered".into();
    }

    pub(crate) fn hear(&mut self, route: &'a Route, verdict: Verdict, reason: String) {
        let step = self.step(route);
        step.stop_clock();
        (step.verdict, step.reason) = (verdict, reason);
    }

    /// Whether the cluster that the policies put first was the one to serve.
    pub(crate) fn got_first_choice(&self) -> bool {
        self.steps.first().is_some_and(|step| step.verdict == Verdict::Chosen)
    }

    /// Also returns how many are left out. Those that played no part go first.
    pub(crate) fn tell(mut self) -> (Vec<Considered>, usize) {
        let winner = self.steps.iter().find(|step| step.verdict == Verdict::Chosen).map(|step| step.place);
        // A key's cluster is asked whether or not it is selected.
        let asked = self.steps.iter().filter(|step| step.took.is_some() || step.began.is_some());
        let asked: Vec<_> = asked.map(|step| &step.place.route.cluster).collect();
        let ruled_out = self.selection.iter().flat_map(|selection| &selection.ruled_out);
        let ruled_out = ruled_out.filter(|(cluster, _)| !asked.contains(&cluster));
        let omitted = (self.steps.len() + ruled_out.clone().count()).saturating_sub(MAX_CLUSTERS);
        if let Some(late) =
            self.steps.iter().skip(MAX_CLUSTERS).position(|step| step.verdict == Verdict::Chosen)
        {
            self.steps.swap(MAX_CLUSTERS - 1, MAX_CLUSTERS + late);
        }
        let ruled_out = ruled_out.map(|(cluster, reason)| Considered {
            cluster: cluster.clone(),
            verdict: Verdict::RuledOut,
            reason: reason.clone(),
            took_ms: None,
        });
        (
            self.steps
                .into_iter()
                .map(|step| step.tell(winner))
                .chain(ruled_out)
                .take(MAX_CLUSTERS)
                .collect(),
            omitted,
        )
    }

    fn step(&mut self, route: &'a Route) -> &mut Step<'a> {
        let index =
            self.steps.iter().position(|step| step.place.route.cluster == route.cluster).unwrap_or_else(
                || {
                    self.steps.push(Step::new(Place::alone(route)));
                    self.steps.len() - 1
                },
            );
        &mut self.steps[index]
    }
}

impl<'a> Step<'a> {
    fn new(place: Place<'a>) -> Self {
        Self { place, verdict: Verdict::NotNeeded, reason: String::new(), began: None, took: None }
    }

    fn stop_clock(&mut self) {
        if let Some(began) = self.began.take() {
            *self.took.get_or_insert_default() += began.elapsed();
        }
    }

    fn tell(mut self, winner: Option<Place<'_>>) -> Considered {
        let (route, was_left) = (self.place.route, self.began.is_some());
        self.stop_clock();
        if self.verdict == Verdict::NotNeeded {
            let unreached = || "the request ended before its turn".into();
            self.reason = winner.map_or_else(unreached, |winner| self.place.lost_to(winner));
        }
        // An outage is worth telling even where it decided nothing.
        if was_left || self.verdict == Verdict::NotNeeded {
            let worries: Option<Vec<_>> = route.endpoints.iter().map(|it| it.state.worry()).collect();
            if let Some(worry) = worries.and_then(|mut all| all.pop()) {
                self.reason = format!("{worry}; also, {}", self.reason);
            }
        }
        let took_ms = self.took.map(crate::decisions::millis);
        Considered { cluster: route.cluster.clone(), verdict: self.verdict, reason: self.reason, took_ms }
    }
}
