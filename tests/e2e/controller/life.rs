//! From a manifest to a running game and back, and what a server says when it cannot start.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{FINALIZER, Site, assert_holds, message, owned_by};
use crate::support::{Kubelet, Server, eventually};

const AUTOSCALER: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DRAIN: &str = "agones.dev/safe-to-evict";

#[tokio::test]
async fn a_server_lives_from_its_manifest_to_its_shutdown() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    games
        .add_servers([Server::new("a.b").with("spec.counters.rooms", json!({ "count": 9, "capacity": 4 }))])
        .await;

    let server = games.reaches("a.b", "Starting").await;
    let port = server["spec"]["ports"][0]["hostPort"].as_u64().unwrap();
    assert!((7000..=8000).contains(&port), "{port}");
    let defaults = json!({
        "metadata": { "finalizers": [FINALIZER] },
        "spec": {
            "container": "game",
            "scheduling": "Packed",
            "ports": [{ "portPolicy": "Dynamic", "protocol": "UDP", "range": "default", "container": "game" }],
            "health": { "initialDelaySeconds": 5, "periodSeconds": 5, "failureThreshold": 3 },
            "sdkServer": { "logLevel": "Info", "grpcPort": 9357, "httpPort": 9358 },
        },
        "status": { "eviction": { "safe": "Never" }, "counters": { "rooms": { "count": 4, "capacity": 4 } } },
    });
    assert_holds(&server, defaults);
    let pod = json!({
        "metadata": { "ownerReferences": owned_by(&server), "labels": { "agones.dev/gameserver": "a.b" } },
        "spec": {
            "hostname": "a-b",
            "restartPolicy": "Never",
            "serviceAccountName": "agones-sdk",
            "initContainers": [{ "image": "example.com/muster:1", "restartPolicy": "Always" }],
            "containers": [{
                "ports": [{ "containerPort": 7654, "hostPort": port, "protocol": "UDP" }],
                "livenessProbe": { "httpGet": { "path": "/gshealthz" } },
            }],
        },
    });
    assert_holds(&games.pod("a.b").await, pod);

    site.kubelet.bind("a.b").await;
    let place = json!({
        "address": Kubelet::ADDRESS, "nodeName": site.kubelet.node, "ports": [{ "name": "default", "port": port }],
    });
    assert_holds(&games.reaches("a.b", "Scheduled").await["status"], place);
    games.set_state("a.b", "RequestReady").await;
    games.reaches("a.b", "Ready").await;
    site.kubelet.run("a.b").await;
    let addresses = json!([
        { "type": "InternalIP", "address": Kubelet::INTERNAL_ADDRESS },
        { "type": "ExternalIP", "address": Kubelet::ADDRESS },
        { "type": "PodIP", "address": Kubelet::POD_IP },
    ]);
    games.server_when("a.b", |server| server["status"]["addresses"] == addresses).await;

    games.set_state("a.b", "Shutdown").await;
    games.pod_when("a.b", |pod| pod["metadata"]["deletionTimestamp"].is_string()).await;
    let reasons = async || -> BTreeSet<String> {
        let events = games.events().await.into_iter();
        let own = events.filter(|event| event["involvedObject"]["uid"] == server["metadata"]["uid"]);
        own.map(|event| event["reason"].as_str().unwrap().into()).collect()
    };
    let states = ["Creating", "Starting", "Scheduled", "Ready"];
    eventually("an Event for each state", reasons, |seen| states.iter().all(|it| seen.contains(*it))).await;
    // Another server's whole start gives the controller time to drop the finalizer too early.
    site.bring_up(Server::new("later")).await;
    assert_eq!(games.servers().await["a.b"]["metadata"]["finalizers"], json!([FINALIZER]));
    site.kubelet.remove("a.b").await;
    site.sees_gone("a.b").await;
}

