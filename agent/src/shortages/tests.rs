use jiff::Timestamp;
use muster_model::capacity::{Group, Summary};
use muster_model::labels::FLEET_LABEL;
use muster_model::shortage::ShortageCause::{self, *};
use serde_json::{Value, json};

use super::observed::Observed;
use crate::store::WatchEvent;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn applied(name: &str, spec: Value, status: Value) -> WatchEvent {
    let metadata = json!({
        "namespace": "games", "name": name, "labels": { FLEET_LABEL: "arena" }, "creationTimestamp": at(0),
    });
    let object = json!({ "metadata": metadata, "spec": spec, "status": status });
    WatchEvent::Applied(serde_json::from_str(&object.to_string()).unwrap())
}

/// Of a Fleet with this spec and status, one of whose servers went through `states`: at once, and after 3 minutes.
fn causes(fleet: Option<(u64, Value)>, states: &[&str], ready: u64) -> [Option<ShortageCause>; 2] {
    let mut observed = Observed::default();
    if let Some((replicas, status)) = fleet {
        let fleet = applied("arena", json!({ "replicas": replicas }), status);
        [WatchEvent::ListStarted, fleet, WatchEvent::ListEnded].iter().for_each(|it| observed.fleet(it));
    }
    for (n, state) in states.iter().enumerate() {
        let node = states[..=n].contains(&"Scheduled").then_some("node-1");
        observed.server(&applied("a", json!({}), json!({ "state": state, "nodeName": node })), at(0));
    }
    let labels = [(FLEET_LABEL.into(), "arena".into())].into();
    let group = Group { namespace: "games".into(), count: ready, labels, ..Group::default() };
    let summary = Summary { groups: vec![group], ..Summary::default() };
    [0, 180].map(|now| observed.shortages(&summary, at(now)).unwrap().first().map(|it| it.cause))
}

#[test]
fn the_controllers_message_gives_the_cause() {
    let cases = [
        ("CrashLoopBackOff: container game exited with code 3", Crashing),
        ("the game exited before it called Ready", Crashing),
        ("container game: ErrImagePull: pull access denied", ImagePull),
        ("container game: ImagePullBackOff", ImagePull),
        ("Unschedulable: 0/3 nodes are available: 3 Insufficient cpu", Unschedulable),
        ("Unschedulable: 3 node(s) didn't have free ports for the requested pod ports", NoFreePort),
        ("pods \"a\" is forbidden: exceeded quota: small", Quota),
        ("pods \"a\" is forbidden: violates PodSecurity", Refused),
        ("cannot create a GameServer: no", Refused),
        ("a server has not called Ready within 2 minutes", NeverReady),
        ("container game: CreateContainerConfigError: no Secret", Other),
    ];
    for (message, want) in cases {
        let fleet = || Some((2, json!({ "message": message })));
        assert_eq!(causes(fleet(), &[], 0), [Some(want); 2], "{message}");
        assert_eq!(causes(fleet(), &[], 1), [None, Some(want)], "{message}, beside a Ready server");
    }
}

#[test]
fn without_messages_the_states_give_the_cause_with_or_without_the_fleet() {
    let cases: [(&[&str], _); 7] = [
        (&["Creating"], [Starting, NotCreated]),
        (&["Starting"], [Starting, Unschedulable]),
        (&["Scheduled"], [Starting, NeverReady]),
        (&["Creating", "Error"], [Refused; 2]),
        (&["Starting", "Unhealthy"], [NoFreePort; 2]),
        (&["Scheduled", "Unhealthy"], [Crashing; 2]),
        (&["Scheduled", "Unhealthy", "Starting"], [Crashing; 2]),
    ];
    for (states, want) in cases {
        for fleet in [Some((2, json!({}))), None] {
            assert_eq!(causes(fleet.clone(), states, 0), want.map(Some), "{states:?}");
            assert_eq!(causes(fleet, states, 1), [None; 2], "{states:?}, beside a Ready server");
        }
    }
}

#[test]
fn a_fleet_without_servers_is_a_fault_only_once_it_has_wanted_some_for_a_while() {
    assert_eq!(causes(Some((0, json!({}))), &["Scheduled", "Unhealthy"], 0), [Some(ScaledToZero); 2]);
    assert_eq!(causes(Some((2, json!({}))), &[], 0), [Starting, NotCreated].map(Some));
    assert_eq!(causes(Some((2, json!({ "readyReplicas": 2 }))), &[], 0), [Starting, Unusable].map(Some));
    // Neither a match that crashes nor a crash before a good start says anything of new servers.
    for states in
        [&["Scheduled", "Allocated", "Unhealthy"][..], &["Scheduled", "Unhealthy", "Starting", "Ready"]]
    {
        assert_eq!(causes(None, states, 0), [None; 2], "{states:?}");
    }
}
