//! Which callers may allocate where, and how fast.

use muster_model::attempt::AttemptId;
use serde_json::Value;
use tonic::Code;

use crate::access::support::dial;
use crate::support::{
    Authority, Caller, Cluster, ControlPlane, Launch, Muster, Protocol, Reply, Scratch, Server, eventually,
    http_get, multi_cluster, request,
};

fn team(server: &Muster, name: &str) -> Caller {
    Caller::tls(server.address, Authority::usual(), Some(&Authority::usual().client_named(name)))
}

async fn admin(server: &Muster, path: &str) -> Value {
    serde_json::from_slice(http_get(server.admin, path).await.unwrap().body()).unwrap()
}

#[tokio::test]
async fn a_gateway_keeps_each_caller_to_its_namespaces_and_its_rate() {
    let (east, folder) = (Cluster::start(ControlPlane::shared().await, "east", 4).await, Scratch::new());
    let rules = "callers:\n- {name: CN=racing, namespaces: [default]}\n- {name: chess, namespaces: [chess]}\n\
                 - {name: CN=hasty, namespaces: '*', rate: 0.01}";
    let gateway =
        Launch::gateway_for(&[east.policy()]).flag("--callers", folder.write("callers.yaml", rules));
    let (gateway, request) = (gateway.start().await, multi_cluster("default"));

    for protocol in Protocol::BOTH {
        for (name, why) in [("chess", r#"may not use namespace "default""#), ("stranger", "CN=stranger")] {
            let reply = team(&gateway, name).call(protocol, &request).await;
            assert!(reply.refusal(Code::PermissionDenied).contains(why), "{reply:?}");
            assert_eq!(reply.header("muster-reason"), "denied");
        }
    }
    assert_eq!(gateway.attempts("").await, 0);
    assert!(team(&gateway, "hasty").grpc(&request).await.is_allocated());
    let limited = team(&gateway, "hasty").rest(&request).await;
    assert_eq!(
        (limited.http_status, limited.header("muster-reason"), limited.header("retry-after")),
        (503, "rate_limited", "1")
    );
    assert!(team(&gateway, "racing").grpc(&request).await.is_allocated());

    let decision = admin(&gateway, "/v1/decisions?limit=1").await[0].take();
    assert!(
        decision["caller"].as_str().unwrap().starts_with("CN=racing,") && decision["selectors"] == "Ready"
    );
    gateway.logged(r#""caller":"CN=racing,"#).await;
    for (labels, want) in [
        ("caller=chess,outcome=denied", 2),
        ("outcome=denied", 4),
        ("outcome=rate_limited", 1),
        ("outcome=allocated", 2),
    ] {
        assert_eq!(
            gateway.metric(&format!("muster_gateway_caller_requests_total{{{labels}}}")).await,
            Some(want),
            "{labels}"
        );
    }
}

#[tokio::test]
async fn a_change_applies_to_open_connections_and_waiters_and_a_broken_file_changes_nothing() {
    let (east, folder) = (Cluster::start(ControlPlane::shared().await, "east", 0).await, Scratch::new());
    let write = |text| folder.write("callers.yaml", text);
    let refusal =
        Launch::gateway_for(&[east.policy()]).flag("--callers", write("caller: []")).run().await.failure();
    assert!(refusal.contains("callers.yaml") && refusal.contains("unknown field `caller`"), "{refusal}");

    let gateway = Launch::gateway_for(&[east.policy()])
        .flag("--callers", write("callers: [{name: racing, namespaces: default}]"));
    let (gateway, request) = (gateway.start().await, multi_cluster("default"));
    let racing = team(&gateway, "racing");
    write("callers: [{name: racing");
    gateway.reports("muster_callers_file_ok", 0).await;
    assert!(admin(&gateway, "/v1/status").await["callersProblem"].as_str().unwrap().contains("callers.yaml"));
    racing.grpc(&request).await.refusal(Code::ResourceExhausted);

    let patient =
        team(&gateway, "racing").with_header(("muster-wait".parse().unwrap(), "2m".parse().unwrap()));
    let (waited, ()) = tokio::join!(patient.grpc(&request), async {
        gateway.reports("muster_gateway_waiters", 1).await;
        write("callers: []");
        eventually("a denial", async || racing.grpc(&request).await.code, |it| *it == Code::PermissionDenied)
            .await;
        east.games.add_servers([Server::ready("one")]).await;
    });
    waited.refusal(Code::PermissionDenied);
    assert!(east.games.allocated().await.is_empty());
    assert_eq!(gateway.metric("muster_gateway_caller_requests_total{caller=racing}").await, None);
}

#[tokio::test]
async fn an_agent_shows_and_gives_a_gateway_only_its_namespaces() {
    let (plane, folder) = (ControlPlane::shared().await, Scratch::new());
    let [own, other] = [plane.namespace("own").await, plane.namespace("other").await];
    tokio::join!(own.add_servers(Server::many("own", 2)), other.add_servers(Server::many("other", 3)));
    let agent =
        Launch::agent(plane).flag("--callers", folder.write("callers.yaml", "callers: []")).start().await;
    let policies = [("own", &own), ("other", &other)]
        .map(|(name, games)| crate::support::Policy::new(name, &[agent.address], games));
    let gateway = Launch::gateway_for(&policies).start().await;
    let status = Launch::new(["status"]).flag("--admin", gateway.admin.to_string()).run().await.success();
    assert!(status.contains("does not list this gateway, whose certificate is CN=client"), "{status}");
    gateway.caller().grpc(&multi_cluster("default")).await.refusal(Code::Unavailable);

    folder.write("callers.yaml", format!("callers: [{{name: CN=client, namespaces: [{}]}}]", own.name));
    gateway.reports("muster_gateway_cluster_servers{state=ready}", 2).await;
    let reply = eventually(
        "a server",
        async || gateway.caller().grpc(&multi_cluster("default")).await,
        Reply::is_allocated,
    )
    .await;
    assert_eq!(reply.cluster(), "own");
    agent.caller().rest(&request(&other.name)).await.refusal(Code::PermissionDenied);
    assert!(other.allocated().await.is_empty());

    let stranger = dial(agent.address, Some(&Authority::usual().client_named("stranger"))).await.unwrap();
    let refusal = muster_proto::agent::release(stranger, AttemptId([1; 16])).await.unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);

    folder.write("callers.yaml", "callers: [");
    let problems = async || admin(&gateway, "/v1/status").await["problems"].to_string();
    eventually("a warning", problems, |it| it.contains("its agent cannot use its --callers file")).await;
}
