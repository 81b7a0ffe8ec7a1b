//! Calls that wait for a server.

use std::time::Duration;

use tokio::task::JoinHandle;
use tonic::Code;

use crate::support::{
    Caller, Cluster, ControlPlane, Launch, Muster, Policy, Protocol, Reply, Server, eventually,
    multi_cluster, request,
};

const WAITERS: &str = "muster_gateway_waiters";

fn patient(server: &Muster, wait: &str) -> Caller {
    let header = ("muster-wait".parse().unwrap(), wait.parse().unwrap());
    server.caller().with_deadline(Duration::from_secs(120)).with_header(header)
}

/// Returns once it is the gateway's `nth` waiter.
async fn join_queue(gateway: &Muster, caller: Caller, nth: usize) -> JoinHandle<Reply> {
    let call =
        tokio::spawn(async move { caller.call(Protocol::BOTH[nth % 2], &multi_cluster("default")).await });
    gateway.reports(WAITERS, nth).await;
    call
}

async fn empty_cluster() -> Cluster {
    Cluster::start(ControlPlane::shared().await, "east", 0).await
}

#[tokio::test]
async fn waiters_are_served_in_turn_a_retry_keeps_its_place_and_one_who_leaves_takes_nothing() {
    let east = empty_cluster().await;
    let gateway = Launch::gateway_for(&[east.policy()]).start().await;
    let keyed = || patient(&gateway, "2m").with_key("match-1");

    let gone = join_queue(&gateway, patient(&gateway, "2m"), 1).await;
    let first_try = join_queue(&gateway, keyed(), 2).await;
    let later = join_queue(&gateway, patient(&gateway, "2m"), 3).await;
    [gone, first_try].iter().for_each(JoinHandle::abort);
    gateway.reports(WAITERS, 1).await;
    let retry = join_queue(&gateway, keyed(), 2).await;
    assert_eq!(gateway.attempts("").await, 1, "an agent is not polled");
    assert_eq!(gateway.metric("muster_gateway_requests_in_flight").await, Some(0));

    east.games.add_servers([Server::ready("one")]).await;
    assert_eq!(retry.await.unwrap().server(), "one");
    assert_eq!(keyed().grpc(&multi_cluster("default")).await.server(), "one", "a replay does not queue");
    east.games.add_servers([Server::ready("two"), Server::ready("zero")]).await;
    assert!(later.await.unwrap().is_allocated());
    assert_eq!(east.games.allocated().await.len(), 2);
    for outcome in ["allocated", "left"] {
        gateway.reports(&format!("muster_gateway_wait_duration_seconds_count{{outcome={outcome}}}"), 2).await;
    }
}

#[tokio::test]
async fn a_wait_ends_as_full_or_with_its_gateway_and_a_bad_one_is_refused() {
    let east = empty_cluster().await;
    let mut gateway = Launch::gateway_for(&[east.policy()]).flag("--default-wait", "2m").start().await;
    let request = multi_cluster("default");
    for caller in [patient(&gateway, "0s"), patient(&gateway, "200ms")] {
        caller.rest(&request).await.refusal(Code::ResourceExhausted);
    }
    gateway
        .caller()
        .with_deadline(Duration::from_secs(6))
        .grpc(&request)
        .await
        .refusal(Code::ResourceExhausted);
    assert_eq!(gateway.metric("muster_gateway_wait_duration_seconds_count{outcome=expired}").await, Some(2));
    for wait in ["20", "6m"] {
        assert!(
            patient(&gateway, wait)
                .grpc(&request)
                .await
                .refusal(Code::InvalidArgument)
                .contains("muster-wait")
        );
    }

    let waiter = join_queue(&gateway, gateway.caller().with_deadline(Duration::from_secs(120)), 1).await;
    gateway.terminate().await;
    assert!(waiter.await.unwrap().refusal(Code::Unavailable).contains("stopping"));
}

#[tokio::test]
async fn a_waiter_follows_the_end_of_a_drain() {
    let (plane, hub) = (ControlPlane::shared().await, ControlPlane::shared().await.namespace("hub").await);
    let east = Cluster::start(plane, "east", 1).await;
    hub.add_policy(
        east.policy().with("metadata.annotations", serde_json::json!({ "muster.dev/drain": "why" })),
    )
    .await;
    let gateway = Launch::gateway(plane).flag("--watch-namespace", &hub.name).start().await;

    let (caller, request) = (patient(&gateway, "2m"), multi_cluster(&hub.name));
    let (reply, ()) = tokio::join!(caller.grpc(&request), async {
        gateway.reports(WAITERS, 1).await;
        let undrain = serde_json::json!({ "metadata": { "annotations": { "muster.dev/drain": null } } });
        hub.api.patch(&hub.policy_path("east"), &undrain).await;
    });
    assert_eq!(reply.server(), "east-0");
}

#[tokio::test]
async fn a_plain_allocator_is_polled_for_waiters() {
    let east = empty_cluster().await;
    let plain = Launch::gateway_for(&[east.policy()]).start().await;
    let gateway = Launch::gateway_for(&[Policy::to("plain", &[plain.address], "default")]).start().await;
    let first = join_queue(&gateway, patient(&gateway, "2m"), 1).await;
    let second = join_queue(&gateway, patient(&gateway, "2m"), 2).await;
    eventually("some polls", async || gateway.attempts("outcome=full").await, |polls| *polls >= 3).await;

    for (waiter, name) in [(first, "one"), (second, "two")] {
        east.games.add_servers([Server::ready(name)]).await;
        assert_eq!(waiter.await.unwrap().server(), name);
    }
}

#[tokio::test]
async fn an_agent_passes_a_wait_on_with_a_call_that_it_relays_and_otherwise_says_that_it_skips_it() {
    let (plane, east) = (ControlPlane::shared().await, empty_cluster().await);
    let gateway = Launch::gateway_for(&[east.policy()]).without_tls().argument("--insecure").start().await;
    let relay = Launch::agent(plane).flag("--gateway", format!("http://{}", gateway.address)).start().await;

    let direct = patient(&relay, "2m").grpc(&request(&east.games.name)).await;
    direct.refusal(Code::ResourceExhausted);
    let waiter = join_queue(&gateway, patient(&relay, "2m"), 1).await;
    east.games.add_servers([Server::ready("one")]).await;
    assert_eq!(waiter.await.unwrap().server(), "one");

    east.games.add_servers([Server::ready("two")]).await;
    let direct = patient(&relay, "2m");
    let reply =
        eventually("a server", async || direct.grpc(&request(&east.games.name)).await, Reply::is_allocated)
            .await;
    assert!(reply.header("muster-warning").contains("skipped header muster-wait"));
}

#[tokio::test]
async fn a_waiter_whose_write_is_refused_holds_up_nobody() {
    let east = empty_cluster().await;
    let gateway = Launch::gateway_for(&[east.policy()]).start().await;
    let (caller, mut oversized) = (patient(&gateway, "2m"), multi_cluster("default"));
    oversized["metadata"] = serde_json::json!({ "annotations": { "more": "x".repeat(200 << 10) } });

    let (refused, served) = tokio::join!(caller.grpc(&oversized), async {
        gateway.reports(WAITERS, 1).await;
        let behind = join_queue(&gateway, patient(&gateway, "2m"), 2).await;
        let annotations = serde_json::json!({ "own": "x".repeat(100 << 10) });
        east.games.add_servers([Server::ready("one").with("metadata.annotations", annotations)]).await;
        behind.await.unwrap()
    });
    assert_eq!((refused.header("muster-reason"), served.server()), ("write_refused", "one"));
}
