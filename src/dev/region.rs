//! One region of `muster dev`: an agent over an in-memory store.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use muster_agent::allocator::{Allocator, Settings};
use muster_agent::store::{Kind, MemoryStore, Store};
use muster_model::manifest;
use muster_model::resources::{GameServer, GameServerStatus, NodeAddress, State, StatusPort};
use muster_transport::{Listener, Security};
use prometheus::Registry;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub(super) const SERVERS: i32 = 30;

pub(super) struct Region {
    pub(super) address: SocketAddr,
    pub(super) registry: Registry,
    _serving: watch::Sender<bool>,
    _listener: AbortOnDropHandle<()>,
}

impl Region {
    pub(super) async fn start(name: &str, number: i32) -> anyhow::Result<Self> {
        let store = MemoryStore::default();
        for manifest in manifest::parse(include_str!("gameserver.yaml"))? {
            for n in 1..=SERVERS {
                let mut server: GameServer = manifest.decode()?;
                server.metadata.name = Some(format!("{}-{name}-{n:02}", manifest.name()));
                server.status = Some(ready_status(&server, 100 * number + n));
                store.create(Kind::GameServer, "default", serde_json::to_value(server)?).await?;
            }
        }
        let registry = crate::agent::registry_for(name)?;
        let allocator =
            Arc::new(Allocator::start(Arc::new(store), &registry, Settings::new(name, "default"))?);
        allocator.ready().await;

        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Security::Insecure).await?;
        let (address, serving) = (listener.local_addr(), watch::Sender::new(true));
        let app = crate::agent::routes(&allocator, serving.subscribe());
        let listener = AbortOnDropHandle::new(tokio::spawn(listener.serve(app, CancellationToken::new())));
        Ok(Self { address, registry, _serving: serving, _listener: listener })
    }
}

/// A development server has no Pod: it is Ready at the address in its annotation.
fn ready_status(server: &GameServer, port_offset: i32) -> GameServerStatus {
    let annotations = server.metadata.annotations.as_ref();
    let address = annotations.and_then(|all| all.get("agones.dev/dev-address")).cloned().unwrap_or_default();
    let ports = server.spec.ports.iter();
    GameServerStatus {
        state: Some(State::Ready),
        ports: ports
            .map(|port| StatusPort {
                name: port.name.clone(),
                port: port.host_port.unwrap_or_default() + port_offset,
            })
            .collect(),
        addresses: vec![NodeAddress { kind: "InternalIP".into(), address: address.clone() }],
        node_name: address.clone(),
        address,
        counters: server.spec.counters.clone(),
        lists: server.spec.lists.clone(),
        ..GameServerStatus::default()
    }
}
