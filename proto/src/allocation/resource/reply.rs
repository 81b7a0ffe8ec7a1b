//! The objects that answer a GameServerAllocation.

use http::StatusCode;
use jiff::Timestamp;
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::validation::Invalid;
use serde_json::{Value, json};

use super::format::{API_VERSION, GROUP, KIND};
use super::read::respell;

pub(super) type Body = (StatusCode, Value);

pub(super) fn outcome(sent: Value, namespace: &str, outcome: Result<Allocation, Failure>) -> Body {
    let failure = match outcome {
        Ok(allocation) => return created(sent, namespace, allocated(allocation)),
        Err(failure) => failure,
    };
    match failure.kind {
        FailureKind::Full => created(sent, namespace, without_server("UnAllocated")),
        FailureKind::Contention => created(sent, namespace, without_server("Contention")),
        FailureKind::Invalid => invalid(&field_of(&failure.message)),
        FailureKind::Denied => status(StatusCode::FORBIDDEN, "Forbidden", &failure.message),
        _ => status(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", &failure.message),
    }
}

/// A failure keeps its field only as the first word of its message.
fn field_of(message: &str) -> Invalid {
    match message.split_once(": ").filter(|(field, _)| !field.contains(' ')) {
        Some(("body", reason)) => Invalid::new("body", reason),
        // Only headers have a dash or an underscore in their first name.
        Some((field, reason)) if field.split(['.', '[']).take(1).any(|name| name.contains(['-', '_'])) => {
            Invalid::new(field, reason)
        }
        Some((field, reason)) => respell(Invalid::new(field, reason)),
        None => Invalid::new("spec", message),
    }
}

fn created(mut sent: Value, namespace: &str, status: Value) -> Body {
    let mut object_at =
        |key| sent.get_mut(key).map(Value::take).filter(Value::is_object).unwrap_or(json!({}));
    let (mut metadata, spec) = (object_at("metadata"), object_at("spec"));
    metadata["namespace"] = namespace.into();
    metadata["creationTimestamp"] = format!("{:.0}", Timestamp::now()).into();
    if status["gameServerName"] != "" {
        metadata["name"] = status["gameServerName"].clone();
    }
    let object = json!({ "apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec, "status": status });
    (StatusCode::CREATED, object)
}

fn without_server(state: &str) -> Value {
    json!({ "state": state, "gameServerName": "", "source": "" })
}

fn allocated(server: Allocation) -> Value {
    json!({
        "state": "Allocated",
        "gameServerName": server.name,
        "ports": server.ports,
        "address": server.address,
        "addresses": server.addresses,
        "nodeName": server.node_name,
        "source": server.source,
        "metadata": { "labels": server.labels, "annotations": server.annotations },
        "counters": server.counters,
        "lists": server.lists,
    })
}

pub(super) fn invalid(invalid: &Invalid) -> Body {
    if invalid.field == "body" {
        return status(StatusCode::BAD_REQUEST, "BadRequest", &invalid.to_string());
    }
    let message = format!(r#"{KIND}.{GROUP} "" is invalid: {}: {}"#, invalid.field, invalid.message());
    let (code, mut status) = status(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", &message);
    // kubectl prints the causes, and not the message.
    let cause =
        json!({ "reason": invalid.cause.reason(), "field": invalid.field, "message": invalid.message() });
    status["details"] = json!({ "group": GROUP, "kind": KIND, "causes": [cause] });
    (code, status)
}

pub(super) fn status(code: StatusCode, reason: &str, message: &str) -> Body {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": "Failure", "reason": reason, "message": message, "code": code.as_u16(),
    });
    (code, status)
}
