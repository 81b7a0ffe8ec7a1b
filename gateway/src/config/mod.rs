//! Policies and their Secrets, from YAML files or from Kubernetes.

mod credentials;
mod documents;
mod files;
mod full_code;
mod kubernetes;
mod policy;

use std::collections::BTreeMap;

pub(crate) use credentials::Credentials;
pub use files::PolicyFiles;
pub(crate) use full_code::FullCode;
pub use kubernetes::follow_kubernetes;
use muster_model::labels::{Annotations, Labels};
use muster_model::resources::PolicySpec;
pub(crate) use policy::{Policy, Target};

/// Everything that a source holds at one moment, not yet checked.
#[derive(Default, Clone)]
pub struct Configuration {
    pub(crate) policies: BTreeMap<Name, PolicyDocument>,
    pub(crate) secrets: BTreeMap<Name, Result<SecretData, String>>,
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

    fn secret(&self, own: &Name) -> Option<Name> {
        let info = &self.spec.as_ref().ok()?.connection_info;
        let is_needed = !info.secret_name.is_empty() && !info.allocation_endpoints.is_empty();
        is_needed.then(|| Name { namespace: own.namespace.clone(), name: info.secret_name.clone() })
    }
}

fn secret_data(secret: k8s_openapi::api::core::v1::Secret) -> SecretData {
    let entries = secret.data.into_iter().flatten().map(|(key, value)| (key, value.0));
    // Charts often leave an unused key empty.
    entries.filter(|(_, value)| !value.is_empty()).collect()
}
