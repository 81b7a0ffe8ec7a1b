use State::*;
use jiff::Timestamp;
use muster_model::resources::{Counter, List, Order, Priority, PriorityKind};

use super::*;
use crate::controller::cache::{CrashHistory, NodeLoads, NodeStore, ServerView};
use crate::controller::jitter::Jitter;
use crate::store::{Node, WatchEvent};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Named `0`, `1` and so on, and made at time 0.
fn servers(states: &[State]) -> Vec<ServerView> {
    let server = |(n, state): (usize, &State)| ServerView::sample(&n.to_string(), *state);
    states.iter().enumerate().map(server).collect()
}

fn order(scheduling: Scheduling, loads: &NodeLoads) -> RemovalOrder<'_> {
    RemovalOrder { scheduling, priorities: &[], loads, keeps_ready: false, follows_demand: false }
}

fn names(servers: &[ServerView]) -> String {
    servers.iter().map(|server| &*server.name).collect()
}

#[test]
fn scaling_never_retires_a_server_in_use() {
    let cases: &[(usize, &[State], i64, usize, &str)] = &[
        (2, &[], 60, 2, ""),
        (1000, &[], 60, 64, ""),
        (5001, &[Starting; 5000], 60, 0, ""),
        (2, &[Allocated, Ready], 60, 0, ""),
        (0, &[Allocated, Reserved, Ready, Shutdown], 60, 0, "2"),
        (2, &[Shutdown, Unhealthy], 60, 2, "1"),
        (1, &[Unhealthy], 1, 0, ""),
        (2, &[Shutdown], 1, 1, ""),
        (1, &[Error], 29, 0, ""),
        (1, &[Error], 30, 1, "0"),
        (1, &[Ready, Error], 5, 0, "1"),
    ];
    for (replicas, states, now, create, retire) in cases {
        let mut members = servers(states);
        members.iter_mut().for_each(|member| member.errored_at = Some(at(0)));
        let plan = plan(
            *replicas,
            &members,
            &order(Scheduling::Packed, &NodeLoads::default()),
            &NodeStore::default(),
            Crashes::default(),
            at(*now),
        );
        assert_eq!(
            (plan.create, &*names(&plan.retire)),
            (*create, *retire),
            "{replicas} of {:?}",
            states.first()
        );
        if states == &[Error] && *create == 0 {
            assert_eq!(plan.recheck_at, Some(at(30)));
        }
    }
}

/// `cordoned` and `down` have been so since time 0.
fn nodes() -> NodeStore {
    let mut nodes = NodeStore::default();
    nodes.apply(
        WatchEvent::Applied(("cordoned".into(), Node { is_cordoned: true, ..Node::default() })),
        at(0),
    );
    nodes.apply(WatchEvent::Applied(("down".into(), Node { is_not_ready: true, ..Node::default() })), at(0));
    nodes
}

fn placed(servers: &[(State, &str)]) -> Vec<ServerView> {
    let server = |(n, (state, node)): (usize, &(State, &str))| {
        let mut server = ServerView::sample(&n.to_string(), *state);
        server.node = (*node).into();
        server
    };
    servers.iter().enumerate().map(server).collect()
}

fn planned(replicas: usize, members: &[ServerView], nodes: &NodeStore, now: i64) -> (usize, String) {
    let plan = plan(
        replicas,
        members,
        &order(Scheduling::Distributed, &NodeLoads::default()),
        nodes,
        Crashes::default(),
        at(now),
    );
    (plan.create, names(&plan.retire))
}

#[test]
fn an_idle_server_leaves_a_cordoned_node_once_its_replacement_is_ready() {
    let (old, new, pending) = ((Ready, "cordoned"), (Ready, "other"), (Starting, ""));
    type Case<'a> = (&'a str, usize, &'a [(State, &'a str)], i64, usize, &'a str);
    let cases: &[Case<'_>] = &[
        ("replacements start first", 3, &[old, old, new], 60, 2, ""),
        ("none is Ready yet", 2, &[old, old, pending, (Scheduled, "other")], 60, 0, ""),
        ("one is Ready", 2, &[old, old, new, pending], 60, 0, "0"),
        ("one is Ready and taken", 2, &[old, old, (Allocated, "other"), pending], 60, 0, "0"),
        ("matches stay", 2, &[(Allocated, "cordoned"), (Reserved, "cordoned")], 600, 0, ""),
        ("the old one was taken", 1, &[(Allocated, "cordoned"), pending], 60, 0, "1"),
        ("the Ready one goes last", 2, &[old, (Scheduled, "cordoned"), new, pending], 60, 0, "1"),
        ("a scale-down takes them first", 1, &[new, old, old], 60, 0, "12"),
        ("no room so far", 1, &[old, pending], 299, 0, ""),
        ("no room for five minutes", 1, &[old, pending], 300, 0, "0"),
        ("room, and a bad image", 1, &[old, (Scheduled, "other")], 600, 0, ""),
        ("a node that is not Ready keeps its servers", 1, &[(Ready, "down")], 600, 0, ""),
        ("but they replace none", 1, &[old, (Ready, "down")], 600, 0, ""),
    ];
    for (name, replicas, members, now, create, retire) in cases {
        assert_eq!(
            planned(*replicas, &placed(members), &nodes(), *now),
            (*create, (*retire).into()),
            "{name}"
        );
    }
    let loads = NodeLoads::default();
    let waiting = plan(
        1,
        &placed(&[old, pending]),
        &order(Scheduling::Packed, &loads),
        &nodes(),
        Crashes::default(),
        at(200),
    );
    assert_eq!(waiting.recheck_at, Some(at(300)));
}

