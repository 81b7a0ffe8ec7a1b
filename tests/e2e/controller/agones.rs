//! Taking over from Agones' controller. It is looked for in every namespace, so the control plane is private.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ACTIVE, FINALIZER, Site, host_ports, owned_by};
use crate::support::{Caller, ControlPlane, Kubelet, Server, request};

const STANDING_DOWN: &str = "muster_controller_standing_down";

/// Where Agones ran its SDK server.
#[derive(Clone, Copy, PartialEq)]
enum Sidecar {
    Native,
    /// Among the containers, in a Pod that restarts them, and under the older finalizer.
    Legacy,
}

#[tokio::test]
async fn muster_stands_down_while_agones_runs_and_adopts_its_servers_when_it_does_not() {
    let plane = ControlPlane::start().await;
    let (site, system) = (Site::on(&plane).await, Site::on(&plane).await);
    let games = &site.games;
    leave_server(&site, "ready", "Ready", 7000, Sidecar::Native).await;
    leave_server(&site, "match", "Allocated", 7001, Sidecar::Native).await;
    leave_server(&site, "old", "Allocated", 7002, Sidecar::Legacy).await;
    leave_server(&site, "loading", "RequestReady", 7003, Sidecar::Native).await;
    let (servers, pods) = (games.servers().await, games.pods().await);

    let controller = json!({
        "metadata": { "name": "agones-controller-0", "labels": { "agones.dev/role": "controller" } },
        "spec": { "containers": [{ "name": "controller", "image": "controller" }] },
    });
    games.api.create(&system.games.pod_path(""), &controller).await;
    system.kubelet.start("agones-controller-0").await;
    let agent = site.controller().flag("--roles", "allocator,controller").argument("--insecure");
    let agent = agent.flag("--port-range", "7000-7005").start().await;
    agent.logged(&format!("Pod {}/agones-controller-0", system.games.name)).await;
    agent.reports(STANDING_DOWN, 1).await;
    assert_eq!(games.servers().await, servers);
    system.kubelet.remove("agones-controller-0").await;
    games.reaches("loading", "Ready").await;
    tokio::join!(site.bring_up(Server::new("new-0")), site.bring_up(Server::new("new-1")));
    let (servers_now, pods_now) = (games.servers().await, games.pods().await);
    assert_eq!(host_ports(&servers_now), Vec::from_iter(7000..=7005));
    for (name, pod) in &pods {
        assert_eq!(pods_now[name], *pod);
        assert!(name == "loading" || servers_now[name] == servers[name], "{:#}", servers_now[name]);
    }

    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", system.games.name);
    let held = json!({ "holderIdentity": "a", "leaseDurationSeconds": 600, "renewTime": format!("{:.6}", Timestamp::now()) });
    games
        .api
        .create(&leases, &json!({ "metadata": { "name": "agones-controller-lock" }, "spec": held }))
        .await;
    agent.reports(STANDING_DOWN, 1).await;
    agent.reports(ACTIVE, 0).await;
    assert!(Caller::plaintext(agent.address).rest(&request(&games.name)).await.is_allocated());
    let expired = json!({ "spec": { "renewTime": "2020-01-01T00:00:00.000000Z" } });
    games.api.patch(&format!("{leases}/agones-controller-lock"), &expired).await;

    let _node = site.kubelet.automate(games);
    for name in ["match", "old"] {
        games.set_state(name, "Shutdown").await;
        site.sees_gone(name).await;
    }
}

/// A server and its running Pod, with the explicit nulls that Go writes.
async fn leave_server(site: &Site<'_>, name: &str, state: &str, port: u16, sidecar: Sidecar) {
    let games = &site.games;
    let is_legacy = sidecar == Sidecar::Legacy;
    let ports = json!([{
        "name": "default", "range": "default", "portPolicy": "Dynamic", "protocol": "UDP",
        "container": "game", "containerPort": 7654, "hostPort": port,
    }]);
    let status = json!({
        "state": state, "address": Kubelet::ADDRESS, "nodeName": site.kubelet.node,
        "ports": [{ "name": "default", "port": port }],
        "addresses": [
            { "type": "InternalIP", "address": Kubelet::INTERNAL_ADDRESS },
            { "type": "ExternalIP", "address": Kubelet::ADDRESS },
            { "type": "PodIP", "address": Kubelet::POD_IP },
        ],
        "reservedUntil": null, "players": null, "eviction": { "safe": "Never" },
    });
    let mut annotations = json!({ "agones.dev/sdk-version": "1.55.0" });
    if is_legacy {
        annotations["agones.dev/ready-container-id"] = json!("test://game");
    }
    let server = Server::new(name)
        .with("metadata.finalizers", [if is_legacy { "agones.dev" } else { FINALIZER }])
        .with("metadata.annotations", annotations)
        .with("spec.container", "game")
        .with("spec.template.metadata.creationTimestamp", Value::Null)
        .with("spec.ports", ports)
        .with("status", status);
    let server = games.api.create(&games.server_path(""), &server.0).await;

    let opened = json!([{ "containerPort": 7654, "hostPort": port, "protocol": "UDP" }]);
    let game = json!({ "name": "game", "image": "example.com/game:1", "ports": opened });
    let mut sdk = json!({ "name": "agones-gameserver-sidecar", "image": "example.com/agones-sdk:1" });
    let spec = if is_legacy {
        json!({ "containers": [sdk, game] })
    } else {
        sdk["restartPolicy"] = json!("Always");
        json!({ "restartPolicy": "Never", "initContainers": [sdk], "containers": [game] })
    };
    let metadata = json!({
        "name": name,
        "labels": { "agones.dev/role": "gameserver", "agones.dev/gameserver": name },
        "annotations": { "agones.dev/container": "game" },
        "ownerReferences": owned_by(&server),
    });
    games.api.create(&games.pod_path(""), &json!({ "metadata": metadata, "spec": spec })).await;
    site.kubelet.start(name).await;
}
