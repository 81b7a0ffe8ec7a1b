//! Copies of pending releases. A gateway leaves them with the agents of other clusters, so that another gateway
//! delivers them if it dies.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::AttemptId;
use crate::digest::Digest;
use crate::report::AgentId;

/// An attempt that has been given up for good, so its id is no longer a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingRelease {
    #[serde(serialize_with = "write_id", deserialize_with = "read_id")]
    pub attempt: AttemptId,
    /// Where it went, by the policy's name for that cluster.
    pub cluster: ClusterRef,
    /// The same by the agent's id, which outlasts a renaming and means the same to every hub.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<ClusterRef>,
}

/// Names a cluster to gateways that know it, and tells the agent that stores it nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClusterRef(pub Digest);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backup {
    Keep(PendingRelease),
    /// It is settled.
    Forget(AttemptId),
}

impl ClusterRef {
    pub fn by_name(policy_namespace: &str, cluster: &str) -> Self {
        Self(Digest::of(&[b"cluster name", policy_namespace.as_bytes(), cluster.as_bytes()]))
    }

    pub fn by_agent(agent: AgentId) -> Self {
        Self(Digest::of(&[b"cluster agent", agent.0.as_bytes()]))
    }
}

fn write_id<S: Serializer>(id: &AttemptId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&URL_SAFE_NO_PAD.encode(id.0))
}

fn read_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<AttemptId, D::Error> {
    let bytes = URL_SAFE_NO_PAD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
    bytes.try_into().map(AttemptId).map_err(|_| de::Error::custom("an attempt id is 16 bytes"))
}
