use State::*;
use muster_model::resources::{GameServerStatus, NodeAddress, ResizeStatus, Size};
use serde_json::Value;

use super::*;
use crate::runtime::{Exit, Game, Sizing};

fn server(state: State) -> GameServer {
    let ports = json!([{ "name": "a", "hostPort": 7001 }, { "name": "b", "portPolicy": "None", "containerPort": 9, "hostPort": 1 }]);
    let spec = json!({ "template": {}, "ports": ports });
    serde_json::from_value(json!({ "metadata": {}, "spec": spec, "status": { "state": state } })).unwrap()
}

fn node(addresses: &[(&str, &str)]) -> Node {
    let address =
        |(kind, address): &(&str, &str)| NodeAddress { kind: (*kind).into(), address: (*address).into() };
    Node { addresses: addresses.iter().map(address).collect(), ..Node::default() }
}

fn home() -> Node {
    node(&[("InternalIP", "10.0.0.1")])
}

fn running() -> Workload {
    Workload { node: Some("node-1".into()), game: Game::Running("first".into()), ..Workload::default() }
}

/// A server that got to `state` with the workload `before`, and now sees `after`.
fn followed(state: State, before: &Workload, after: &Workload, node: &Node) -> GameServerStatus {
    let mut server = server(state);
    lifecycle::follow(&mut server, before, Some(&home()), SignedDuration::ZERO);
    lifecycle::follow(&mut server, after, Some(node), SignedDuration::ZERO);
    server.status.unwrap()
}

#[test]
fn a_scheduled_server_gets_its_addresses_and_ports() {
    let node = node(&[
        ("Hostname", "n"),
        ("ExternalIP", "junk"),
        ("InternalIP", "10.0.0.1"),
        ("InternalDNS", "n.lan"),
    ]);
    let status =
        followed(Starting, &Workload::default(), &Workload { ips: vec!["::2".into()], ..running() }, &node);
    assert_eq!((status.state, &*status.address, &*status.node_name), (Some(Scheduled), "n.lan", "node-1"));
    assert_eq!(json!(status.addresses[4..]), json!([{ "type": "PodIP", "address": "::2" }]));
    assert_eq!(json!(status.ports), json!([{ "name": "a", "port": 7001 }, { "name": "b", "port": 9 }]));
}

#[test]
fn ports_outlast_a_manifest_that_is_applied_again() {
    let mut server = server(Creating);
    lifecycle::start(&mut server);
    server.spec.ports[0].host_port = None;
    lifecycle::follow(&mut server, &running(), Some(&home()), SignedDuration::ZERO);
    assert_eq!(server.status.unwrap().ports[0].port, 7001);
}

#[test]
fn the_state_follows_the_workload() {
    let crash = || Exit::Failure("crash".into());
    let game = |game, base: &Workload| Workload { game, ..base.clone() };
    let (once, again) = (&running(), &Workload { restarts_containers: true, ..running() });
    let deleted = Workload { is_terminating: true, ..running() };
    let cases = [
        (Starting, &Workload::default(), Workload::default(), Starting),
        (RequestReady, &Workload::default(), Workload::default(), RequestReady),
        (RequestReady, once, running(), Ready),
        (Scheduled, once, game(Game::Ended(crash()), once), Unhealthy),
        (Allocated, once, game(Game::Ended(Exit::Success), once), Shutdown),
        (Allocated, once, Workload { exit: Some(crash()), ..running() }, Unhealthy),
        (Ready, once, deleted.clone(), Unhealthy),
        (Allocated, once, deleted.clone(), Allocated),
        (Reserved, once, deleted.clone(), Reserved),
        (Allocated, once, game(Game::Ended(Exit::Success), &deleted), Unhealthy),
        (Ready, once, game(Game::Unknown, once), Unhealthy),
        (Allocated, once, game(Game::Unknown, once), Allocated),
        (Allocated, once, game(Game::Unknown, &deleted), Allocated),
        (Allocated, once, game(Game::Waiting, once), Allocated),
        (Ready, once, Workload { is_sidecar_down: true, ..running() }, Unhealthy),
        (Reserved, once, Workload { is_sidecar_down: true, ..running() }, Reserved),
        (Scheduled, again, game(Game::Ended(crash()), again), Scheduled),
        (Scheduled, again, game(Game::Running("second".into()), again), Scheduled),
        (RequestReady, &game(Game::Ended(crash()), again), again.clone(), Ready),
        (RequestReady, again, game(Game::Ended(crash()), again), Unhealthy),
        (Allocated, again, game(Game::Running("second".into()), again), Unhealthy),
    ];
    for (state, before, after, want) in cases {
        let status = followed(state, before, &after, &home());
        assert_eq!(status.state, Some(want), "{state:?} {after:?}");
        assert_eq!(status.message.is_empty(), want != Unhealthy);
    }
}