#[tokio::test]
async fn an_invalid_spec_or_a_refused_pod_is_an_error_with_its_reason() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    let two = json!([{ "name": "a", "image": "a" }, { "name": "b", "image": "b" }]);
    let cases = [
        ("spec.template.spec.containers", two, "spec.container: Container is required"),
        ("spec.ports", json!([{ "portPolicy": "Static", "containerPort": 1 }]), "spec.ports[0].hostPort"),
        ("spec.ports", json!([{ "containerPort": 1, "hostPort": 7000 }]), "HostPort cannot be specified"),
        ("metadata.annotations", json!({ "agones.dev/dev-address": "home" }), "must be an IP address"),
        ("spec.template.spec.containers", json!([{ "name": "game" }]), "image: Required value"),
        ("spec.template.spec.priorityClassName", json!("absent"), "no PriorityClass with name absent"),
    ];
    for (number, (path, value, reason)) in cases.into_iter().enumerate() {
        let name = format!("case-{number}");
        games.add_servers([Server::new(&name).with(path, value)]).await;
        let server = site.explains(&name, "Error", reason).await;
        assert!(server["metadata"]["annotations"]["agones.dev/errored-at"].is_string());
        assert!(games.pods().await.is_empty());
        games.api.delete(&games.server_path(&name)).await;
        site.sees_gone(&name).await;
    }
}

#[tokio::test]
async fn a_pod_that_cannot_start_yet_says_why_until_it_does() {
    let site = Site::new().await;
    let games = &site.games;
    let kubelet = &site.kubelet;
    let _agent = site.controller().start().await;
    games.add_servers([Server::new("stuck")]).await;
    games.pod("stuck").await;
    let full = json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no ports" });
    kubelet.report("stuck", json!({ "conditions": [full] })).await;
    site.explains("stuck", "Starting", "Unschedulable: no ports").await;

    kubelet.bind("stuck").await;
    let waiting = json!({ "waiting": { "reason": "ErrImagePull", "message": "not found" } });
    kubelet.report("stuck", json!({ "containerStatuses": [{ "name": "game", "state": waiting }] })).await;
    site.explains("stuck", "Scheduled", "container game: ErrImagePull: not found").await;

    kubelet.run("stuck").await;
    games.server_when("stuck", |server| message(server).is_empty()).await;
}

#[tokio::test]
async fn eviction_marks_the_pod_unless_the_template_does() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    let cases = [
        ("Never", json!({}), "false", "false"),
        ("OnUpgrade", json!({}), "false", "true"),
        ("Always", json!({}), "true", "true"),
        ("Never", json!({ "annotations": { AUTOSCALER: "true" } }), "true", "true"),
        ("Always", json!({ "annotations": { AUTOSCALER: "false" } }), "false", "true"),
        ("Always", json!({ "labels": { DRAIN: "false" } }), "true", "false"),
    ];
    for (number, (safe, marks, autoscaler, drain)) in cases.into_iter().enumerate() {
        let name = format!("case-{number}");
        let server =
            Server::new(&name).with("spec.eviction.safe", safe).with("spec.template.metadata", marks);
        games.add_servers([server]).await;
        let want = json!({ "annotations": { AUTOSCALER: autoscaler }, "labels": { DRAIN: drain } });
        assert_holds(&games.pod(&name).await["metadata"], want);
    }
    let unknown = Server::new("unknown").with("spec.eviction.safe", "Sometimes");
    let answer = games.api.call(http::Method::POST, &games.server_path(""), &unknown.0).await.unwrap();
    assert_eq!(answer.status, 422, "{}", answer.body);
}

#[tokio::test]
async fn a_development_server_is_ready_without_a_pod() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    let server = Server::new("desk")
        .with("metadata.annotations", json!({ "agones.dev/dev-address": "192.0.2.9" }))
        .with("spec.ports", json!([{ "name": "game", "portPolicy": "Static", "hostPort": 9999 }]));
    games.add_servers([server]).await;
    let place = json!({ "address": "192.0.2.9", "nodeName": "192.0.2.9", "ports": [{ "port": 9999 }] });
    assert_holds(&games.reaches("desk", "Ready").await["status"], place);
    assert!(games.pods().await.is_empty());

    games.set_state("desk", "RequestReady").await;
    games.reaches("desk", "Ready").await;
    games.set_state("desk", "Shutdown").await;
    games.server_when("desk", Value::is_null).await;
}
