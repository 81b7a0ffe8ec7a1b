//! The Webhook policy's call.

use std::time::Duration;

use muster_kube::root_cause;
use muster_model::resources::{FleetStatus, WebhookRule};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::fetch::fetch;
use crate::store::Object;

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(15);
/// Most webhooks send the request back, with the Fleet's annotations in it.
const LONGEST_REPLY_MIB: usize = 1;

/// `random` becomes the request's UUID.
pub(in crate::controller) fn review(fleet: &Object, status: &FleetStatus, random: [u8; 16]) -> Value {
    let meta = &fleet.metadata;
    let uid = uuid::Builder::from_random_bytes(random).into_uuid().to_string();
    let mut request = json!({ "uid": uid, "name": meta.name, "namespace": meta.namespace, "status": status });
    for (field, marks) in [("labels", &meta.labels), ("annotations", &meta.annotations)] {
        if let Some(marks) = marks.as_ref().filter(|marks| !marks.is_empty()) {
            request[field] = json!(marks);
        }
    }
    json!({ "request": request, "response": null })
}

/// The replicas wanted, or `None` to leave the Fleet alone. A reason never quotes the URL, which may hold a secret.
pub(in crate::controller) async fn ask(rule: &WebhookRule, review: &Value) -> Result<Option<i32>, String> {
    let late = |_| format!("the webhook did not answer within {TIME_LIMIT:?}");
    let reply =
        timeout(TIME_LIMIT, fetch(rule, Some(review.to_string()), LONGEST_REPLY_MIB)).await.map_err(late)?;
    let reply = reply.map_err(|error| format!("the webhook call failed: {}", root_cause(&*error)))?;
    read_reply(&reply, &review["request"]["uid"]).map_err(|reason| format!("the webhook's reply {reason}"))
}

/// Keys may be in any case, as Go reads them. Agones' Go type always writes `scale` and `replicas`, even as false
/// and 0, so the lack of one is a mistake.
pub(in crate::controller) fn read_reply(reply: &[u8], uid: &Value) -> Result<Option<i32>, &'static str> {
    let reply: Value = serde_json::from_slice(reply).map_err(|_| "is not JSON")?;
    let response = field(&reply, "response")?.filter(|it| it.is_object()).ok_or("has no response object")?;
    if field(response, "uid")?.is_some_and(|given| given != "" && given != uid) {
        return Err("has a uid that is not the request's");
    }
    if !field(response, "scale")?.and_then(Value::as_bool).ok_or("must give scale as true or false")? {
        return Ok(None);
    }
    let replicas = field(response, "replicas")?.and_then(Value::as_u64).and_then(|it| it.try_into().ok());
    replicas.map(Some).ok_or("must give replicas as a whole number from 0 to 2147483647")
}

fn field<'a>(object: &'a Value, name: &str) -> Result<Option<&'a Value>, &'static str> {
    let fields = object.as_object().into_iter().flatten();
    let mut values =
        fields.filter(|(key, it)| key.eq_ignore_ascii_case(name) && !it.is_null()).map(|(_, it)| it);
    let first = values.next();
    if values.all(|other| Some(other) == first) { Ok(first) } else { Err("gives two values for one field") }
}
