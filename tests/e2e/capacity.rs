//! A gateway asks the cluster that has what the request wants.

use serde_json::json;

use crate::support::{ControlPlane, Launch, Policy, Server, eventually, multi_cluster};

#[tokio::test]
async fn of_twelve_clusters_only_the_first_with_a_match_is_asked() {
    let plane = ControlPlane::shared().await;
    let server =
        |version| Server::ready(&format!("version-{version}")).with("metadata.labels.version", version);
    let mut clusters = Vec::new();
    for number in 1..=12 {
        let games = plane.namespace("games").await;
        games.add_servers([server(if number == 12 { "42" } else { "41" })]).await;
        clusters.push((number, games));
    }
    let agent = Launch::agent(plane).start().await;
    let policies = clusters.iter().map(|(number, games)| {
        Policy::new(&format!("region-{number}"), &[agent.address], games).with("spec.priority", *number)
    });
    let gateway = Launch::gateway_for(&policies.collect::<Vec<_>>()).start().await;

    // An Allocated server will do too, so the last cluster never runs out.
    let selector = |state| json!({ "gameServerState": state, "matchLabels": { "version": "42" } });
    let (caller, mut request) = (gateway.caller(), multi_cluster("default"));
    request["gameServerSelectors"] = json!([selector("ALLOCATED"), selector("READY")]);
    assert_eq!(caller.grpc(&request).await.cluster(), "region-12");
    assert_eq!(gateway.attempts("").await, 1);

    clusters[0].1.add_servers([server("42")]).await;
    let mut calls = 1;
    let call = async || {
        calls += 1;
        caller.grpc(&request).await
    };
    let reply = eventually("the new capacity", call, |reply| reply.cluster() != "region-12").await;
    assert_eq!([reply.cluster(), reply.server()], ["region-1", "version-42"]);
    assert_eq!(gateway.attempts("").await, calls);
}
