//! The agent's allocator on a real API server.

use std::collections::BTreeSet;

use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Caller, Cluster, ControlPlane, Launch, Reply, Server, eventually, request};

#[tokio::test]
async fn grpc_and_rest_give_the_same_response() {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("games").await;
    let furnish = |server: Server| {
        server
            .with("status.counters.seats", json!({ "count": 1, "capacity": 4 }))
            .with("status.lists.mods", json!({ "values": ["fog"], "capacity": 2 }))
    };
    games.add_servers(Server::many("server", 2).map(furnish)).await;
    let agent = Launch::agent(plane).start().await;

    let request = json!({
        "namespace": games.name,
        "metadata": { "labels": { "mode": "duel" } },
        "counters": { "seats": { "action": "Increment", "amount": 2 } },
        "lists": { "mods": { "addValues": ["rain"] } },
    });
    let (mut rest, mut grpc) = (agent.caller().rest(&request).await, agent.caller().grpc(&request).await);
    assert_eq!([rest.server(), grpc.server()], ["server-0", "server-1"]);
    for reply in [&mut rest, &mut grpc] {
        reply.body["gameServerName"].take();
        assert!(reply.body["metadata"]["annotations"]["agones.dev/last-allocated"].take().is_string());
    }
    assert_eq!(rest.body, grpc.body);
    assert_eq!(grpc.body["counters"], json!({ "seats": { "count": "3", "capacity": "4" } }));
}

#[tokio::test]
async fn the_agent_follows_servers_as_they_come_and_change() {
    let Cluster { games, agent, .. } = &Cluster::start(ControlPlane::shared().await, "east", 0).await;
    let (caller, request) = (agent.caller(), request(&games.name));
    caller.grpc(&request).await.refusal(Code::ResourceExhausted);

    games.add_servers([Server::ready("late")]).await;
    let reply = eventually("a new server", async || caller.grpc(&request).await, Reply::is_allocated).await;
    assert_eq!(reply.server(), "late");

    games.api.patch(&games.server_path("late"), &json!({ "status": { "state": "Ready" } })).await;
    let reply =
        eventually("a reused server", async || caller.grpc(&request).await, Reply::is_allocated).await;
    assert_eq!(reply.server(), "late");
}

#[tokio::test]
async fn two_agents_never_give_one_server_twice() {
    const COUNT: usize = 2000;
    let plane = ControlPlane::start().await;
    let games = plane.namespace("games").await;
    games.add_servers(Server::many("server", COUNT)).await;
    // Under different cluster names neither forwards to the other, so both write.
    let agents = join_all([Launch::agent(&plane).start(), Launch::agent(&plane).start()]).await;
    let callers = [agents[0].caller(), agents[1].caller()];

    let requests: Vec<_> = (0..COUNT)
        .map(|number| json!({ "namespace": games.name, "metadata": { "labels": { "match": number.to_string() } } }))
        .collect();
    let calls = requests.iter().zip(callers.iter().cycle()).map(|(request, caller)| insist(caller, request));
    let replies = join_all(calls).await;

    assert_eq!(replies.iter().map(Reply::server).collect::<BTreeSet<_>>().len(), COUNT);
    let stored = games.servers().await;
    for (reply, request) in replies.iter().zip(&requests) {
        let server = &stored[reply.server()];
        assert_eq!(server["status"]["state"], "Allocated");
        assert_eq!(server["metadata"]["labels"], request["metadata"]["labels"], "{}", reply.server());
    }
    for (agent, caller) in agents.iter().zip(&callers) {
        assert_eq!(agent.metric("muster_agent_writes_total{result=ok}").await, Some(COUNT / 2));
        insist(caller, &request(&games.name)).await.refusal(Code::ResourceExhausted);
    }
}

/// Asks again after ABORTED or "overloaded", which both say that nothing was taken.
async fn insist(caller: &Caller, request: &Value) -> Reply {
    eventually(
        "an end to contention",
        async || caller.grpc(request).await,
        |reply| reply.code != Code::Aborted && !reply.headers.contains_key("retry-after"),
    )
    .await
}

