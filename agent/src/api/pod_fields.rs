//! Warns of unknown fields in a Pod template. The CRDs take any, so that newer ones get through.

use muster_model::admission::types::POD_TEMPLATE;
use serde_json::Value;

use super::object::{Kind, pointer};

pub(super) const MAX_WARNINGS: usize = 10;

/// None for an update that leaves the template alone.
pub(super) fn warnings(kind: Kind, object: &Value, old: Option<&Value>) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(path) = kind.pod_template()
        && let Some(template) = object.pointer(&pointer(&path))
        && old.and_then(|old| old.pointer(&pointer(&path))) != Some(template)
    {
        walk(template, &POD_TEMPLATE, &path, &mut warnings);
    }
    warnings
}

fn walk(value: &Value, schema: &Value, path: &str, warnings: &mut Vec<String>) {
    match (value, schema.get("properties"), schema.get("items")) {
        (Value::Object(fields), Some(known), _) => {
            for (name, field) in fields {
                match known.get(name) {
                    Some(schema) => walk(field, schema, &format!("{path}.{name}"), warnings),
                    None if warnings.len() < MAX_WARNINGS => {
                        warnings.push(format!("unknown field {:?}", format!("{path}.{name:.80}")));
                    }
                    None => {}
                }
            }
        }
        (Value::Array(items), _, Some(schema)) => {
            for (index, item) in items.iter().enumerate() {
                walk(item, schema, &format!("{path}[{index}]"), warnings);
            }
        }
        _ => {}
    }
}
