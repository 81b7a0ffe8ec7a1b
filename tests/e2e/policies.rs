//! Where a gateway's policies come from, and how it follows them.

use std::os::unix::fs::symlink;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{
    ApiProxy, Authority, Caller, Cluster, ControlPlane, Identity, Launch, Muster, Namespace, Policy, Reply,
    ReservedPort, Scratch, Treatment, client_secret, eventually, http_get, reusing,
};

async fn routes_to(cluster: &str, caller: &Caller, request: &Value) {
    let arrived = |reply: &Reply| reply.is_allocated() && reply.cluster() == cluster;
    eventually(&format!("a route to {cluster}"), async || caller.grpc(request).await, arrived).await;
}

#[tokio::test]
async fn policies_take_effect_as_they_are_added_changed_and_deleted() {
    let (east, west) = Cluster::pair(1, 1).await;
    let plane = ControlPlane::shared().await;
    let gateway = Launch::gateway(plane).start().await;
    let hub = plane.namespace("hub").await;
    let (caller, request) = (gateway.caller(), reusing(&hub.name));
    caller.grpc(&request).await.refusal(Code::Unknown);

    hub.add_policy(east.fallback()).await;
    routes_to("east", &caller, &request).await;
    hub.add_policy(west.policy()).await;
    routes_to("west", &caller, &request).await;
    hub.api.patch(&hub.policy_path("east"), &json!({ "spec": { "priority": 0 } })).await;
    routes_to("east", &caller, &request).await;
    hub.api.delete(&hub.policy_path("east")).await;
    routes_to("west", &caller, &request).await;
}

#[tokio::test]
async fn a_changed_secret_is_used_for_the_next_calls() {
    let plane = ControlPlane::shared().await;
    let east = Cluster::start(plane, "east", 1).await;
    let hub = plane.namespace("hub").await;
    hub.add_policy(east.policy()).await;
    let gateway = Launch::gateway(plane).start().await;
    let (caller, request) = (gateway.caller(), reusing(&hub.name));
    assert_eq!(caller.grpc(&request).await.cluster(), "east");

    hub.api.patch(&hub.secret_path("client"), &client_secret(&Authority::new("stranger").client())).await;
    let call = async || caller.grpc(&request).await;
    eventually("the agent to refuse the new certificate", call, |reply| reply.code == Code::Unavailable)
        .await;

    hub.api.patch(&hub.secret_path("client"), &client_secret(&Authority::usual().client())).await;
    routes_to("east", &caller, &request).await;
}

#[tokio::test]
async fn broken_policies_are_skipped_and_reported_until_mended() {
    let (east, west) = Cluster::pair(1, 1).await;
    // The gauge counts every namespace.
    let plane = ControlPlane::start().await;
    let hub = plane.namespace("hub").await;
    let broken = |name: &str, path, value: Value| east.policy().with("metadata.name", name).with(path, value);
    let faults = [
        ("no-secret", "spec.connectionInfo.secretName", json!("awaited")),
        ("bad-ca", "spec.connectionInfo.serverCa", json!("bm90IFBFTQ==")),
        ("bad-endpoint", "spec.connectionInfo.allocationEndpoints", json!(["127.0.0.1:port"])),
        ("no-connection", "spec.connectionInfo", Value::Null),
        ("no-spec", "spec", Value::Null),
    ];
    for (name, path, value) in faults.clone() {
        hub.add_policy(broken(name, path, value)).await;
    }
    hub.add_policy(west.fallback()).await;
    let gateway = Launch::gateway(&plane).start().await;
    let (caller, request) = (gateway.caller(), reusing(&hub.name));

    assert_eq!(caller.grpc(&request).await.cluster(), "west");
    gateway.reports("muster_policy_errors", 5).await;
    for (name, ..) in &faults {
        gateway.logged(name).await;
    }

    let mut secret = client_secret(&Authority::usual().client());
    secret["metadata"]["name"] = "awaited".into();
    hub.api.create(&hub.secret_path(""), &secret).await;
    routes_to("east", &caller, &request).await;
    gateway.reports("muster_policy_errors", 4).await;
    hub.api.delete(&hub.policy_path("")).await;
    gateway.reports("muster_policy_errors", 0).await;
}

