//! The GameServerSet's job: keep its number of servers.

mod crash_loop;
mod creation;
mod order;
mod plan;
mod reconciler;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

pub(super) use crash_loop::Crashes;
use crash_loop::Kept;
use futures::{StreamExt, stream};
use muster_model::labels::SET_LABEL;
use muster_model::resources::{Marks, Scheduling, SetStatus, State};
pub(super) use order::RemovalOrder;
pub(super) use plan::{is_displaced, plan};
use reconciler::{SetReconciler, WRITES_AT_ONCE};
use serde_json::json;

use super::cache::{Cache, Cached, Member, SetView, totals};
use super::context::{Context, ReconcileError};
use super::queue::{Job, Outcome};
use crate::events::Severity;
use crate::store::{Key, Kind, Object, StoreError};

/// On a set whose Fleet has moved on to another template.
pub(crate) const SUPERSEDED: &str = "muster.dev/superseded";

pub(super) async fn reconcile(cx: &Context, key: &Key) -> Result<Outcome, ReconcileError> {
    let losses = cx.cache.write().scale_ups.take_losses(key);
    let set = cx.cache().sets.get(key).cloned();
    let Some(set) = set else {
        cx.cache.write().forget_status_writes(&Job::Set(key.clone()));
        return Ok(Outcome::Done);
    };
    let spec = match &set.view.spec {
        Ok(spec) => spec,
        Err(fault) => return write_status(cx, &set, |_, _| fault.to_string()).await.map(|()| Outcome::Done),
    };
    let reconciler = SetReconciler { cx, set: &set.object, spec };
    let now = cx.deps.environment.now();
    let replicas = spec.replicas.try_into().unwrap_or_default();
    let marks = spec.allocation_overflow.clone().unwrap_or_default();
    let (plan, overflow) = {
        let cache = cx.cache();
        let members = cache.members_of(&set.object);
        let order = RemovalOrder {
            scheduling: spec.scheduling.unwrap_or(Scheduling::Distributed),
            priorities: &spec.priorities,
            loads: &cache.loads,
            keeps_ready: set.object.annotation(SUPERSEDED).is_some(),
            follows_demand: set
                .object
                .owner()
                .is_some_and(|it| cache.demand.is_followed(&Key::new(&key.namespace, &it.name))),
        };
        let overflow = plan::overflow(replicas, &members, &order, |member| has_marks(&member.object, &marks));
        (plan(replicas, &members, &order, &cache.nodes, crashes(&cache, &set.object), now), overflow)
    };
    if plan.releases_crash {
        cx.cache.write().release_crash(&set.object);
    }
    let is_capped = plan.create > creation::SMALL_SCALE_UP
        || [plan.retire.len(), overflow.len()].contains(&plan::MAX_PER_PASS);

    let retired = reconciler.retire(plan.retire).await;
    let marked = reconciler.update_each(overflow, json!({ "metadata": marks })).await;
    let created = reconciler.create(if set.object.is_terminating() { 0 } else { plan.create }, losses).await;
    if plan.create == plan::MAX_PER_PASS {
        cx.cache.write().scale_ups.add_losses(key.clone(), losses.saturating_sub(plan.create));
    }
    let message = |members: &[Member], crashes: Crashes<'_>| match (&created, &marked) {
        (Err(StoreError::Refused(reason)), _) => format!("cannot create a GameServer: {reason}"),
        (_, Err(StoreError::Refused(reason))) => format!("cannot apply allocationOverflow: {reason}"),
        _ => plan::obstacle(replicas, members, crashes, &set.view.status.message, now),
    };
    write_status(cx, &set, message).await?;
    retired.and(marked).and(created)?;
    Ok(match plan.recheck_at {
        _ if plan.releases_crash => Outcome::Requeue(Duration::ZERO),
        _ if is_capped && !set.object.is_terminating() => Outcome::Requeue(Duration::ZERO),
        Some(at) => Outcome::Requeue(at.duration_since(now).unsigned_abs()),
        None => Outcome::Done,
    })
}

