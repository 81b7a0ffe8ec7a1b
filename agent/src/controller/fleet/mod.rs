//! The Fleet's job: have a set for its template, and move its replicas there.

mod rollout;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use muster_model::admission::fleet::validate;
use muster_model::labels::FLEET_LABEL;
use muster_model::resources::{Fleet, FleetSpec, FleetStatus, ServerTemplate, SetSpec};
use rollout::SetCounts;
use serde_json::json;

use super::cache::{Cached, SetView, totals};
use super::context::{Context, ReconcileError};
use super::queue::{Job, Outcome};
use super::set::{SUPERSEDED, is_displaced};
use super::{child, patch};
use crate::events::Severity;
use crate::store::{Key, Kind, Object, StoreError};

/// A set of the Fleet whose spec can be read.
struct OwnedSet<'a> {
    set: &'a Cached<SetView>,
    spec: &'a SetSpec,
    counts: SetCounts,
    has_servers: bool,
}

impl OwnedSet<'_> {
    /// Servers that cannot start are no floor to keep, and their Pods take the room of those that can.
    fn counts_as_old(&self) -> SetCounts {
        let is_stuck = !self.counts.has_started() && !self.set.view.status.message.is_empty();
        if is_stuck { SetCounts { wanted: 0, ..self.counts } } else { self.counts }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SetRole {
    Active,
    Old,
}

pub(super) async fn reconcile(cx: &Context, key: &Key) -> Result<Outcome, ReconcileError> {
    let fleet = cx.cache().fleets.get(key).filter(|it| !it.object.is_terminating()).cloned();
    let Some(fleet) = fleet else {
        cx.cache.write().forget_status_writes(&Job::Fleet(key.clone()));
        return Ok(Outcome::Done);
    };
    let scaled = match &fleet.view.spec {
        Ok(spec) => FleetReconciler { cx, fleet: &fleet.object, spec }.scale_sets().await,
        Err(fault) => Ok(fault.to_string()),
    };
    let last = &fleet.view.status.message;
    let message = match &scaled {
        Ok(message) => message.clone(),
        Err(StoreError::Refused(reason)) => format!("cannot write a GameServerSet: {reason}"),
        Err(_) => last.clone(),
    };
    let label_selector = format!("{FLEET_LABEL}={}", key.name);
    let status = FleetStatus { label_selector, message, ..cx.cache().status_of_fleet(&fleet.object) };
    let has_changed = cx.set_status(Kind::Fleet, &fleet.object, &status).await?;
    if has_changed && !status.message.is_empty() && status.message != *last {
        cx.deps.events.record(Kind::Fleet, &fleet.object, Severity::Warning, "Stalled", &status.message);
    }
    scaled?;
    Ok(Outcome::Done)
}

struct FleetReconciler<'a> {
    cx: &'a Context,
    fleet: &'a Object,
    spec: &'a FleetSpec,
}

