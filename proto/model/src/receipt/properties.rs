use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;

use super::tests::{NOW, holder, keyed, record};
use super::*;
use crate::strategies::{damage, seeded};

#[derive(Debug, Clone)]
enum Step {
    Join { key: Option<&'static str>, is_late: bool },
    Replay(&'static str),
    GiveUp(u16),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let key = || prop::sample::select(&["k", "k", "other"][..]);
    let join =
        (prop::option::of(key()), any::<bool>()).prop_map(|(key, is_late)| Step::Join { key, is_late });
    vec(
        prop_oneof![1 => join, 4 => key().prop_map(Step::Replay), 6 => (1..8_u16).prop_map(Step::GiveUp)],
        0..16,
    )
}

/// Starts from holder 1. Returns the others who had the address whenever the receipt allowed a shutdown.
fn follow(receipt: &mut Receipt, steps: &[Step]) -> Vec<u16> {
    let (mut on_it, mut next, mut cut_off) = (BTreeSet::from([1]), 2, Vec::new());
    for step in steps {
        match *step {
            Step::Join { key, is_late } => {
                let now = NOW + 2 * u32::from(is_late) * KEY_LIFETIME;
                receipt.join(holder(next), key.map(record), "t1", now);
            }
            Step::Replay(key) if receipt.find_key(record(key).key, NOW).is_some() => {
                receipt.replay(holder(next), record(key).key);
            }
            Step::Replay(_) => continue,
            Step::GiveUp(n) => {
                on_it.remove(&n);
                match receipt.undo(holder(n), Some("t1")) {
                    Undo::ShutDown => cut_off.extend(&on_it),
                    Undo::DropHolder => receipt.drop_holder(holder(n)),
                    Undo::Impossible => {}
                }
                continue;
            }
        }
        on_it.insert(next);
        next += 1;
    }
    cut_off
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_history_survives_as_text_and_takes_back_no_shared_server(steps in steps()) {
        let mut receipt = keyed();
        prop_assert_eq!(follow(&mut receipt, &steps), [0_u16; 0]);
        prop_assert_eq!(Receipt::parse(&receipt.to_text()), Some(receipt));
    }

    #[test]
    fn a_damaged_receipt_is_ignored_or_stays_usable(
        steps in steps(),
        edits in vec(damage(r#"{ } [ ] " , : null true - 9 9223372036854775807 1e9 "x":0, "v":2, A"#), 8),
    ) {
        let mut whole = keyed();
        follow(&mut whole, &steps);
        for edit in edits {
            let text = String::from_utf8_lossy(&edit.to(whole.to_text().as_bytes())).into_owned();
            if let Some(mut read) = Receipt::parse(&text) {
                prop_assert_eq!(&serde_json::from_str::<Value>(&text).unwrap_or_default()["v"], &Value::from(1));
                follow(&mut read, &steps);
                prop_assert_eq!(Receipt::parse(&read.to_text()), Some(read));
            }
        }
    }
}