#[test]
fn a_server_stays_on_a_cordoned_node_if_it_has_players_or_was_put_there_since() {
    let mut members = placed(&[(Ready, "cordoned"); 2]);
    members[0].server.players = Some(Counter { count: 1, capacity: 8 });
    members[1].created_at = at(6);
    assert_eq!(planned(2, &members, &nodes(), 60), (0, String::new()));
}

#[test]
fn an_uncordon_takes_the_replacement_and_not_the_ready_server() {
    let mut nodes = nodes();
    nodes.apply(WatchEvent::Applied(("cordoned".into(), Node::default())), at(60));
    assert_eq!(planned(1, &placed(&[(Ready, "cordoned"), (Starting, "")]), &nodes, 60), (0, "1".into()));
}

#[test]
fn removal_empties_nodes_or_takes_the_oldest() {
    let mut members = servers(&[Ready, Ready, Scheduled, Ready, Starting]);
    let mut loads = NodeLoads::default();
    for ((member, node), room) in members
        .iter_mut()
        .zip(["full", "full", "full", "quiet", ""])
        .zip([5, 1].map(Some).into_iter().chain([None; 3]))
    {
        member.node = node.into();
        member.server.counters.extend(room.map(|capacity| ("seats".into(), Counter { count: 0, capacity })));
        loads.replace(None, Some(member));
    }
    members[3].created_at = at(-1);
    let by = |order| [Priority { kind: PriorityKind::Counter, key: "seats".into(), order }];
    let (ascending, descending) = (by(Order::Ascending), by(Order::Descending));
    let cases = [
        (order(Scheduling::Packed, &loads), "43201"),
        (RemovalOrder { priorities: &ascending, ..order(Scheduling::Packed, &loads) }, "43210"),
        (RemovalOrder { keeps_ready: true, ..order(Scheduling::Packed, &loads) }, "42301"),
        (RemovalOrder { follows_demand: true, ..order(Scheduling::Packed, &loads) }, "42301"),
        (order(Scheduling::Distributed, &loads), "30124"),
        (RemovalOrder { priorities: &descending, ..order(Scheduling::Distributed, &loads) }, "01324"),
    ];
    for (order, want) in cases {
        order.sort(&mut members);
        assert_eq!(names(&members), want);
    }
}

#[test]
fn overflow_marks_only_the_excess_and_counts_those_marked() {
    let members = servers(&[Allocated, Allocated, Allocated, Reserved]);
    let loads = NodeLoads::default();
    for (replicas, marked, want) in [(3, "", ""), (1, "", "01"), (1, "2", "0"), (2, "1", ""), (0, "", "012")]
    {
        let picked =
            plan::overflow(replicas, &members, &order(Scheduling::Packed, &loads), |it| it.name == marked);
        assert_eq!(names(&picked), want);
    }
}

#[test]
fn a_reason_stands_until_every_server_has_started() {
    let cases = [
        (Scheduled, "no image", "", 1, "no image"),
        (Scheduled, "no image", "no node", 1, "no image"),
        (Starting, "", "crash", 1, "crash"),
        (Ready, "", "crash", 1, ""),
        (Unhealthy, "crash", "", 1, "crash"),
        (Shutdown, "exited", "", 1, "exited"),
        (Unhealthy, "evicted", "", 600, ""),
        (Scheduled, "", "", 120, "a server has not called Ready within 2 minutes"),
    ];
    for (state, message, last, now, want) in cases {
        let mut members = servers(&[state]);
        members[0].message = message.into();
        assert_eq!(plan::obstacle(1, &members, Crashes::default(), last, at(now)), want, "{state:?}");
    }
}

/// Three servers crashed at 3 s, and their replacements at 6 s. The next are due at 11, 13.5 and 16 s.
fn crash_loop() -> CrashHistory {
    let mut history = CrashHistory::default();
    for made in [0, 3] {
        let mut server = ServerView::sample("crashed", Unhealthy);
        server.created_at = at(made);
        [0.0, 0.5, 1.0].into_iter().for_each(|jitter| history.record(&server, at(made + 3), Jitter(jitter)));
    }
    history
}

