//! JSON merge patches.

use serde_json::{Map, Value};

/// The patch that turns `old` into `new`. `None` if nothing differs.
pub fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter_map(|(key, value)| {
        Some((key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)?))
    });
    Some(removed.chain(changed).collect::<Map<_, _>>()).filter(|fields| !fields.is_empty()).map(Value::Object)
}
