//! A controller that starts on a full cluster, in which one set lacks one server.
//!
//! Its time runs until it has created that server's Pod, which comes after a look at every other server. It leaves out
//! the wait for the Lease, and the time that an API server takes to list.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::StreamExt;
use muster_agent::controller::{Controller, Settings};
use muster_agent::store::{Kind, MemoryStore, Object, Revision, Store, WatchEvent};
use muster_model::admission::game_server::apply_defaults;
use muster_model::labels::{FLEET_LABEL, SET_LABEL};
use muster_model::resources::{GameServer, State};
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::Scale;
use crate::cluster::{FLEETS, NAMESPACE, SEATS, SERVERS_PER_NODE, fleet, name, node, workable};
use crate::figures::{Figure, Reading, compare};
use crate::meters::heap_bytes;
use crate::pods::{self, NODE_ADDRESS, POD_ADDRESS, owner};

const SIZES: [usize; 2] = [10_000, 100_000];
const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) fn measure(scale: Scale) -> anyhow::Result<Vec<Figure>> {
    let mut cases = Vec::new();
    for servers in SIZES.map(|full| workable(scale.of(full))) {
        // The controller's memory goes with its runtime.
        cases.push((format!("{servers} servers"), Runtime::new()?.block_on(readings(servers))?));
    }
    Ok(compare(&cases, 0))
}

async fn readings(servers: usize) -> anyhow::Result<Vec<Reading>> {
    let (store, (created, mut replaced)) = (MemoryStore::default(), mpsc::channel(1));
    let (pods, filled) = fill(&store, servers).await?;
    let nodes = Vec::from_iter((0..servers).step_by(SERVERS_PER_NODE).map(|slot| node(slot, 0)));
    let runtime = Arc::new(pods::runtime(&pods, &nodes, created));

    let (before, start) = (heap_bytes(), Instant::now());
    let settings = Settings::new("growth", "system");
    let _controller = Controller::start(Arc::new(store.clone()), runtime, &Registry::new(), settings)?;
    timeout(PATIENCE, replaced.recv()).await.ok().flatten().context("the server was not replaced")?;
    let (took, heap) = (start.elapsed(), heap_bytes() - before);

    let written = written_since(&store, filled).await;
    ensure!(written == 1, "the controller wrote {written} GameServers, where one was missing");
    Ok(vec![
        Reading::new("controller: time to take over", took.as_secs_f64(), "s"),
        Reading::new("controller: the same, per server", took.as_secs_f64() * 1e6 / servers as f64, "µs")
            .within(2.0),
        Reading::new("controller: heap", heap / f64::from(1 << 20), "MiB"),
        Reading::new("controller: heap per server", heap / servers as f64, "B").within(1.25),
    ])
}

/// Gives the servers' Pods, and the store's last revision.
async fn fill(store: &MemoryStore, servers: usize) -> anyhow::Result<(Vec<String>, Revision)> {
    let mut sets = Vec::new();
    for name in (0..FLEETS).map(fleet) {
        let spec =
            json!({ "replicas": servers / FLEETS, "scheduling": "Packed", "template": { "spec": spec() } });
        let fleet = json!({ "metadata": { "name": name }, "spec": spec });
        let fleet = store.create(Kind::Fleet, NAMESPACE, fleet).await?;
        let (labels, owners) = (json!({ FLEET_LABEL: name }), [owner("Fleet", &fleet)]);
        let metadata = json!({ "name": format!("{name}-0"), "labels": labels, "ownerReferences": owners });
        sets.push(
            store
                .create(Kind::GameServerSet, NAMESPACE, json!({ "metadata": metadata, "spec": spec }))
                .await?,
        );
    }
    let mut template = GameServer::new("", serde_json::from_value(spec())?);
    apply_defaults(&mut template);
    let template = json!(template);
    let (mut pods, mut last) = (Vec::new(), Revision::default());
    for slot in 1..servers {
        let server = running(template.clone(), slot, &sets[slot % FLEETS]);
        let server = store.create(Kind::GameServer, NAMESPACE, server).await?;
        pods.push(pods::pod(&server, &node(slot, 0)).to_string());
        last = server.revision();
    }
    Ok((pods, last))
}

fn spec() -> Value {
    let resources = json!({ "requests": { "cpu": "500m", "memory": "256Mi" } });
    let game =
        json!({ "name": "game", "image": "registry.example.com/studio/game:1.0.0", "resources": resources });
    json!({
        "ports": [{ "name": "default", "containerPort": 7654 }],
        "counters": { SEATS: { "count": 0, "capacity": 10 } },
        "template": { "spec": { "containers": [game] } },
    })
}

/// As the controller leaves a server once it has started.
fn running(mut server: Value, slot: usize, set: &Object) -> Value {
    let port = 7000 + slot % SERVERS_PER_NODE;
    server["metadata"]["name"] = name(slot).into();
    server["metadata"]["labels"] = json!({ FLEET_LABEL: fleet(slot), SET_LABEL: set.metadata.name });
    server["metadata"]["ownerReferences"] = json!([owner("GameServerSet", set)]);
    server["spec"]["ports"][0]["hostPort"] = port.into();
    let status = &mut server["status"];
    status["state"] = json!(if (slot / FLEETS).is_multiple_of(2) { State::Ready } else { State::Allocated });
    status["nodeName"] = node(slot, 0).into();
    status["address"] = NODE_ADDRESS.into();
    status["addresses"] = json!([{ "type": "ExternalIP", "address": NODE_ADDRESS }, { "type": "PodIP", "address": POD_ADDRESS }]);
    status["ports"] = json!([{ "name": "default", "port": port }]);
    server
}

async fn written_since(store: &MemoryStore, revision: Revision) -> usize {
    let (mut events, mut written) = (store.watch(Kind::GameServer).skip(1), 0);
    while let Some(WatchEvent::Applied(server)) = events.next().await {
        written += usize::from(server.revision() > revision);
    }
    written
}
