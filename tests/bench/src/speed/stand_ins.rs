//! A namespace for Fleets, with stand-ins for its scheduler, kubelets and games.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use futures::future::{join, join_all};
use futures::{FutureExt, StreamExt};
use muster_rig::{ControlPlane, Kubelet, Namespace, PATIENCE, Server};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::games::SERVERS_PER_NODE;
use crate::load::PAUSE;
use crate::writes::Writes;

const GAMES_AT_ONCE: usize = 16;

/// A game calls `Ready` as soon as it is Scheduled, and `Shutdown` as soon as it is Allocated.
pub(crate) struct StandIns {
    pub(crate) games: Namespace,
    nodes: Vec<Kubelet>,
    /// How many servers have ever been Ready.
    started: watch::Receiver<usize>,
    _task: AbortOnDropHandle<()>,
}

impl StandIns {
    /// With nodes for that many servers.
    pub(crate) async fn start(plane: &ControlPlane, servers: usize) -> Self {
        let games = plane.namespace("fleets").await;
        let node = async |number| Kubelet::named(&games, &format!("{}-{number}", games.name)).await;
        let nodes = join_all((0..servers.div_ceil(SERVERS_PER_NODE).max(1)).map(node)).await;

        let (count, started) = watch::channel(0);
        let (game, mut seen) = (nodes[0].clone(), HashSet::new());
        let servers = games.watch_servers().for_each_concurrent(GAMES_AT_ONCE, move |server| {
            // A watch that starts again may have missed Ready.
            let has_started = matches!(server["status"]["state"].as_str(), Some("Ready" | "Allocated"));
            if has_started && seen.insert(server["metadata"]["uid"].to_string()) {
                count.send_replace(seen.len());
            }
            play(game.clone(), server)
        });
        let task = tokio::spawn(join(Kubelet::run_pods(nodes.clone(), &games), servers).map(drop));
        Self { games, nodes, started, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) async fn add_fleet(&self, name: &str, replicas: usize) {
        let fleet = json!({
            "apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": { "name": name },
            "spec": { "replicas": replicas, "template": { "spec": Server::new("").0["spec"] } },
        });
        let fleets = format!("/apis/agones.dev/v1/namespaces/{}/fleets", self.games.name);
        self.games.api.create(&fleets, &fleet).await;
    }

    pub(crate) fn started(&self) -> usize {
        *self.started.borrow()
    }

    /// Waits until `count` servers have been Ready, for as long as more of them become so.
    pub(crate) async fn have_started(&self, count: usize) -> Result<()> {
        let mut started = self.started.clone();
        while *started.borrow_and_update() < count {
            let stuck = || format!("only {} of {count} servers became Ready", self.started());
            timeout(PATIENCE, started.changed())
                .await
                .with_context(stuck)?
                .context("the stand-ins have stopped")?;
        }
        Ok(())
    }

    /// Waits until the API server holds `count` Ready servers and their running Pods, and no others.
    pub(crate) async fn settle_at(&self, count: usize) -> Result<()> {
        let start = Instant::now();
        loop {
            let (servers, pods) = join(self.games.servers(), self.games.pods()).await;
            let ready = servers.values().filter(|server| server["status"]["state"] == "Ready").count();
            let running = pods.values().filter(|pod| pod["status"]["phase"] == "Running").count();
            let (servers, pods) = (servers.len(), pods.len());
            if [ready, servers, running, pods] == [count; 4] {
                return Ok(());
            }
            ensure!(
                start.elapsed() < PATIENCE,
                "{ready} of {servers} servers are Ready, and {running} of {pods} Pods run; wanted {count}"
            );
            sleep(PAUSE).await;
        }
    }

    /// Their own, without a count of conflicts.
    pub(crate) fn writes(&self) -> Writes {
        let mut writes = Writes::default();
        for (kind, count) in self.nodes.iter().flat_map(Kubelet::writes) {
            *writes.by_kind.entry(kind).or_default() += count;
        }
        writes
    }
}

async fn play(game: Kubelet, server: Value) {
    match server["status"]["state"].as_str() {
        Some("Scheduled") => game.write_state(&server, "RequestReady").await,
        Some("Allocated") => game.write_state(&server, "Shutdown").await,
        _ => {}
    }
}
