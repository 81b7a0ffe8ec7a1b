//! The Kubernetes resources, with Agones' names and fields.

mod counts;
mod status;

pub use counts::{Counter, List, Order, Priority, PriorityKind, Scheduling};
pub use status::{NodeAddress, State, StatusPort};

/// For `deserialize_with`: Go clients write `null` for an empty list or map, and so does YAML.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}
