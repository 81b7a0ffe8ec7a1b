//! The GameServer's job: one step of its life for each run.

mod address;
mod deferral;
mod host_ports;
mod lifecycle;
mod resize;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use muster_model::admission::autopilot;
use muster_model::admission::game_server::{apply_defaults, validate};
use muster_model::labels::{ERRORED_AT, FINALIZER};
use muster_model::resources::{GameServer, GameServerSpec, ResizeState, State};
use serde_json::json;
use tokio::time::Instant;

use super::cache::{Cached, MIN_LIFETIME, Note, ServerView, split_tcp_udp};
use super::context::{Context, ReconcileError};
use super::patch;
use super::queue::Outcome;
use crate::CloudProduct;
use crate::events::Severity;
use crate::runtime::{RuntimeError, Workload};
use crate::store::{Key, Kind, Node, Object};

/// What older Agones releases called the finalizer.
const OLD_FINALIZER: &str = "agones.dev";
/// For a workload that the watch does not show, such as a Pod whose labels were removed.
const POLL: Duration = Duration::from_secs(5);

pub(super) async fn reconcile(cx: &Context, key: &Key) -> Result<Outcome, ReconcileError> {
    let (current, note) = {
        let cache = cx.cache();
        (cache.servers.get(key).cloned(), cache.notes.get(key))
    };
    let Some(current) = current else { return Ok(Outcome::Done) };
    let reconciler = ServerReconciler { cx, key, object: &current.object, cached: &current, note };
    let is_new = current.view.state() <= State::Creating && !matches!(note, Some(Note::WriteDue(_)));
    if note == Some(Note::BecameReady) {
        cx.cache.write().notes.remove(key);
        reconciler.record_state(State::Ready, "");
    }
    match current.view.state() {
        _ if current.object.is_terminating() => return reconciler.finalize().await,
        State::Shutdown if cx.cache().is_kept_crash(&current) => {}
        State::Shutdown => {
            // Its set makes no replacement while it is there.
            let left = current.view.min_lifetime_ends().duration_since(cx.deps.environment.now());
            if current.object.owner().is_some() && left.is_positive() && left <= MIN_LIFETIME {
                return Ok(Outcome::Requeue(left.unsigned_abs()));
            }
            cx.delete(Kind::GameServer, &current.object).await?;
        }
        State::Unhealthy | State::Error => {}
        _ => match current.object.game_server() {
            Ok(server) if is_new => return reconciler.launch(&server).await,
            Ok(server) => return reconciler.follow(&server).await,
            Err(fault) if is_new => reconciler.reject(&fault.to_string()).await?,
            Err(fault) => {
                tracing::warn!(server = %key, %fault, "a GameServer cannot be read, and is left alone")
            }
        },
    }
    Ok(Outcome::Done)
}

/// Gives a new server its defaults, its finalizer and its ports, or says why it cannot start.
pub(super) fn prepare(cx: &Context, key: &Key, server: &mut GameServer) -> Result<(), String> {
    // Once ports are drawn, the rules for a new server no longer hold.
    let has_drawn = server.state() == Some(State::Creating)
        && server.spec.ports.iter().any(|port| port.is_drawn() && port.host_port.is_some());
    let mut faults = if has_drawn { Vec::new() } else { validate(server) };
    if cx.deps.cloud_product == CloudProduct::GkeAutopilot && server.dev_address().is_none() {
        faults.extend(autopilot::validate(&server.spec).into_iter().map(|fault| fault.within("spec")));
    }
    if !faults.is_empty() {
        return Err(faults.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "));
    }
    apply_defaults(server);
    if let Some(address) = server.dev_address().map(String::from) {
        lifecycle::register(server, &address);
        return Ok(());
    }
    cx.draw_ports(key, &mut server.spec.ports).map_err(|fault| fault.to_string())?;
    split_tcp_udp(&mut server.spec.ports);
    server.status.get_or_insert_default().state = Some(State::Creating);
    Ok(())
}

struct ServerReconciler<'a> {
    cx: &'a Context,
    key: &'a Key,
    object: &'a Object,
    cached: &'a Cached<ServerView>,
    note: Option<Note>,
}

