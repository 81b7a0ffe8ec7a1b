//! Policies that lead nowhere, and calls that do.

use http::{HeaderName, HeaderValue};
use serde_json::json;

use super::fleets::add_fleet;
use super::shows;
use crate::support::{ControlPlane, Launch, Policy, Scratch, Server, multi_cluster};

const POLICY_FAILURES: &str = "muster_gateway_policy_failures_total";

#[tokio::test]
async fn a_misspelt_target_namespace_is_named_with_the_nearest() {
    let plane = ControlPlane::shared().await;
    let (games, other) = tokio::join!(plane.namespace("racing"), plane.namespace("other"));
    tokio::join!(games.add_servers([Server::ready("a")]), other.add_servers([Server::ready("a")]));
    let (agent, misspelt) = (Launch::agent(plane).start().await, games.name.replacen("racing", "racign", 1));
    let gateway = Launch::gateway_for(&[Policy::to("east", &[agent.address], &misspelt)]).start().await;

    let cause = format!(
        "namespace {misspelt} of east has no Fleet or server; the nearest that has is {}",
        games.name
    );
    assert!(
        shows(&gateway, &["error: policy default/east", &cause]).await.contains("connectionInfo.namespace")
    );
    shows(&gateway, &[&format!("default/east east 1 100 {misspelt}"), "target namespace is empty"]).await;
    gateway.reports("muster_gateway_policy_target_empty{cluster=east,policy=default/east}", 1).await;
}

#[tokio::test]
async fn broken_policies_are_named_and_counted_apart_from_a_callers_own_mistakes() {
    let folder = Scratch::new();
    let broken = Policy::to("east", &[], "games").0.to_string();
    let plaintext = json!({ "muster.dev/plaintext": "true" });
    // It leads to a server of the test's own, so that the gateway has a usable policy.
    let agent =
        Launch::agent(ControlPlane::shared().await).without_tls().argument("--insecure").start().await;
    let usable = Policy::to("west", &[agent.address], "games").with("metadata.annotations", plaintext);
    folder.write("west.json", usable.0.to_string());
    folder.write("east.json", broken);
    let gateway = Launch::gateway_with_files(folder.path()).start().await;
    shows(&gateway, &["error: policy default/east: it is skipped", "no --local-agent"]).await;

    let requiring = |labels| {
        gateway
            .caller()
            .with_header((HeaderName::from_static("muster-require"), HeaderValue::from_static(labels)))
    };
    for (labels, namespace, failures) in
        [("region=west", "other", 0), ("region=mars", "default", 0), ("region=east", "default", 1)]
    {
        let reply = requiring(labels).rest(&multi_cluster(namespace)).await;
        assert_eq!(reply.header("muster-reason"), "no_policy");
        assert_eq!(gateway.metric(POLICY_FAILURES).await, Some(failures), "{labels}");
    }
    folder.write("east.json", "{ half");
    shows(&gateway, &["warning: gateway: its policies may be out of date", "east.json"]).await;
}

#[tokio::test]
async fn a_broken_callers_file_is_named_and_an_agents_keeps_other_teams_fleets_unseen() {
    let plane = ControlPlane::shared().await;
    let (games, other, folder) =
        (plane.namespace("games").await, plane.namespace("other").await, Scratch::new());
    tokio::join!(add_fleet(&games, "arena", 0), add_fleet(&other, "secret", 0));
    let rules = |namespace: &str| format!("callers: [{{name: client, namespaces: '{namespace}'}}]");
    let agent =
        Launch::agent(plane).flag("--callers", folder.write("agent.yaml", rules(&games.name))).start().await;
    let policies =
        [Policy::new("east", &[agent.address], &games), Policy::new("west", &[agent.address], &other)];
    let gateway = Launch::gateway_for(&policies).flag("--callers", folder.write("gateway.yaml", rules("*")));
    let gateway = gateway.start().await;

    shows(&gateway, &["/arena", "scaled to zero"]).await;
    assert!(shows(&gateway, &["error: policy default/west", "has no Fleet"]).await.contains("--callers"));
    folder.write("gateway.yaml", "caller: []");
    shows(&gateway, &["warning: gateway: it still goes by its earlier list of callers", "gateway.yaml"])
        .await;
    folder.write("agent.yaml", "callers: [{name: another, namespaces: '*'}]");
    assert!(
        shows(&gateway, &["error: cluster east", "does not list this gateway"]).await.contains("--callers")
    );
}
