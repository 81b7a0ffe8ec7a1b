use serde_json::{Value, json};

use super::*;
use crate::attempt::{AttemptId, ClusterRef, Keyed, Scope};
use crate::request::{CounterAction, CounterChange, ListAction};
use crate::resources::{Counter, List};

pub(super) const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// A GameServer with a counter `rooms` and a list `seats`, written to as the allocator and a game would.
#[derive(Debug, Clone)]
pub(super) struct Stored {
    pub(super) server: Server,
    pub(super) marks: Marks,
    pub(super) text: String,
}

pub(super) fn holder(n: u16) -> Holder {
    AttemptId(u128::from(n).to_be_bytes()).holder()
}

pub(super) fn record(key: &str) -> KeyRecord {
    let keyed = Keyed::new("CN=matchmaker", "default", key.as_bytes(), Digest::of(&[b"request"]));
    KeyRecord::new(keyed.stored(Scope::of("CN=gateway"), "games"), keyed.request, NOW)
}

/// Takes one room, and a seat for `player`.
pub(super) fn seat(player: &str) -> Actions {
    let room = CounterAction { capacity: None, change: Some(CounterChange::Increment(1)) };
    let seat = ListAction { add: vec![player.into()], ..ListAction::default() };
    Actions {
        counters: [("rooms".into(), room)].into(),
        lists: [("seats".into(), seat)].into(),
        ..Actions::default()
    }
}

impl Stored {
    pub(super) fn new(state: State, capacity: i64) -> Self {
        let mut server = Server::new(state);
        server.counters.insert("rooms".into(), Counter { count: 0, capacity });
        server.lists.insert("seats".into(), List { capacity, values: Vec::new() });
        Self { server, marks: Marks { generation: Some(1), ..Marks::default() }, text: String::new() }
    }

    pub(super) fn receipt(&self) -> Receipt {
        let mut receipt = Receipt::parse(&self.text).unwrap_or_default();
        receipt.check(&self.server, &self.marks);
        receipt
    }

    pub(super) fn write(&mut self, change: impl FnOnce(&mut Receipt, &mut Server)) {
        let mut receipt = self.receipt();
        let mut server = self.server.clone();
        let stamp = receipt.stamp.clone();
        change(&mut receipt, &mut server);
        receipt.seal(&self.server, &server, &self.marks);
        if receipt.stamp != stamp {
            self.marks.stamp = Some(receipt.stamp().into());
        }
        self.text = receipt.to_text();
        self.change(|it| *it = server);
    }

    pub(super) fn change(&mut self, change: impl FnOnce(&mut Server)) {
        let before = self.server.clone();
        change(&mut self.server);
        self.marks.generation = self.marks.generation.map(|it| it + i64::from(before != self.server));
    }

    pub(super) fn allocate(&mut self, n: u16, key: Option<&str>, actions: &Actions) {
        self.write(|receipt, server| _ = receipt.allocate(server, actions, holder(n), key.map(record), NOW));
    }

    pub(super) fn replay(&mut self, n: u16, key: &str) {
        self.write(|receipt, _| receipt.replay(holder(n), record(key).key));
    }

    pub(super) fn give_up(&mut self, n: u16) -> Undo {
        let undo = self.receipt().undo(holder(n));
        self.write(|receipt, server| receipt.give_up(holder(n), server));
        undo
    }

    pub(super) fn set_rooms(&mut self, count: i64) {
        self.change(|server| server.counters.get_mut("rooms").unwrap().count = count);
    }

    pub(super) fn taken(&self) -> (i64, String) {
        (self.server.counters["rooms"].count, self.server.lists["seats"].values.join(" "))
    }

    fn sdk_claims(&mut self, value: &str) {
        self.marks.sdk_counts =
            Some(json!({ "l:seats": "new", "v:seats": value_mark(value) }).to_string().into());
    }

    fn sdk_writes(&mut self, name: &str) {
        self.marks.sdk_counts = Some(json!({ name: "new" }).to_string().into());
    }
}

