//! Policies and their Secrets, from YAML files or from Kubernetes.

mod configuration;
mod credentials;
mod documents;
mod files;
mod full_code;
mod kubernetes;
mod links;
mod policy;
mod readiness;

pub use configuration::{Configuration, Update};
pub(crate) use configuration::{Name, PolicyDocument};
pub(crate) use credentials::Credentials;
pub use files::PolicyFiles;
pub(crate) use full_code::FullCode;
pub use kubernetes::watch_kubernetes;
pub(crate) use links::{LinkPort, check_links};
pub(crate) use policy::{Policy, Target};
pub(crate) use readiness::Readiness;
