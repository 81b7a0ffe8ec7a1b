//! What a Pod says of itself.

use k8s_openapi::api::core::v1::PodIP;
use muster_model::resources::{ResizeState, ResizeStatus, Size};
use serde::Deserialize;

use super::autopilot;
use super::pod::{CONTAINER_ANNOTATION, SIDECAR};
use crate::runtime::{Exit, Game, Sizing, Workload};
use crate::store::Object;

/// Reasons for waiting that are part of every start.
const ROUTINE: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// The reason of an exit that a kubelet assumes, when the container runtime does not list the container.
const ASSUMED_EXIT: &str = "ContainerStatusUnknown";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    restart_policy: String,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Size,
    restart_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    reason: String,
    message: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIP>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    #[serde(rename = "containerID")]
    container_id: String,
    state: ContainerState,
    last_state: ContainerState,
    resources: Option<Size>,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Detail>,
    running: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    reason: String,
    message: String,
    exit_code: i32,
}

pub(super) fn workload(pod: &Object) -> Workload {
    let spec: Spec = pod.spec().unwrap_or_default();
    let status: Status = pod.status().unwrap_or_default();
    let game = pod.annotation(CONTAINER_ANNOTATION).unwrap_or_default();
    let own_policy =
        spec.containers.iter().find(|it| it.name == game).and_then(|it| it.restart_policy.as_ref());
    let sizing = |container: &Container| {
        let granted = status.of(&container.name).and_then(|it| it.resources.clone());
        (container.name.clone(), Sizing { asked: container.resources.clone(), granted })
    };
    Workload {
        uid: pod.metadata.uid.clone().unwrap_or_default(),
        owner: pod.owner().map(|owner| owner.uid.clone()),
        is_terminating: pod.is_terminating(),
        is_disrupted: status.is_disrupted(),
        ips: status.pod_ips.iter().map(|it| it.ip.clone()).collect(),
        obstacle: status.obstacle(),
        nodes_without_ports: status.nodes_without_ports().unwrap_or_default(),
        assigned_ports: autopilot::assigned_ports(pod),
        exit: status.exit(),
        restarts_containers: own_policy.unwrap_or(&spec.restart_policy) != "Never",
        game: status.of(game).map(ContainerStatus::game).unwrap_or_default(),
        is_sidecar_down: status.of(SIDECAR).is_some_and(ContainerStatus::awaits_restart),
        sizes: spec.containers.iter().chain(&spec.init_containers).map(sizing).collect(),
        resizing: status.resizing(pod.metadata.generation),
        node: spec.node_name,
    }
}

pub(super) fn is_init_container(pod: &Object, name: &str) -> bool {
    pod.spec::<Spec>().is_ok_and(|spec| spec.init_containers.iter().any(|container| container.name == name))
}

impl Status {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    fn of(&self, container: &str) -> Option<&ContainerStatus> {
        self.containers().find(|status| status.name == container)
    }

    fn unscheduled(&self) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.kind == "PodScheduled" && it.status == "False")
    }

    /// The scheduler tells it only in words.
    fn nodes_without_ports(&self) -> Option<u32> {
        let (before, _) = self.unscheduled()?.message.split_once(" node(s) didn't have free ports")?;
        before.rsplit(' ').next()?.parse().ok()
    }

    fn obstacle(&self) -> Option<String> {
        self.unscheduled().map(|it| explain(&it.reason, &it.message)).or_else(|| {
            self.containers().find_map(|container| {
                let stuck = container.state.waiting.as_ref().filter(|it| !ROUTINE.contains(&&*it.reason))?;
                Some(format!("container {}: {}", container.name, explain(&stuck.reason, &stuck.message)))
            })
        })
    }

    /// A Pod has a reason of its own only when Kubernetes ended it.
    fn is_disrupted(&self) -> bool {
        let is_target = |it: &Condition| it.kind == "DisruptionTarget" && it.status == "True";
        !self.reason.is_empty() || self.conditions.iter().any(is_target)
    }

    fn exit(&self) -> Option<Exit> {
        let is_running = self.container_statuses.iter().any(|it| it.state.running.is_some());
        if self.phase != "Failed" && (self.reason != "Evicted" || is_running) {
            return (self.phase == "Succeeded").then_some(Exit::Success);
        }
        let culprit =
            self.container_statuses.iter().chain(&self.init_container_statuses).find_map(|container| {
                Some(container.exit(container.state.terminated.as_ref().filter(|it| it.exit_code != 0)?))
            });
        Some(match culprit {
            Some(exit) if self.reason.is_empty() => exit,
            _ => Exit::Failure(explain("the Pod failed", &explain(&self.reason, &self.message))),
        })
    }

    fn resizing(&self, generation: Option<i64>) -> Option<ResizeStatus> {
        let find = |kind| self.conditions.iter().find(|it| it.kind == kind && it.status == "True");
        // An answer to an earlier resize says nothing of this one. Kubernetes 1.33 does not tell which it is.
        let is_current = |it: &&Condition| it.observed_generation.is_none_or(|seen| Some(seen) >= generation);
        let (state, condition) = match find("PodResizePending").filter(is_current) {
            Some(pending) if pending.reason == "Infeasible" => (ResizeState::Infeasible, pending),
            Some(pending) => (ResizeState::Deferred, pending),
            None => (ResizeState::InProgress, find("PodResizeInProgress")?),
        };
        Some(ResizeStatus { state, message: condition.message.clone() })
    }
}

impl ContainerStatus {
    fn game(&self) -> Game {
        // A container that waits to be restarted shows its exit as the last state.
        match (&self.state.running, self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())) {
            (Some(_), _) => Game::Running(self.container_id.clone()),
            (None, Some(exit)) if exit.reason == ASSUMED_EXIT => Game::Unknown,
            (None, Some(exit)) => Game::Ended(self.exit(exit)),
            (None, None) => Game::Waiting,
        }
    }

    fn awaits_restart(&self) -> bool {
        self.state.waiting.is_some() && self.last_state.terminated.is_some()
    }

    fn exit(&self, exit: &Detail) -> Exit {
        if exit.exit_code == 0 {
            return Exit::Success;
        }
        let what = format!("container {} exited with code {}", self.name, exit.exit_code);
        Exit::Failure(explain(&what, &explain(&exit.reason, &exit.message)))
    }
}

fn explain(what: &str, why: &str) -> String {
    [what, why].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}