impl FleetReconciler<'_> {
    /// Returns what holds the Fleet back, if anything does.
    async fn scale_sets(&self) -> Result<String, StoreError> {
        let sets = self.cx.cache().sets_of(self.fleet);
        let mut old = self.owned_sets(&sets);
        let is_active = |it: &OwnedSet<'_>| {
            !it.set.object.is_terminating() && it.spec.template.means_the_same(&self.spec.template)
        };
        let active = old.iter().rposition(is_active).map(|index| old.remove(index));

        let old_counts: Vec<_> = old.iter().map(OwnedSet::counts_as_old).collect();
        let strategy = self.spec.strategy.clone().unwrap_or_default();
        let counts = active.as_ref().map(|it| it.counts).unwrap_or_default();
        let (wanted, left) = rollout::plan(self.spec.replicas.into(), &strategy, counts, &old_counts);
        match &active {
            Some(active) => self.adjust(active, wanted, SetRole::Active).await?,
            None => {
                // With no webhook, a bad template must not cost the Fleet the servers that it has.
                let fleet =
                    Fleet { metadata: (*self.fleet.metadata).clone(), spec: self.spec.clone(), status: None };
                if let Some(fault) = validate(&fleet).first() {
                    return Ok(fault.to_string());
                }
                self.create(wanted).await?;
            }
        }
        for (set, wanted) in old.iter().zip(&left) {
            match set.spec.replicas {
                0 if !set.has_servers => self.delete(set).await?,
                _ => self.adjust(set, *wanted, SetRole::Old).await?,
            }
        }
        Ok(match active.map_or("", |active| &active.set.view.status.message) {
            "" => String::new(),
            reason if left.iter().any(|wanted| *wanted > 0) => format!("the rollout has stalled: {reason}"),
            reason => format!("servers are not starting: {reason}"),
        })
    }

    /// Newest first.
    fn owned_sets<'a>(&self, sets: &'a [Arc<Cached<SetView>>]) -> Vec<OwnedSet<'a>> {
        let cache = self.cx.cache();
        let owned_set = |set: &'a Arc<Cached<SetView>>| {
            let spec = set.view.spec.as_ref().ok()?;
            let members = cache.members_of(&set.object);
            let mut counts =
                SetCounts::new(spec.replicas, &totals(None, members.iter().map(|member| &member.view)));
            // Those that wait for a replacement would use up the surge, and could stop a rollout that mends the template.
            counts.live -= members.iter().filter(|it| is_displaced(&it.view, &cache.nodes)).count() as i64;
            Some(OwnedSet { set, spec, counts, has_servers: !members.is_empty() })
        };
        let mut all: Vec<_> = sets.iter().filter_map(owned_set).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.set.object.created_at()));
        all
    }

    async fn create(&self, replicas: i64) -> Result<(), StoreError> {
        let key = self.fleet.key();
        let template = &self.spec.template;
        let mut marks = template.metadata.clone().unwrap_or_default();
        marks.labels.insert(FLEET_LABEL.into(), key.name.to_string());
        let metadata = child::metadata(Kind::Fleet, self.fleet, marks, self.cx.deps.environment.random());
        let set = json!({ "metadata": metadata, "spec": self.set_spec(template.clone(), replicas) });
        let name = self.cx.create(Kind::GameServerSet, &key.namespace, set).await?.key().name;
        self.record("CreatingGameServerSet", &format!("Created {name} with {replicas} replicas"));
        Ok(())
    }

    async fn adjust(&self, it: &OwnedSet<'_>, replicas: i64, role: SetRole) -> Result<(), StoreError> {
        let set = &it.set.object;
        let spec = self.set_spec(it.spec.template.clone(), replicas);
        let mark = (role == SetRole::Old).then_some("true");
        let change = patch::between(it.spec, &spec);
        if change.is_none() && set.annotation(SUPERSEDED) == mark {
            return Ok(());
        }
        let patch = json!({ "metadata": { "annotations": { SUPERSEDED: mark } }, "spec": change.unwrap_or(json!({})) });
        self.cx.update(Kind::GameServerSet, set, patch).await?;
        let name = set.key().name;
        match it.spec.replicas {
            same if same == spec.replicas => self.record("UpdatingGameServerSet", &format!("Updated {name}")),
            old => self.record("ScalingGameServerSet", &format!("Scaled {name} from {old} to {replicas}")),
        }
        Ok(())
    }

    async fn delete(&self, old: &OwnedSet<'_>) -> Result<(), StoreError> {
        if !old.set.object.is_terminating() {
            self.cx.delete(Kind::GameServerSet, &old.set.object).await?;
            self.record("DeletingGameServerSet", &format!("Deleted {}", old.set.object.key().name));
        }
        Ok(())
    }

    fn set_spec(&self, template: ServerTemplate, replicas: i64) -> SetSpec {
        SetSpec {
            replicas: replicas.try_into().unwrap_or(i32::MAX),
            template,
            scheduling: Some(self.spec.scheduling),
            allocation_overflow: self.spec.allocation_overflow.clone(),
            priorities: self.spec.priorities.clone(),
        }
    }

    fn record(&self, reason: &str, message: &str) {
        self.cx.deps.events.record(Kind::Fleet, self.fleet, Severity::Normal, reason, message);
    }
}
