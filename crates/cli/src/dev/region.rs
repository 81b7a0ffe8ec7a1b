//! One region of `muster dev`: an agent over an in-memory store and child processes.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use muster_agent::allocator::{self, Allocator};
use muster_agent::controller::{self, Controller};
use muster_agent::runtime::LocalRuntime;
use muster_agent::store::{MemoryStore, Store};
use muster_net::{EndpointAddress, LinkDialer, LinkName, Listener, Security};
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::games::Games;
use super::network::{self, NetworkState};
use super::ping::Ping;
use super::ports::PortBlock;
use super::readiness::{self, RegionReadiness};
use super::region_name::RegionName;

pub(super) struct Region {
    pub(super) name: RegionName,
    pub(super) address: EndpointAddress,
    pub(super) registry: Registry,
    pub(super) network: watch::Sender<NetworkState>,
    pub(super) readiness: watch::Receiver<RegionReadiness>,
    /// Tells a region with a link to start dialling.
    pub(super) has_policy: Arc<Notify>,
    controller: Controller,
    runtime: Arc<LocalRuntime>,
    _ping: Ping,
    _ports: PortBlock,
    _serving: watch::Sender<bool>,
    _tasks: JoinSet<()>,
}

impl Region {
    pub(super) async fn start(
        name: RegionName,
        games: &Games,
        link_port: SocketAddr,
    ) -> anyhow::Result<Self> {
        let cluster = name.to_string();
        let memory = MemoryStore::default();
        let mut tasks = JoinSet::new();
        for (kind, key, object) in games.objects_in(name) {
            memory.create(kind, &key.namespace, object).await?;
        }
        let (readiness_sender, readiness) = watch::channel(RegionReadiness::default());
        tasks.spawn(readiness::follow(name, memory.clone(), games.autoscaled_fleets(), readiness_sender));

        let store = Arc::new(memory);
        let registry = muster_agent::registry_for(&cluster)?;
        let network = watch::Sender::new(NetworkState::Up);
        let ping = Ping::start(name.ping_delay(), &network, &registry).await?;
        let mut settings = allocator::Settings::new(&cluster, "default");
        settings.ping = watch::channel(ping.addresses.clone()).1;
        let allocator = Arc::new(Allocator::start(store.clone(), &registry, settings)?);
        allocator.ready().await;
        let agent = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Security::Insecure).await?;
        let relay = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let has_policy = Arc::new(Notify::new());
        let (address, behind_relay) = if name == RegionName::LINKED {
            let link: LinkName = cluster.parse()?;
            let dialer = LinkDialer::new(link.clone(), &agent, &registry)?;
            let (has_policy, gateway) = (has_policy.clone(), relay.local_addr()?.into());
            tasks.spawn(async move {
                has_policy.notified().await;
                dialer.run(vec![gateway]).await;
            });
            (EndpointAddress::Link(link), link_port)
        } else {
            (EndpointAddress::Dialled(relay.local_addr()?.into()), agent.local_addr())
        };
        let serving = watch::Sender::new(true);
        tasks.spawn(network::relay(relay, behind_relay, Duration::ZERO, network.subscribe()));
        tasks.spawn(agent.serve(allocator.routes(serving.subscribe()), CancellationToken::new()));

        let ports = PortBlock::reserve()?;
        let mut settings = controller::Settings::new(&cluster, "default");
        for range in &games.port_ranges {
            settings.port_ranges.extend([ports.named(range)?]);
        }
        let runtime = Arc::new(LocalRuntime::new(store.clone()).in_region(&cluster));
        let controller = Controller::start(store, runtime.clone(), &registry, settings)?;
        Ok(Self {
            name,
            address,
            registry,
            network,
            readiness,
            has_policy,
            controller,
            runtime,
            _ping: ping,
            _ports: ports,
            _serving: serving,
            _tasks: tasks,
        })
    }

    pub(super) fn policy(&self, namespace: &str) -> Value {
        let name = self.name.to_string();
        let (priority, weight) = self.name.priority_and_weight();
        json!({
            "kind": "GameServerAllocationPolicy",
            "metadata": {
                "name": name, "namespace": namespace,
                "labels": { "region": name }, "annotations": { "muster.dev/plaintext": "true" },
            },
            "spec": {
                "priority": priority, "weight": weight,
                "connectionInfo": { "namespace": namespace, "allocationEndpoints": [self.address.to_string()] },
            },
        })
    }

    pub(super) async fn stop(&self) {
        // First, or the controller would replace the games as they die.
        self.controller.resign();
        self.controller.finish().await;
        self.runtime.kill_all().await;
    }
}