#[tokio::test]
async fn gateway_and_agent_outlive_their_api_server() {
    let mut plane = ControlPlane::start().await;
    let east = Cluster::start(&plane, "east", 1).await;
    let west = Cluster::start(ControlPlane::second().await, "west", 1).await;
    let hub = plane.namespace("hub").await;
    hub.add_policy(east.policy()).await;
    hub.add_policy(west.fallback()).await;
    let gateway = Launch::gateway(&plane).start().await;
    let (caller, request) = (gateway.caller(), reusing(&hub.name));
    assert_eq!(caller.grpc(&request).await.cluster(), "east");

    plane.pause();
    let hurried = east.agent.caller().with_deadline(Duration::from_millis(500));
    hurried
        .grpc(&json!({ "namespace": east.games.name, "gameServerSelectors": request["gameServerSelectors"] }))
        .await
        .refusal(Code::DeadlineExceeded);
    plane.resume();
    routes_to("east", &caller, &request).await;

    plane.stop();
    gateway.reports("muster_policy_source_ok", 0).await;
    assert_eq!(caller.rest(&request).await.cluster(), "west");
    assert!(gateway.is_ready().await);

    plane.restart().await;
    routes_to("east", &caller, &request).await;
    let renamed = json!({ "spec": { "connectionInfo": { "clusterName": "renamed" } } });
    hub.api.patch(&hub.policy_path("east"), &renamed).await;
    routes_to("renamed", &caller, &request).await;
    gateway.reports("muster_policy_source_ok", 1).await;
}

async fn gateway_behind(proxy: &ApiProxy, hub: &Namespace) -> Muster {
    let gateway = Launch::gateway(ControlPlane::shared().await).flag("--watch-namespace", &hub.name);
    gateway.flag("--kubeconfig", proxy.kubeconfig()).start_listening().await
}

async fn source_problem(gateway: &Muster) -> Value {
    let status = http_get(gateway.admin, "/v1/status").await.unwrap();
    serde_json::from_slice::<Value>(status.body()).unwrap()["sourceProblem"].take()
}

async fn becomes_ready(gateway: &Muster) {
    eventually("the gateway to be ready", async || gateway.is_ready().await, |ready| *ready).await;
}

#[tokio::test]
async fn a_gateway_that_can_read_no_secret_is_not_ready_until_it_can() {
    let plane = ControlPlane::shared().await;
    let (east, hub) = (Cluster::start(plane, "east", 1).await, plane.namespace("hub").await);
    hub.add_policy(east.policy()).await;
    let (proxy, request) = (ApiProxy::start(&plane.kubeconfig()).await, reusing(&hub.name));
    for treatment in [Treatment::Cut, Treatment::Answer(429), Treatment::Answer(403)] {
        proxy.set_rule(move |request| if request.is_for("secrets") { treatment } else { Treatment::Pass });
        let gateway = gateway_behind(&proxy, &hub).await;
        gateway.logged("cannot serve any call").await;
        gateway.caller().grpc(&request).await.refusal(Code::Unavailable);
        assert!(!gateway.is_ready().await);
        assert_eq!(gateway.metric("muster_policy_source_ok").await, Some(0));
        let problem = source_problem(&gateway).await;
        assert!(problem.as_str().unwrap().contains(&format!("Secret {}/client", hub.name)), "{problem}");

        proxy.pass_all();
        becomes_ready(&gateway).await;
        assert_eq!(gateway.caller().grpc(&request).await.cluster(), "east");
        gateway.reports("muster_policy_source_ok", 1).await;
        assert_eq!(source_problem(&gateway).await, Value::Null);
    }
}

#[tokio::test]
async fn one_secret_holds_a_gateway_back_if_its_calls_fail_but_not_if_it_is_forbidden() {
    let plane = ControlPlane::shared().await;
    let (east, hub) = (Cluster::start(plane, "east", 1).await, plane.namespace("hub").await);
    hub.add_policy(east.policy()).await;
    hub.add_policy(east.policy().with("metadata.name", "b").with("spec.connectionInfo.secretName", "theirs"))
        .await;
    let proxy = ApiProxy::start(&plane.kubeconfig()).await;
    let answer_for_theirs = |code| {
        proxy.set_rule(move |request| match request.parameter("fieldSelector") {
            Some(selector) if selector.ends_with("theirs") => Treatment::Answer(code),
            _ => Treatment::Pass,
        });
    };
    answer_for_theirs(500);
    let gateway = gateway_behind(&proxy, &hub).await;
    gateway.reports("muster_gateway_endpoint_connected{cluster=east}", 1).await;
    assert!(!gateway.is_ready().await);
    assert!(source_problem(&gateway).await.as_str().unwrap().contains("theirs"));

    answer_for_theirs(403);
    gateway.reports("muster_policy_source_ok", 1).await;
    becomes_ready(&gateway).await;
    assert_eq!(gateway.metric("muster_policy_errors").await, Some(1));
    assert_eq!(gateway.caller().grpc(&reusing(&hub.name)).await.cluster(), "east");
}