#[test]
fn a_crash_loop_delays_only_the_replacements_of_its_crashes() {
    type Case<'a> = (&'a str, usize, usize, &'a [State], i64, usize, Option<i64>);
    let cases: &[Case<'_>] = &[
        ("all wait", 3, 0, &[], 6, 0, Some(11)),
        ("the first is due", 3, 0, &[], 11, 1, Some(13)),
        ("the second is due", 3, 0, &[Starting], 14, 1, Some(16)),
        ("all are due", 3, 0, &[], 16, 3, None),
        ("a scale-up", 10, 0, &[], 6, 7, Some(11)),
        ("a scale-down by 2, and up again", 3, 2, &[], 6, 2, Some(11)),
        ("a match ends, and a node is lost", 6, 0, &[Ready, Shutdown, Unhealthy], 6, 2, Some(11)),
        ("more are starting than have crashed", 23, 0, &[Scheduled; 20], 6, 3, Some(120)),
    ];
    let (loads, nodes) = (NodeLoads::default(), NodeStore::default());
    for (name, replicas, scaled_down, states, now, create, recheck) in cases {
        let mut history = crash_loop();
        history.scale_down(*scaled_down);
        let crashes = Crashes { history: Some(&history), kept: None };
        let plan =
            plan(*replicas, &servers(states), &order(Scheduling::Packed, &loads), &nodes, crashes, at(*now));
        assert_eq!((plan.create, plan.recheck_at.map(Timestamp::as_second)), (*create, *recheck), "{name}");
    }
}

#[test]
fn the_last_crash_is_kept_while_it_is_of_use_and_in_nobodys_way() {
    enum Pod {
        Ended,
        Running,
        Cordoned,
        Superseded,
    }
    let cases = [
        ("its replacement starts", 1, Scheduled, "", Pod::Running, false),
        ("the set is healthy", 1, Ready, "", Pod::Ended, true),
        ("the set is not yet healthy", 2, Ready, "", Pod::Ended, false),
        ("a scale to zero", 0, Scheduled, "", Pod::Ended, true),
        ("no room, and it takes none", 1, Starting, "Unschedulable", Pod::Ended, false),
        ("no room", 1, Starting, "Unschedulable", Pod::Running, true),
        ("no quota", 1, Error, "exceeded quota", Pod::Running, true),
        ("a drain", 1, Scheduled, "", Pod::Cordoned, true),
        ("a rollout", 1, Scheduled, "", Pod::Superseded, true),
    ];
    let loads = NodeLoads::default();
    for (name, replicas, state, message, pod, want) in cases {
        let mut members = servers(&[state]);
        members[0].message = message.into();
        let crashed = placed(&[(Unhealthy, if matches!(pod, Pod::Cordoned) { "cordoned" } else { "other" })]);
        let kept = Kept { server: &crashed[0], is_running: !matches!(pod, Pod::Ended) };
        let order =
            RemovalOrder { keeps_ready: matches!(pod, Pod::Superseded), ..order(Scheduling::Packed, &loads) };
        let plan =
            plan(replicas, &members, &order, &nodes(), Crashes { history: None, kept: Some(kept) }, at(9));
        assert_eq!(plan.releases_crash, want, "{name}");
    }
}

#[test]
fn a_kept_crash_is_replaced_no_sooner_than_any_other() {
    let (crashed, loads) = (ServerView::sample("crashed", Unhealthy), NodeLoads::default());
    let crashes = Crashes { history: None, kept: Some(Kept { server: &crashed, is_running: false }) };
    let create =
        |now| plan(1, &servers(&[]), &order(Scheduling::Packed, &loads), &nodes(), crashes, at(now)).create;
    assert_eq!([create(1), create(2)], [0, 1]);
}

#[test]
fn the_message_is_marked_for_as_long_as_the_crash_loop_lasts() {
    let history = crash_loop();
    let looping = Crashes { history: Some(&history), kept: None };
    let cases = [
        (looping, Starting, "code 1", "CrashLoopBackOff: code 1"),
        (looping, Starting, "CrashLoopBackOff: code 1", "CrashLoopBackOff: code 1"),
        (looping, Ready, "CrashLoopBackOff: code 1", ""),
        (Crashes::default(), Starting, "CrashLoopBackOff: code 1", "code 1"),
    ];
    for (crashes, state, last, want) in cases {
        assert_eq!(plan::obstacle(1, &servers(&[state]), crashes, last, at(9)), want, "{state:?} {last}");
    }
}

#[test]
fn totals_leave_out_what_is_being_deleted_and_saturate() {
    let mut members = servers(&[Allocated, Ready, Starting, Shutdown]);
    for server in members.iter_mut().map(|member| &mut member.server) {
        server.counters.insert("seats".into(), Counter { count: 1, capacity: i64::MAX });
        server.lists.insert("mods".into(), List { capacity: 5, values: vec!["fog".into()] });
        server.players = Some(Counter { count: 2, capacity: 8 });
    }
    let want = json!({
        "replicas": 3, "readyReplicas": 1, "reservedReplicas": 0, "allocatedReplicas": 1,
        "counters": { "seats": { "count": 3, "capacity": i64::MAX, "allocatedCount": 1, "allocatedCapacity": i64::MAX } },
        "lists": { "mods": { "count": 3, "capacity": 15, "allocatedCount": 1, "allocatedCapacity": 5 } },
        "players": { "count": 4, "capacity": 16 },
    });
    assert_eq!(json!(totals(None, &members)), want);
}
