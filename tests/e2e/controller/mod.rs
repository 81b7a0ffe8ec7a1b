//! The GameServer controller, with no webhook and a stand-in kubelet.

mod agones;
mod crashes;
mod health;
mod life;
mod ports;
mod resize;
mod token;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{ControlPlane, Kubelet, Launch, Namespace, Server};

const ACTIVE: &str = "muster_controller_active";
const FINALIZER: &str = "agones.dev/controller";

/// A namespace with a node of its own.
struct Site<'a> {
    plane: &'a ControlPlane,
    games: Namespace,
    kubelet: Kubelet,
}

impl<'a> Site<'a> {
    async fn new() -> Self {
        Self::on(ControlPlane::shared().await).await
    }

    async fn on(plane: &'a ControlPlane) -> Self {
        let games = plane.namespace("games").await;
        Self { plane, kubelet: Kubelet::new(&games).await, games }
    }

    fn controller(&self) -> Launch {
        Launch::controller(self.plane, &self.games)
    }

    /// Creates a server and takes it to Ready.
    async fn bring_up(&self, server: Server) {
        let name = server.0["metadata"]["name"].as_str().unwrap().to_owned();
        self.games.add_servers([server]).await;
        self.kubelet.start(&name).await;
        let has_pod_ip = |it: &Value| it["status"]["addresses"].to_string().contains(Kubelet::POD_IP);
        self.games.server_when(&name, has_pod_ip).await;
        self.games.set_state(&name, "RequestReady").await;
        self.games.reaches(&name, "Ready").await;
    }

    /// Waits for a state, and checks the reason given for it.
    async fn explains(&self, name: &str, state: &str, reason: &str) -> Value {
        let is_explained = |it: &Value| it["status"]["state"] == state && !message(it).is_empty();
        let server = self.games.server_when(name, is_explained).await;
        assert!(message(&server).contains(reason), "{name}: {}", message(&server));
        server
    }

    async fn sees_gone(&self, name: &str) {
        self.games.server_when(name, Value::is_null).await;
        assert!(!self.games.pods().await.contains_key(name), "{name} left its Pod behind");
    }
}

fn message(server: &Value) -> &str {
    server["status"]["message"].as_str().unwrap_or_default()
}

/// The owner references of what `object` controls.
fn owned_by(object: &Value) -> Value {
    json!([{
        "apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"],
        "uid": object["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
    }])
}

/// Of servers with one port each, in order.
fn host_ports(servers: &BTreeMap<String, Value>) -> Vec<u64> {
    let mut ports: Vec<_> =
        servers.values().filter_map(|it| it["spec"]["ports"][0]["hostPort"].as_u64()).collect();
    ports.sort_unstable();
    ports
}

/// Every value in `want` is in `have`. Lists must be of the same length.
#[track_caller]
fn assert_holds(have: &Value, want: Value) {
    fn holds(have: &Value, want: &Value) -> bool {
        match (have, want) {
            (_, Value::Object(want)) => want.iter().all(|(key, want)| holds(&have[key], want)),
            (Value::Array(have), Value::Array(want)) => {
                have.len() == want.len() && have.iter().zip(want).all(|(have, want)| holds(have, want))
            }
            _ => have == want,
        }
    }
    assert!(holds(have, &want), "wanted {want:#} in {have:#}");
}