#[tokio::test]
async fn a_running_gateway_keeps_its_secrets_and_recovers_without_listing() {
    let plane = ControlPlane::shared().await;
    let (east, hub) = (Cluster::start(plane, "east", 1).await, plane.namespace("hub").await);
    hub.add_policy(east.policy()).await;
    let proxy = ApiProxy::start(&plane.kubeconfig()).await;
    let gateway = gateway_behind(&proxy, &hub).await;
    becomes_ready(&gateway).await;

    proxy.set_rule(|request| if request.is_for("secrets") { Treatment::Cut } else { Treatment::Pass });
    proxy.cut(|request| request.is_for("secrets"));
    gateway.reports("muster_policy_source_ok", 0).await;
    assert!(gateway.is_ready().await);
    assert_eq!(gateway.caller().grpc(&reusing(&hub.name)).await.cluster(), "east");
    proxy.pass_all();
    gateway.reports("muster_policy_source_ok", 1).await;
    let listings = proxy.requests().into_iter().filter(|request| request.parameter("limit") == Some("250"));
    assert_eq!(listings.count(), 2);
}

/// A YAML file as a Windows editor saves it.
fn yaml(objects: impl IntoIterator<Item = Value>) -> String {
    let documents = objects.into_iter().map(|object| serde_saphyr::to_string(&object).unwrap() + "---\n");
    format!("\u{feff}# Policies\n{}", documents.collect::<String>()).replace('\n', "\r\n")
}

#[tokio::test]
async fn a_policy_file_is_reloaded_and_a_broken_one_changes_nothing() {
    let (east, west) = Cluster::pair(1, 1).await;
    let identity = Authority::usual().client();
    let file_with = |policy: Policy| yaml([policy.0, client_secret(&identity)]);
    let folder = Scratch::new();
    let path = folder.write("policies.yaml", file_with(east.policy()));
    let gateway = Launch::gateway_with_files(&path).start().await;
    let (caller, request) = (gateway.caller(), reusing("default"));
    assert_eq!(caller.grpc(&request).await.cluster(), "east");

    let key_line = identity.key.lines().nth(1).unwrap();
    folder.write("policies.yaml", format!("{}tls.key: [{key_line}\n", file_with(west.policy())));
    gateway.reports("muster_policy_source_ok", 0).await;
    gateway.logged("policies.yaml").await;
    assert!(!gateway.log().contains(key_line));
    assert_eq!(caller.grpc(&request).await.cluster(), "east");

    folder.write("policies.yaml", file_with(west.policy()));
    routes_to("west", &caller, &request).await;
    gateway.reports("muster_policy_source_ok", 1).await;
}

#[tokio::test]
async fn a_policy_folder_is_followed_as_files_come_and_go() {
    let (east, west) = Cluster::pair(1, 1).await;
    let Identity { certificate, key } = Authority::usual().client();
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": "client", "namespace": "hub" },
        "stringData": { "tls.crt": certificate, "tls.key": key, "ca.crt": Authority::usual().certificate() },
    });
    let in_hub =
        |policy: Policy| policy.with("metadata.namespace", "hub").with("spec.connectionInfo.serverCa", ()).0;
    let folder = Scratch::new();
    folder.write("README.md", "Not a manifest.");
    folder.write("secret.yml", yaml([secret]));
    folder.write("east.yaml", yaml([in_hub(east.fallback())]));
    let gateway = Launch::gateway_with_files(folder.path()).start().await;
    let (caller, request) = (gateway.caller(), reusing("hub"));
    assert_eq!(caller.rest(&request).await.cluster(), "east");

    let list = json!({ "apiVersion": "v1", "kind": "List", "items": [in_hub(west.policy())] });
    let added = folder.write("west.json", list.to_string());
    routes_to("west", &caller, &request).await;
    std::fs::remove_file(added).unwrap();
    routes_to("east", &caller, &request).await;
}

#[tokio::test]
async fn a_mounted_config_map_is_followed_through_the_swap_of_its_data() {
    let (ports, mount) = ([ReservedPort::new(), ReservedPort::new()], Scratch::new());
    let secret = client_secret(&Authority::usual().client());
    let publish = |version: &str, count: usize| {
        let policies = (0..count).map(|n| Policy::to(&format!("p{n}"), &[ports[n].address], "games").0);
        mount.write(&format!("{version}/policies.yaml"), yaml(policies.chain([secret.clone()])));
        symlink(version, mount.path().join("..data_tmp")).unwrap();
        std::fs::rename(mount.path().join("..data_tmp"), mount.path().join("..data")).unwrap();
    };
    publish("..1", 1);
    let link = mount.path().join("policies.yaml");
    symlink("..data/policies.yaml", &link).unwrap();
    let gateways = join_all([mount.path(), &link].map(|path| Launch::gateway_with_files(path).start())).await;
    join_all(gateways.iter().map(|gateway| gateway.reports("muster_policies", 1))).await;

    publish("..2", 2);
    std::fs::remove_dir_all(mount.path().join("..1")).unwrap();
    join_all(gateways.iter().map(|gateway| gateway.reports("muster_policies", 2))).await;
}
