//! Real allocators on loopback ports, and a `muster gateway` process before them.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use http::HeaderMap;
use muster_agent::Environment;
use muster_model::request::AllocationRequest;
use muster_net::{Channel, ClientSecurity, Listener, Security};
use muster_proto::{agent, allocation};
use muster_rig::{Launch, Muster, Scratch, Usage};
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{Cluster, NAMESPACE};

const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct Backend {
    pub(crate) address: SocketAddr,
    pub(crate) cluster: Mutex<Cluster>,
    _serving: watch::Sender<bool>,
    _listener: AbortOnDropHandle<()>,
}

impl Backend {
    pub(crate) async fn start(servers: usize, environment: Environment) -> anyhow::Result<Self> {
        let (cluster, serving) = (Cluster::new(servers).await?, watch::Sender::new(true));
        let allocator = cluster.allocator(&Registry::new(), environment).await?;
        let routes =
            allocation::router(allocator.clone(), serving.subscribe()).merge(agent::router(allocator));
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Security::Insecure).await?;
        Ok(Self {
            address: listener.local_addr(),
            cluster: Mutex::new(cluster),
            _serving: serving,
            _listener: AbortOnDropHandle::new(tokio::spawn(listener.serve(routes, CancellationToken::new()))),
        })
    }
}

/// The cluster is named by its position among the back ends.
pub(crate) fn policy(namespace: &str, title: &str, cluster: usize, address: SocketAddr) -> Value {
    json!({
        "apiVersion": "multicluster.agones.dev/v1",
        "kind": "GameServerAllocationPolicy",
        "metadata": {
            "name": format!("{title}-{cluster}"),
            "namespace": namespace,
            "labels": { "title": title },
            "annotations": { "muster.dev/plaintext": "true" },
        },
        "spec": {
            "priority": 1,
            "weight": 100,
            "connectionInfo": {
                "clusterName": cluster.to_string(), "namespace": NAMESPACE, "allocationEndpoints": [address],
            },
        },
    })
}

pub(crate) struct Gateway {
    process: Muster,
    channel: Channel,
    _policies: Scratch,
}

impl Gateway {
    pub(crate) async fn start(policies: Vec<Value>) -> Self {
        let (folder, list) = (Scratch::new(), json!({ "kind": "List", "items": policies }));
        let launch = Launch::gateway_with_files(&folder.write("policies.json", list.to_string()));
        let process = launch.without_tls().argument("--insecure").start().await;
        Self {
            channel: Channel::new(process.address.into(), ClientSecurity::Plaintext),
            process,
            _policies: folder,
        }
    }

    pub(crate) fn usage(&self) -> anyhow::Result<Usage> {
        self.process.usage().context("cannot read the gateway's usage from /proc")
    }

    /// Allocates a server, and has the oldest match of its cluster end.
    pub(crate) async fn play(
        &self,
        request: &AllocationRequest,
        key: Option<usize>,
        backends: &[Backend],
    ) -> anyhow::Result<()> {
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            headers.insert("idempotency-key", key.into());
        }
        let answer = allocation::allocate(self.channel.connect().await?, request, DEADLINE, headers).await?;
        let name = answer.headers.get("muster-cluster").context("the reply names no cluster")?;
        let mut cluster = backends[name.to_str()?.parse::<usize>()?].cluster.lock().await;
        cluster.start_match(&answer.allocation)?;
        cluster.end_oldest_match().await
    }
}