#[test]
fn no_change_of_address_ends_a_match_and_a_gap_changes_nothing() {
    let (inner, outer, other) =
        (("InternalIP", "10.0.0.1"), ("ExternalIP", "192.0.2.1"), ("ExternalIP", "::9"));
    let (whole, gap, moved) = (node(&[inner, outer]), node(&[inner]), node(&[inner, other]));
    let cases = [
        (Allocated, &whole, gap.clone(), 0, (Allocated, outer.1, Some(30))),
        (Ready, &whole, gap.clone(), 29, (Ready, outer.1, Some(1))),
        (Scheduled, &whole, gap.clone(), 0, (Scheduled, outer.1, Some(30))),
        (Ready, &node(&[outer, other]), moved.clone(), 0, (Ready, outer.1, Some(30))),
        (Allocated, &whole, gap.clone(), 30, (Allocated, inner.1, None)),
        (Reserved, &whole, node(&[]), 30, (Reserved, outer.1, None)),
        (Ready, &whole, gap.clone(), 30, (Unhealthy, outer.1, None)),
        (Ready, &whole, Node { is_not_ready: true, ..gap.clone() }, 600, (Ready, outer.1, None)),
        (Ready, &whole, Node { is_terminating: true, ..moved.clone() }, 600, (Ready, outer.1, None)),
        (Scheduled, &whole, moved.clone(), 0, (Scheduled, other.1, None)),
        (Ready, &whole, moved.clone(), 0, (Unhealthy, outer.1, None)),
        (Allocated, &whole, moved.clone(), 0, (Allocated, other.1, None)),
        (Ready, &gap, whole.clone(), 0, (Ready, outer.1, None)),
    ];
    for (state, before, after, seconds, want) in cases {
        let mut server = server(state);
        lifecycle::follow(&mut server, &running(), Some(before), SignedDuration::ZERO);
        let recheck =
            lifecycle::follow(&mut server, &running(), Some(&after), SignedDuration::from_secs(seconds));
        let status = server.status.unwrap();
        let seen = (status.state.unwrap(), &*status.address, recheck.map(|left| left.as_secs()));
        assert_eq!(seen, want, "{state:?} {after:?} {seconds}");
    }
}

#[test]
fn a_match_is_known_in_a_pod_that_has_lost_its_owner() {
    let own = Workload { ips: vec!["::2".into()], ..running() };
    let cases = [
        (Allocated, own.clone(), true),
        (Ready, own.clone(), false),
        (Allocated, Workload { ips: vec!["::3".into()], ..running() }, false),
        (Allocated, Workload { game: Game::Ended(Exit::Success), ..own.clone() }, false),
    ];
    for (state, other, want) in cases {
        let mut server = server(state);
        lifecycle::follow(&mut server, &own, Some(&home()), SignedDuration::ZERO);
        assert_eq!(lifecycle::is_played_in(&server, &other), want, "{state:?} {other:?}");
    }
}

#[test]
fn a_server_that_cannot_start_keeps_its_first_reason_until_it_can() {
    let stuck = |why: &str| Workload { obstacle: Some(why.into()), ..running() };
    assert_eq!(followed(Scheduled, &stuck("no image"), &stuck("backing off"), &home()).message, "no image");
    assert_eq!(followed(Scheduled, &stuck("no image"), &running(), &home()).message, "");
    assert_eq!(
        followed(Starting, &Workload::default(), &running(), &node(&[])).message,
        "node node-1 has no address"
    );
}

fn cpu(amount: &str) -> Size {
    serde_json::from_value(json!({ "requests": { "cpu": amount } })).unwrap()
}

/// One step for a container that has one core. Gives the size ordered, the answer, and whether the request remains.
fn resized(
    desired: Option<&str>,
    last: Option<ResizeState>,
    asked: &str,
    node_says: Option<ResizeState>,
) -> Value {
    let spec = serde_json::from_value(json!({
        "template": { "spec": { "containers": [{ "name": "game" }] } },
        "policy": { "resize": { "max": { "game": cpu("4") } } },
    }));
    let answer = |state| ResizeStatus { state, message: String::new() };
    let mut status = GameServerStatus::default();
    status.resize.extend(desired.map(|desired| ("game".into(), cpu(desired))));
    status.resize_status.extend(last.map(|state| ("game".into(), answer(state))));
    let sizes = [("game".into(), Sizing { asked: cpu(asked), granted: Some(cpu("1")) })].into();
    let workload = Workload { sizes, resizing: node_says.map(answer), ..running() };
    let order = resize::step(&mut status, Some(&spec.unwrap()), &workload);
    assert!(status.allocated_resources.values().all(|size| *size == cpu("1")));
    let state = status.resize_status.get("game").map(|answer| answer.state);
    json!([order.map(|order| order.size.requests.cpu), state, !status.resize.is_empty()])
}

#[test]
fn a_resize_is_ordered_followed_and_taken_back() {
    use ResizeState::*;
    let cases = [
        (resized(Some("2"), None, "1", None), json!(["2", null, true])),
        (resized(Some("2"), None, "2", None), json!([null, "InProgress", true])),
        (resized(Some("2"), None, "2", Some(Deferred)), json!([null, "Deferred", true])),
        (resized(Some("1000m"), Some(Deferred), "1", None), json!([null, "Granted", false])),
        (resized(Some("5"), None, "1", None), json!([null, "Refused", false])),
        (resized(Some("4"), None, "4", Some(Infeasible)), json!([null, "Infeasible", false])),
        (resized(None, Some(Infeasible), "4", Some(Infeasible)), json!(["1", "Infeasible", false])),
        (resized(None, Some(Infeasible), "1", Some(Infeasible)), json!([null, "Infeasible", false])),
        (resized(Some("2"), Some(Infeasible), "4", Some(Infeasible)), json!(["2", "Infeasible", true])),
        (resized(None, None, "4", Some(Infeasible)), json!([null, null, false])),
    ];
    for (index, (seen, want)) in cases.into_iter().enumerate() {
        assert_eq!(seen, want, "case {index}");
    }
}