/// Receipts outlive the release that wrote them.
#[test]
fn version_1_reads_and_writes_as_it_always_has() {
    let text = r#"{"v":1,"stamp":"t1","grants":[{"holders":["Vw66ESjK0UFgtPOX"],"sole":true,"key":{"hash":"o8KQ4hrrKqBoORFk","request":"qeadeX_2mqMqZO_j","expires":600000}}]}"#;
    let receipt = Receipt::parse(text).unwrap();
    assert_eq!(receipt.to_text(), text);
    assert_eq!(receipt.find_key(record("k").key, NOW), Some(&record("k")));
    assert_eq!(Receipt::parse(&text.replace(r#""v":1"#, r#""v":1,"later":[]"#)), Some(receipt));
    assert_eq!(Receipt::parse(&text.replace(r#""v":1"#, r#""v":2"#)), None);

    let mut stored = Stored { text: text.into(), ..Stored::new(State::Allocated, 9) };
    stored.marks.stamp = Some("t1".into());
    assert_eq!(stored.receipt().undo(holder(1)), Undo::ShutDown);
    stored.set_rooms(1);
    assert_eq!(stored.receipt().undo(holder(1)), Undo::Impossible, "it cannot tell whose room that is");
}

#[test]
fn the_later_fields_of_version_1_keep_their_form() {
    let mut stored = Stored::new(State::Ready, 9);
    stored.allocate(1, None, &seat("ann"));
    stored.allocate(2, None, &seat("bo"));
    let cluster = ClusterRef::by_name("default", "east");
    let replaced = PendingRelease { attempt: AttemptId([7; 16]), cluster, agent: None };
    stored.write(|receipt, _| receipt.note(holder(2), Delivery(5), &[replaced]));
    assert_eq!(
        stored.text,
        r#"{"v":1,"stamp":"1970-01-01T00:00:00.000000000Z","joins":["Vw66ESjK0UFgtPOX","oPsgqBQKq-tI_9vK"],"complete":true,"occupancy":{"left":"Uv1By_SONmWeDy7n"},"seats":{"counters":{"rooms":{"count":2,"changes":[["Vw66ESjK0UFgtPOX",1],["oPsgqBQKq-tI_9vK",1]]}},"lists":{"seats":[["Vw66ESjK0UFgtPOX","fI-NbTT47eF9GGlY"],["oPsgqBQKq-tI_9vK","bQ83eiT2e3X8W8bS"]]},"generation":3},"deliveries":[["oPsgqBQKq-tI_9vK",5]],"replaces":[{"attempt":"BwcHBwcHBwcHBwcHBwcHBw","cluster":"TR7TFhLB-9I4fd_y"}]}"#
    );
}

#[test]
fn a_writer_that_drops_the_later_fields_leaves_only_doubt() {
    let mut stored = Stored::new(State::Ready, 9);
    stored.allocate(1, Some("k"), &seat("ann"));
    stored.allocate(2, None, &seat("bo"));
    let mut fields: serde_json::Map<String, Value> = serde_json::from_str(&stored.text).unwrap();
    fields.retain(|name, _| ["v", "stamp", "grants", "joins"].contains(&name.as_str()));
    stored.text = Value::from(fields).to_string();
    assert!(!stored.text.contains("sole"));
    assert_eq!([1, 2].map(|n| stored.give_up(n)), [Undo::Impossible; 2]);
    assert!(stored.receipt().find_key(record("k").key, NOW).is_some());
}

#[test]
fn only_the_last_holder_shuts_a_server_down() {
    let mut stored = Stored::new(State::Ready, 9);
    stored.allocate(1, Some("k"), &seat("ann"));
    stored.replay(2, "k");
    stored.allocate(3, None, &seat("bo"));
    assert_eq!(stored.give_up(9), Undo::Impossible, "a stranger");
    assert_eq!((stored.give_up(1), stored.taken()), (Undo::DropHolder, (2, "ann bo".into())));
    assert_eq!((stored.give_up(2), stored.taken()), (Undo::GiveBack, (1, "bo".into())));
    assert_eq!(stored.receipt().find_key(record("k").key, NOW), None);
    assert_eq!((stored.give_up(3), stored.server.state), (Undo::ShutDown, State::Shutdown));
}

#[test]
fn a_server_that_shows_players_is_never_shut_down() {
    type Change = fn(&mut Stored);
    let cases: [(&str, Change, Undo); 9] = [
        ("nothing happens", |_| {}, Undo::ShutDown),
        ("a label is set", |it| it.change(|s| _ = s.labels.insert("a".into(), "b".into())), Undo::ShutDown),
        (
            "the capacity is set",
            |it| it.change(|s| s.counters.get_mut("rooms").unwrap().capacity = 5),
            Undo::ShutDown,
        ),
        (
            "the game counts nobody",
            |it| it.change(|s| *s = Stored::new(State::Allocated, 9).server),
            Undo::ShutDown,
        ),
        ("the count rises", |it| it.set_rooms(2), Undo::Impossible),
        ("the game confirms the count", |it| it.sdk_writes("c:rooms"), Undo::Impossible),
        (
            "a value is added",
            |it| it.change(|s| s.lists.get_mut("seats").unwrap().append(&["bo".into()])),
            Undo::Impossible,
        ),
        (
            "a player connects",
            |it| it.change(|s| s.players = Some(Counter { count: 1, capacity: 9 })),
            Undo::Impossible,
        ),
        ("Agones allocates it again", |it| it.marks.stamp = Some("later".into()), Undo::Impossible),
    ];
    for (name, change, want) in cases {
        let mut stored = Stored::new(State::Ready, 9);
        stored.allocate(1, Some("k"), &seat("ann"));
        change(&mut stored);
        assert_eq!(stored.receipt().undo(holder(1)), want, "{name}");
        stored.replay(2, "k");
        stored.give_up(2);
        assert_eq!(stored.give_up(1), want, "{name}, and a retry has rewritten the receipt");
    }
}

#[test]
fn a_seat_is_given_back_unless_that_could_overbook() {
    type Change = fn(&mut Stored);
    let cases: [(&str, Change, (i64, &str)); 12] = [
        ("nothing happens", |_| {}, (1, "ann")),
        ("another joins", |it| it.allocate(3, None, &seat("cy")), (2, "ann cy")),
        ("another asks for the same value", |it| it.allocate(3, None, &seat("bo")), (2, "ann bo")),
        ("the game writes the counter", |it| it.set_rooms(1), (1, "ann")),
        ("and writes it back", |it| [1, 2].into_iter().for_each(|count| it.set_rooms(count)), (2, "ann")),
        ("the game confirms the count", |it| it.sdk_writes("c:rooms"), (2, "ann")),
        (
            "the game writes only another counter",
            |it| {
                it.change(|s| _ = s.counters.insert("round".into(), Counter { count: 1, capacity: 1 }));
                it.sdk_writes("c:round");
            },
            (1, "ann"),
        ),
        (
            "a later player found no room",
            |it| [(3, "cy"), (4, "di")].into_iter().for_each(|(n, name)| it.allocate(n, None, &seat(name))),
            (3, "ann bo cy"),
        ),
        ("the game claims the value", |it| it.sdk_claims("bo"), (1, "ann bo")),
        ("the game claims another", |it| it.sdk_claims("ann"), (1, "ann")),
        ("a retry has the seat", |it| it.replay(3, "k"), (2, "ann bo")),
        ("Agones allocates it again", |it| it.marks.stamp = Some("later".into()), (2, "ann bo")),
    ];
    for (name, change, (count, values)) in cases {
        let mut stored = Stored::new(State::Allocated, 3);
        stored.allocate(1, None, &seat("ann"));
        stored.allocate(2, Some("k"), &seat("bo"));
        change(&mut stored);
        stored.give_up(2);
        assert_eq!(
            (stored.taken(), stored.server.state),
            ((count, values.into()), State::Allocated),
            "{name}"
        );
    }
}

#[test]
fn many_tries_and_many_joins_are_all_remembered() {
    let mut stored = Stored::new(State::Ready, 9);
    stored.allocate(0, Some("k"), &seat("ann"));
    (1..100).for_each(|n| stored.replay(n, "k"));
    (0..99).for_each(|n| assert_eq!(stored.give_up(n), Undo::DropHolder));
    assert_eq!(stored.give_up(99), Undo::ShutDown);

    let mut stored = Stored::new(State::Allocated, 1000);
    stored.write(|receipt, server| {
        (0..1000).for_each(|n| _ = receipt.allocate(server, &seat(&n.to_string()), holder(n), None, NOW));
    });
    assert_eq!((stored.give_up(0), stored.taken().0), (Undo::GiveBack, 999));
    assert!(stored.taken().1.starts_with("1 2 3"));
}

#[test]
fn a_forgotten_holder_keeps_the_server_and_its_seat_for_good() {
    let mut stored = Stored::new(State::Ready, 9);
    let last = MAX_RETRIES as u16 + 1;
    stored.allocate(0, Some("k"), &seat("ann"));
    stored.write(|receipt, _| (1..=last).for_each(|n| receipt.replay(holder(n), record("k").key)));
    stored.write(|receipt, server| (1..=last).for_each(|n| receipt.give_up(holder(n), server)));
    assert_eq!((stored.server.state, stored.taken()), (State::Allocated, (1, "ann".into())));
}

#[test]
fn callers_of_different_issuers_share_no_key() {
    let keyed = Keyed::new("CN=matchmaker", "default", b"k", Digest::of(&[]));
    let [ours, theirs, unknown] =
        [&b"ours"[..], b"theirs", b""].map(|issuer| keyed.issued_by(issuer).stored(Scope::of(""), "games"));
    assert_eq!([ours, theirs, unknown].map(|key| key.matches(ours)), [true, false, true]);
    assert_eq!(ours.hash, theirs.hash);
}

#[test]
fn keys_expire_and_a_busy_receipt_stays_bounded() {
    let mut stored = Stored::new(State::Ready, i64::MAX);
    stored.allocate(0, Some("k"), &seat("ann"));
    assert!(stored.receipt().find_key(record("k").key, NOW + KEY_LIFETIME).is_some());
    assert!(stored.receipt().find_key(record("k").key, NOW + 2 * KEY_LIFETIME).is_none());
    stored.write(|receipt, server| {
        for n in 1..1500 {
            let name = n.to_string();
            let key = (n % 2 == 0).then(|| record(&n.to_string()));
            receipt.allocate(server, &seat(&name), holder(n), key, NOW);
            receipt.replay(holder(2000 + n), record(&name).key);
            receipt.note(holder(n), Delivery(u64::MAX), &[]);
        }
    });
    let receipt = stored.receipt();
    assert!((1400..1500).all(|n| receipt.holds(holder(n))));
    assert!(stored.text.len() < 128 * 1024, "{}", stored.text.len());
}

#[test]
fn a_holder_whose_seat_comes_back_only_in_part_is_known_for_that() {
    let mut stored = Stored::new(State::Allocated, 9);
    stored.allocate(1, None, &seat("ann"));
    stored.set_rooms(5);
    stored.allocate(2, None, &seat("bo"));
    assert_eq!([1, 2].map(|n| stored.receipt().keeps_seat_of(holder(n))), [true, false]);
}
