//! What a GameServer becomes, given its workload. These functions only edit the object that they are given.

use std::time::Duration;

use jiff::SignedDuration;
use muster_model::resources::{GameServer, NodeAddress, Port, PortPolicy, State, StatusPort};

use super::address::{self, Validity};
use crate::runtime::{EXITED_BEFORE_READY, Exit, Game, Workload};
use crate::store::Node;

/// The run of the game container that became Ready, where Kubernetes may restart it.
const READY_CONTAINER: &str = "agones.dev/ready-container-id";
const LONGEST_MESSAGE: usize = 1024;

pub(super) fn enter(server: &mut GameServer, state: State, message: &str) {
    let status = server.status.get_or_insert_default();
    status.state = Some(state);
    status.message = shortened(message);
}

pub(super) fn shortened(message: &str) -> String {
    message[..message.floor_char_boundary(LONGEST_MESSAGE)].into()
}

/// The ports are recorded as the workload got them, since a second `kubectl apply` erases them from the spec.
pub(super) fn start(server: &mut GameServer) {
    server.status.get_or_insert_default().ports = published(&server.spec.ports);
    enter(server, State::Starting, "");
}

/// A development server runs elsewhere, and is Ready as soon as it is known.
pub(super) fn register(server: &mut GameServer, address: &str) {
    let status = server.status.get_or_insert_default();
    status.ports = published(&server.spec.ports);
    status.addresses = vec![NodeAddress { kind: "InternalIP".into(), address: address.into() }];
    (status.address, status.node_name) = (address.into(), address.into());
    enter(server, State::Ready, "");
}

/// For a server from Starting to Allocated. `node` is the workload's, and has been as it is for `unchanged_for`.
/// Returns when time alone changes the answer.
pub(super) fn follow(
    server: &mut GameServer,
    workload: &Workload,
    node: Option<&Node>,
    unchanged_for: SignedDuration,
) -> Option<Duration> {
    if let Some((state, message)) = end_of(server, workload) {
        enter(server, state, &message);
        return None;
    }
    let status = server.status.get_or_insert_default();
    let mut obstacle = workload.obstacle.clone();
    let place = workload.node.as_ref().zip(node);
    let validity = place
        .filter(|_| !workload.is_terminating)
        .map_or(Validity::Valid, |(name, node)| address::validity(status, name, node, unchanged_for));
    // The game may have announced the old address, so an idle one is replaced. A match goes on.
    if validity == Validity::Lost && status.state == Some(State::Ready) {
        enter(server, State::Unhealthy, "the node no longer has the server's address");
        return None;
    }
    if let Some((name, node)) = place.filter(|_| matches!(validity, Validity::Improvable | Validity::Lost)) {
        match address::preferred(node) {
            Some(address) => {
                (status.address, status.node_name) = (address.into(), name.clone());
                status.addresses.clone_from(&node.addresses);
                if status.ports.is_empty() {
                    status.ports = published(&server.spec.ports);
                }
            }
            None => obstacle = Some(format!("node {name} has no address")),
        }
    }
    if !status.node_name.is_empty() {
        let known = |ip: &String| {
            status.addresses.iter().any(|it| it.kind == NodeAddress::POD_IP && it.address == *ip)
        };
        let new: Vec<_> = workload.ips.iter().filter(|ip| !known(ip)).cloned().collect();
        status
            .addresses
            .extend(new.into_iter().map(|address| NodeAddress { kind: NodeAddress::POD_IP.into(), address }));
        advance(server, workload);
    }
    explain(server, obstacle);
    if let Validity::Missing(left) = validity { Some(left) } else { None }
}

