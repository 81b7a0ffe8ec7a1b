//! JSON merge patches. A write names only what changed, so fields that Muster does not know survive.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::store::Object;

/// `None` if nothing differs.
pub(super) fn between<T: Serialize + PartialEq>(old: &T, new: &T) -> Option<Value> {
    if old == new { None } else { difference(&json!(old), &json!(new)) }
}

/// Against the stored JSON, so that a count of 0 is written and not left absent.
pub(super) fn to_status(object: &Object, status: &impl Serialize) -> Option<Value> {
    let change = difference(&object.status().unwrap_or_default(), &json!(status))?;
    Some(json!({ "status": change }))
}

fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter_map(|(key, value)| {
        Some((key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)?))
    });
    Some(removed.chain(changed).collect::<Map<_, _>>()).filter(|fields| !fields.is_empty()).map(Value::Object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_only_what_changed() {
        let old = json!({ "same": { "a": 1 }, "inner": { "a": 1, "b": 2 }, "list": [1, 2], "gone": {} });
        let new = json!({ "same": { "a": 1 }, "inner": { "a": 1, "c": {} }, "list": [1] });
        assert_eq!(
            between(&old, &new),
            Some(json!({ "inner": { "b": null, "c": {} }, "list": [1], "gone": null }))
        );
        assert_eq!(between(&old, &old), None);
    }
}
