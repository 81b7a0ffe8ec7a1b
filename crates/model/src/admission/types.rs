//! Checks the parts of a resource that its definition takes as they come, so that newer fields get through.
//!
//! One value of a wrong type there would keep every typed Go client from listing that kind.

use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde::Deserialize;
use serde_json::Value;

use crate::fields::schema_of;
use crate::quantity::Quantity;
use crate::resources::QUANTITIES;
use crate::validation::{Cause, Invalid, entry};

const MAX_FAULTS: usize = 20;

/// Unlike reading the template as a type, a walk of the schema goes on past a value of the wrong form.
pub static POD_TEMPLATE: LazyLock<Value> = LazyLock::new(schema_of::<PodTemplateSpec>);

/// The paths begin with `template`.
pub fn check_pod_template(template: &Value) -> Vec<Invalid> {
    let mut faults = Vec::new();
    walk(template, &POD_TEMPLATE, "", &|| "template".into(), &mut faults);
    faults
}

/// The paths begin with `metadata`.
pub fn check_metadata(metadata: &Value) -> Vec<Invalid> {
    let mut faults = Vec::new();
    walk(metadata, &POD_TEMPLATE["properties"]["metadata"], "", &|| "metadata".into(), &mut faults);
    faults
}

/// `field` is the last named field on the way here.
fn walk(value: &Value, schema: &Value, field: &str, path: &dyn Fn() -> String, faults: &mut Vec<Invalid>) {
    if faults.len() == MAX_FAULTS {
        return;
    }
    if let Some(wanted) = expectation(value, schema, field) {
        return faults
            .push(Invalid::new(path(), format_args!("must be {wanted}")).because(Cause::TypeInvalid));
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        walk(item, &schema["items"], field, &|| format!("{}[{index}]", path()), faults);
    }
    for (name, inner) in value.as_object().into_iter().flatten().filter(|(_, inner)| !inner.is_null()) {
        match (schema["properties"].get(name), schema.get("additionalProperties")) {
            (Some(schema), _) => walk(inner, schema, name, &|| format!("{}.{name}", path()), faults),
            (None, Some(schema)) => walk(inner, schema, field, &|| entry(&path(), name), faults),
            (None, None) => {}
        }
    }
}

/// What the value should have been, if it is not.
fn expectation(value: &Value, schema: &Value, field: &str) -> Option<&'static str> {
    let is_int32 = || value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let (holds, wanted) = match (schema["type"].as_str(), schema["format"].as_str()) {
        _ if schema["x-kubernetes-int-or-string"] == true && QUANTITIES.contains(&field) => {
            (Quantity::deserialize(value).is_ok(), "a quantity, such as 500m, 2 or 1.5Gi")
        }
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_string() || is_int32(), "a whole number or a name")
        }
        (Some("string"), Some("date-time")) => {
            (value.as_str().is_some_and(is_time), "a time, such as 2030-01-31T18:00:00Z")
        }
        (Some("string"), _) => (value.is_string(), "a string, in quotes if it looks like anything else"),
        (Some("boolean"), _) => (value.is_boolean(), "true or false, without quotes"),
        (Some("integer"), Some("int32")) => (is_int32(), "a whole number of 32 bits, without quotes"),
        (Some("integer"), _) => (value.is_i64(), "a whole number, without quotes"),
        (Some("array"), _) => (value.is_array(), "a list"),
        (Some("object"), _) => (value.is_object(), "a mapping"),
        _ => return None,
    };
    (!holds).then_some(wanted)
}

/// Go reads only RFC 3339, and jiff much more.
fn is_time(text: &str) -> bool {
    let shape = text.replace(|c: char| c.is_ascii_digit(), "0");
    let rest = shape.strip_prefix("0000-00-00T00:00:00").unwrap_or_default();
    let zone = rest.strip_prefix(".0").map_or(rest, |fraction| fraction.trim_start_matches('0'));
    ["Z", "+00:00", "-00:00"].contains(&zone) && &text[17..19] != "60" && text.parse::<Timestamp>().is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_value_of_a_wrong_type_is_named_and_newer_fields_pass() {
        let game = |fields: Value| json!({ "containers": [fields] });
        let cases = [
            (json!({ "nodeSelector": { "gpu": true } }), r#"nodeSelector["gpu"]"#),
            (json!({ "securityContext": { "runAsUser": "1000" } }), "securityContext.runAsUser"),
            (json!({ "tolerations": { "key": "a" } }), "tolerations"),
            (json!({ "tolerations": [null] }), "tolerations[0]"),
            (json!({ "affinity": { "nodeAffinity": "a" } }), "affinity.nodeAffinity"),
            (json!({ "hostNetwork": "true" }), "hostNetwork"),
            (json!({ "priority": 1_i64 << 31 }), "priority"),
            (json!({ "volumes": [{ "emptyDir": { "sizeLimit": "1GB" } }] }), "volumes[0].emptyDir.sizeLimit"),
            (game(json!({ "env": [{ "value": 5 }] })), "containers[0].env[0].value"),
            (
                game(json!({ "livenessProbe": { "tcpSocket": { "port": 1.5 } } })),
                "containers[0].livenessProbe.tcpSocket.port",
            ),
            (game(json!({ "livenessProbe": { "tcpSocket": { "port": "game" } } })), ""),
            (game(json!({ "resources": { "limits": { "cpu": 0.5, "memory": null } } })), ""),
            (json!({ "newer": { "a": [1, null] }, "nodeSelector": { "pool": null } }), ""),
        ];
        for (spec, want) in cases {
            let faults = check_pod_template(&json!({ "spec": spec }));
            let fields =
                Vec::from_iter(faults.iter().map(|it| it.field.trim_start_matches("template.spec.")));
            assert_eq!(fields.join(" "), want, "{spec}");
        }
        for (time, is_read) in [
            ("2030-01-31T18:00:00Z", true),
            ("2030-01-31T18:00:00.25-01:00", true),
            ("2030-01-31 18:00Z", false),
            ("2030-01-31T18:00:00Z[UTC]", false),
            ("2030-02-31T18:00:00Z", false),
            ("é", false),
        ] {
            assert_eq!(check_metadata(&json!({ "creationTimestamp": time })).is_empty(), is_read, "{time}");
        }
        assert_eq!(check_pod_template(&json!({ "spec": { "tolerations": vec![1; 99] } })).len(), MAX_FAULTS);
    }
}
