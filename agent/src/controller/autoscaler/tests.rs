use muster_model::resources::Share::{self, Count, Percent};
use muster_model::resources::{BufferRule, Counter, RoomRule, State, Sums};
use proptest::prelude::*;
use serde_json::json;
use tokio::net::TcpListener;

use super::policy::active_rules;
use super::sizing::{Supply, for_buffer, for_room};
use super::webhook::{ask, read_reply};

#[test]
fn a_buffer_is_added_to_the_allocated_servers_and_bounded() {
    let cases = [
        (Count(5), 0, 20, 3, (8, false)),
        (Count(5), 10, 20, 3, (10, true)),
        (Count(5), 0, 20, 15, (20, false)),
        (Count(5), 0, 20, 16, (20, true)),
        (Percent(20), 1, 20, 8, (10, false)),
        (Percent(20), 1, 20, 9, (12, false)),
        (Percent(20), 1, 20, 0, (1, true)),
        (Percent(99), 1, i32::MAX, i32::MAX, (i32::MAX, true)),
    ];
    for (size, min_replicas, max_replicas, allocated, want) in cases {
        let rule = BufferRule { buffer_size: Some(size), min_replicas, max_replicas };
        let target = for_buffer(&rule, allocated);
        assert_eq!((target.replicas, target.is_limited), want, "{rule:?} {allocated}");
    }
}

fn rule(buffer_size: Share, min_capacity: i64, max_capacity: i64) -> RoomRule {
    RoomRule { key: "seats".into(), buffer_size, min_capacity, max_capacity }
}

/// Servers of capacity 10: Allocated ones with these counts, and `idle` empty ones.
fn supply(allocated: &[i64], idle: i32) -> Supply {
    let count = allocated.iter().sum();
    let busy = allocated.len() as i32;
    let replicas = busy + idle;
    let fresh = Counter { count: 0, capacity: 10 };
    let sums = Sums { count, capacity: 10 * i64::from(replicas), allocated_count: count, ..Sums::default() };
    Supply { replicas, sums, fresh, removable: vec![fresh; idle as usize] }
}

#[test]
fn room_is_kept_within_the_bounds() {
    let cases: [(_, _, _, &[i64], _, _); 16] = [
        (Count(25), 0, 100, &[], 0, (3, false)),
        (Count(20), 0, 100, &[10], 2, (3, false)),
        (Count(20), 0, 100, &[10, 7], 1, (4, false)),
        (Count(20), 0, 39, &[10, 7], 1, (3, true)),
        (Count(5), 35, 100, &[], 1, (4, true)),
        (Count(5), 35, 38, &[], 1, (3, true)),
        (Count(15), 0, 100, &[10], 6, (3, false)),
        (Count(20), 0, 100, &[10], 6, (3, false)),
        (Count(5), 40, 100, &[10], 6, (4, true)),
        (Count(5), 35, 100, &[10], 6, (4, true)),
        (Count(25), 0, 35, &[10], 6, (3, true)),
        (Count(5), 0, 35, &[10], 6, (2, false)),
        (Count(5), 0, 15, &[10, 10], 0, (2, true)),
        (Percent(50), 10, 100, &[], 4, (1, true)),
        (Percent(50), 30, 100, &[], 6, (3, true)),
        (Percent(50), 10, 100, &[10, 6], 0, (4, false)),
    ];
    for (size, min, max, allocated, idle, want) in cases {
        let target = for_room(&rule(size, min, max), &supply(allocated, idle)).unwrap();
        assert_eq!((target.replicas, target.is_limited), want, "{size:?} {min}..{max} {allocated:?} {idle}");
    }
    for fresh in [Counter { count: 0, capacity: 0 }, Counter { count: 3, capacity: 3 }] {
        assert!(for_room(&rule(Count(5), 0, 100), &Supply { fresh, ..supply(&[], 0) }).is_err());
    }
}

#[test]
fn a_server_with_no_status_yet_brings_its_room_and_one_of_an_older_template_none() {
    for (state, want) in [(State::PortAllocation, 3), (State::Ready, 6)] {
        let mut supply = Supply { replicas: 3, ..supply(&[], 0) };
        (0..3).for_each(|_| supply.add_removable(state, None));
        assert_eq!(for_room(&rule(Count(25), 0, 100), &supply).unwrap().replicas, want);
    }
}

