//! The `api` role, as a real API server calls it.

mod support;

use http::Method;
use serde_json::{Value, json};

use self::support::{Installed, post_status};
use crate::support::{Authority, ControlPlane, Launch, Namespace, Server, eventually};

fn allocation() -> Value {
    json!({ "apiVersion": "allocation.agones.dev/v1", "kind": "GameServerAllocation", "spec": {} })
}

fn path(games: &Namespace, group: &str, plural: &str) -> String {
    format!("/apis/{group}agones.dev/v1/namespaces/{}/{plural}", games.name)
}

fn fleet(ports: Value) -> Value {
    let spec = json!({ "template": { "spec": Server::new("").with("spec.ports", ports).0["spec"] } });
    json!({ "apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": { "name": "arena" }, "spec": spec })
}

/// One test, since each control plane costs seconds.
#[tokio::test]
async fn the_api_server_admits_and_allocates_through_the_agent() {
    let installed = Installed::start().await;
    refuses_bad_manifests(&installed.games).await;
    accepts_what_go_clients_send(&installed.games).await;
    allocates(&installed.games).await;
    follows_the_front_proxys_authorities(&installed).await;
}

async fn refuses_bad_manifests(games: &Namespace) {
    let fleets = path(games, "", "fleets?dryRun=All");
    let bad = fleet(json!([{ "range": "voice" }, { "containerPort": 1, "range": "video" }]));
    let send = async || games.api.call(Method::POST, &fleets, &bad).await.unwrap();
    let refusal = eventually("the webhook's refusal", send, |answer| answer.status == 422).await.body;
    let causes = refusal["details"]["causes"].as_array().unwrap();
    let fields: Vec<_> = causes.iter().map(|cause| &cause["field"]).collect();
    assert_eq!(fields, ["spec.template.spec.ports[0].containerPort", "spec.template.spec.ports[1].range"]);
    assert_eq!(refusal["reason"], "Invalid");
}

async fn accepts_what_go_clients_send(games: &Namespace) {
    let ports = json!([{ "containerPort": 1, "hostPort": 0, "portPolicy": "", "protocol": "" }]);
    let server = Server::new("typed")
        .with("spec.ports", ports.clone())
        .with("spec.sdkServer", json!({ "logLevel": "", "grpcPort": 0 }))
        .with("status", json!({ "state": "", "ports": null, "reservedUntil": null, "players": null }));
    let send = async || games.api.call(Method::POST, &games.server_path(""), &server.0).await.unwrap();
    let stored = eventually("the webhook's defaults", send, |answer| answer.status == 201).await.body;
    assert_eq!(stored["status"]["state"], "PortAllocation");
    assert_eq!(stored["spec"]["sdkServer"]["grpcPort"], 9357);
    games.api.delete(&games.server_path("typed")).await;
    games.api.patch(&games.server_path("typed"), &json!({ "metadata": { "finalizers": null } })).await;
    assert!(games.servers().await.is_empty());

    let mut fleet = fleet(ports);
    fleet["spec"]["scheduling"] = "".into();
    fleet["spec"]["strategy"] = json!({ "type": "" });
    let stored = games.api.create(&path(games, "", "fleets"), &fleet).await;
    assert_eq!(stored["spec"]["scheduling"], "Packed");
    assert_eq!(stored["spec"]["strategy"]["rollingUpdate"]["maxSurge"], "25%");

    let policy =
        json!({ "type": "Buffer", "buffer": { "bufferSize": 2, "minReplicas": 0, "maxReplicas": 5 } });
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1",
        "kind": "FleetAutoscaler",
        "metadata": { "name": "arena" },
        "spec": { "fleetName": "arena", "policy": policy, "sync": { "type": "", "fixedInterval": { "seconds": 0 } } },
    });
    let autoscalers = path(games, "autoscaling.", "fleetautoscalers");
    assert_eq!(
        games.api.create(&autoscalers, &autoscaler).await["spec"]["sync"]["fixedInterval"]["seconds"],
        30
    );
    let above_max = json!({ "spec": { "policy": { "buffer": { "minReplicas": 9 } } } });
    let answer = games.api.call(Method::PATCH, &format!("{autoscalers}/arena"), &above_max).await.unwrap();
    assert_eq!(answer.status, 422, "{answer:?}");
}

async fn allocates(games: &Namespace) {
    games.add_servers(["a", "b"].map(|name| Server::ready(name).with("spec.ports", json!([])))).await;
    let allocations = path(games, "allocation.", "gameserverallocations");
    let create = async || games.api.create(&allocations, &allocation()).await;
    let reply = eventually("a server", create, |reply| reply["status"]["state"] == "Allocated").await;
    games.api.create(&format!("{allocations}?dryRun=All"), &allocation()).await;
    assert_eq!(json!(games.allocated().await), json!([reply["status"]["gameServerName"]]));
}

async fn follows_the_front_proxys_authorities(installed: &Installed) {
    let games = &installed.games;
    let other = Authority::new("other");
    let allocations = path(games, "allocation.", "gameserverallocations?dryRun=All");
    let status = async |client: &kube::Client| post_status(client, &allocations, &allocation()).await;
    assert_eq!(post_status(&installed.direct(None), "/validate", &json!({})).await, 400);

    let newcomer = installed.direct(Some(other.client_named("front-proxy")));
    let map = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    let usual = ControlPlane::proxy_authority().certificate();
    for (authorities, expected) in [(usual.clone() + &other.certificate(), 201), (usual, 401)] {
        games.api.patch(map, &json!({ "data": { "requestheader-client-ca-file": authorities } })).await;
        eventually("the new trust", async || status(&newcomer).await, |status| *status == expected).await;
    }
}

#[tokio::test]
async fn the_role_says_what_it_lacks() {
    for (roles, remedy) in [("api", "--roles allocator,api"), ("allocator,api", "--api-tls-cert")] {
        let agent = Launch::new(["agent", "--cluster-name", "a", "--insecure", "--roles", roles]);
        let error = agent.run().await.failure();
        assert!(error.contains(remedy), "{error}");
    }
}
