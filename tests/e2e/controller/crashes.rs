//! The agent is stopped or killed. Dropping a `Muster` sends SIGKILL.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::future::{join_all, ready};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{ACTIVE, FINALIZER, Site, host_ports, owned_by};
use crate::support::{Launch, PATIENCE, Server, eventually, unique_name};

impl Site<'_> {
    /// One of this site's replicas, with `ports` numbers from 7000.
    fn replica(&self, cluster: &str, ports: usize) -> Launch {
        let agent = self.controller().flag("--cluster-name", cluster).flag("--controller-lease", "2s");
        agent.flag("--port-range", format!("7000-{}", 7000 + ports - 1))
    }

    /// Waits for exactly these servers and states. Each must then have its own Pod and a port of its own.
    async fn settles_at(&self, want: &BTreeMap<String, &str>) {
        let states = async || -> BTreeMap<_, _> {
            let servers = self.games.servers().await.into_iter();
            servers.map(|(name, server)| (name, server["status"]["state"].clone())).collect()
        };
        eventually(&format!("{want:?}"), states, |seen| json!(seen) == json!(want)).await;

        let (mut servers, pods) = (self.games.servers().await, self.games.pods().await);
        servers.retain(|name, _| want[name] != "Error");
        assert_eq!(Vec::from_iter(pods.keys()), Vec::from_iter(servers.keys()));
        for (name, server) in &servers {
            let pod = &pods[name];
            let port = &server["spec"]["ports"][0]["hostPort"];
            assert_eq!(pod["metadata"]["ownerReferences"], owned_by(server));
            assert_eq!(pod["spec"]["containers"][0]["ports"][0]["hostPort"], *port, "{name}");
            assert_eq!(server["status"]["ports"][0]["port"], *port, "{name}");
            assert_eq!(server["metadata"]["finalizers"], json!([FINALIZER]), "{name}");
        }
        let mut ports = host_ports(&servers);
        ports.dedup();
        assert_eq!(ports.len(), servers.len(), "a port is doubled: {:?}", host_ports(&servers));
    }
}

#[tokio::test]
async fn a_kill_in_any_state_loses_no_server_strands_no_pod_and_doubles_no_port() {
    let site = Site::new().await;
    let cluster = unique_name();
    let games = &site.games;
    let kubelet = &site.kubelet;
    let fates = [
        ("none", Some("Ready")),
        ("port-allocation", Some("Ready")),
        ("creating", Some("Ready")),
        ("creating-with-pod", Some("Ready")),
        ("starting", Some("Ready")),
        ("scheduled", Some("Ready")),
        ("request-ready", Some("Ready")),
        ("ready", Some("Ready")),
        ("reserved", Some("Reserved")),
        ("allocated", Some("Allocated")),
        ("unhealthy", Some("Unhealthy")),
        ("error", Some("Error")),
        ("shutdown", None),
        ("deleting", None),
        ("deleted-meanwhile", None),
    ];
    // All but the invalid one take a port.
    let replica = || site.replica(&cluster, fates.len() - 1);
    let agent = replica().start().await;
    let running = [
        "request-ready",
        "ready",
        "reserved",
        "allocated",
        "unhealthy",
        "shutdown",
        "deleting",
        "deleted-meanwhile",
    ];
    join_all(running.map(|name| site.bring_up(Server::new(name)))).await;
    let early = ["creating", "creating-with-pod", "starting", "scheduled"];
    games
        .add_servers(
            early.map(Server::new).into_iter().chain([Server::new("error")
                .with("spec.container", "absent")
                .with("spec.ports", json!([{}]))]),
        )
        .await;
    join_all(early.map(|name| games.reaches(name, "Starting"))).await;
    kubelet.start("scheduled").await;
    kubelet.exit("unhealthy", 1).await;
    games.api.delete(&games.server_path("deleting")).await;
    games.pod_when("deleting", |pod| pod["metadata"]["deletionTimestamp"].is_string()).await;
    for (name, state) in [("scheduled", "Scheduled"), ("unhealthy", "Unhealthy"), ("error", "Error")] {
        games.reaches(name, state).await;
    }
    drop(agent);

    // A live controller leaves these states at once, so they are set as a kill would have left them.
    kubelet.remove("creating").await;
    for (name, state) in [
        ("creating", "Creating"),
        ("creating-with-pod", "Creating"),
        ("request-ready", "RequestReady"),
        ("reserved", "Reserved"),
        ("allocated", "Allocated"),
        ("shutdown", "Shutdown"),
    ] {
        games.set_state(name, state).await;
    }
    games.api.delete(&games.server_path("deleted-meanwhile")).await;
    games
        .add_servers([
            Server::new("none"),
            Server::new("port-allocation").with("status.state", "PortAllocation"),
        ])
        .await;
    let (servers, pods) = (games.servers().await, games.pods().await);

    let _agent = replica().start().await;
    let _node = kubelet.automate(games);
    let survivors = fates.iter().filter_map(|(name, fate)| Some((name.to_string(), (*fate)?))).collect();
    site.settles_at(&survivors).await;
    for (name, pod) in games.pods().await {
        assert!(pods.get(&name).is_none_or(|old| old["metadata"]["uid"] == pod["metadata"]["uid"]), "{name}");
        let port = &servers[&name]["spec"]["ports"][0]["hostPort"];
        assert!(port.is_null() || *port == pod["spec"]["containers"][0]["ports"][0]["hostPort"], "{name}");
    }
}

