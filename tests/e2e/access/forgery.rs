//! What one trusted caller cannot do to another's allocation.

use futures::StreamExt;
use muster_model::attempt::{Attempt, AttemptId, Keyed, Release, Scope};
use muster_model::digest::Digest;
use muster_model::receipt::{ANNOTATION, KeyRecord, Receipt};
use muster_proto::agent::{Interest, release, watch};
use muster_proto::allocation::attempt_header;
use rand::random;
use serde_json::{Value, json};
use tonic::Code;

use crate::access::support::{Ports, caller, dial};
use crate::support::{Authority, ControlPlane, Launch, Protocol, Server, eventually, request};

const KEY: &str = "ticket-1";
/// The usual client's, which is also the gateway's at the agent.
const OWNER: &str = "CN=client,DNS:localhost,IP:127.0.0.1";

async fn receipt_of(ports: &Ports, server: &str) -> Receipt {
    let server = ports.games.api.get(&ports.games.server_path(server)).await;
    Receipt::parse(server["metadata"]["annotations"][ANNOTATION].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn only_a_replica_may_speak_for_another_caller() {
    let (ports, rival) = (Ports::start(14, None).await, Authority::usual().client_named("rival"));
    for (address, request) in ports.entrances() {
        let owned = caller(address, Some(&Authority::usual().client())).with_key(KEY).grpc(&request).await;
        let before = receipt_of(&ports, owned.server()).await;
        let KeyRecord { key: stored, request: digest, .. } = *before.keys().next().unwrap();
        // The rival knows the owner's name and key, and has read the receipt.
        let known = Keyed::new(OWNER, request["namespace"].as_str().unwrap(), KEY.as_bytes(), digest);
        let forwarded_for = Some(Scope::of(OWNER));
        let header = |key| {
            attempt_header(&Attempt { key: Some(key), forwarded_for, ..Attempt::new(AttemptId(random())) })
        };

        for (key, replay_only) in
            [known.key, stored.hash].into_iter().flat_map(|key| [(key, true), (key, false)])
        {
            for (address, request) in ports.entrances() {
                let forged = header(Keyed { key, replay_only, ..known });
                let reply = caller(address, Some(&rival)).with_header(forged).grpc(&request).await;
                // A gateway ignores the header, and an agent looks among the rival's own keys.
                match replay_only && address == ports.agent.address {
                    true => _ = reply.refusal(Code::ResourceExhausted),
                    false => assert_ne!(reply.server(), owned.server()),
                }
            }
        }
        assert_eq!(receipt_of(&ports, owned.server()).await, before);

        let [(agent, direct), _] = ports.entrances();
        let replica =
            caller(agent, Some(&ports.replica)).with_header(header(Keyed { replay_only: true, ..known }));
        assert_eq!(replica.grpc(&direct).await.server(), owned.server());
    }
    // The rival's claim to forward did not keep its calls out of the count.
    assert_eq!(ports.agent.metric("agones_gameserver_allocations_duration_seconds_count").await, Some(18));
}

/// The ways to make an attempt's id of something shorter or longer.
fn guesses(seen: &[u8]) -> [AttemptId; 3] {
    let zeros = [0; 16];
    let fit = |parts: [&[u8]; 2]| AttemptId(parts.concat()[..16].try_into().unwrap());
    [fit([seen, &zeros]), fit([&zeros[seen.len().min(16)..], seen]), fit([seen, &seen.repeat(16)])]
}

#[tokio::test]
async fn nothing_that_others_can_see_releases_an_allocation() {
    let (ports, rival) = (Ports::start(2, None).await, Authority::usual().client_named("rival"));
    let [(agent, _), (gateway, routed)] = ports.entrances();
    let owned = ports.gateway.caller().with_key(KEY).grpc(&routed).await;
    let receipt = receipt_of(&ports, owned.server()).await;
    let connection = dial(agent, Some(&rival)).await.unwrap();
    let report =
        watch(connection.clone(), Interest::Everything).await.unwrap().next().await.unwrap().unwrap();

    let (id, key) = (owned.header("muster-request-id"), receipt.keys().next().unwrap());
    let number = u64::from_str_radix(id, 16).unwrap();
    let holder: Digest = serde_json::from_value(json!(receipt.holders().next())).unwrap();
    let digests = [holder, key.key.hash, key.request, report.scope.0];
    let seen = [id.as_bytes(), &number.to_be_bytes(), &number.to_le_bytes(), owned.server().as_bytes()];
    for guess in seen.into_iter().chain(digests.iter().map(Digest::as_bytes)).flat_map(guesses) {
        assert_eq!(release(connection.clone(), guess).await.unwrap(), Release::NotFound);
    }
    let at_gateway = release(dial(gateway, Some(&rival)).await.unwrap(), AttemptId([1; 16])).await;
    assert_eq!(at_gateway.unwrap(), Release::NotFound);

    // It may give up its own attempts, but one that joined the owner's server does not take that along.
    for (state, want) in [("ALLOCATED", Release::Reclaimed), ("READY", Release::Reclaimed)] {
        let attempt = Attempt::new(AttemptId(random()));
        let mut request = request(&ports.games.name);
        request["gameServerSelectors"] = json!([{ "gameServerState": state }]);
        caller(agent, Some(&rival)).with_header(attempt_header(&attempt)).grpc(&request).await.server();
        let give_up = async || release(connection.clone(), attempt.id).await.unwrap();
        assert_eq!(eventually("the release", give_up, |outcome| outcome.is_final()).await, want);
    }
    assert_eq!(ports.games.allocated().await, [owned.server()]);
}

#[tokio::test]
async fn no_request_writes_a_receipt() {
    let ports = Ports::start(1, None).await;
    let forged =
        json!({ "v": 1, "grants": [{ "holders": [AttemptId([1; 16]).holder()], "sole": true }] }).to_string();
    let names = [ANNOTATION, "Muster.DEV/receipt", " muster.dev/receipt", "muster.dev/superseded"];
    let mut patches = names.map(|name| json!({ "annotations": { name: forged } })).to_vec();
    patches.push(json!({ "labels": { ANNOTATION: "" } }));
    for patch in &patches {
        assert_eq!(
            ports.create(&ports.api_server(), &json!({ "metadata": patch })).await,
            Some(422),
            "{patch}"
        );
        for (address, request) in ports.entrances() {
            let caller = caller(address, Some(&Authority::usual().client()));
            let with = |field: &str| -> Value {
                let mut request = request.clone();
                request[field] = patch.clone();
                request
            };
            for (field, protocol) in
                ["metadata", "metaPatch"].into_iter().flat_map(|it| Protocol::BOTH.map(|by| (it, by)))
            {
                assert!(
                    caller.call(protocol, &with(field)).await.refusal(Code::InvalidArgument).contains(field)
                );
            }
            for field in ["meta_patch", "METADATA"] {
                let escaped = with(field).to_string().replace("muster.dev/", r"\u006duster.dev\/");
                caller.post(escaped).await.unwrap().refusal(Code::InvalidArgument);
            }
        }
    }
    assert!(ports.games.allocated().await.is_empty());

    // Beside `metadata`, the older field is not checked, and not used.
    let both = json!({ "namespace": ports.games.name, "metadata": {}, "metaPatch": patches[0] });
    let reply = ports.agent.caller().grpc(&both).await;
    assert!(!receipt_of(&ports, reply.server()).await.holds(AttemptId([1; 16]).holder()));
}

#[tokio::test]
async fn no_game_writes_or_reads_a_receipt() {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("access").await;
    games
        .add_servers([Server::ready("game").with("metadata.annotations", json!({ ANNOTATION: "real" }))])
        .await;
    let sidecar = Launch::new([
        "sidecar",
        "--gameserver-name=game",
        "--grpc-port=0",
        "--http-port=0",
        "--health-port=0",
    ]);
    let launch = sidecar.flag("--pod-namespace", &games.name).flag("--kubeconfig", plane.kubeconfig());
    let sidecar = launch.spawn();
    let port_in = |line: &str| serde_json::from_str::<Value>(line).ok()?["grpc"].as_u64()?.try_into().ok();
    let port = async || sidecar.stderr().lines().find_map(port_in);
    let mut sdk =
        agones::Sdk::new(eventually("the SDK's port", port, Option::is_some).await, None).await.unwrap();

    for name in [ANNOTATION, "../muster.dev/receipt", "/receipt"] {
        assert!(sdk.set_annotation(name, "forged").await.is_err(), "{name}");
    }
    sdk.set_annotation("receipt", "forged").await.unwrap();
    let server = games
        .server_when("game", |it| it["metadata"]["annotations"]["agones.dev/sdk-receipt"] == "forged")
        .await;
    assert_eq!(server["metadata"]["annotations"][ANNOTATION], "real");
    let seen = sdk.get_gameserver().await.unwrap().object_meta.unwrap().annotations;
    assert!(!seen.contains_key(ANNOTATION), "{seen:?}");
}
