//! The Fleet's job: have a set for its template, and move its replicas there.

mod rollout;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use muster_model::admission::fleet::validate;
use muster_model::labels::FLEET_LABEL;
use muster_model::resources::{Fleet, FleetSpec, FleetStatus, ServerTemplate, SetSpec};
use muster_model::validation::Invalid;
use rollout::Stock;
use serde_json::json;

use super::mirror::Held;
use super::queue::Outcome;
use super::set::{SUPERSEDED, SetDigest, is_displaced, totals};
use super::term::{Setback, Term};
use super::{child, patch};
use crate::events::Severity;
use crate::store::{Key, Kind, Object, StoreError};

pub(super) struct FleetDigest {
    pub(super) spec: Result<FleetSpec, Invalid>,
    pub(super) status: FleetStatus,
}

impl From<&Object> for FleetDigest {
    fn from(object: &Object) -> Self {
        Self {
            spec: object.spec().map_err(|error| Invalid::new("spec", error)),
            status: object.status().unwrap_or_default(),
        }
    }
}

/// A set of the Fleet whose spec can be read.
struct Generation<'a> {
    set: &'a Held<SetDigest>,
    spec: &'a SetSpec,
    stock: Stock,
    has_servers: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Active,
    Old,
}

pub(super) async fn reconcile(term: &Term, key: &Key) -> Result<Outcome, Setback> {
    let Some(fleet) = term.world.lock().fleets.get(key).filter(|it| !it.object.is_terminating()).cloned()
    else {
        return Ok(Outcome::Done);
    };
    let steered = match &fleet.digest.spec {
        Ok(spec) => Run { term, fleet: &fleet.object, spec }.steer().await,
        Err(fault) => Ok(fault.to_string()),
    };
    let last = &fleet.digest.status.message;
    let message = match &steered {
        Ok(message) => message.clone(),
        Err(StoreError::Refused(reason)) => format!("cannot write a GameServerSet: {reason}"),
        Err(_) => last.clone(),
    };
    let status = {
        let world = term.world.lock();
        FleetStatus {
            totals: world.totals_of_fleet(&fleet.object),
            allocations: world.allocations_of_fleet(key),
            label_selector: format!("{FLEET_LABEL}={}", key.name),
            message,
        }
    };
    if let Some(patch) = patch::to_status(&fleet.object, &status) {
        term.update_status(Kind::Fleet, &fleet.object, patch).await?;
        if !status.message.is_empty() && status.message != *last {
            term.means.events.record(
                Kind::Fleet,
                &fleet.object,
                Severity::Warning,
                "Stalled",
                &status.message,
            );
        }
    }
    steered?;
    Ok(Outcome::Done)
}

struct Run<'a> {
    term: &'a Term,
    fleet: &'a Object,
    spec: &'a FleetSpec,
}

impl Run<'_> {
    /// Returns what holds the Fleet back, if anything does.
    async fn steer(&self) -> Result<String, StoreError> {
        let sets = self.term.world.lock().sets_of(self.fleet);
        let mut old = self.generations(&sets);
        let is_active = |it: &Generation<'_>| {
            !it.set.object.is_terminating() && it.spec.template.means_the_same(&self.spec.template)
        };
        let active = old.iter().rposition(is_active).map(|index| old.remove(index));

        let stocks: Vec<_> = old.iter().map(|it| it.stock).collect();
        let (strategy, stock) =
            (self.spec.strategy.clone().unwrap_or_default(), active.as_ref().map(|it| it.stock));
        let (wanted, left) =
            rollout::plan(self.spec.replicas.into(), &strategy, stock.unwrap_or_default(), &stocks);
        match &active {
            Some(active) => self.adjust(active, wanted, Standing::Active).await?,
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
                _ => self.adjust(set, *wanted, Standing::Old).await?,
            }
        }
        Ok(match active.map_or("", |active| &active.set.digest.status.message) {
            "" => String::new(),
            reason if left.iter().any(|wanted| *wanted > 0) => format!("the rollout has stalled: {reason}"),
            reason => format!("servers are not starting: {reason}"),
        })
    }

    /// Newest first.
    fn generations<'a>(&self, sets: &'a [Arc<Held<SetDigest>>]) -> Vec<Generation<'a>> {
        let world = self.term.world.lock();
        let generation = |set: &'a Arc<Held<SetDigest>>| {
            let (spec, members) = (set.digest.spec.as_ref().ok()?, world.members_of(&set.object));
            let mut stock =
                Stock::new(spec.replicas, &totals(None, members.iter().map(|member| &member.digest)));
            // Those that wait for a replacement would use up the surge, and could stop a rollout that mends the template.
            stock.live -= members.iter().filter(|it| is_displaced(&it.digest, &world.nodes)).count() as i64;
            Some(Generation { set, spec, stock, has_servers: !members.is_empty() })
        };
        let mut all: Vec<_> = sets.iter().filter_map(generation).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.set.object.created_at()));
        all
    }

    async fn create(&self, replicas: i64) -> Result<(), StoreError> {
        let (key, template) = (self.fleet.key(), &self.spec.template);
        let mut marks = template.metadata.clone().unwrap_or_default();
        marks.labels.insert(FLEET_LABEL.into(), key.name.to_string());
        let metadata =
            child::metadata(Kind::Fleet, self.fleet, marks, self.term.means.settings.environment.random());
        let set = json!({ "metadata": metadata, "spec": self.set_spec(template.clone(), replicas) });
        let made = self.term.create(Kind::GameServerSet, &key.namespace, set).await?;
        self.record(
            "CreatingGameServerSet",
            &format!("Created {} with {replicas} replicas", made.key().name),
        );
        Ok(())
    }

    async fn adjust(&self, it: &Generation<'_>, replicas: i64, standing: Standing) -> Result<(), StoreError> {
        let (set, spec) = (&it.set.object, self.set_spec(it.spec.template.clone(), replicas));
        let (mark, change) = ((standing == Standing::Old).then_some("true"), patch::between(it.spec, &spec));
        if change.is_none() && set.annotation(SUPERSEDED) == mark {
            return Ok(());
        }
        let patch = json!({ "metadata": { "annotations": { SUPERSEDED: mark } }, "spec": change.unwrap_or(json!({})) });
        self.term.update(Kind::GameServerSet, set, patch).await?;
        match (set.key().name, it.spec.replicas) {
            (name, before) if before == spec.replicas => {
                self.record("UpdatingGameServerSet", &format!("Updated {name}"))
            }
            (name, before) => {
                self.record("ScalingGameServerSet", &format!("Scaled {name} from {before} to {replicas}"))
            }
        }
        Ok(())
    }

    async fn delete(&self, old: &Generation<'_>) -> Result<(), StoreError> {
        if !old.set.object.is_terminating() {
            self.term.delete(Kind::GameServerSet, &old.set.object).await?;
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
        self.term.means.events.record(Kind::Fleet, self.fleet, Severity::Normal, reason, message);
    }
}
