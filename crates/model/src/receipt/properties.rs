use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;

use super::tests::{NOW, Stored, holder, record, seat};
use super::*;
use crate::strategies::{damage, seeded};

const CAPACITY: i64 = 5;

#[derive(Debug, Clone)]
enum Step {
    Ask {
        key: Option<&'static str>,
        player: &'static str,
        is_late: bool,
    },
    GiveUp(u16),
    /// That holder has its answer, and will never be given up.
    Answer(u16),
    /// The game sets the counter to the number of players who came.
    Recount,
}

/// Who may be on a server, kept apart from its receipt.
#[derive(Default)]
struct Truth {
    /// The holders not given up, each with the allocation that it is a try of, and that one's player.
    holders: BTreeMap<u16, (u16, &'static str)>,
    keys: BTreeMap<&'static str, (u16, &'static str)>,
    /// Holders that were answered, or whose players a recount has found, so that they were not abandoned.
    arrived: BTreeSet<u16>,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let key = prop::option::of(prop::sample::select(&["k", "other"][..]));
    let player = prop::sample::select(&["ann", "bo", "cy", "di", "ed", "flo", "gus"][..]);
    let ask = (key, player, prop::bool::weighted(0.1)).prop_map(|(key, player, is_late)| Step::Ask {
        key,
        player,
        is_late,
    });
    let (give_up, answer) = ((0..10_u16).prop_map(Step::GiveUp), (0..10_u16).prop_map(Step::Answer));
    vec(prop_oneof![6 => ask, 6 => give_up, 2 => answer, 1 => Just(Step::Recount)], 0..24)
}

impl Truth {
    fn follow(&mut self, stored: &mut Stored, n: u16, step: &Step) {
        match *step {
            Step::Ask { key, player, is_late } => {
                let now = NOW + 2 * u32::from(is_late) * KEY_LIFETIME;
                if let Some(key) = key.filter(|key| stored.receipt().find_key(record(key).key, now).is_some())
                {
                    stored.replay(n, key);
                    self.holders.extend(self.keys.get(key).map(|first| (n, *first)));
                    return;
                }
                stored.write(|it, server| {
                    _ = it.allocate(server, &seat(player), holder(n), key.map(record), now)
                });
                self.keys.extend(key.map(|key| (key, (n, player))));
                self.holders.insert(n, (n, player));
            }
            Step::GiveUp(n) if !self.arrived.contains(&n) && self.holders.remove(&n).is_some() => {
                stored.give_up(n);
            }
            Step::Answer(n) if self.holders.contains_key(&n) => {
                self.arrived.insert(n);
                stored.write(|receipt, _| receipt.forget(&[holder(n)]));
            }
            Step::GiveUp(_) | Step::Answer(_) => {}
            Step::Recount => {
                self.arrived.extend(self.holders.keys());
                stored.set_rooms(self.rooms());
                stored.marks.sdk_counts = Some(format!(r#"{{"c:rooms":"{n}"}}"#).into());
            }
        }
    }

    fn rooms(&self) -> i64 {
        CAPACITY.min(BTreeSet::from_iter(self.holders.values()).len() as i64)
    }
}

fn is_open(stored: &Stored) -> bool {
    stored.server.state != State::Shutdown
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn no_history_ends_a_match_or_overbooks(steps in steps()) {
        let mut stored = Stored::new(State::Ready, CAPACITY);
        let mut truth = Truth::default();
        let mut is_exact = true;
        for (n, step) in (0..).zip(&steps) {
            truth.follow(&mut stored, n, step);
            if !is_open(&stored) {
                prop_assert_eq!(truth.holders.len(), 0);
                break;
            }
            let rooms = stored.taken().0;
            let list = &stored.server.lists["seats"];
            let players = BTreeSet::from_iter(truth.holders.values().map(|(_, player)| player.to_string()));
            prop_assert!(rooms >= truth.rooms());
            prop_assert!(list.available() == 0 || players.iter().all(|it| list.values.contains(it)));
            is_exact &= rooms < CAPACITY && matches!(step, Step::Ask { is_late: false, .. } | Step::GiveUp(_));
            if is_exact {
                prop_assert_eq!((rooms, BTreeSet::from_iter(list.values.clone())), (truth.rooms(), players));
            }
        }
    }

    #[test]
    fn a_damaged_receipt_is_ignored_or_stays_usable(
        steps in steps(),
        edits in vec(damage(r#"{ } [ ] " , : null true - 9 9223372036854775807 1e9 "x":0, "v":2, A"#), 2),
    ) {
        let follow = |stored: &mut Stored| {
            let mut truth = Truth::default();
            (0..).zip(&steps).for_each(|(n, step)| truth.follow(stored, n, step));
        };
        let mut whole = Stored::new(State::Ready, CAPACITY);
        follow(&mut whole);
        for edit in edits {
            let text = String::from_utf8_lossy(&edit.to(whole.text.as_bytes())).into_owned();
            if Receipt::parse(&text).is_some() {
                prop_assert_eq!(&serde_json::from_str::<Value>(&text).unwrap_or_default()["v"], &Value::from(1));
                let mut stored = Stored { text, ..whole.clone() };
                follow(&mut stored);
                let read = stored.receipt();
                prop_assert_eq!(Receipt::parse(&read.to_text()), Some(read));
            }
        }
    }
}
