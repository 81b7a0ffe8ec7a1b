//! Agents that are alive, but cannot allocate.

use http::Method;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{
    ApiProxy, ApiRequest, Cluster, ControlPlane, Launch, Namespace, Reply, Server, Treatment, eventually,
    multi_cluster, request,
};

const EAST_IS_UP: &str = "muster_gateway_cluster_up{cluster=east}";
const REFUSED_WRITES: &str = "muster_agent_writes_total{result=refused}";
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Servers `east-0` and so on, and an agent that sees no others.
async fn east(servers: usize) -> Cluster {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("east").await;
    games.add_servers(Server::many("east", servers)).await;
    let agent = Launch::agent(plane).flag("--watch-namespace", &games.name).start().await;
    Cluster { name: "east", games, agent }
}

/// Has the API server refuse each update of a GameServer for which `expression` holds, as it must for `example` on `east-0`.
async fn deny(games: &Namespace, expression: &str, example: Value) {
    let rule = json!({
        "apiGroups": ["agones.dev"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["gameservers"],
    });
    let here = json!({ "matchLabels": { "kubernetes.io/metadata.name": games.name } });
    let policy = json!({
        "matchConstraints": { "resourceRules": [rule], "namespaceSelector": here },
        "validations": [{ "expression": format!("!({expression})"), "message": "frozen for the audit" }],
    });
    let binding = json!({ "policyName": games.name, "validationActions": ["Deny"] });
    for (plural, spec) in
        [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)]
    {
        let object = json!({ "metadata": { "name": games.name }, "spec": spec });
        games.api.create(&format!("{ADMISSION}/{plural}"), &object).await;
    }
    let path = games.server_path("east-0?dryRun=All");
    let dry_run = async || games.api.call(Method::PATCH, &path, &example).await.unwrap();
    eventually("the policy to apply", dry_run, |answer| answer.status == 422).await;
}

async fn allow(games: &Namespace) {
    games.api.delete(&format!("{ADMISSION}/validatingadmissionpolicybindings/{}", games.name)).await;
}

#[tokio::test]
async fn a_cluster_that_refuses_every_write_is_down_until_that_ends() {
    let (east, west) = (east(40).await, Cluster::start(ControlPlane::shared().await, "west", 1).await);
    let gateway = Launch::gateway_for(&[east.policy(), west.fallback()]).start().await;
    deny(&east.games, "true", json!({})).await;

    assert_eq!(gateway.caller().grpc(&multi_cluster("default")).await.cluster(), "west");
    gateway.reports(EAST_IS_UP, 0).await;
    gateway.logged("frozen for the audit").await;
    east.agent.reports("agones_healthcheck_status", 1).await;

    let refused = east.agent.metric(REFUSED_WRITES).await;
    let reply = east.agent.caller().grpc(&request(&east.games.name)).await;
    assert!(reply.refusal(Code::Unknown).contains("frozen for the audit"));
    assert_eq!(east.agent.metric(REFUSED_WRITES).await, refused);

    allow(&east.games).await;
    gateway.reports(EAST_IS_UP, 1).await;
    assert!(east.games.allocated().await.is_empty(), "a dry run writes nothing");
    assert!(east.agent.caller().grpc(&request(&east.games.name)).await.is_allocated());
}

#[tokio::test]
async fn servers_that_cannot_be_written_block_no_others_and_never_make_it_full() {
    let Cluster { games, agent, .. } = &east(7).await;
    deny(games, "object.metadata.name < 'east-5'", json!({})).await;
    let (caller, request) = (agent.caller(), request(&games.name));
    for want in ["east-5", "east-6"] {
        assert_eq!(caller.grpc(&request).await.server(), want);
    }
    assert_eq!(caller.grpc(&request).await.header("muster-reason"), "write_refused");
    assert!(agent.metric(REFUSED_WRITES).await <= Some(5));

    allow(games).await;
    eventually("a server to come back", async || caller.grpc(&request).await, Reply::is_allocated).await;
}

#[tokio::test]
async fn a_request_that_a_policy_refuses_sets_no_server_aside() {
    let Cluster { games, agent, .. } = &east(2).await;
    let labelled = json!({ "namespace": games.name, "metadata": { "labels": { "mode": "banned" } } });
    deny(games, "has(object.metadata.labels)", json!({ "metadata": labelled["metadata"] })).await;
    assert_eq!(agent.caller().grpc(&labelled).await.header("muster-reason"), "write_refused");
    assert_eq!(agent.metric("agones_healthcheck_status").await, Some(0));
    assert_eq!(agent.caller().grpc(&request(&games.name)).await.server(), "east-0");
}

fn is_watch_on_servers(request: &ApiRequest) -> bool {
    request.is_watch() && request.is_for("gameservers")
}

#[tokio::test]
async fn an_agent_with_a_stale_watch_is_down_gives_what_it_knows_and_is_never_full() {
    let plane = ControlPlane::shared().await;
    for treatment in [Treatment::Hold, Treatment::Cut] {
        let games = plane.namespace("east").await;
        games.add_servers(Server::many("east", 2)).await;
        let proxy = ApiProxy::start(&plane.kubeconfig()).await;
        let agent = Launch::agent(plane).flag("--kubeconfig", proxy.kubeconfig());
        let agent = agent.flag("--watch-namespace", &games.name).start().await;
        let east = Cluster { name: "east", games, agent };
        let gateway = Launch::gateway_for(&[east.policy()]).start().await;
        let Cluster { games, agent, .. } = &east;
        gateway.reports(EAST_IS_UP, 1).await;

        proxy.set_rule(move |request| if is_watch_on_servers(request) { treatment } else { Treatment::Pass });
        proxy.stall(is_watch_on_servers);
        games.api.delete(&games.server_path("east-0")).await;
        let (caller, request) = (agent.caller(), request(&games.name));
        assert_eq!(caller.grpc(&request).await.server(), "east-1");
        assert!(caller.grpc(&request).await.refusal(Code::Unavailable).contains("stale"));
        gateway.logged("its watch on GameServers is stale").await;
        agent.logged("the watch is stale").await;
        assert_eq!(gateway.metric(EAST_IS_UP).await, Some(0));
        assert_eq!(agent.metric("agones_healthcheck_status").await, Some(1));

        games.add_servers([Server::ready("new")]).await;
        proxy.pass_all();
        let reply = eventually("an answer", async || caller.grpc(&request).await, Reply::is_allocated).await;
        assert_eq!(reply.server(), "new");
        gateway.reports(EAST_IS_UP, 1).await;
        caller.grpc(&request).await.refusal(Code::ResourceExhausted);
    }
}
