//! The eviction settings, which a GameServer has in both its spec and its status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Eviction {
    /// Never (the default) blocks eviction. OnUpgrade allows node drains. Always allows the
    /// cluster autoscaler too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "EvictionSafety")]
    pub safe: Option<EvictionSafety>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EvictionSafety {
    Always,
    OnUpgrade,
    #[default]
    Never,
}

/// Always 1. It backs the scale subresource, through which a PodDisruptionBudget counts the Pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ImmutableReplicas(#[schemars(range(min = 1, max = 1))] i32);

impl Default for ImmutableReplicas {
    fn default() -> Self {
        Self(1)
    }
}
