//! `idempotency-key`, at an agent and at a gateway.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use muster_model::admin_api::search_digest;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{
    Authority, Caller, Cluster, ControlPlane, Launch, Muster, Namespace, Network, Protocol, Server,
    Transport, dialled_and_linked, eventually, http_get, multi_cluster, request,
};

const KEY: &str = "ticket-7f3a9c1e";

dialled_and_linked!(
    a_retry_gets_the_same_answer_and_takes_no_second_seat,
    a_key_belongs_to_one_request_of_one_client,
    one_attempt_at_any_gateway_finds_a_key_in_a_cluster_that_ran_out_or_restarted,
);

/// Servers with empty seats, and both ways in to them.
struct Arena {
    games: Namespace,
    agent: Muster,
    gateway: Muster,
    _network: Network,
}

impl Arena {
    async fn start(transport: Transport, servers: usize) -> Self {
        let plane = ControlPlane::shared().await;
        let games = with_seats(plane, servers).await;
        let network = Network::start(transport).await;
        let agent = network.start_agent(Launch::agent(plane).flag("--log-level", "trace")).await;
        let gateway = network.gateway(Launch::gateway_for(&[network.policy("east", &games)]));
        Self { games, agent, gateway: gateway.flag("--log-level", "trace").start().await, _network: network }
    }

    /// Each server and protocol, with a request that takes a seat there and a key of its own.
    fn entrances(&self) -> Vec<(&Muster, Protocol, Value, String)> {
        let servers = [(&self.agent, request(&self.games.name)), (&self.gateway, multi_cluster("default"))];
        let pairs = servers.iter().flat_map(|server| Protocol::BOTH.map(|protocol| (server, protocol)));
        (pairs.enumerate())
            .map(|(number, ((server, request), protocol))| {
                (*server, protocol, taking_a_seat(request.clone()), format!("{KEY}-{number}"))
            })
            .collect()
    }
}

async fn with_seats(plane: &ControlPlane, servers: usize) -> Namespace {
    let games = plane.namespace("east").await;
    let furnish = |server: Server| server.with("status.counters.seats", json!({ "count": 0, "capacity": 9 }));
    games.add_servers(Server::many("east", servers).map(furnish)).await;
    games
}

fn taking_a_seat(mut request: Value) -> Value {
    request["counters"] = json!({ "seats": { "action": "Increment", "amount": 1 } });
    request
}

/// Of each server, in order.
async fn seats_taken(games: &Namespace) -> Vec<Value> {
    games
        .servers()
        .await
        .values()
        .map(|server| server["status"]["counters"]["seats"]["count"].clone())
        .collect()
}

async fn a_retry_gets_the_same_answer_and_takes_no_second_seat(transport: Transport) {
    let arena = Arena::start(transport, 5).await;
    for (server, protocol, request, key) in arena.entrances() {
        let caller = server.caller().with_key(&key);
        let first = caller.call(protocol, &request).await;
        for retry_protocol in Protocol::BOTH {
            let retry = caller.call(retry_protocol, &request).await;
            assert_eq!((retry.server(), &retry.body), (first.server(), &first.body));
        }
    }
    assert_eq!(seats_taken(&arena.games).await, [1, 1, 1, 1, 0]);
    assert_eq!(arena.agent.metric("muster_agent_key_replays_total").await, Some(8));
    assert_eq!(arena.gateway.attempts("").await, 6);
}

async fn a_key_belongs_to_one_request_of_one_client(transport: Transport) {
    let (arena, usual) = (Arena::start(transport, 9).await, Authority::usual());
    for (server, protocol, mut request, key) in arena.entrances() {
        let caller = server.caller().with_key(&key);
        let first = caller.call(protocol, &request).await;

        let rival = Caller::tls(server.address, usual, Some(&usual.client_named("rival"))).with_key(&key);
        assert_ne!(rival.call(protocol, &request).await.server(), first.server());
        let renewed = server.caller().with_key(&key);
        assert_eq!(renewed.call(protocol, &request).await.server(), first.server());

        request["counters"]["seats"]["amount"] = 2.into();
        let reply = caller.call(protocol, &request).await;
        assert!(reply.refusal(Code::InvalidArgument).contains("idempotency-key"), "{reply:#?}");
    }
    assert_eq!(seats_taken(&arena.games).await, [1, 1, 1, 1, 1, 1, 1, 1, 0]);
}