impl ServerReconciler<'_> {
    /// The ports and the finalizer are stored before there is a workload, so a crash strands neither.
    async fn launch(&self, server: &GameServer) -> Result<Outcome, ReconcileError> {
        let mut next = server.clone();
        match prepare(self.cx, self.key, &mut next) {
            Err(message) => return self.reject(&message).await.map(|()| Outcome::Done),
            Ok(()) if next != *server => return self.write(server, &next).await.map(|()| Outcome::Done),
            Ok(()) => {}
        }
        match self.cx.limiter.run(self.cx.deps.runtime.start(self.key, server)).await {
            Ok(()) => lifecycle::start(&mut next),
            Err(RuntimeError::Refused(message)) => {
                return self.reject(&message).await.map(|()| Outcome::Done);
            }
            // Saying so in the status would be one more write.
            Err(error @ RuntimeError::Throttled) => return Err(error.into()),
            Err(error) => {
                if server.status.as_ref().is_some_and(|status| status.message.is_empty()) {
                    lifecycle::enter(&mut next, State::Creating, &error.to_string());
                    self.write(server, &next).await?;
                }
                return Err(error.into());
            }
        }
        self.cx.cache.write().scale_ups.workload_made(self.key);
        let outcome = self.write_or_defer(server, &next).await?;
        if ignores_pings(&server.spec) {
            let message = "the game container has its own liveness probe, so health pings are not checked";
            self.record(Severity::Warning, "HealthUnchecked", message);
        }
        Ok(outcome)
    }

    async fn reject(&self, message: &str) -> Result<(), ReconcileError> {
        let message = lifecycle::shortened(message);
        let now = self.cx.deps.environment.now();
        let patch = json!({
            "metadata": { "annotations": { ERRORED_AT: format!("{now:.0}") } },
            "status": { "state": State::Error, "message": message },
        });
        self.cx.update(Kind::GameServer, self.object, patch).await?;
        tracing::warn!(server = %self.key, reason = message, "a GameServer cannot start");
        self.record(Severity::Warning, "Error", &message);
        Ok(())
    }

    async fn follow(&self, server: &GameServer) -> Result<Outcome, ReconcileError> {
        let mut next = server.clone();
        if let Some(address) = server.dev_address() {
            if server.state() == Some(State::RequestReady) {
                lifecycle::register(&mut next, address);
            }
            return self.write(server, &next).await.map(|()| Outcome::Done);
        }
        if server.state() == Some(State::Creating) {
            lifecycle::start(&mut next);
            // The workload has only just been made, so the watch is about to show it.
            if self.cx.cache().workloads.get(self.key).is_none() {
                return self.write_or_defer(server, &next).await;
            }
        }
        let is_resizing =
            |workload: &Workload| server.status.as_ref().is_some_and(|it| resize::is_under_way(it, workload));
        // The cache may lag, so it never ends a match by itself.
        let is_usable = |cached: &Workload| !is_resizing(cached) && !lifecycle::ends_a_match(server, cached);
        let (workload, mut outcome) = self.workload(is_usable).await?;
        match workload {
            Some(workload) => {
                let (node, unchanged_for) = self.node_of(&workload).unzip();
                let unchanged_for = unchanged_for.unwrap_or_default();
                host_ports::take_assigned(&mut next, &workload);
                let recheck = lifecycle::follow(&mut next, &workload, node.as_deref(), unchanged_for);
                if self.has_held_port(&next, &workload) {
                    lifecycle::enter(&mut next, State::Shutdown, host_ports::HELD);
                }
                if let (Outcome::Done, Some(left)) = (outcome, recheck) {
                    outcome = Outcome::Requeue(left);
                }
                if next.state() <= Some(State::Allocated) {
                    self.resize(&mut next, &workload).await?;
                }
            }
            None => {
                let reason = match self.read_workload().await? {
                    Some(other) if lifecycle::is_played_in(server, &other) => {
                        return Ok(Outcome::Requeue(POLL));
                    }
                    Some(_) => "another Pod has the server's name",
                    None => "the server's Pod is gone",
                };
                lifecycle::enter(&mut next, State::Unhealthy, reason);
            }
        }
        Ok(match self.write_or_defer(server, &next).await? {
            Outcome::Done => outcome,
            deferred => deferred,
        })
    }

    /// Its set then replaces it, with other numbers.
    fn has_held_port(&self, server: &GameServer, workload: &Workload) -> bool {
        workload.nodes_without_ports > 0
            && server.state() == Some(State::Starting)
            && self.is_of_set()
            && self.cx.deps.cloud_product == CloudProduct::Generic
            && host_ports::are_all_drawn(&server.spec)
            && self.cx.cache.write().ports.avoid_if_held_by_others(self.key, workload.nodes_without_ports)
    }

    /// The node, and the time since it last changed.
    fn node_of(&self, workload: &Workload) -> Option<(Arc<Node>, SignedDuration)> {
        let name = workload.node.as_ref()?;
        let cache = self.cx.cache();
        let now = self.cx.deps.environment.now();
        Some((cache.nodes.store.get(name)?.clone(), cache.nodes.unchanged_for(name, now)))
    }

    async fn resize(&self, server: &mut GameServer, workload: &Workload) -> Result<(), ReconcileError> {
        let status = server.status.get_or_insert_default();
        // Without the chart's admission policy, the SDK's token can rewrite the server's own bounds.
        let set = self.object.owner().filter(|_| self.is_of_set() && !status.resize.is_empty());
        let of_set = set.map(|owner| self.template_of(&owner.name));
        let bounds = of_set.as_ref().map_or(Some(&server.spec), Option::as_ref);
        let Some(order) = resize::step(status, bounds, workload) else { return Ok(()) };
        let call = self.cx.deps.runtime.resize(self.key, &order.container, &order.size);
        let (state, why) = match self.cx.limiter.run(call).await {
            Err(RuntimeError::Refused(why)) => (ResizeState::Refused, why),
            Err(RuntimeError::TooLarge(why)) => (ResizeState::Infeasible, why),
            other => return Ok(other?),
        };
        resize::answer(status, &order.container, state, &why);
        Ok(())
    }

    fn template_of(&self, set: &str) -> Option<GameServerSpec> {
        let set = self.cx.cache().sets.get(&Key::new(&self.key.namespace, set))?.clone();
        Some(set.view.spec.as_ref().ok()?.template.spec.clone())
    }

    async fn finalize(&self) -> Result<Outcome, ReconcileError> {
        let finalizers = self.object.metadata.finalizers.iter().flatten();
        let (ours, others): (Vec<_>, Vec<_>) =
            finalizers.partition(|name| [FINALIZER, OLD_FINALIZER].contains(&name.as_str()));
        if ours.is_empty() {
            return Ok(Outcome::Done);
        }
        let (workload, outcome) = match self.note {
            Some(Note::WorkloadGone) => (None, Outcome::Done),
            _ => self.workload(|_| true).await?,
        };
        match workload {
            Some(workload) if workload.is_terminating => {}
            Some(workload) => self.cx.limiter.run(self.cx.deps.runtime.stop(self.key, &workload)).await?,
            None => {
                self.cx
                    .update(Kind::GameServer, self.object, json!({ "metadata": { "finalizers": others } }))
                    .await?;
            }
        }
        Ok(outcome)
    }

    /// The server's own workload. The cache may lag, so only the runtime can say that there is none.
    async fn workload(
        &self,
        is_usable: impl Fn(&Workload) -> bool,
    ) -> Result<(Option<Arc<Workload>>, Outcome), ReconcileError> {
        let is_own = |workload: &Arc<Workload>| workload.owner == self.object.metadata.uid;
        let cached = self.cx.cache().workloads.get(self.key).cloned();
        if let Some(workload) = cached.filter(|workload| is_own(workload) && is_usable(workload)) {
            return Ok((Some(workload), Outcome::Done));
        }
        let read = self.read_workload().await?.map(Arc::new).filter(is_own);
        let outcome = if read.is_some() { Outcome::Requeue(POLL) } else { Outcome::Done };
        Ok((read, outcome))
    }

    async fn read_workload(&self) -> Result<Option<Workload>, RuntimeError> {
        self.cx.limiter.run(self.cx.deps.runtime.get(self.key)).await
    }

    /// Holds back a write that the next one is about to include. A server without a set may be applied again,
    /// which erases its ports from the spec, so its status must have them at once.
    async fn write_or_defer(&self, old: &GameServer, new: &GameServer) -> Result<Outcome, ReconcileError> {
        if self.is_of_set() && deferral::can_wait(old, new) {
            let now = Instant::now();
            let due = if let Some(Note::WriteDue(due)) = self.note { due } else { now + deferral::LONGEST };
            if due > now {
                self.cx.cache.write().note(self.cached, Note::WriteDue(due));
                return Ok(Outcome::Requeue(due - now));
            }
        }
        self.write(old, new).await.map(|()| Outcome::Done)
    }

    fn is_of_set(&self) -> bool {
        self.object.owner().is_some_and(|owner| owner.kind == "GameServerSet")
    }

    async fn write(&self, old: &GameServer, new: &GameServer) -> Result<(), ReconcileError> {
        let Some(mut patch) = patch::between(old, new) else { return Ok(()) };
        if self.is_of_set() && old.state() <= Some(State::Creating) {
            // This clears them. The API server then tracks none on later writes, each of which costs it far less.
            patch["metadata"]["managedFields"] = json!([{}]);
        }
        self.cx.update(Kind::GameServer, self.object, patch).await?;
        let Some(after) = &new.status else { return Ok(()) };
        let before = old.status.clone().unwrap_or_default();
        if let Some(state) = after.state.filter(|state| Some(*state) != before.state) {
            self.record_state(state, &after.message);
        }
        for (container, answer) in
            after.resize_status.iter().filter(|(name, it)| before.resize_status.get(*name) != Some(it))
        {
            let is_fine = matches!(answer.state, ResizeState::InProgress | ResizeState::Granted);
            let message = format!("container {container}: {:?} {}", answer.state, answer.message);
            let severity = if is_fine { Severity::Normal } else { Severity::Warning };
            self.record(severity, "Resize", message.trim_end());
        }
        Ok(())
    }

    fn record_state(&self, state: State, message: &str) {
        let severity = match state {
            State::Unhealthy => Severity::Warning,
            _ if message.is_empty() => Severity::Routine,
            _ => Severity::Normal,
        };
        let usual = format!("The server is {state:?}");
        self.record(severity, &format!("{state:?}"), if message.is_empty() { &usual } else { message });
    }

    fn record(&self, severity: Severity, reason: &str, message: &str) {
        self.cx.deps.events.record(Kind::GameServer, self.object, severity, reason, message);
    }
}

/// Checking starts with the first probe of `/gshealthz`, which such a Pod never makes.
fn ignores_pings(spec: &GameServerSpec) -> bool {
    let pod = spec.pod_template().unwrap_or_default().spec;
    let has_probe = pod.game(spec.container.as_deref()).is_some_and(|game| game.liveness_probe.is_some());
    has_probe && spec.health.unwrap_or_default().timing().is_some()
}
