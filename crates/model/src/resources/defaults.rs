//! How absent, null and unwanted fields are read and written.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// For `deserialize_with`: Go clients write `null` for an empty list or map, and so does YAML.
pub fn null_as_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// A chart renders an unset value as null. An API server drops those only where it has a schema.
pub fn drop_null_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_null_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_null_fields),
        _ => {}
    }
}

pub(super) fn without_null_fields<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    let mut value = Value::deserialize(from)?;
    drop_null_fields(&mut value);
    Ok(value)
}

/// Absent fields are read as zero, but the API server should not fill them in.
pub(super) fn without_defaults(schema: &mut Schema) {
    let mut remove_default = |field: &mut Schema| drop(field.remove("default"));
    transform_subschemas(&mut remove_default, schema);
}

/// `managedFields` is half of a typical object, and as deep as whatever a user put in the spec.
pub fn without_managed_fields<'de, D: Deserializer<'de>, T: From<ObjectMeta>>(
    deserializer: D,
) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(default, rename = "managedFields")]
        _managed_fields: IgnoredAny,
        #[serde(flatten)]
        kept: ObjectMeta,
    }
    Ok(Metadata::deserialize(deserializer)?.kept.into())
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
