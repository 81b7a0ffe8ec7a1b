//! Geography headers and drains, through real gateways.

use std::process::Command;

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{
    Cluster, ControlPlane, Launch, Muster, Policy, Proxy, Scratch, Server, client_secret, eventually,
    multi_cluster, reusing,
};

/// The HTTP status, and the cluster that served.
fn call(gateway: &Muster, headers: &[&str]) -> String {
    let mut curl = Command::new("curl");
    curl.args(["-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code} %header{muster-cluster}"]);
    curl.args(headers.iter().flat_map(|header| ["-H", header])).args(["-d", r#"{"namespace": "default"}"#]);
    let output = curl.arg(format!("http://{}/gameserverallocation", gateway.address)).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[tokio::test]
async fn a_preference_falls_back_and_a_requirement_does_not() {
    let (east, west) = Cluster::pair(9, 3).await;
    let policies = [(east.policy(), "east"), (west.fallback(), "west")];
    let policies = policies.map(|(policy, region)| policy.with("metadata.labels.region", region));
    let gateway = Launch::gateway_for(&policies)
        .without_tls()
        .argument("--insecure")
        .flag("--require-header", "x-zone=region");
    let gateway = gateway.start().await;
    let cases: &[(&[&str], &str)] = &[
        (&[], "200 east"),
        (&["muster-prefer: region=west,east"], "200 west"),
        (&["muster-require: region in (west)"], "200 west"),
        (&["x-zone: west"], "200 west"),
        (&["muster-prefer: region=west,east"], "200 east"),
        (&["muster-require: region=west"], "429"),
        (&["muster-require: region=mars"], "500"),
        (&["muster-require: region in west"], "400"),
        (&["idempotency-key: a"], "200 east"),
        (&["idempotency-key: a", "muster-require: region=west"], "400"),
    ];
    for (headers, want) in cases {
        assert_eq!(call(&gateway, headers), *want, "{headers:?}");
    }
    assert_eq!(east.games.allocated().await.len(), 3);
    assert_eq!(gateway.metric("muster_gateway_first_choice_total").await, Some(5));
    assert_eq!(gateway.metric("muster_gateway_failovers_total").await, Some(1));
}

#[tokio::test]
async fn a_drain_reaches_every_gateway_and_spares_joins_and_retries() {
    let (east, west) = Cluster::pair(3, 3).await;
    let plane = ControlPlane::shared().await;
    let hub = plane.namespace("hub").await;
    for policy in [east.policy(), west.fallback()] {
        hub.add_policy(policy).await;
    }
    let start = || Launch::gateway(plane).flag("--watch-namespace", &hub.name).start();
    let order = |words: &[&str]| {
        let command = Launch::new(words.iter().copied()).flag("--kubeconfig", plane.kubeconfig());
        command.flag("--policy-namespace", &hub.name)
    };
    let (gateway, new_match) = (start().await, multi_cluster(&hub.name));
    let first = gateway.caller().with_key("first").grpc(&new_match).await;
    assert_eq!(first.cluster(), "east");

    let admin = gateway.admin.to_string();
    let waiting = order(&["drain", "east", "--reason", "upgrade", "--wait"]).flag("--admin", &admin).run();
    let meanwhile = async {
        gateway.reports("muster_gateway_cluster_drained{cluster=east}", 1).await;
        for gateway in [&gateway, &start().await] {
            assert_eq!(gateway.caller().grpc(&new_match).await.cluster(), "west");
            assert_eq!(gateway.caller().with_key("first").grpc(&new_match).await.server(), first.server());
            assert_eq!(gateway.caller().grpc(&reusing(&hub.name)).await.server(), first.server());
        }
        east.games.api.delete(&east.games.server_path(first.server())).await;
    };
    let (waited, ()) = tokio::join!(waiting, meanwhile);
    assert!(waited.stderr.contains("1 match left"), "{waited:?}");
    assert!(waited.success().contains("no match left"));

    let last = order(&["drain", "west", "--reason", "too"]).flag("--admin", &admin).run().await;
    assert!(last.stderr.contains("no other cluster"), "{last:?}");
    assert!(gateway.caller().grpc(&new_match).await.refusal(Code::ResourceExhausted).contains("drained"));
    assert!(order(&["undrain", "north"]).run().await.failure().contains(r#"found "east", "west""#));
    order(&["undrain", "east"]).run().await.success();
    gateway.reports("muster_gateway_cluster_drained{cluster=east}", 0).await;
    assert_eq!(gateway.caller().grpc(&new_match).await.cluster(), "east");
}

#[tokio::test]
async fn a_drain_is_written_to_policy_files() {
    let (east, folder) = (Cluster::start(ControlPlane::shared().await, "east", 1).await, Scratch::new());
    let items: [Value; 2] = [east.policy().0, client_secret(&crate::support::Authority::usual().client())];
    let file = folder.write("policies.json", json!({ "kind": "List", "items": items }).to_string());
    let gateway = Launch::gateway_with_files(&file).start().await;
    let drain =
        Launch::new(["drain", "east", "--reason", "a \"test\""]).flag("--admin", gateway.admin.to_string());
    drain.flag("--policies", &file).run().await.success();
    let allocate = async || gateway.caller().grpc(&multi_cluster("default")).await;
    assert!(allocate().await.refusal(Code::ResourceExhausted).contains("drained"));

    Launch::new(["undrain", "east"]).flag("--policies", &file).run().await.success();
    eventually("the cluster to open", allocate, |reply| reply.is_allocated()).await;
}

#[tokio::test]
async fn a_region_of_the_demo_can_be_drained() {
    let dev = Launch::server("dev").start().await;
    let order = |words: &[&str]| {
        Launch::new(words.iter().copied()).flag("--server", dev.address.to_string()).argument("--insecure")
    };
    let drain =
        order(&["drain", "eu-west", "--reason", "a & b", "--wait"]).flag("--admin", dev.admin.to_string());
    drain.run().await.success();
    assert_eq!(call(&dev, &["muster-require: region=eu-west"]), "429");
    order(&["undrain", "eu-west"]).run().await.success();
    assert_eq!(call(&dev, &["muster-require: region=eu-west"]), "200 eu-west");
}

#[tokio::test]
async fn a_policy_that_leads_to_another_regions_agent_is_an_error_and_serves_nothing() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 3).await;
    let agent =
        Launch::agent(ControlPlane::shared().await).flag("--cluster-name", "steered-east").start().await;
    let other_address = Proxy::start(agent.address).await;
    let policy =
        |name, address| Policy::new(name, &[address], &east.games).with("metadata.labels.region", name);
    let policies = [policy("steered-east", agent.address), policy("a-west", other_address.address())];
    let gateway = Launch::gateway_for(&policies).without_tls().argument("--insecure").start().await;
    gateway.reports("muster_policy_errors", 1).await;
    assert_eq!(call(&gateway, &["muster-require: region=a-west"]), "500");
    assert_eq!(call(&gateway, &[]), "200 steered-east");
    gateway.reports("muster_gateway_cluster_servers{state=ready}", 2).await;
}

#[tokio::test]
async fn a_drain_covers_another_teams_name_for_the_cluster_and_waits_for_reserved_servers() {
    // A drain of the whole cluster waits for every namespace's matches, so no other test may share it.
    let (plane, folder) = (ControlPlane::start().await, Scratch::new());
    let east = Cluster::start(&plane, "east", 2).await;
    east.games.add_servers([Server::ready("held").with("status.state", "Reserved")]).await;
    let secret = client_secret(&crate::support::Authority::usual().client());
    let mut racing = [Policy::new("orient", &[east.agent.address], &east.games).0, secret.clone()];
    racing.iter_mut().for_each(|item| item["metadata"]["namespace"] = "racing".into());
    let items = [[east.policy().0, secret], racing].concat();
    let file = folder.write("policies.json", json!({ "kind": "List", "items": items }).to_string());
    let gateway = Launch::gateway_with_files(&file).start().await;
    let order = |words: &[&str]| {
        Launch::new(words.iter().copied())
            .flag("--admin", gateway.admin.to_string())
            .flag("--policies", &file)
            .run()
    };
    gateway.reports("muster_gateway_cluster_servers{state=ready}", 2).await;

    let own = order(&["drain", "orient", "--reason", "a bug", "--policy-namespace", "racing"]).await;
    assert!(own.stderr.contains("still start there through default/east"), "{own:?}");
    assert!(order(&["undrain", "east"]).await.failure().contains("differ by namespace"));
    order(&["undrain", "east", "--reason", "a bug"]).await.success();
    gateway.reports("muster_gateway_cluster_drained", 0).await;

    let meanwhile = async {
        gateway.reports("muster_gateway_cluster_drained", 2).await;
        assert!(
            gateway
                .caller()
                .grpc(&multi_cluster("racing"))
                .await
                .refusal(Code::ResourceExhausted)
                .contains("drained")
        );
        let status =
            Launch::new(["status", "-o", "json"]).flag("--admin", gateway.admin.to_string()).run().await;
        assert!(status.success().contains(r#""reserved":1"#));
        east.games.api.delete(&east.games.server_path("held")).await;
    };
    let (waited, ()) = tokio::join!(order(&["drain", "east", "--reason", "kernel", "--wait"]), meanwhile);
    assert!(waited.success().contains("no match left"));
}
