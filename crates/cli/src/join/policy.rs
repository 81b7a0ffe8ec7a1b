//! The policy that leads to a region.

use anyhow::bail;
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_net::{Address, Certificate, ClientIdentity, ClientTls, EndpointAddress, LinkName};
use serde_json::{Value, json};

use super::Args;
use crate::kubernetes::{Object, items, secret_entry, text};

const SERVER_NAME: &str = "muster.dev/server-name";
const PLAINTEXT: &str = "muster.dev/plaintext";
/// The endpoints came from `--endpoint`, so the Service's address must not replace them.
const FIXED_ENDPOINTS: &str = "muster.dev/fixed-endpoints";

/// What a gateway needs to know of an agent.
pub(super) struct AgentConnection {
    pub(super) endpoints: Vec<EndpointAddress>,
    pub(super) service_name: String,
    pub(super) game_namespace: String,
    pub(super) certificate: Option<Certificate>,
    pub(super) ca: Option<Vec<u8>>,
}

/// Those that were given with `--endpoint`, or that include a link.
pub(super) fn fixed_endpoints(policy: &Value) -> Option<Vec<EndpointAddress>> {
    let endpoints = items(&policy["spec"]["connectionInfo"]["allocationEndpoints"]);
    let endpoints: Vec<EndpointAddress> =
        endpoints.iter().map(|it| text(it).parse().ok()).collect::<Option<_>>()?;
    let is_marked = policy["metadata"]["annotations"][FIXED_ENDPOINTS] == "true";
    endpoints.iter().any(|endpoint| is_marked || endpoint.link().is_some()).then_some(endpoints)
}

pub(super) fn game_namespace(policy: &Value) -> Option<&str> {
    policy["spec"]["connectionInfo"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
}

/// `existing` brought up to date. What neither the flags nor the region decide stays as it is.
pub(super) fn build(
    id: &Object,
    existing: Option<Value>,
    secret: &str,
    region: &AgentConnection,
    args: &Args,
) -> anyhow::Result<Value> {
    let mut policy = existing.unwrap_or_else(|| {
        json!({
            "apiVersion": "multicluster.agones.dev/v1",
            "kind": "GameServerAllocationPolicy",
            "metadata": { "name": id.name, "namespace": id.namespace, "labels": { "region": id.name } },
        })
    });
    for (key, value) in &args.label {
        policy["metadata"]["labels"][key] = json!(value);
    }
    let annotations = &mut policy["metadata"]["annotations"];
    let name = server_name(annotations[SERVER_NAME].as_str(), region)?;
    set(annotations, SERVER_NAME, name);
    set(annotations, PLAINTEXT, None);
    if !args.endpoint.is_empty() {
        annotations[FIXED_ENDPOINTS] = json!("true");
    }

    let spec = &mut policy["spec"];
    spec["priority"] = json!(args.priority.map(i64::from).or(spec["priority"].as_i64()).unwrap_or(1));
    spec["weight"] = json!(args.weight.or(spec["weight"].as_i64()).unwrap_or(100));
    let info = &mut spec["connectionInfo"];
    let kept = |key: &str| info[key].as_str().filter(|value| !value.is_empty()).map(str::to_owned);
    let cluster = kept("clusterName").unwrap_or_else(|| id.name.clone());
    info["clusterName"] = json!(cluster);
    info["namespace"] = json!(region.game_namespace);
    info["allocationEndpoints"] = region.endpoints.iter().map(EndpointAddress::to_string).collect();
    info["secretName"] = json!(secret);
    set(info, "serverCa", region.ca.as_ref().map(|ca| BASE64_STANDARD.encode(ca)));
    Ok(policy)
}

/// `policy` with the dialled endpoints of `existing` too, if it puts a link in their place.
pub(super) fn with_both(policy: &Value, existing: &Value, link: &LinkName) -> Option<Value> {
    let is_dialled = |endpoint: &&Value| text(endpoint).parse::<Address>().is_ok();
    let dialled = items(&existing["spec"]["connectionInfo"]["allocationEndpoints"]).iter().filter(is_dialled);
    let mut both = policy.clone();
    let endpoints = both["spec"]["connectionInfo"]["allocationEndpoints"].as_array_mut()?;
    endpoints.extend(dialled.take(15).cloned());
    if endpoints.len() == 1 {
        return None;
    }
    let annotations = &mut both["metadata"]["annotations"];
    if annotations[SERVER_NAME].is_null() {
        annotations[SERVER_NAME] = json!(link.as_str());
    }
    Some(both)
}

fn server_name(present: Option<&str>, region: &AgentConnection) -> anyhow::Result<Option<String>> {
    let is_named = |host: &Address| region.certificate.as_ref().is_some_and(|served| served.names(host));
    let is_covered = |endpoint: &EndpointAddress| match endpoint {
        EndpointAddress::Dialled(address) => is_named(address),
        EndpointAddress::Link(name) => is_named(&name.as_host()),
    };
    if region.endpoints.iter().all(is_covered) {
        return Ok(None);
    }
    let present = present.filter(|name| name.parse().is_ok_and(|host| is_named(&host)));
    let Some(link) = region.endpoints.iter().find_map(EndpointAddress::link) else {
        return Ok(Some(present.unwrap_or(&region.service_name).into()));
    };
    // The Service's name is the same in every cluster, so it would not tell this one from the others.
    match present.filter(|name| *name != region.service_name) {
        _ if is_named(&link.as_host()) => Ok(Some(link.to_string())),
        Some(name) => Ok(Some(name.into())),
        None => bail!("the agent's certificate must name its cluster; reissue it with the DNS name {link}"),
    }
}

fn set(object: &mut Value, key: &str, value: Option<String>) {
    object[key] = json!(value);
    if let Some(entries) = object.as_object_mut() {
        entries.retain(|_, value| !value.is_null());
    }
}

/// The settings that a gateway makes from `policy` and `secret`.
pub(super) fn tls(policy: &Value, secret: &Value) -> anyhow::Result<ClientTls> {
    let entry = |key| secret_entry(secret, key).map(Option::unwrap_or_default);
    let (cert, key, ca) = (entry("tls.crt")?, entry("tls.key")?, entry("ca.crt")?);
    let server_ca = BASE64_STANDARD.decode(text(&policy["spec"]["connectionInfo"]["serverCa"]))?;
    let roots: Vec<_> = [&server_ca[..], &ca].into_iter().filter(|pem| !pem.is_empty()).collect();
    let tls = ClientTls::new(Some(ClientIdentity { cert: &cert, key: &key }), &roots)?;
    Ok(match policy["metadata"]["annotations"][SERVER_NAME].as_str() {
        Some(name) => tls.with_server_name(name)?,
        None => tls,
    })
}
