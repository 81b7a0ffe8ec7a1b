//! The FleetAutoscaler's job: at intervals, or as demand changes, work out a Fleet's replicas and set them.

mod following;
mod policy;
mod sizing;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use muster_model::admission::autoscaler::BufferMode;
use muster_model::demand_buffer::Reason;
use muster_model::resources::{AutoscalerSpec, AutoscalerStatus, FleetSpec, ScalingKind, ScalingRule};
use serde_json::json;
use sizing::Target;

use super::cache::{AutoscalerView, Cached, Direction, FleetView};
use super::context::{Context, ReconcileError};
use super::queue::Outcome;
use super::scalers::webhook;
use crate::events::Severity;
use crate::store::{Key, Kind, Object, StoreError};

/// Alerts made for Agones look for an Event that opens so.
const POLICY_FAILED: &str = "Error calculating desired fleet size on FleetAutoscaler";
const LONGEST_RETRY: Duration = Duration::from_secs(3);
/// A Fleet is often applied just after its autoscaler, and looking for it costs nothing.
const FLEET_RETRY: Duration = Duration::from_millis(500);
/// A buffer that follows demand also changes with time alone.
const DEMAND_RECHECK: Duration = Duration::from_secs(2);

/// What a policy says. Without a target, the Fleet is left alone.
#[derive(Default)]
struct Decision {
    applied: String,
    target: Option<Target>,
    /// Given if the target follows demand.
    demand: Option<Reason>,
    /// Why the entries before it were passed over.
    failures: Vec<String>,
}

pub(super) async fn reconcile(cx: &Context, key: &Key) -> Result<Outcome, ReconcileError> {
    let autoscaler = cx.cache().autoscalers.get(key).filter(|it| !it.object.is_terminating()).cloned();
    cx.plugins.unload_stale(key, autoscaler.as_ref().map(|it| &it.object));
    let Some(autoscaler) = autoscaler else {
        cx.cache.write().demand.unfollow(key);
        return Ok(Outcome::Done);
    };
    let reconciler = AutoscalerReconciler { cx, autoscaler: &autoscaler };
    if let Some(warning) = &autoscaler.view.warning
        && cx.cache.write().demand.admit_warning(key)
    {
        reconciler.record(Severity::Warning, "FleetAutoscaler", warning);
    }
    let spec = match &autoscaler.view.spec {
        Ok(spec) => spec,
        Err(fault) => return reconciler.fail("FleetAutoscaler", fault.to_string(), Outcome::Done).await,
    };
    let next = Outcome::Requeue(spec.interval());
    let retry = Outcome::Requeue(spec.interval().min(LONGEST_RETRY));
    let Some(fleet) = cx.cache().fleets.get(&Key::new(&key.namespace, &spec.fleet_name)).cloned() else {
        let message = format!("there is no Fleet named {}", spec.fleet_name);
        return reconciler.fail("FailedGetFleet", message, Outcome::Requeue(FLEET_RETRY)).await;
    };
    let decision = match &fleet.view.spec {
        _ if fleet.object.is_terminating() => {
            cx.cache.write().demand.unfollow(key);
            return Ok(next);
        }
        Ok(fleet_spec) => reconciler.decide(spec, &fleet.object, fleet_spec).await,
        Err(fault) => Err(format!("the Fleet cannot be read: {fault}")),
    };
    let next = if decision.as_ref().is_ok_and(|it| it.demand.is_some()) {
        Outcome::Requeue(spec.interval().min(DEMAND_RECHECK))
    } else {
        cx.cache.write().demand.unfollow(key);
        next
    };
    match decision {
        Ok(decision) => match reconciler.apply(&fleet, decision).await {
            Err(ReconcileError::Store(StoreError::Refused(reason))) => {
                let message = format!("a write was refused: {reason}");
                reconciler.fail("AutoScalingFleetError", message, retry).await
            }
            applied => applied.map(|()| next),
        },
        Err(reason) => reconciler.fail("FleetAutoscaler", reason, retry).await,
    }
}

struct AutoscalerReconciler<'a> {
    cx: &'a Context,
    autoscaler: &'a Cached<AutoscalerView>,
}