#[tokio::test]
async fn a_key_is_in_no_reply_log_metric_page_or_stored_object() {
    let arena = Arena::start(Transport::Dialled, 4).await;
    let mut traces = Vec::new();
    for (server, protocol, mut request, key) in arena.entrances() {
        let caller = server.caller().with_key(&key);
        for (amount, code) in [(1, Code::Ok), (1, Code::Ok), (2, Code::InvalidArgument)] {
            request["counters"]["seats"]["amount"] = amount.into();
            let reply = caller.call(protocol, &request).await;
            assert_eq!(reply.code, code, "{reply:#?}");
            traces.push(format!("{reply:?}"));
        }
    }
    let Arena { games, agent, gateway, .. } = &arena;
    let events = async || games.api.get(&format!("/api/v1/namespaces/{}/events", games.name)).await;
    traces.push(eventually("Events", events, |events| events["items"][0].is_object()).await.to_string());
    traces.push(json!(games.servers().await).to_string());
    for server in [agent, gateway] {
        traces.extend([server.log(), server.stdout(), server.metrics_page().await]);
    }
    let digest = search_digest(format!("{KEY}-2").as_bytes());
    for path in ["/", "/v1/status", "/v1/decisions", &format!("/v1/decisions?digest={digest}")] {
        let page =
            String::from_utf8(http_get(gateway.admin, path).await.unwrap().into_body().into()).unwrap();
        assert!(page.contains("east") && !page.contains(&digest), "{page}");
        traces.push(page);
    }
    for trace in traces {
        assert!(!trace.contains(KEY) && !trace.contains(&BASE64_STANDARD_NO_PAD.encode(KEY)), "{trace}");
    }
}

async fn one_attempt_at_any_gateway_finds_a_key_in_a_cluster_that_ran_out_or_restarted(transport: Transport) {
    const EAST_IS_UP: &str = "muster_gateway_cluster_up{cluster=east}";
    let plane = ControlPlane::shared().await;
    let (games, west) = (with_seats(plane, 2).await, Cluster::start(plane, "west", 2).await);
    let network = Network::start(transport).await;
    let start_agent = async || network.start_agent(Launch::agent(plane)).await;
    let agent = start_agent().await;
    let policies = [network.policy("east", &games), west.fallback()];
    let start_gateway = async || network.gateway(Launch::gateway_for(&policies)).start().await;
    let (first, second) = tokio::join!(start_gateway(), start_gateway());

    let (direct, routed) = (taking_a_seat(request(&games.name)), taking_a_seat(multi_cluster("default")));
    let retry_at = async |gateway: &Muster| {
        for protocol in Protocol::BOTH {
            let before = gateway.attempts("").await;
            assert_eq!(gateway.caller().with_key("routed").call(protocol, &routed).await.server(), "east-1");
            assert_eq!(gateway.attempts("").await, before + 1);
        }
    };
    assert_eq!(agent.caller().with_key("direct").grpc(&direct).await.server(), "east-0");
    assert_eq!(first.caller().with_key("routed").grpc(&routed).await.server(), "east-1");
    retry_at(&second).await;
    assert_eq!(second.caller().with_key("new").grpc(&routed).await.server(), "west-0");
    retry_at(&first).await;

    drop(agent);
    first.reports(EAST_IS_UP, 0).await;
    let agent = start_agent().await;
    first.reports(EAST_IS_UP, 1).await;
    retry_at(&first).await;
    retry_at(&start_gateway().await).await;
    for protocol in Protocol::BOTH {
        assert_eq!(agent.caller().with_key("direct").call(protocol, &direct).await.server(), "east-0");
    }
    assert_eq!(seats_taken(&games).await, [1, 1]);
    assert_eq!(west.games.allocated().await, ["west-0"]);
}
