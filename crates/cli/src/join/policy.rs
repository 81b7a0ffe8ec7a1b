//! The policy that leads to a region.

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_net::{Address, Certificate, ClientIdentity, ClientTls};
use serde_json::{Value, json};

use super::Args;
use crate::kubernetes::{Object, items, secret_entry, text};

const SERVER_NAME: &str = "muster.dev/server-name";
const PLAINTEXT: &str = "muster.dev/plaintext";
/// The endpoints came from `--endpoint`, so the Service's address must not replace them.
const FIXED_ENDPOINTS: &str = "muster.dev/fixed-endpoints";

/// What a gateway needs to know of an agent.
pub(super) struct AgentConnection {
    pub(super) endpoints: Vec<Address>,
    pub(super) service_name: String,
    pub(super) game_namespace: String,
    pub(super) certificate: Option<Certificate>,
    pub(super) ca: Option<Vec<u8>>,
}

pub(super) fn fixed_endpoints(policy: &Value) -> Option<Vec<Address>> {
    let endpoints = items(&policy["spec"]["connectionInfo"]["allocationEndpoints"]);
    let is_fixed = policy["metadata"]["annotations"][FIXED_ENDPOINTS] == "true" && !endpoints.is_empty();
    endpoints.iter().map(|endpoint| text(endpoint).parse().ok()).collect::<Option<_>>().filter(|_| is_fixed)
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
) -> Value {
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
    let name = server_name(annotations[SERVER_NAME].as_str(), region);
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
    info["allocationEndpoints"] = region.endpoints.iter().map(Address::to_string).collect();
    info["secretName"] = json!(secret);
    set(info, "serverCa", region.ca.as_ref().map(|ca| BASE64_STANDARD.encode(ca)));
    policy
}

fn server_name(present: Option<&str>, region: &AgentConnection) -> Option<String> {
    let is_named = |host: &Address| region.certificate.as_ref().is_some_and(|served| served.names(host));
    if region.endpoints.iter().all(is_named) {
        return None;
    }
    let present = present.filter(|name| name.parse().is_ok_and(|host| is_named(&host)));
    Some(present.unwrap_or(&region.service_name).into())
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