/// Whether a match still runs in `workload`, although that does not name the server as its owner.
pub(super) fn is_played_in(server: &GameServer, workload: &Workload) -> bool {
    let is_running = matches!(workload.game, Game::Running(_)) && workload.exit.is_none();
    server.status.as_ref().is_some_and(|status| {
        let has_its_ip = status
            .addresses
            .iter()
            .any(|it| it.kind == NodeAddress::POD_IP && workload.ips.contains(&it.address));
        let is_on_its_node = workload.node.as_ref() == Some(&status.node_name);
        status.state.is_some_and(State::is_busy) && is_running && has_its_ip && is_on_its_node
    })
}

pub(super) fn ends_a_match(server: &GameServer, workload: &Workload) -> bool {
    server.state().is_some_and(State::is_busy) && end_of(server, workload).is_some()
}

fn advance(server: &mut GameServer, workload: &Workload) {
    let run = if let Game::Running(id) = &workload.game { Some(id) } else { None };
    match server.state() {
        Some(State::Starting) => enter(server, State::Scheduled, ""),
        // Until the Pod shows this run, it may still show an earlier one's crash.
        Some(State::RequestReady) if run.is_some() || !workload.restarts_containers => {
            enter(server, State::Ready, "")
        }
        _ => {}
    }
    if let Some(id) = run.filter(|_| workload.restarts_containers && !is_before_ready(server)) {
        server
            .metadata
            .annotations
            .get_or_insert_default()
            .entry(READY_CONTAINER.into())
            .or_insert(id.clone());
    }
}

/// The first message is kept while any obstacle remains: a kubelet alternates between wordings, and each is a write.
fn explain(server: &mut GameServer, obstacle: Option<String>) {
    let obstacle = obstacle.filter(|_| is_before_ready(server));
    let message = &mut server.status.get_or_insert_default().message;
    if obstacle.is_none() || message.is_empty() {
        *message = shortened(&obstacle.unwrap_or_default());
    }
}

/// A match ends only once its game has exited, or its Pod is in a final phase. An idle server ends sooner.
fn end_of(server: &GameServer, workload: &Workload) -> Option<(State, String)> {
    let unhealthy = |message: &str| Some((State::Unhealthy, message.to_owned()));
    let ready_run = server.metadata.annotations.as_ref().and_then(|all| all.get(READY_CONTAINER));
    let exit = match &workload.game {
        Game::Running(id) if ready_run.is_some_and(|ready| ready != id) => {
            return unhealthy("the game container was restarted");
        }
        // Where the template asks for restarts, a game may crash until it is first Ready.
        Game::Ended(exit) if !workload.restarts_containers || ready_run.is_some() => Some(exit),
        _ => None,
    };
    let status = server.status.as_ref()?;
    let is_busy = status.state.is_some_and(State::is_busy);
    match workload.exit.as_ref().or(exit) {
        Some(Exit::Failure(message)) => unhealthy(message),
        // A match has the Pod's grace period in which to finish. An idle server must not get one.
        exit if workload.is_terminating && (exit.is_some() || !is_busy) => {
            unhealthy("the Pod is being deleted")
        }
        Some(Exit::Success) if status.state <= Some(State::Scheduled) => {
            Some((State::Shutdown, EXITED_BEFORE_READY.into()))
        }
        Some(Exit::Success) => Some((State::Shutdown, String::new())),
        None if is_busy => None,
        None if workload.game == Game::Unknown && (!workload.restarts_containers || ready_run.is_some()) => {
            unhealthy("the node cannot find the game container")
        }
        None if workload.is_sidecar_down && status.state == Some(State::Ready) => {
            unhealthy("the SDK server is not running")
        }
        None => None,
    }
}

fn is_before_ready(server: &GameServer) -> bool {
    server.state().is_none_or(State::is_before_ready)
}

fn published(ports: &[Port]) -> Vec<StatusPort> {
    let number =
        |port: &Port| if port.policy() == PortPolicy::None { port.container_port } else { port.host_port };
    ports
        .iter()
        .map(|port| StatusPort { name: port.name.clone(), port: number(port).unwrap_or_default() })
        .collect()
}
