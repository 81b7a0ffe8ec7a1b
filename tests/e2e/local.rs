//! The controller and the SDK server over the in-memory store and real child processes.

use std::process::{Command, Stdio};
use std::sync::Arc;

use muster_agent::controller::{Controller, Settings};
use muster_agent::runtime::LocalRuntime;
use muster_agent::store::{Key, Kind, MemoryStore, Store};
use prometheus::Registry;
use serde_json::{Value, json};

use crate::support::{Scratch, eventually};

/// Gives the script `sdk METHOD PATH [BODY]`.
const PRELUDE: &str = r#"sdk() { curl -sf --noproxy '*' -X "$1" "127.0.0.1:$AGONES_SDK_HTTP_PORT/$2" -d "${3:-}" >/dev/null; }; "#;

struct Machine {
    store: Arc<MemoryStore>,
    _controller: Controller,
}

impl Machine {
    fn start() -> Self {
        let store = Arc::new(MemoryStore::default());
        let runtime = Arc::new(LocalRuntime::new(store.clone()));
        let controller =
            Controller::start(store.clone(), runtime, &Registry::new(), Settings::new("local", "games"));
        Self { store, _controller: controller.unwrap() }
    }

    async fn create(&self, name: &str, command: Value, mut spec: Value) {
        let game = json!({ "name": "game", "command": command, "resources": { "requests": { "cpu": "1" } } });
        spec["template"] = json!({ "spec": { "containers": [game], "terminationGracePeriodSeconds": 1 } });
        spec["ports"] = json!([{ "name": "default", "containerPort": 7654 }]);
        self.store
            .create(Kind::GameServer, "games", json!({ "metadata": { "name": name }, "spec": spec }))
            .await
            .unwrap();
    }

    async fn run(&self, name: &str, script: &str, spec: Value) {
        self.create(name, json!(["sh", "-c", format!("{PRELUDE}{script}")]), spec).await;
    }

    /// Waits for the status to have `want` at `pointer`. That of a server that is gone is null.
    async fn sees(&self, name: &str, pointer: &str, want: Value) -> Value {
        let status = async || match self.store.get(Kind::GameServer, &Key::new("games", name)).await {
            Ok(server) => server.status().unwrap(),
            Err(_) => Value::Null,
        };
        eventually(&format!("{name} to have {want}"), status, |status| status.pointer(pointer) == Some(&want))
            .await
    }
}

/// A zombie has ended, though nothing may reap it in a container.
fn is_running(pid: &str) -> bool {
    let state =
        Command::new("ps").args(["-o", "stat=", "-p", pid]).stderr(Stdio::null()).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[tokio::test]
async fn a_process_becomes_ready_resizes_and_ends() {
    let (machine, folder) = (Machine::start(), Scratch::new());
    let port_file = folder.path().join("port");
    let resize = r#"sdk PATCH v1alpha1/gameserver/resize '{"requests": {"cpu": "2"}}'"#;
    let script = format!("echo $PORT > '{}'; sdk POST ready; {resize}; exec sleep 600", port_file.display());
    let policy = json!({ "policy": { "resize": { "max": { "game": {} } } }, "health": { "disabled": true } });
    machine.run("plays", &script, policy).await;
    let status = machine.sees("plays", "/state", json!("Ready")).await;
    assert_eq!(status["address"], "127.0.0.1");
    assert_eq!(std::fs::read_to_string(port_file).unwrap().trim(), status["ports"][0]["port"].to_string());
    machine.sees("plays", "/allocatedResources/game/requests/cpu", json!("2")).await;

    machine.run("quits", "sdk POST shutdown; exit 1", json!({})).await;
    machine.run("ends", "exit 0", json!({})).await;
    machine.sees("quits", "", Value::Null).await;
    machine.sees("ends", "", Value::Null).await;
}

#[tokio::test]
async fn a_process_that_fails_says_why() {
    let machine = Machine::start();
    machine.create("absent", json!(["./no-such-game"]), json!({})).await;
    machine.run("crashes", "exit 3", json!({})).await;
    let impatient =
        json!({ "health": { "initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": 1 } });
    machine.run("silent", "exec sleep 600", impatient).await;
    for (name, state, why) in
        [("absent", "Error", "no-such-game"), ("crashes", "Unhealthy", "3"), ("silent", "Unhealthy", "ping")]
    {
        let status = machine.sees(name, "/state", json!(state)).await;
        assert!(status["message"].as_str().unwrap().contains(why), "{status}");
    }
}

#[tokio::test]
async fn no_process_outlives_its_server_or_the_runtime() {
    let (machine, folder) = (Machine::start(), Scratch::new());
    let mut pids = Vec::new();
    for name in ["deleted", "left"] {
        let file = folder.path().join(name);
        let script =
            format!("trap '' TERM; sleep 600 & echo $$$$ $! > '{}'; sdk POST ready; wait", file.display());
        machine.run(name, &script, json!({ "health": { "disabled": true } })).await;
        machine.sees(name, "/state", json!("Ready")).await;
        pids.push(std::fs::read_to_string(file).unwrap());
    }
    let running = async || {
        Vec::from_iter(pids.iter().map(|it| it.split_whitespace().filter(|pid| is_running(pid)).count()))
    };
    assert_eq!(running().await, [2, 2]);

    let server = machine.store.get(Kind::GameServer, &Key::new("games", "deleted")).await.unwrap();
    machine.store.delete(Kind::GameServer, &server.key(), server.revision()).await.unwrap();
    eventually("one game to end", running, |counts| *counts == [0, 2]).await;
    drop(machine);
    eventually("both games to end", running, |counts| *counts == [0, 0]).await;
}