#[tokio::test]
async fn kills_in_the_middle_of_a_batch_use_each_port_of_a_tight_range_once() {
    const WAVE: usize = 8;
    let triggers = ["Creating", "Starting", "Scheduled", "RequestReady", "Ready"];
    let site = Site::new().await;
    let cluster = unique_name();
    let games = &site.games;
    let _node = site.kubelet.automate(&site.games);
    let replica = || site.replica(&cluster, WAVE * triggers.len());
    let mut want = BTreeMap::new();
    for (wave, state) in triggers.into_iter().enumerate() {
        let names: Vec<_> = (0..WAVE).map(|number| format!("wave-{wave}-{number}")).collect();
        // The watch must have listed before the wave moves, or it could miss a state.
        games.add_servers(names.iter().map(|name| Server::new(name))).await;
        let mut writes = games.watch_servers();
        writes.next().await;
        let agent = replica().start().await;
        let is_trigger = |it: &Value| {
            it["status"]["state"] == state && names.iter().any(|name| it["metadata"]["name"] == *name)
        };
        timeout(PATIENCE, writes.any(|server| ready(is_trigger(&server)))).await.expect(state);
        drop(agent);
        want.extend(names.into_iter().map(|name| (name, "Ready")));
    }
    let agent = replica().start().await;
    site.settles_at(&want).await;

    let mut writes = games.watch_servers();
    writes.next().await;
    let leaving: Vec<_> = want.keys().step_by(2).cloned().collect();
    let kill = async move {
        let is_deleting = |server: Value| ready(server["metadata"]["deletionTimestamp"].is_string());
        timeout(PATIENCE, writes.any(is_deleting)).await.unwrap();
        drop(agent);
    };
    tokio::join!(kill, join_all(leaving.iter().map(|name| games.set_state(name, "Shutdown"))));
    want.retain(|name, _| !leaving.contains(name));
    let _agent = replica().start().await;
    site.settles_at(&want).await;
}

#[tokio::test]
async fn a_pod_made_just_before_a_kill_counts_even_if_a_second_would_be_refused() {
    let site = Site::new().await;
    let games = &site.games;
    let agent = site.controller().start().await;
    games.add_servers([Server::new("last")]).await;
    games.reaches("last", "Starting").await;
    drop(agent);
    games.set_state("last", "Creating").await;
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", games.name);
    let one = json!({ "pods": "1" });
    games.api.create(&quotas, &json!({ "metadata": { "name": "pods" }, "spec": { "hard": one } })).await;
    games
        .api
        .patch(&format!("{quotas}/pods/status"), &json!({ "status": { "hard": one, "used": one } }))
        .await;

    let _agent = site.controller().start().await;
    let server = games.server_when("last", |server| server["status"]["state"] != "Creating").await;
    assert_eq!(server["status"]["state"], "Starting", "{}", server["status"]);
    games.add_servers([Server::new("one-more")]).await;
    site.explains("one-more", "Error", "exceeded quota").await;
}

#[tokio::test]
async fn one_replica_is_active_and_another_follows_a_stop_or_a_kill() {
    let site = Site::new().await;
    let cluster = unique_name();
    let games = &site.games;
    let _node = site.kubelet.automate(&site.games);
    let mut want = BTreeMap::new();
    let mut add_server = async |name: &str| {
        games.add_servers([Server::new(name)]).await;
        want.insert(name.to_owned(), "Ready");
        site.settles_at(&want).await;
    };
    // Its Lease outlasts the test's patience, so only a handover lets the second in.
    let mut first = site.replica(&cluster, 3).flag("--controller-lease", "2m").start().await;
    first.reports(ACTIVE, 1).await;
    let second = site.replica(&cluster, 3).start().await;
    add_server("under-first").await;
    assert_eq!(second.metric(ACTIVE).await, Some(0));

    first.signal("TERM");
    second.reports(ACTIVE, 1).await;
    add_server("under-second").await;

    let third = site.replica(&cluster, 3).start().await;
    drop(second);
    add_server("under-third").await;
    third.reports(ACTIVE, 1).await;
    assert!(first.exited().await.success());
}
