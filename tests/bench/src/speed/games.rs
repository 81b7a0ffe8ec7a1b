//! The benchmark's GameServers, and bare writes to them.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};
use muster_model::labels::{DEV_ADDRESS, FLEET_LABEL};
use muster_rig::{Namespace, PATIENCE, Server};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::load::{CALLERS, PAUSE};
use crate::report::median;

pub(crate) const FLEET: &str = "muster-speed";
pub(crate) const MARKER_FLEET: &str = "muster-speed-marker";
pub(crate) const COUNTER: &str = "players";
/// Only servers with this label are ever written or removed.
const OWN: &str = "muster.dev/benchmark";
pub(crate) const SERVERS_PER_NODE: usize = 50;
const CHORES_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Ready,
    Busy,
    /// Allocated, with a counter.
    Shared,
    /// Allocated, in a fleet of its own.
    Marker,
}

pub(crate) struct Games {
    pub(crate) namespace: Namespace,
    /// A controller and an allocator may be watching.
    is_live: bool,
}

impl Games {
    pub(crate) fn private(namespace: Namespace) -> Self {
        Self { namespace, is_live: false }
    }

    pub(crate) async fn borrow(namespace: Namespace) -> anyhow::Result<Self> {
        let games = Self { namespace, is_live: true };
        let others = games.list(&format!("!{OWN}")).await?.len();
        let name = &games.namespace.name;
        ensure!(others == 0, "the namespace {name} holds {others} other GameServers; use an empty one");
        Ok(games)
    }

    pub(crate) async fn add(&self, kind: Kind, count: usize) -> anyhow::Result<()> {
        let add = async |number| {
            let (name, server) = server(kind, number);
            if !self.is_live {
                return self.call(Method::POST, "", &server.0).await.map(drop);
            }
            // Agones' allocator notices only the servers that change.
            let status = json!({ "status": server.0["status"] });
            let annotations = json!({ DEV_ADDRESS: server.0["status"]["address"] });
            let server = server.with("metadata.annotations", annotations).with("status.state", "Scheduled");
            self.call(Method::POST, "", &server.0).await?;
            self.call(Method::PATCH, &format!("/{name}"), &status).await.map(drop)
        };
        stream::iter(0..count).map(Ok).try_for_each_concurrent(CHORES_AT_ONCE, add).await
    }

    pub(crate) async fn clear(&self) -> anyhow::Result<()> {
        let delete = async |server: Value| {
            let path = self.path_of(&server);
            let status = self.namespace.api.status_of(Method::DELETE, &path, &Value::Null).await?;
            ensure!(status.is_success() || status == StatusCode::NOT_FOUND, "DELETE {path}: {status}");
            Ok(())
        };
        // A controller has finalizers to remove, and an interrupted run may have creations in flight.
        let (mut fewest, mut progressed) = (usize::MAX, Instant::now());
        loop {
            let servers = self.list(OWN).await?;
            match servers.len() {
                0 => return Ok(()),
                left if left < fewest => (fewest, progressed) = (left, Instant::now()),
                left => ensure!(progressed.elapsed() < PATIENCE, "{left} deleted GameServers do not go away"),
            }
            let undeleted = servers.into_iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
            stream::iter(undeleted).map(Ok).try_for_each_concurrent(CHORES_AT_ONCE, &delete).await?;
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// Bare writes a second, with one for each Ready server.
    pub(crate) async fn write_limit(&self) -> anyhow::Result<f64> {
        let servers = self.in_state("Ready").await?;
        // Connections are opened before the clock starts.
        let reads = stream::iter(0..CALLERS).map(|_| self.call(Method::GET, "?limit=1", &Value::Null));
        reads.buffer_unordered(CALLERS).try_collect::<Vec<_>>().await?;

        let start = Instant::now();
        let writes = stream::iter(&servers).map(|server| self.write(server)).buffer_unordered(CALLERS);
        let written = writes.try_collect::<Vec<_>>().await?.into_iter().flatten().count();
        ensure!(written > 0, "every bare write met a conflict");
        Ok(written as f64 / start.elapsed().as_secs_f64())
    }

    /// The median of bare writes that come one at a time, with pauses.
    pub(crate) async fn write_ms(&self, writes: usize) -> anyhow::Result<f64> {
        let mut times = Vec::new();
        for server in self.in_state("Ready").await?.iter().take(writes) {
            sleep(PAUSE).await;
            times.extend(self.write(server).await?.map(|took| took.as_secs_f64() * 1e3));
        }
        median(times).context("every bare write met a conflict")
    }

    pub(crate) async fn in_state(&self, state: &str) -> anyhow::Result<Vec<Value>> {
        let mut servers = self.list(&format!("{OWN},{FLEET_LABEL}%3D{FLEET}")).await?;
        servers.retain(|server| server["status"]["state"] == state);
        Ok(servers)
    }

    /// The least that an allocation must write, though the server stays Ready. `None` if a controller wrote first.
    async fn write(&self, server: &Value) -> anyhow::Result<Option<Duration>> {
        let patch = json!({
            "metadata": {
                "resourceVersion": server["metadata"]["resourceVersion"],
                "annotations": { "agones.dev/last-allocated": jiff::Timestamp::now() },
            },
            "status": { "state": "Ready" },
        });
        let (path, start) = (self.path_of(server), Instant::now());
        let status = self.namespace.api.status_of(Method::PATCH, &path, &patch).await?;
        ensure!(status.is_success() || status == StatusCode::CONFLICT, "PATCH {path}: {status}");
        Ok(status.is_success().then(|| start.elapsed()))
    }

    async fn list(&self, selector: &str) -> anyhow::Result<Vec<Value>> {
        let mut list = self.call(Method::GET, &format!("?labelSelector={selector}"), &Value::Null).await?;
        serde_json::from_value(list["items"].take()).context("the answer is no list of GameServers")
    }

    async fn call(&self, method: Method, suffix: &str, body: &Value) -> anyhow::Result<Value> {
        let path = self.namespace.server_path("") + suffix;
        let answer = self.namespace.api.call(method.clone(), &path, body).await;
        let answer = answer.context("cannot reach the API server")?;
        ensure!(answer.status.is_success(), "{method} {path}: {} {}", answer.status, answer.body["message"]);
        Ok(answer.body)
    }

    fn path_of(&self, server: &Value) -> String {
        self.namespace.server_path(server["metadata"]["name"].as_str().unwrap_or("nameless"))
    }
}

fn server(kind: Kind, number: usize) -> (String, Server) {
    let prefix = format!("speed-{kind:?}").to_lowercase();
    let name = format!("{prefix}-{number}");
    let fleet = if let Kind::Marker = kind { MARKER_FLEET } else { FLEET };
    let mut server = Server::ready(&name)
        .with("metadata.labels", json!({ OWN: "speed", FLEET_LABEL: fleet }))
        .with("status.state", if let Kind::Ready = kind { "Ready" } else { "Allocated" })
        .with("status.nodeName", format!("{prefix}-node-{}", number / SERVERS_PER_NODE));
    // A development server may have no other policy, and takes no port from real ones.
    server.0["spec"]["ports"][0]["portPolicy"] = "Static".into();
    if let Kind::Shared = kind {
        let counters = json!({ COUNTER: { "count": 0, "capacity": 100_000_000 } });
        server = server.with("spec.counters", counters.clone()).with("status.counters", counters);
    }
    (name, server)
}
