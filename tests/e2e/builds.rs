//! New matches shared between builds by `muster.dev/split`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{
    Cluster, ControlPlane, Launch, Muster, Policy, Server, eventually, http_get, multi_cluster, request,
    reusing,
};

const SERVED: &str = "muster_gateway_split_allocations_total";

async fn add(cluster: &Cluster, build: &str, count: usize) {
    let prefix = format!("{}-{build}", cluster.name);
    let servers = Server::many(&prefix, count);
    cluster.games.add_servers(servers.map(|it| it.with("metadata.labels.build", build))).await;
}

fn split(policy: Policy, weights: &str) -> Policy {
    policy.with("metadata.annotations", json!({ "muster.dev/split": weights }))
}

/// `CLUSTER-BUILD`.
async fn served(gateway: &Muster, request: &Value) -> String {
    gateway.caller().grpc(request).await.server().rsplit_once('-').unwrap().0.into()
}

async fn status(gateway: &Muster) -> Value {
    serde_json::from_slice(http_get(gateway.admin, "/v1/status").await.unwrap().body()).unwrap()
}

async fn sees(gateway: &Muster, ready: usize) {
    gateway.reports("muster_gateway_cluster_servers{state=ready}", ready).await;
}

#[tokio::test]
async fn weights_decide_and_a_retry_or_a_join_outlasts_their_change() {
    let plane = ControlPlane::shared().await;
    let (east, hub) = (Cluster::start(plane, "east", 0).await, plane.namespace("hub").await);
    tokio::join!(add(&east, "old", 45), add(&east, "new", 45));
    hub.add_policy(split(east.policy(), "build: old=0, new=1")).await;
    let gateway = Launch::gateway(plane).flag("--watch-namespace", &hub.name).start().await;
    let (request, keyed) = (multi_cluster(&hub.name), gateway.caller().with_key("match"));
    let reweigh = async |weights: &str, old: u32| {
        let patch = json!({ "metadata": { "annotations": { "muster.dev/split": weights } } });
        hub.api.patch(&hub.policy_path("east"), &patch).await;
        let is_loaded = |it: &Value| it["policies"][0]["split"]["builds"][0]["weight"] == old;
        eventually("the new weights", async || status(&gateway).await, is_loaded).await;
    };
    sees(&gateway, 90).await;
    let first = keyed.grpc(&request).await;
    assert!(first.server().starts_with("east-new"));
    let explained = Launch::new(["explain"]).flag("--admin", gateway.admin.to_string()).run().await.success();
    assert!(
        explained.contains("of build new") && explained.contains("drew build=new, which has 1 in 1"),
        "{explained}"
    );

    reweigh("build: old=100, new=0", 100).await;
    assert_eq!(keyed.grpc(&request).await.server(), first.server());
    let mut join = reusing(&hub.name);
    join["multiClusterSetting"] = json!({ "enabled": true });
    assert_eq!(gateway.caller().grpc(&join).await.server(), first.server());
    let mut named = request.clone();
    named["gameServerSelectors"] = json!([{ "matchLabels": { "build": "new" } }]);
    assert_eq!([served(&gateway, &request).await, served(&gateway, &named).await], ["east-old", "east-new"]);

    reweigh("build: old=1, new=1", 1).await;
    let mut seen = BTreeMap::<_, u64>::new();
    for _ in 0..40 {
        *seen.entry(served(&gateway, &request).await).or_default() += 1;
    }
    let builds = status(&gateway).await["policies"][0]["split"]["builds"].take();
    assert_eq!([&builds[0]["served"], &builds[1]["served"]], [seen["east-old"], seen["east-new"]]);
    assert!(builds[0]["servers"].is_null(), "servers outside a Fleet are summed up together");
    assert_eq!(gateway.metric(&format!("{SERVED}{{build=new}}")).await, Some(seen["east-new"] as usize + 3));

    reweigh("build: old=2", 2).await;
    assert_eq!(gateway.metric(&format!("{SERVED}{{build=new}}")).await, None);
}

#[tokio::test]
async fn a_short_build_falls_back_within_a_plain_cluster_and_one_without_weight_is_never_given() {
    let (east, west) = Cluster::pair(0, 0).await;
    tokio::join!(add(&east, "old", 2), add(&east, "bad", 1), add(&west, "new", 1));
    let plain = Launch::gateway_for(&[east.policy()]).start().await;
    sees(&plain, 3).await;
    let policies = [Policy::to("plain", &[plain.address], "default"), west.fallback()];
    let gateway =
        Launch::gateway_for(&policies.map(|it| split(it, "build: old=1, new=1000, bad=0"))).start().await;
    sees(&gateway, 1).await;
    let request = multi_cluster("default");
    for want in ["east-old", "east-old", "west-new"] {
        assert_eq!(served(&gateway, &request).await, want);
    }
    gateway.caller().grpc(&request).await.refusal(Code::ResourceExhausted);

    let patient = gateway.caller().with_header(("muster-wait".parse().unwrap(), "2m".parse().unwrap()));
    let (reply, ()) = tokio::join!(patient.grpc(&request), async {
        gateway.reports("muster_gateway_waiters", 1).await;
        add(&west, "bad", 1).await;
        add(&west, "old", 1).await;
    });
    assert_eq!(reply.server(), "west-old-0");
}

#[tokio::test]
async fn a_call_straight_to_the_local_agent_follows_its_clusters_split() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 0).await;
    tokio::join!(add(&east, "old", 1), add(&east, "bad", 3));
    let local =
        Launch::agent(ControlPlane::shared().await).without_tls().argument("--insecure").start().await;
    let policy = split(Policy::new("here", &[], &east.games), "build: old=1, bad=0");
    let gateway = Launch::gateway_for(&[policy])
        .flag("--local-agent", format!("http://{}", local.address))
        .start()
        .await;
    let (caller, request) = (gateway.caller(), request(&east.games.name));
    let reply = eventually("a server", async || caller.grpc(&request).await, |it| it.is_allocated()).await;
    assert_eq!((reply.cluster(), reply.server()), ("local", "east-old-0"));
    caller.grpc(&request).await.refusal(Code::ResourceExhausted);
}
