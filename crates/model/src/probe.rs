//! The JSON of a gateway's `GET /probes`: how each endpoint answered a request that no server can match.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeList {
    pub probes: Vec<Probe>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    pub cluster: String,
    pub endpoint: String,
    /// The namespace in that cluster.
    pub namespace: String,
    /// False when its policy is drained or has weight 0.
    pub takes_matches: bool,
    /// Absent when it answered "full".
    pub failure: Option<ProbeFailure>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeFailure {
    pub kind: ProbeFailureKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeFailureKind {
    /// No connection, or no answer.
    Unreachable,
    /// The gateway may not allocate there.
    Denied,
    Busy,
    /// It ignored the selector.
    Allocated,
    /// Any other answer.
    #[serde(other)]
    Refused,
}
