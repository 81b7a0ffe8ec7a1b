//! Turns the defaults into a patch of the object as it was sent.

use json_patch::Patch;
use muster_model::admission::{autoscaler, fleet, game_server};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::object::Kind;

pub(super) fn patch(kind: Kind, sent: &Value) -> Patch {
    let mut wanted = kind.without_blanks(sent);
    match kind {
        Kind::GameServer => fill(kind, &mut wanted, game_server::apply_defaults),
        Kind::Fleet => fill(kind, &mut wanted, fleet::apply_defaults),
        Kind::FleetAutoscaler => fill(kind, &mut wanted, autoscaler::apply_defaults),
        Kind::GameServerSet => {}
    }
    json_patch::diff(sent, &wanted)
}

/// An unreadable object is left to the schema, which lists every fault, and then to validation.
fn fill<T: Serialize + DeserializeOwned>(kind: Kind, object: &mut Value, apply_defaults: fn(&mut T)) {
    if let Ok(mut typed) = kind.read(object) {
        let before = json!(typed);
        apply_defaults(&mut typed);
        carry_over(&before, &json!(typed), object);
    }
}

/// Changes `target` only where `after` differs from `before`: reading and writing back would also respell
/// values and drop unknown fields.
fn carry_over(before: &Value, after: &Value, target: &mut Value) {
    match (after, target) {
        _ if before == after => {}
        (Value::Object(after), Value::Object(target)) => {
            target.retain(|name, _| after.contains_key(name) || before.get(name).is_none());
            for (name, field) in after.iter().filter(|(name, field)| before[name.as_str()] != **field) {
                carry_over(&before[name], field, target.entry(name).or_insert(Value::Null));
            }
        }
        (Value::Array(after), Value::Array(target)) if after.len() == target.len() => {
            for (index, (item, target)) in after.iter().zip(target).enumerate() {
                carry_over(&before[index], item, target);
            }
        }
        (_, target) => target.clone_from(after),
    }
}
