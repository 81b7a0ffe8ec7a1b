//! The client certificate that a gateway shows to one region.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use muster_net::Certificate;
use serde_json::{Value, json};

use crate::issue;
use crate::kubernetes::{Object, secret_entry};

/// Agents scope idempotency keys by it, so it is the same for every gateway and after every rotation.
const SUBJECT: &str = "muster-gateway";
const DAYS: u16 = 3650;

/// A Secret with a new self-signed certificate, made from `existing` if there is one.
pub(super) fn generate(id: &Object, existing: Option<&Value>, now: Timestamp) -> anyhow::Result<Value> {
    let client = issue::client(SUBJECT, DAYS, now)?;
    let mut secret = existing.cloned().unwrap_or_else(|| {
        let metadata = json!({ "name": id.name, "namespace": id.namespace });
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls" })
    });
    secret["data"]["tls.crt"] = BASE64_STANDARD.encode(client.certificate).into();
    secret["data"]["tls.key"] = BASE64_STANDARD.encode(client.key).into();
    Ok(secret)
}

pub(super) fn certificate_in(id: &Object, secret: &Value) -> anyhow::Result<Certificate> {
    Ok(chain_in(id, secret)?.swap_remove(0))
}

/// It is never empty.
pub(super) fn chain_in(id: &Object, secret: &Value) -> anyhow::Result<Vec<Certificate>> {
    let pem = secret_entry(secret, "tls.crt")?.with_context(|| format!("{id} has no tls.crt"))?;
    Ok(Certificate::all_in(&format!("tls.crt of {id}"), &pem)?)
}
