//! Gateways and agents: starting them, stopping them as the binary does, and killing them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_agent::Environment;
use muster_agent::allocator::{self, Allocator};
use muster_gateway::Gateway;
use muster_gateway::config::PolicyFiles;
use muster_proto::allocation::{Call, Reply, Service as _};
use parking_lot::Mutex;
use prometheus::Registry;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::faults::{Episode, Fault};
use crate::network::{self, Host};
use crate::record::Exit;
use crate::store::ApiClient;
use crate::turns::Turns;
use crate::world::{CLUSTERS, NAMESPACE, Node, World};

const SHUTDOWN_DELAY: Duration = Duration::from_millis(500);
/// Lets a process's own tasks go first, when the same news wakes them and the simulation.
const TICK: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ProcessId {
    pub(crate) node: Node,
    restarts: usize,
}

#[derive(Clone)]
pub(crate) enum Service {
    Gateway(Arc<Gateway>),
    Agent(Arc<Allocator>),
}

pub(crate) struct Process {
    pub(crate) id: ProcessId,
    /// From then on, nothing that is left of it reaches the network or a store.
    pub(crate) ended: CancellationToken,
    /// It crashed and its host closed its sockets. A host that dies says nothing.
    pub(crate) reset: CancellationToken,
    /// It turns new requests away.
    pub(crate) closed: CancellationToken,
    pub(crate) handlers: TaskTracker,
    pub(crate) turns: Arc<Turns>,
    service: Mutex<Option<Service>>,
    is_ready: Mutex<bool>,
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.node, self.restarts)
    }
}

impl Service {
    pub(crate) async fn allocate(&self, call: Call) -> Reply {
        match self {
            Self::Gateway(gateway) => gateway.allocate(call).await,
            Self::Agent(agent) => agent.allocate(call).await,
        }
    }
}

impl Process {
    pub(crate) fn is_ready(&self) -> bool {
        *self.is_ready.lock()
    }

    pub(crate) fn is_silently_gone(&self) -> bool {
        self.ended.is_cancelled() && !self.reset.is_cancelled() && !self.closed.is_cancelled()
    }

    pub(crate) fn service(&self) -> Option<Service> {
        self.service.lock().clone()
    }

    pub(crate) fn end(&self) {
        *self.is_ready.lock() = false;
        self.ended.cancel();
        self.service.lock().take();
    }
}

pub(crate) async fn start_all(world: &Arc<World>) {
    let policies = (0..CLUSTERS).map(|cluster| {
        let endpoints = Vec::from_iter(world.hosts_of(cluster).into_iter().map(Host::address));
        let policy = json!({
            "apiVersion": "multicluster.agones.dev/v1",
            "kind": "GameServerAllocationPolicy",
            "metadata": {
                "name": format!("c{cluster}"),
                "namespace": NAMESPACE,
                "annotations": { "muster.dev/plaintext": "true" },
            },
            "spec": {
                "priority": 1 + usize::from(world.dice.chance(0.25)),
                "weight": 1 + world.dice.below(3),
                "connectionInfo": { "namespace": NAMESPACE, "allocationEndpoints": endpoints },
            },
        });
        format!("---\n{policy}\n")
    });
    std::fs::write(&world.policies, policies.collect::<String>()).expect("the policies can be written");
    for node in (0..CLUSTERS).flat_map(Node::replicas_of).chain(Node::gateways()) {
        start(world, node).await;
    }
}

async fn start(world: &Arc<World>, node: Node) {
    let restarts = world.process_on(node).map_or(0, |previous| previous.id.restarts + 1);
    let (ended, reset, closed, handlers, turns, service, is_ready) = Default::default();
    let id = ProcessId { node, restarts };
    let process = Arc::new(Process { id, ended, reset, closed, handlers, turns, service, is_ready });
    let (dial, registry) = (network::dial(world, &process), Registry::new());
    let service = match node {
        Node::Gateway(_) => {
            let settings =
                muster_gateway::Settings { dial, seed: Some(world.dice.seed()), ..Default::default() };
            let gateway = Gateway::new(settings, &registry).expect("the registry is new");
            gateway.configure(
                PolicyFiles::load(world.policies.path().into(), false).expect("the policies are sound").1,
            );
            Service::Gateway(Arc::new(gateway))
        }
        Node::Agent { cluster, .. } => {
            let (clock, skew) = (world.clone(), world.dice.millis(0..200));
            let mut settings = allocator::Settings::new(&format!("c{cluster}"), "system");
            settings.dial = dial;
            settings.advertise = Host::Replica(node).address().parse().ok();
            settings.environment =
                Environment::seeded(world.dice.seed(), move || Timestamp::UNIX_EPOCH + skew + clock.now());
            let store = Arc::new(ApiClient::new(world, &process, cluster));
            Service::Agent(Arc::new(
                Allocator::start(store, &registry, settings).expect("the registry is new"),
            ))
        }
    };
    *process.service.lock() = Some(service.clone());
    world.processes.lock().insert(node, process.clone());
    match service {
        Service::Gateway(gateway) => gateway.ready().await,
        Service::Agent(agent) => agent.ready().await,
    }
    sleep(TICK).await;
    *process.is_ready.lock() = true;
    world.record().note_fault(format_args!("{id} is ready"));
}

/// `None` if another episode is already stopping or starting it.
fn take_out_of_service(world: &World, node: Node, fault: Fault) -> Option<Arc<Process>> {
    let process = world.process_on(node).filter(|process| process.is_ready())?;
    *process.is_ready.lock() = false;
    world.record().count_fault(fault);
    Some(process)
}

pub(crate) async fn crash(world: &Arc<World>, node: Node, episode: &Episode) {
    let Some(process) = take_out_of_service(world, node, episode.fault) else {
        return;
    };
    process.end();
    if world.dice.chance(0.5) {
        process.reset.cancel();
    }
    world.record().exit(process.id, Exit::Crashed);
    world.until(episode.during.end).await;
    start(world, node).await;
}

pub(crate) async fn restart(world: &Arc<World>, node: Node, fault: Fault) {
    let Some(process) = take_out_of_service(world, node, fault) else {
        return;
    };
    let service = process.service().expect("a ready process has its service");
    match &service {
        Service::Gateway(gateway) => gateway.stop_waiting(),
        Service::Agent(agent) => agent.resign(),
    }
    sleep(SHUTDOWN_DELAY).await;
    process.closed.cancel();
    if let Service::Agent(agent) = &service {
        agent.close();
    }
    process.handlers.close();
    process.handlers.wait().await;
    let finishing_from = world.now();
    match service {
        Service::Gateway(gateway) => gateway.finish().await,
        Service::Agent(agent) => agent.finish().await,
    }
    sleep(TICK).await;
    process.end();
    world.record().exit(process.id, Exit::Stopped { finishing_from });
    sleep(world.dice.millis(50..1000)).await;
    start(world, node).await;
}