impl SetReconciler<'_> {
    /// Sets Shutdown instead of deleting, so that an allocation in the same moment wins.
    async fn retire(&self, servers: Vec<Member>) -> Result<usize, StoreError> {
        let count = self.update_each(servers, json!({ "status": { "state": State::Shutdown } })).await?;
        if count > 0 {
            self.record(Severity::Normal, "SuccessfulDelete", &format!("Shut down {count} GameServers"));
        }
        Ok(count)
    }

    /// Counts the writes that landed. A server that has changed queues this job again anyway.
    async fn update_each(&self, servers: Vec<Member>, patch: serde_json::Value) -> Result<usize, StoreError> {
        let writes: Vec<_> = servers.iter().map(|it| self.update_one(&it.object, patch.clone())).collect();
        let answers: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
        let is_relevant = |answer: &_| !matches!(answer, Err(StoreError::Conflict | StoreError::NotFound));
        answers.into_iter().filter(is_relevant).map(|answer| answer.map(|_| 1)).sum()
    }

    async fn update_one(&self, server: &Object, patch: serde_json::Value) -> Result<Object, StoreError> {
        let _turn = self.cx.set_writes.acquire().await;
        self.cx.update(Kind::GameServer, server, patch).await
    }

    fn record(&self, severity: Severity, reason: &str, message: &str) {
        self.cx.deps.events.record(Kind::GameServerSet, self.set, severity, reason, message);
    }
}

fn crashes<'a>(cache: &'a Cache, set: &Object) -> Crashes<'a> {
    let kept = cache.kept_crash_of(set).map(|kept| Kept {
        server: &kept.view,
        is_running: cache.workloads.get(&kept.object.key()).is_some_and(|it| it.exit.is_none()),
    });
    Crashes { history: cache.crashes_of(set), kept }
}

fn has_marks(server: &Object, marks: &Marks) -> bool {
    let holds = |has: &Option<BTreeMap<_, _>>, wanted: &BTreeMap<String, String>| {
        wanted.iter().all(|(key, value)| has.as_ref().and_then(|has| has.get(key)) == Some(value))
    };
    holds(&server.metadata.labels, &marks.labels) && holds(&server.metadata.annotations, &marks.annotations)
}

async fn write_status(
    cx: &Context,
    set: &Cached<SetView>,
    message: impl FnOnce(&[Member], Crashes<'_>) -> String,
) -> Result<(), ReconcileError> {
    let (members, message) = {
        let cache = cx.cache();
        let members = cache.members_of(&set.object);
        let staying = members.iter().filter(|it| !is_displaced(&it.view, &cache.nodes));
        let staying = Vec::from_iter(staying.cloned());
        (members, message(&staying, crashes(&cache, &set.object)))
    };
    let template = set.view.spec.as_ref().ok().map(|spec| &spec.template.spec);
    let leaving = members.iter().filter(|it| it.view.is_leaving()).count();
    let status = SetStatus {
        totals: totals(template, members.iter().map(|member| &member.view)),
        shutdown_replicas: leaving.try_into().unwrap_or(i32::MAX),
        label_selector: format!("{SET_LABEL}={}", set.object.key().name),
        message,
    };
    let is_written = cx.set_status(Kind::GameServerSet, &set.object, &status).await?;
    // A rollout reads the servers themselves, so it need not wait for this status.
    if let Some(fleet) = set.object.owner().filter(|_| !is_written && status != set.view.status) {
        cx.cache.write().queue.add(Job::Fleet(Key::new(&set.object.key().namespace, &fleet.name)));
    }
    if let (None, Some(reason)) =
        (crash_loop::unmarked(&set.view.status.message), crash_loop::unmarked(&status.message))
    {
        tracing::warn!(set = %set.object.key(), reason, "servers keep crashing, and are replaced more slowly");
        let message = format!("Replacing servers more slowly, and keeping the last that crashed: {reason}");
        cx.deps.events.record(Kind::GameServerSet, &set.object, Severity::Warning, "BackOff", &message);
    }
    Ok(())
}
