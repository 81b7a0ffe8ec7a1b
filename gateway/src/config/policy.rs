//! A policy that has been checked.

use muster_model::admin_api::DRAIN_ANNOTATION;
use muster_model::drain;
use muster_model::labels::RESERVED_PREFIX;
use muster_model::ping::{PING_ANNOTATION, PingAddress};
use muster_model::spelling::nearest;
use muster_model::split::{SPLIT_ANNOTATION, Split};
use muster_model::validation::{entry, quoted};
use muster_net::{Address, ClientSecurity, EndpointAddress};

use super::configuration::{Name, PolicyDocument};
use super::credentials::Credentials;
use super::full_code::FullCode;

pub(super) const PLAINTEXT: &str = "muster.dev/plaintext";
pub(super) const SERVER_NAME: &str = "muster.dev/server-name";
const FULL_CODE: &str = "muster.dev/full-code";
/// Only `muster join` reads it.
const FIXED_ENDPOINTS: &str = "muster.dev/fixed-endpoints";
const ANNOTATIONS: [&str; 7] =
    [DRAIN_ANNOTATION, FIXED_ENDPOINTS, FULL_CODE, PING_ANNOTATION, PLAINTEXT, SERVER_NAME, SPLIT_ANNOTATION];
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
    pub(crate) split: Option<Split>,
    /// They are only listed, so a mistake in them is no reason to lose the cluster.
    pub(crate) ping: Result<Vec<PingAddress>, String>,
    pub(crate) target: Target,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Target {
    LocalAgent,
    Remote(Vec<EndpointAddress>, ClientSecurity),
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
        check_annotation_keys(document)?;
        let info = &spec.connection_info;
        if info.namespace.is_empty() {
            return Err("spec.connectionInfo.namespace is required".into());
        }
        let target = if info.allocation_endpoints.is_empty() {
            if !has_local_agent {
                return Err("it has no allocationEndpoints, and the gateway has no --local-agent".into());
            }
            Target::LocalAgent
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
            } else if addresses.iter().filter_map(EndpointAddress::dialled).any(Address::asks_plaintext) {
                return Err(format!(
                    "an endpoint begins with http://, which needs the annotation {PLAINTEXT}: \"true\""
                ));
            } else {
                let secret = document.secret(name).ok_or_else(|| {
                    format!("spec.connectionInfo.secretName is required without the annotation {PLAINTEXT}: \"true\"")
                })?;
                let tls = credentials.tls(secret, info.server_ca.as_deref().unwrap_or_default())?;
                ClientSecurity::Tls(match annotation(document, SERVER_NAME) {
                    Some(name) => tls
                        .with_server_name(name)
                        .map_err(|error| annotation_error(SERVER_NAME, error.to_string()))?,
                    None => tls,
                })
            };
            Target::Remote(addresses, security)
        };
        Ok(Self {
            cluster: if info.cluster_name.is_empty() { &name.name } else { &info.cluster_name }.clone(),
            priority: spec.priority.try_into().map_err(|_| "spec.priority must not be negative")?,
            weight: spec.weight.try_into().map_err(|_| "spec.weight must not be negative")?,
            namespace: info.namespace.clone(),
            full_code: parsed(document, FULL_CODE, str::parse)?.unwrap_or_default(),
            split: parsed(document, SPLIT_ANNOTATION, str::parse)?,
            ping: parsed(document, PING_ANNOTATION, PingAddress::parse_list).map(Option::unwrap_or_default),
            drain: annotation(document, DRAIN_ANNOTATION)
                .and_then(drain::reason)
                .map(|it| it.chars().take(MAX_REASON_CHARS).collect()),
            target,
        })
    }
}

/// A chart leaves a value that is not set empty.
pub(super) fn annotation<'a>(document: &'a PolicyDocument, key: &str) -> Option<&'a str> {
    document.annotations.get(key).map(|text| text.trim()).filter(|text| !text.is_empty())
}

fn parsed<T>(
    document: &PolicyDocument,
    key: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    annotation(document, key).map(parse).transpose().map_err(|cause| annotation_error(key, cause))
}

/// To ignore a misspelt drain would go on starting matches in that cluster.
fn check_annotation_keys(document: &PolicyDocument) -> Result<(), String> {
    if let Some(key) = ANNOTATIONS.into_iter().find(|key| document.labels.contains_key(*key)) {
        return Err(format!("{}: this is an annotation, not a label", entry("metadata.labels", key)));
    }
    for key in document.annotations.keys().filter(|key| !ANNOTATIONS.contains(&key.as_str())) {
        if let Some(name) = key.to_ascii_lowercase().strip_prefix(RESERVED_PREFIX) {
            let known = ANNOTATIONS.map(|known| &known[RESERVED_PREFIX.len()..]);
            let nearest = nearest(name, known).unwrap_or_default();
            let cause = format!("there is no such annotation; the nearest is {RESERVED_PREFIX}{nearest}");
            return Err(annotation_error(key, cause));
        }
    }
    Ok(())
}

fn addresses(endpoints: &[String]) -> Result<Vec<EndpointAddress>, String> {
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
    annotation(document, PLAINTEXT).map_or(Ok(false), |text| {
        let refusal = |_| annotation_error(PLAINTEXT, format!("{} is neither true nor false", quoted(text)));
        text.to_ascii_lowercase().parse().map_err(refusal)
    })
}

fn annotation_error(key: &str, cause: String) -> String {
    format!("{}: {cause}", entry("metadata.annotations", key))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Configuration;

    fn check(marks: &str) -> Result<Policy, String> {
        let text = format!(
            "kind: GameServerAllocationPolicy\nmetadata: {{name: a, {marks}}}\n\
             spec: {{priority: 1, weight: 1, connectionInfo: {{namespace: games}}}}"
        );
        let configuration: Configuration = text.parse().unwrap();
        let (name, document) = configuration.policies.first_key_value().unwrap();
        Policy::check(name, document, true, &mut Credentials::new(&configuration.secrets))
    }

    #[test]
    fn only_a_reason_drains_and_an_empty_annotation_is_absent() {
        let cases = [
            ("muster.dev/drain: upgrade", Some("upgrade")),
            ("muster.dev/drain: 'true'", Some("true")),
            ("muster.dev/drain: 'False'", None),
            ("muster.dev/drain: '', muster.dev/full-code: ' '", None),
            ("muster.dev/fixed-endpoints: 'true', example.com/drain: upgrade", None),
        ];
        for (annotations, want) in cases {
            assert_eq!(check(&format!("annotations: {{{annotations}}}")).unwrap().drain.as_deref(), want);
        }
    }

    #[test]
    fn a_misspelt_or_misplaced_annotation_is_named() {
        let cases = [
            ("annotations", "muster.dev/drained", "the nearest is muster.dev/drain"),
            ("annotations", "Muster.dev/drain", "the nearest is muster.dev/drain"),
            ("annotations", "muster.dev/servername", "the nearest is muster.dev/server-name"),
            ("annotations", "muster.dev/splits", "the nearest is muster.dev/split"),
            ("annotations", "muster.dev/split", "not \"a\""),
            ("labels", "muster.dev/drain", "not a label"),
        ];
        for (map, key, want) in cases {
            let message = check(&format!("{map}: {{{key}: a}}")).unwrap_err();
            assert!(
                message.starts_with(&format!("metadata.{map}[{key:?}]")) && message.ends_with(want),
                "{message}"
            );
        }
    }
}
