//! What a source of policies yields.

use std::collections::BTreeMap;

use muster_model::labels::{Annotations, Labels};
use muster_model::resources::PolicySpec;

pub enum Update {
    Configuration(Configuration),
    /// While the source cannot be read, the last configuration stays.
    SourceHealth(Result<(), String>),
}

/// Everything that a source holds at one moment, not yet checked.
#[derive(Default, Clone)]
pub struct Configuration {
    pub(crate) policies: BTreeMap<Name, PolicyDocument>,
    pub(crate) secrets: BTreeMap<Name, Result<SecretData, SecretError>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

#[derive(Clone, PartialEq)]
pub(crate) struct PolicyDocument {
    /// File and line, for a policy that came from a file.
    pub(crate) origin: Option<String>,
    pub(crate) labels: Labels,
    pub(crate) annotations: Annotations,
    pub(crate) spec: Result<PolicySpec, String>,
}

pub(crate) type SecretData = BTreeMap<String, Vec<u8>>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SecretError {
    #[error("{0}")]
    Malformed(String),
    #[error("the gateway may not read it; list it in the chart's policySecrets ({0})")]
    Forbidden(String),
    /// Calls for it fail, which says nothing of the Secret.
    #[error("{0}")]
    Unavailable(String),
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl PolicyDocument {
    pub(crate) fn problem(&self, own: &Name, cause: &str) -> String {
        let origin = self.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
        format!("policy {own}{origin}: {cause}")
    }

    pub(super) fn secret(&self, own: &Name) -> Option<Name> {
        let info = &self.spec.as_ref().ok()?.connection_info;
        let is_needed = !info.secret_name.is_empty() && !info.allocation_endpoints.is_empty();
        is_needed.then(|| Name { namespace: own.namespace.clone(), name: info.secret_name.clone() })
    }
}
