//! Matches placed by their players' latency.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{
    Caller, Cluster, ControlPlane, Launch, Muster, Policy, Protocol, Server, http_get, multi_cluster, request,
};

fn caller(server: &Muster, headers: &[(&str, &str)]) -> Caller {
    let add = |caller: Caller, (name, value): &(&str, &str)| {
        caller.with_header((format!("muster-{name}").parse().unwrap(), value.parse().unwrap()))
    };
    headers.iter().fold(server.caller(), add)
}

async fn explain(gateway: &Muster, flags: &[&str]) -> String {
    let command = Launch::new(["explain"].into_iter().chain(flags.iter().copied()));
    command.flag("--admin", gateway.admin.to_string()).run().await.success()
}

#[tokio::test]
async fn the_worst_player_decides_and_explain_says_so() {
    let (east, west) = Cluster::pair(4, 4).await;
    let gateway = Launch::gateway_for(&[east.policy(), west.fallback()]).flag("--latency-tolerance", "5ms");
    let (gateway, request) = (gateway.start().await, multi_cluster("default"));
    let crowd = "east=10,west=70;".repeat(99) + "east=150,west=80";
    let cases = [
        ("east=35, west=30", "east", "its worst player's 30 ms counts as equally near"),
        ("east=36, west=30", "west", "it comes after west, at 30 ms; its worst player has 36 ms"),
        (&crowd, "west", "its worst player has 150 ms"),
        ("west=300", "west", "not every player has measured its region"),
    ];
    for ((latency, cluster, why), protocol) in cases.into_iter().zip(Protocol::BOTH.into_iter().cycle()) {
        let reply = caller(&gateway, &[("latency", latency)]).call(protocol, &request).await;
        assert_eq!((reply.cluster(), reply.header("muster-warning")), (cluster, ""), "{latency}");
        let text = explain(&gateway, &[]).await;
        assert!(text.contains(why), "{text}");
    }
    let text = explain(&gateway, &["--latency", "east=90,west=20", "--max-latency", "50ms"]).await;
    assert!(text.contains("It would go to west") && text.contains("90 ms, above the cap of 50 ms"), "{text}");

    let misspelt = caller(&gateway, &[("latency", "eu=20")]).grpc(&request).await;
    assert!(
        misspelt.is_allocated() && misspelt.header("muster-warning").contains("muster-latency had no effect")
    );
    let too_far = caller(&gateway, &[("latency", "east=90"), ("max-latency", "50ms")]).grpc(&request).await;
    assert!(too_far.refusal(Code::ResourceExhausted).contains("within the 50 ms"));
    let unreadable = caller(&gateway, &[("latency", "east=fast")]).rest(&request).await;
    assert!(unreadable.refusal(Code::InvalidArgument).contains("muster-latency"));

    let keyed =
        |latency| caller(&gateway, &[("latency", latency), ("max-latency", "50ms")]).with_key("match");
    let first = keyed("east=20,west=90").grpc(&request).await;
    assert_eq!(keyed("east=90,west=20").grpc(&request).await.server(), first.server());
}

#[tokio::test]
async fn a_cap_widens_while_a_relayed_call_waits() {
    let (east, west) = Cluster::pair(0, 1).await;
    let gateway = Launch::gateway_for(&[east.policy(), west.policy()]).without_tls().argument("--insecure");
    let gateway = gateway.start().await;
    let relay =
        Launch::agent(ControlPlane::shared().await).flag("--gateway", format!("http://{}", gateway.address));
    let (relay, request) = (relay.start().await, request("default"));
    let party = |cap| caller(&relay, &[("latency", "east=20,west=90"), ("max-latency", cap), ("wait", "2m")]);

    let strict = party("50ms for 5m, 100ms");
    let (near, ()) = tokio::join!(strict.grpc(&request), async {
        gateway.reports("muster_gateway_waiters", 1).await;
        assert_eq!(party("30ms for 100ms, 50ms for 100ms, 100ms").grpc(&request).await.cluster(), "west");
        east.games.add_servers([Server::ready("near")]).await;
    });
    assert_eq!(near.server(), "near");
    let alone = caller(&east.agent, &[("latency", "east=20"), ("max-latency", "50ms")]).grpc(&request).await;
    assert!(alone.refusal(Code::InvalidArgument).contains("muster-max-latency"));
}

#[tokio::test]
async fn parties_with_other_latencies_share_one_queue() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 0).await;
    let (gateway, request) = (Launch::gateway_for(&[east.policy()]).start().await, multi_cluster("default"));
    let [first, second] =
        ["east=40", "east=10"].map(|it| caller(&gateway, &[("latency", it), ("wait", "2m")]));
    let behind = async {
        gateway.reports("muster_gateway_waiters", 1).await;
        second.grpc(&request).await
    };
    let served = async {
        let (reply, ()) = tokio::join!(first.grpc(&request), async {
            gateway.reports("muster_gateway_waiters", 2).await;
            assert_eq!(gateway.attempts("").await, 1);
            east.games.add_servers([Server::ready("one")]).await;
        });
        reply
    };
    tokio::select! {
        reply = behind => panic!("the later party was answered first: {reply:?}"),
        reply = served => assert_eq!(reply.server(), "one"),
    }
}

#[tokio::test]
async fn regions_are_listed_with_the_addresses_of_their_policies() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 0).await;
    let annotated =
        |policy: Policy, key: &str, value| policy.with("metadata.annotations", json!({ key: value }));
    let policies = [
        annotated(east.policy(), "muster.dev/ping", "udp://192.0.2.1:50000, http://192.0.2.2"),
        annotated(
            Policy::to("dark", &[muster_rig::ReservedPort::new().address], "games"),
            "muster.dev/ping",
            "no-scheme:7",
        ),
    ];
    let gateway = Launch::gateway_for(&policies).without_tls().argument("--insecure").start().await;
    let get = async |path| {
        let reply = http_get(gateway.address, path).await.unwrap();
        (reply.status().as_u16(), serde_json::from_slice::<Value>(reply.body()).unwrap())
    };
    let want = json!({ "regions": [
        { "name": "dark", "available": false, "udp": [], "http": [] },
        { "name": "east", "available": true, "udp": ["192.0.2.1:50000"], "http": ["http://192.0.2.2/"] },
    ] });
    assert_eq!(get("/regions").await, (200, want));
    let status = Launch::new(["status"]).flag("--admin", gateway.admin.to_string()).run().await.success();
    assert!(status.contains("muster.dev/ping"), "{status}");
    assert_eq!(get("/regions?namespace=other").await.0, 404);
    assert!(
        get("/regions?namespace=other").await.1["message"].as_str().unwrap().contains("\"other\" has no")
    );
}
