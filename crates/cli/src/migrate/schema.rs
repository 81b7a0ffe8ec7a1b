//! Adds Muster's fields to Agones' definitions, which would drop them. Agones' own checks stay, so an undo finds
//! nothing stored that it cannot read.

use serde_json::Value;

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub(super) fn extend_definition(theirs: &mut Value, ours: &Value) {
    if let Some((theirs, ours)) = theirs.pointer_mut(SCHEMA).zip(ours.pointer(SCHEMA)) {
        extend(theirs, ours);
    }
}

fn extend(theirs: &mut Value, ours: &Value) {
    for part in ["items", "additionalProperties"] {
        if let Some((theirs, ours)) = theirs.get_mut(part).zip(ours.get(part)) {
            extend(theirs, ours);
        }
    }
    let Some(known) = theirs.get_mut("properties").and_then(Value::as_object_mut) else { return };
    for (name, field) in ours["properties"].as_object().into_iter().flatten() {
        known.entry(name).and_modify(|known| extend(known, field)).or_insert_with(|| field.clone());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_are_added_at_any_depth_and_none_is_changed() {
        let object = |fields: Value| json!({ "type": "object", "properties": fields });
        let typed = object(json!({ "hostNetwork": { "type": "boolean" } }));
        let list = |fields| json!({ "items": object(fields) });
        let mut theirs =
            object(json!({ "pod": typed, "ports": list(json!({ "a": { "maximum": 1 } })), "free": {} }));
        let ours = object(json!({
            "pod": { "x-kubernetes-preserve-unknown-fields": true }, "message": { "type": "string" },
            "ports": list(json!({ "a": { "maximum": 2 }, "b": {} })), "free": typed,
        }));
        extend(&mut theirs, &ours);
        let ports = list(json!({ "a": { "maximum": 1 }, "b": {} }));
        assert_eq!(
            theirs,
            object(json!({ "pod": typed, "message": { "type": "string" }, "ports": ports, "free": {} }))
        );
    }
}