#[tokio::test]
async fn concurrent_joins_fill_shared_servers_exactly() {
    const SERVERS: usize = 4;
    const SEATS: usize = 100;
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("games").await;
    let shared = |server: Server| {
        server
            .with("status.counters.seats", json!({ "count": 0, "capacity": SEATS }))
            .with("status.lists.players", json!({ "capacity": SEATS }))
    };
    games.add_servers(Server::many("server", SERVERS).map(shared)).await;
    let agent = Launch::agent(plane).start().await;
    let caller = agent.caller();

    let join = async |player: usize| {
        let selector =
            |state| json!({ "gameServerState": state, "counters": { "seats": { "minAvailable": 1 } } });
        let request = json!({
            "namespace": games.name,
            "gameServerSelectors": [selector("ALLOCATED"), selector("READY")],
            "counters": { "seats": { "action": "Increment", "amount": 1 } },
            "lists": { "players": { "addValues": [player.to_string()] } },
        });
        caller.grpc(&request).await
    };
    let replies = join_all((0..SERVERS * SEATS).map(&join)).await;

    let stored = games.servers().await;
    let mut seats_given = BTreeSet::new();
    for (player, reply) in replies.iter().enumerate() {
        let status = &stored[reply.server()]["status"];
        let seat: usize = reply.body["counters"]["seats"]["count"].as_str().unwrap().parse().unwrap();
        assert!(
            seats_given.insert((reply.server(), seat)),
            "two players got seat {seat} of {}",
            reply.server()
        );
        assert_eq!(status["counters"]["seats"]["count"], SEATS);
        // Each reply shows the server just after that player's own join.
        let so_far = &status["lists"]["players"]["values"].as_array().unwrap()[..seat];
        assert_eq!(reply.body["lists"]["players"]["values"], json!(so_far));
        assert_eq!(so_far[seat - 1], player.to_string());
    }
    join(SERVERS * SEATS).await.refusal(Code::ResourceExhausted);
}

#[tokio::test]
async fn unknown_fields_survive_and_malformed_servers_are_passed_over() {
    let plane = ControlPlane::start().await;
    let games = plane.namespace("games").await;
    let malformed = |name| Server::ready(name).with("status.counters", "many").with("status.ports", 7);

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gameservers.agones.dev";
    let schema =
        json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    let version = json!({ "name": "v1", "served": true, "storage": true, "schema": schema });
    games.api.patch(crd, &json!({ "spec": { "versions": [version] } })).await;
    let store = async || {
        games.api.call(Method::POST, &games.server_path(""), &malformed("a-listed").0).await.unwrap()
    };
    eventually("the loose schema", store, |answer| answer.status == 201).await;

    let future = Server::ready("future")
        .with("metadata.finalizers", json!(["example.com/hold"]))
        .with("spec.novelty", json!({ "depth": [1, 2] }))
        .with("status.novelty", true)
        .with("status.counters.seats", json!({ "count": 1, "capacity": 4, "novelty": "kept" }))
        .with("status.lists.mods", json!({ "values": [], "capacity": 4, "novelty": "kept" }));
    let mut want = games.api.create(&games.server_path(""), &future.0).await;
    let agent = Launch::agent(&plane).start().await;
    let caller = agent.caller();

    let join = json!({
        "namespace": games.name,
        "counters": { "seats": { "action": "Increment", "amount": 1 } },
        "lists": { "mods": { "addValues": ["fog"] } },
    });
    assert_eq!(caller.rest(&join).await.server(), "future");
    want["status"]["state"] = "Allocated".into();
    want["status"]["counters"]["seats"]["count"] = 2.into();
    want["status"]["lists"]["mods"]["values"] = json!(["fog"]);
    let got = games.api.get(&games.server_path("future")).await;
    for part in ["/spec", "/status", "/metadata/finalizers"] {
        assert_eq!(got.pointer(part), want.pointer(part), "{part}");
    }

    games.add_servers([malformed("b-watched")]).await;
    games.add_servers([Server::ready("later")]).await;
    let request = request(&games.name);
    let reply =
        eventually("the later server", async || caller.rest(&request).await, Reply::is_allocated).await;
    assert_eq!(reply.server(), "later");
    caller.rest(&request).await.refusal(Code::ResourceExhausted);
    agent.logged("b-watched").await;
}
