//! Whether two templates mean the same. Agones' controller rewrote each template through Go's types, and that
//! must not look like a change.

use serde_json::{Value, json};

use super::ServerTemplate;
use crate::quantity::Quantity;

/// Maps whose every key counts, whatever its value.
const KEYED: [&str; 9] = [
    "labels",
    "annotations",
    "nodeSelector",
    "matchLabels",
    "counters",
    "lists",
    "requests",
    "limits",
    "overhead",
];
/// The fields of a Pod that hold a quantity, or a map of them.
pub(crate) const QUANTITIES: [&str; 5] = ["requests", "limits", "overhead", "sizeLimit", "divisor"];
/// Here `{}` selects everything, and absence does not.
const SELECTORS: [&str; 2] = ["labelSelector", "namespaceSelector"];
/// Kubernetes tells false or 0 from absence in most fields, but not in these.
const ZERO_IS_ABSENT: [&str; 17] = [
    "disabled",
    "divisor",
    "failureThreshold",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialCapacity",
    "initialDelaySeconds",
    "partition",
    "periodSeconds",
    "readOnly",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "timeoutSeconds",
    "tty",
];

impl ServerTemplate {
    pub fn means_the_same(&self, other: &Self) -> bool {
        self == other || is_same("", &json!(self), &json!(other))
    }
}

fn is_same(field: &str, a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Null, other) | (other, Value::Null) => is_blank(field, other),
        (Value::Object(a), Value::Object(b)) if KEYED.contains(&field) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(field, a, b)))
        }
        (Value::Object(_), Value::Object(_)) => {
            fields(a).chain(fields(b)).all(|key| is_same(key, &a[key], &b[key]))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same("", a, b))
        }
        _ => a == b || QUANTITIES.contains(&field) && quantity(a).is_some_and(|a| Some(a) == quantity(b)),
    }
}

fn is_blank(field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) if KEYED.contains(&field) => entries.is_empty(),
        Value::Object(entries) => {
            !SELECTORS.contains(&field) && entries.iter().all(|(key, it)| is_blank(key, it))
        }
        _ => {
            value == ""
                || ZERO_IS_ABSENT.contains(&field) && [json!(0), json!("0"), json!(false)].contains(value)
        }
    }
}

fn fields(object: &Value) -> impl Iterator<Item = &String> {
    object.as_object().into_iter().flat_map(|fields| fields.keys())
}

fn quantity(value: &Value) -> Option<Quantity> {
    serde::Deserialize::deserialize(value).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_meaning_counts() {
        let cpu = |cpu| json!({ "resources": { "limits": { "cpu": cpu } } });
        let cases = [
            (
                json!({}),
                json!({ "resources": {}, "env": null, "args": [], "workingDir": "", "tty": false }),
                true,
            ),
            (cpu(json!(0.5)), cpu(json!("500m")), true),
            (json!({ "env": [{ "name": "A", "value": "" }] }), json!({ "env": [{ "name": "A" }] }), true),
            (cpu(json!("1")), cpu(json!("2")), false),
            (json!({ "image": "1" }), json!({ "image": "1000m" }), false),
            (json!({ "args": ["a", "b"] }), json!({ "args": ["b", "a"] }), false),
            (json!({}), json!({ "securityContext": { "runAsUser": 0 } }), false),
            (json!({}), json!({ "securityContext": { "allowPrivilegeEscalation": false } }), false),
            (json!({}), json!({ "labels": { "a": "" } }), false),
            (json!({}), json!({ "namespaceSelector": {} }), false),
        ];
        let template = |container: &Value| -> ServerTemplate {
            serde_json::from_value(
                json!({ "spec": { "template": { "spec": { "containers": [container] } } } }),
            )
            .unwrap()
        };
        for (a, b, want) in cases {
            let (first, second) = (template(&a), template(&b));
            assert_eq!([first.means_the_same(&second), second.means_the_same(&first)], [want; 2], "{a} {b}");
        }
    }
}
