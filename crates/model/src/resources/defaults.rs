//! How absent and null fields are read.

use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde::{Deserialize, Deserializer};

/// For `deserialize_with`: Go clients write `null` for an empty list or map, and so does YAML.
pub fn null_as_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Absent fields are read as zero, but the API server should not fill them in.
pub(super) fn without_defaults(schema: &mut Schema) {
    let mut remove_default = |field: &mut Schema| drop(field.remove("default"));
    transform_subschemas(&mut remove_default, schema);
}
