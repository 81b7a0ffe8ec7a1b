//! More calls than a region can write.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use tonic::Code;

use crate::support::{
    ApiProxy, Cluster, ControlPlane, Launch, Muster, Protocol, Reply, Server, Treatment, multi_cluster,
};

/// Its API server takes ten writes to GameServers a second.
async fn slow_cluster() -> (Cluster, ApiProxy) {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("east").await;
    games.add_servers(Server::many("east", 300)).await;
    let proxy = ApiProxy::start(&plane.kubeconfig()).await;
    proxy.set_rule(|request| match request.method == Method::PATCH && request.is_for("gameservers") {
        true => Treatment::Pace(10),
        false => Treatment::Pass,
    });
    let agent = Launch::agent(plane).flag("--kubeconfig", proxy.kubeconfig());
    let agent = agent.flag("--watch-namespace", &games.name).start().await;
    (Cluster { name: "east", games, agent }, proxy)
}

/// Each caller calls again and again, until one has had the awaited reply.
async fn crowd(gateway: &Muster, callers: usize, is_awaited: impl Fn(&Reply) -> bool) -> Vec<Reply> {
    let (caller, is_over) = (gateway.caller().with_deadline(Duration::from_secs(12)), Cell::new(false));
    let call = async |n: usize| {
        let mut replies = Vec::new();
        while !is_over.get() {
            let reply = caller.call(Protocol::BOTH[n % 2], &multi_cluster("default")).await;
            assert!(reply.is_allocated() || reply.header("muster-reason") == "overloaded", "{reply:#?}");
            is_over.set(is_over.get() || is_awaited(&reply));
            replies.push(reply);
        }
        replies
    };
    join_all((0..callers).map(call)).await.into_iter().flatten().collect()
}

#[tokio::test]
async fn a_gateway_learns_to_refuse_what_its_cluster_cannot_write_and_no_server_is_lost() {
    let (east, _proxy) = slow_cluster().await;
    let gateway = Launch::gateway_for(&[east.policy()]).start().await;

    let is_unread = |reply: &Reply| reply.header("muster-request-id").is_empty();
    let (replies, ()) =
        tokio::join!(crowd(&gateway, 80, is_unread), gateway.reports("muster_gateway_cluster_busy", 1));
    let (served, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|it| it.is_allocated());
    for reply in &refused {
        reply.refusal(Code::Unavailable);
        assert_eq!(reply.header("retry-after"), "1");
    }
    assert_eq!(gateway.metric("muster_gateway_shed_total").await, Some(refused.len()));
    assert_eq!(gateway.metric("muster_gateway_cluster_up").await, Some(1));
    assert_eq!(east.games.in_state("Ready").await.len(), 300 - served.len());
    gateway.reports("muster_gateway_cluster_busy", 0).await;
}

#[tokio::test]
async fn a_slow_cluster_spills_to_the_next_and_no_call_fails() {
    let ((east, _proxy), west) = tokio::join!(slow_cluster(), async {
        Cluster::start(ControlPlane::second().await, "west", 40).await
    });
    let gateway = Launch::gateway_for(&[east.policy(), west.fallback()]).start().await;

    let replies = crowd(&gateway, 20, |reply| reply.cluster() == "west").await;
    assert!(replies.iter().all(Reply::is_allocated));
    let from_east = replies.iter().filter(|it| it.cluster() == "east").count();
    assert_eq!(east.games.in_state("Ready").await.len(), 300 - from_east);
    assert!(from_east >= 8 && gateway.metric("muster_gateway_failovers_total{reason=busy}").await > Some(0));
}