fn extreme() -> impl Strategy<Value = i64> {
    prop_oneof![Just(i64::MIN), Just(i64::MAX), -1..102_i64, any::<i64>()]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(5), cases: 4096, ..ProptestConfig::default() })]

    #[test]
    fn no_numbers_overflow(n in prop::array::uniform8(extreme()), replicas: i32, is_percent: bool) {
        let size = if is_percent { Percent(n[0]) } else { Count(n[0]) };
        let fresh = Counter { count: n[3], capacity: n[4] };
        let sums = Sums { count: n[5], capacity: n[6], allocated_count: n[7], ..Sums::default() };
        let target = for_room(&rule(size, n[1], n[2]), &Supply { replicas, sums, fresh, removable: vec![fresh; 3] });
        prop_assert!(target.ok().is_none_or(|target| target.replicas >= 0));
    }

    #[test]
    fn a_fleet_settles_under_its_maximum(
        size in 1..60_i64, min in 0..80_i64, above in 0..60_i64, idle in 0..15,
        allocated in prop::collection::vec(0..=10_i64, 0..5),
    ) {
        let rule = rule(Count(size), min, min.max(size) + above);
let busy = allocated.len() as i32;
        let step = |replicas: i32| for_room(&rule, &supply(&allocated, replicas - busy)).unwrap().replicas;
        let settled = step(step(busy + idle));
        prop_assert_eq!(step(settled), settled);
        prop_assert!(10 * i64::from(settled) <= rule.max_capacity || settled <= busy.max(1));
    }
}

#[test]
fn a_chain_leaves_out_its_inactive_schedules() {
    let until = |end| json!({ "between": { "end": end }, "policy": { "type": "List" } });
    let policy = serde_json::from_value(json!({ "type": "Chain", "chain": [
        { "id": "past", "type": "Schedule", "schedule": until("2020-01-01T00:00:00Z") },
        { "id": "launch", "type": "Schedule", "schedule": until("2040-01-01T00:00:00Z") },
        { "type": "Buffer" },
    ] }))
    .unwrap();
    let rules = active_rules(&policy, "2030-01-01T00:00:00Z".parse().unwrap());
    let rules: Vec<_> = rules.iter().map(|(name, rule)| format!("{name} {:?}", rule.kind)).collect();
    assert_eq!(rules, ["Chain:launch:Schedule List", "Chain:2:Buffer Buffer"]);
}

#[test]
fn a_reply_counts_only_if_it_says_what_it_wants() {
    let cases = [
        (r#"{"response":{"uid":"ours","scale":true,"replicas":5}}"#, Some(Some(5))),
        (r#"{"response":{"uid":"","scale":true,"replicas":0}}"#, Some(Some(0))),
        (r#"{"response":{"uid":"other","scale":true,"replicas":5}}"#, None),
        (r#"{"response":{"uid":7,"scale":false}}"#, None),
        (r#"{"Response":{"Scale":true,"REPLICAS":5}}"#, Some(Some(5))),
        (r#"{"response":{"scale":true}}"#, None),
        (r#"{"response":{"scale":true,"replicas":null}}"#, None),
        (r#"{"response":{"scale":true,"replica":5}}"#, None),
        (r#"{"response":{"scale":true,"replicas":0.5}}"#, None),
        (r#"{"response":{"scale":true,"replicas":5,"Replicas":0}}"#, None),
        (r#"{"response":{"scaled":true,"replicas":5}}"#, None),
        (r#"{"response":{"scale":false}}"#, Some(None)),
        (r#"{"response":{"scale":false,"replicas":-1}}"#, Some(None)),
        (r#"{"response":{}}"#, None),
        (r#"{"response":{"scale":true,"replicas":-1}}"#, None),
        (r#"{"response":{"scale":true,"replicas":2147483648}}"#, None),
        (r#"{"response":{"scale":true,"replicas":"5"}}"#, None),
        (r#"{"response":{"scale":"true"}}"#, None),
        (r#"{"response":null}"#, None),
        ("", None),
    ];
    for (reply, want) in cases {
        assert_eq!(read_reply(reply.as_bytes(), &json!("ours")).ok(), want, "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_webhook_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rule = serde_json::from_value(json!({ "url": format!("http://{}", silent.local_addr().unwrap()) }));
    assert_eq!(ask(&rule.unwrap(), &json!({})).await.unwrap_err(), "the webhook did not answer within 15s");
}

#[test]
fn a_fresh_server_has_the_template_s_labels_and_room() {
    let template = json!({
        "metadata": { "labels": { "mode": "duel" } },
        "spec": {
            "counters": { "seats": { "count": 1, "capacity": 10 } },
            "lists": { "mods": { "capacity": 4 } },
            "players": { "initialCapacity": 8 },
            "template": {},
        },
    });
    let fleet = crate::store::Key::new("games", "arena");
    let fresh = super::following::fresh_server(&fleet, &serde_json::from_value(template).unwrap()).unwrap();
    assert_eq!(fresh.namespace, "games");
    assert_eq!(json!(fresh.labels), json!({ "agones.dev/fleet": "arena", "mode": "duel" }));
    let room = [fresh.counters["seats"].available, fresh.lists["mods"], fresh.players.unwrap()];
    assert_eq!(room.map(|it| it.max), [9, 4, 8]);
}