impl AutoscalerReconciler<'_> {
    async fn decide(
        &self,
        spec: &AutoscalerSpec,
        fleet: &Object,
        fleet_spec: &FleetSpec,
    ) -> Result<Decision, String> {
        let mut failures = Vec::new();
        for (applied, rule) in policy::active_rules(&spec.policy, self.cx.deps.environment.now()) {
            if let Some((target, reason)) = self.follow_demand(rule, fleet, fleet_spec) {
                return Ok(Decision { applied, target: Some(target), demand: Some(reason), failures });
            }
            match self.consult((&applied, rule), fleet, fleet_spec).await {
                Ok(target) => return Ok(Decision { applied, target, demand: None, failures }),
                Err(reason) => failures.push(format!("{applied}: {reason}")),
            }
        }
        if failures.is_empty() { Ok(Decision::default()) } else { Err(failures.join("; ")) }
    }

    /// `None` for a rule that does not.
    fn follow_demand(
        &self,
        rule: &ScalingRule,
        fleet: &Object,
        spec: &FleetSpec,
    ) -> Option<(Target, Reason)> {
        let (BufferMode::FollowDemand, ScalingKind::Buffer, Some(rule)) =
            (self.autoscaler.view.mode, rule.kind, &rule.buffer)
        else {
            return None;
        };
        following::evaluate(&mut self.cx.cache.write(), self.autoscaler.object.key(), rule, fleet, spec)
    }

    async fn consult(
        &self,
        (name, rule): (&str, &ScalingRule),
        fleet: &Object,
        spec: &FleetSpec,
    ) -> Result<Option<Target>, String> {
        let review = || {
            let status = self.cx.cache().status_of_fleet(fleet);
            webhook::review(fleet, &status, self.cx.deps.environment.random())
        };
        let replicas = match rule {
            ScalingRule { kind: ScalingKind::Webhook, webhook: Some(webhook), .. } => {
                let _turn = self.cx.webhook_calls.acquire().await;
                webhook::ask(webhook, &review()).await?
            }
            ScalingRule { kind: ScalingKind::Wasm, wasm: Some(wasm), .. } => {
                self.cx.plugins.ask(&self.autoscaler.object, name, wasm, review).await?
            }
            _ => return policy::evaluate(rule, &self.cx.cache(), fleet, &spec.template.spec).map(Some),
        };
        Ok(replicas.map(|replicas| Target { replicas, is_limited: false }))
    }

    async fn apply(&self, seen: &Cached<FleetView>, decision: Decision) -> Result<(), ReconcileError> {
        // A webhook may have taken seconds, in which either object may have changed.
        let is_same = |it: &&Arc<Cached<_>>| it.object.metadata.uid == seen.object.metadata.uid;
        let fleet = self.cx.cache().fleets.get(&seen.object.key()).filter(is_same).cloned();
        let fleet = fleet.filter(|_| self.latest().is_some()).ok_or(StoreError::Conflict)?;
        let before = fleet.view.spec.as_ref().map_err(|_| StoreError::Conflict)?.replicas;
        let Target { replicas, is_limited } =
            decision.target.unwrap_or(Target { replicas: before, is_limited: false });

        let last = &self.autoscaler.view.status;
        let mut status = AutoscalerStatus {
            current_replicas: self.cx.cache().totals_of_fleet(&fleet.object).replicas,
            desired_replicas: replicas,
            last_scale_time: last.last_scale_time.clone(),
            able_to_scale: true,
            scaling_limited: is_limited,
            last_applied_policy: decision.applied.clone(),
            message: String::new(),
        };
        let name = fleet.object.key().name;
        if replicas != before {
            self.cx.update(Kind::Fleet, &fleet.object, json!({ "spec": { "replicas": replicas } })).await?;
            status.last_scale_time = Some(Time(self.cx.deps.environment.now()));
            self.record_scaling(&fleet.object.key(), before, replicas, decision.demand);
        }
        self.report(&status).await?;
        if is_limited && !last.scaling_limited {
            self.record(Severity::Warning, "ScalingLimited", &format!("A bound holds {name} at {replicas}"));
        }
        if decision.applied.starts_with("Chain:") && decision.applied != last.last_applied_policy {
            let parts = [vec![format!("Applied {}", decision.applied)], decision.failures].concat();
            self.record(Severity::Normal, "ChainPolicy", &parts.join("; "));
        }
        Ok(())
    }

    fn record_scaling(&self, fleet: &Key, before: i32, after: i32, demand: Option<Reason>) {
        let mut message = format!("Scaled {} from {before} to {after}", fleet.name);
        if let Some(reason) = demand {
            let direction = if after > before { Direction::Up } else { Direction::Down };
            if !self.cx.cache.write().demand.admit_event(fleet, direction, reason.buffer) {
                return;
            }
            message = format!("{message}: demand asks for {reason}");
        }
        self.record(Severity::Normal, "AutoScalingFleet", &message);
    }

    async fn fail(&self, reason: &str, message: String, outcome: Outcome) -> Result<Outcome, ReconcileError> {
        self.cx.cache.write().demand.unfollow(&self.autoscaler.object.key());
        let last = &self.autoscaler.view.status;
        let status =
            AutoscalerStatus { last_scale_time: last.last_scale_time.clone(), message, ..Default::default() };
        self.report(&status).await?;
        if status.message != last.message {
            let name = self.autoscaler.object.key().name;
            let opening =
                if reason == "FleetAutoscaler" { format!("{POLICY_FAILED} {name}: ") } else { String::new() };
            self.record(Severity::Warning, reason, &(opening + &status.message));
        }
        Ok(outcome)
    }

    async fn report(&self, status: &AutoscalerStatus) -> Result<(), StoreError> {
        let latest = self.latest().ok_or(StoreError::Conflict)?;
        self.cx.set_status(Kind::FleetAutoscaler, &latest.object, status).await.map(drop)
    }

    /// `None` if the spec that this run follows is no longer in force.
    fn latest(&self) -> Option<Arc<Cached<AutoscalerView>>> {
        let latest = self.cx.cache().autoscalers.get(&self.autoscaler.object.key()).cloned();
        latest.filter(|it| it.has_same_spec(self.autoscaler))
    }

    fn record(&self, severity: Severity, reason: &str, message: &str) {
        self.cx.deps.events.record(Kind::FleetAutoscaler, &self.autoscaler.object, severity, reason, message);
    }
}
