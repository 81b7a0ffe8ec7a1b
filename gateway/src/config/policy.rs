//! A policy that has been checked.

use muster_model::insight::DRAIN_ANNOTATION;
use muster_model::validation::{entry, quoted};
use muster_transport::{Address, ClientSecurity};

use super::{Credentials, FullCode, Name, PolicyDocument};

const PLAINTEXT: &str = "muster.dev/plaintext";
const SERVER_NAME: &str = "muster.dev/server-name";
const FULL_CODE: &str = "muster.dev/full-code";
const MAX_ENDPOINTS: usize = 16;
const MAX_REASON_CHARS: usize = 200;

#[derive(Debug, PartialEq)]
pub(crate) struct Policy {
    pub(crate) cluster: String,
    pub(crate) priority: u32,
    pub(crate) weight: u64,
    /// Replaces the request's own.
    pub(crate) namespace: String,
    pub(crate) full_code: FullCode,
    pub(crate) drain: Option<String>,
    pub(crate) reach: Reach,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Reach {
    LocalAgent,
    Remote(Vec<Address>, ClientSecurity),
}

impl Policy {
    /// The error says what to mend.
    pub(crate) fn check<'a>(
        name: &Name,
        document: &'a PolicyDocument,
        has_local_agent: bool,
        credentials: &mut Credentials<'a>,
    ) -> Result<Self, String> {
        let spec = document.spec.as_ref()?;
        let info = &spec.connection_info;
        if info.namespace.is_empty() {
            return Err("spec.connectionInfo.namespace is required".into());
        }
        let full_code = document.annotations.get(FULL_CODE).map(|text| text.parse()).transpose();
        let reach = if info.allocation_endpoints.is_empty() {
            if !has_local_agent {
                return Err("it has no allocationEndpoints, and the gateway has no --local-agent".into());
            }
            Reach::LocalAgent
        } else {
            let addresses = addresses(&info.allocation_endpoints)?;
            let security = if allows_plaintext(document)? {
                if info
                    .allocation_endpoints
                    .iter()
                    .any(|text| text.to_ascii_lowercase().contains("s://") && !text.contains(":///"))
                {
                    return Err(format!("an endpoint's scheme asks for TLS, which {PLAINTEXT} turns off"));
                }
                ClientSecurity::Plaintext
            } else if addresses.iter().any(Address::asks_plaintext) {
                return Err(format!(
                    "an endpoint begins with http://, which needs the annotation {PLAINTEXT}: \"true\""
                ));
            } else {
                let secret = document.secret(name).ok_or_else(|| {
                    format!("spec.connectionInfo.secretName is required without the annotation {PLAINTEXT}: \"true\"")
                })?;
                let tls = credentials.tls(secret, info.server_ca.as_deref().unwrap_or_default())?;
                ClientSecurity::Tls(match document.annotations.get(SERVER_NAME) {
                    Some(name) => tls
                        .with_server_name(name)
                        .map_err(|error| annotation_error(SERVER_NAME, error.to_string()))?,
                    None => tls,
                })
            };
            Reach::Remote(addresses, security)
        };
        Ok(Self {
            cluster: if info.cluster_name.is_empty() { &name.name } else { &info.cluster_name }.clone(),
            priority: spec.priority.try_into().map_err(|_| "spec.priority must not be negative")?,
            weight: spec.weight.try_into().map_err(|_| "spec.weight must not be negative")?,
            namespace: info.namespace.clone(),
            full_code: full_code.map_err(|cause| annotation_error(FULL_CODE, cause))?.unwrap_or_default(),
            drain: document
                .annotations
                .get(DRAIN_ANNOTATION)
                .map(|it| it.chars().take(MAX_REASON_CHARS).collect()),
            reach,
        })
    }
}

fn addresses(endpoints: &[String]) -> Result<Vec<Address>, String> {
    const FIELD: &str = "spec.connectionInfo.allocationEndpoints";
    if endpoints.len() > MAX_ENDPOINTS {
        return Err(format!("{FIELD} has more than {MAX_ENDPOINTS} entries"));
    }
    let mut addresses = Vec::new();
    for (n, endpoint) in endpoints.iter().enumerate() {
        let address = endpoint.parse().map_err(|error| format!("{FIELD}[{n}]: {error}"))?;
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    Ok(addresses)
}

fn allows_plaintext(document: &PolicyDocument) -> Result<bool, String> {
    document.annotations.get(PLAINTEXT).map_or(Ok(false), |text| {
        let refusal = |_| annotation_error(PLAINTEXT, format!("{} is neither true nor false", quoted(text)));
        text.trim().to_ascii_lowercase().parse().map_err(refusal)
    })
}

fn annotation_error(key: &str, cause: String) -> String {
    format!("{}: {cause}", entry("metadata.annotations", key))
}
