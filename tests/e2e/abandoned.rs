//! Servers whose allocation reaches no caller are taken back, and no others.

use futures::future::join_all;
use serde_json::json;

use crate::support::{
    Authority, Cluster, ControlPlane, Launch, Link, Muster, Network, Policy, Protocol, Reply, Scratch,
    Transport, client_secret, dialled_and_linked, multi_cluster, request,
};

dialled_and_linked!(
    lost_replies_fail_no_caller_and_leak_no_server,
    another_gateway_delivers_the_releases_of_one_that_was_killed,
    a_release_follows_its_cluster_to_another_endpoint,
);

/// Tests share API servers, so the gateway of any other test with a cluster of the same name would deliver its releases.
fn unshared(policy: Policy, cluster: &Cluster) -> Policy {
    policy.with("spec.connectionInfo.clusterName", cluster.games.name.as_str())
}

/// Makes calls that `east` serves, and cuts the network before its answers get through.
async fn lose_replies(calls: usize, gateway: &Muster, east: &Cluster, network: &mut Network) -> Vec<Reply> {
    const SERVED: &str = "muster_agent_requests_total{outcome=allocated}";
    let (caller, request) = (gateway.caller(), multi_cluster("default"));
    let before = east.agent.metric(SERVED).await.unwrap();
    network.set(Link::HoldReplies).await;
    let protocols = Protocol::BOTH.into_iter().rev().cycle().take(calls);
    let (replies, ()) =
        tokio::join!(join_all(protocols.map(|protocol| caller.call(protocol, &request))), async {
            east.agent.reports(SERVED, before + calls).await;
            network.set(Link::Refuse).await;
        });
    replies
}

async fn lost_replies_fail_no_caller_and_leak_no_server(transport: Transport) {
    let (east, west, mut network, first) = Cluster::pair_across(transport, 7, 6).await;
    let gateway =
        network.gateway(Launch::gateway_for(&[unshared(first, &east), west.fallback()])).start().await;
    assert_eq!(gateway.caller().grpc(&multi_cluster("default")).await.server(), "east-0");

    let replies = lose_replies(5, &gateway, &east, &mut network).await;
    let mut given: Vec<_> = replies.iter().map(Reply::server).collect();
    given.sort_unstable();
    assert_eq!(east.games.allocated().await.len(), 6);
    assert_eq!(gateway.metric("muster_gateway_releases_pending").await, Some(5));

    network.set(Link::Forward).await;
    gateway.reports("muster_gateway_releases_total{outcome=reclaimed}", 5).await;
    gateway.reports("muster_gateway_releases_pending", 0).await;
    assert_eq!(east.games.in_state("Shutdown").await, ["east-1", "east-2", "east-3", "east-4", "east-5"]);
    assert_eq!(east.games.allocated().await, ["east-0"]);
    assert_eq!(west.games.allocated().await, given);
}

#[tokio::test]
async fn a_stopping_gateway_sends_its_pending_releases() {
    // A gateway that is stopping does not wait for a link that is down.
    let (east, west, mut network, first) = Cluster::pair_across(Transport::Dialled, 2, 2).await;
    let mut gateway = Launch::gateway_for(&[unshared(first, &east), west.fallback()]).start().await;
    lose_replies(2, &gateway, &east, &mut network).await;
    gateway.reports(&format!("muster_gateway_cluster_up{{cluster={}}}", east.games.name), 0).await;
    assert_eq!(east.games.allocated().await.len(), 2, "{:?}", east.games.servers().await);

    // Frozen, it cannot learn that the network has healed before it is told to stop.
    gateway.signal("STOP");
    network.set(Link::Forward).await;
    gateway.signal("TERM");
    gateway.signal("CONT");
    assert!(gateway.exited().await.success());
    east.games.sees_shut_down(&["east-0", "east-1"]).await;
    assert_eq!(west.games.allocated().await.len(), 2);
}

#[tokio::test]
async fn a_write_that_lands_after_its_caller_hung_up_is_reclaimed() {
    const IN_FLIGHT: &str = "muster_agent_requests_in_flight";
    let mut plane = ControlPlane::start().await;
    let east = Cluster::start(&plane, "east", 5).await;
    let gateway = Launch::gateway_for(&[east.policy()]).start().await;
    let entrances = [(&gateway, multi_cluster("default")), (&east.agent, request(&east.games.name))];

    plane.pause();
    for (server, request) in &entrances {
        for protocol in Protocol::BOTH {
            let caller = server.caller();
            tokio::select! {
                reply = caller.call(protocol, request) => panic!("a paused API server gave {reply:#?}"),
                () = east.agent.reports(IN_FLIGHT, 1) => {}
            }
            east.agent.reports(IN_FLIGHT, 0).await;
        }
    }
    assert_eq!(east.agent.metric("muster_agent_requests_total{outcome=cancelled}").await, Some(4));

    plane.resume();
    east.games.sees_shut_down(&["east-0", "east-1", "east-2", "east-3"]).await;
    east.agent.reports("muster_agent_abandoned_total{outcome=reclaimed}", 4).await;
    gateway.reports("muster_gateway_releases_total{outcome=reclaimed}", 2).await;
    assert_eq!(gateway.caller().grpc(&multi_cluster("default")).await.server(), "east-4");
}

async fn another_gateway_delivers_the_releases_of_one_that_was_killed(transport: Transport) {
    let (east, west, mut network, first) = Cluster::pair_across(transport, 3, 3).await;
    let policies = [unshared(first, &east), west.fallback()];
    let launch = |network: &Network| network.gateway(Launch::gateway_for(&policies));
    let mut gateway = launch(&network).start().await;
    lose_replies(2, &gateway, &east, &mut network).await;
    gateway.signal("KILL");
    gateway.exited().await;

    network.set(Link::Forward).await;
    let successor = launch(&network).start().await;
    east.games.sees_shut_down(&["east-0", "east-1"]).await;
    assert_eq!(successor.metric("muster_gateway_releases_adopted_total").await, Some(2));
    assert_eq!(west.games.allocated().await.len(), 2);
}

async fn a_release_follows_its_cluster_to_another_endpoint(transport: Transport) {
    let (east, west, mut network, first) = Cluster::pair_across(transport, 3, 3).await;
    let folder = Scratch::new();
    let write = |first: Policy| {
        let items =
            [unshared(first, &east).0, west.fallback().0, client_secret(&Authority::usual().client())];
        folder.write("policies.json", json!({ "kind": "List", "items": items }).to_string())
    };
    let gateway = network.gateway(Launch::gateway_with_files(&write(first))).start().await;
    lose_replies(2, &gateway, &east, &mut network).await;
    write(east.policy());
    gateway.reports("muster_gateway_releases_total{outcome=reclaimed}", 2).await;
    assert_eq!(east.games.in_state("Shutdown").await, ["east-0", "east-1"]);
}
