//! JSON responses, and errors as a Kubernetes Status.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

pub(super) fn json_response(body: &Value) -> Response {
    ([(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// A Kubernetes Status.
pub(super) fn failure(code: StatusCode, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code.as_u16(),
        "reason": reason,
        "message": message,
    })
}

pub(super) fn refuse(code: StatusCode, reason: &str, message: &str) -> Response {
    (code, json_response(&failure(code, reason, message))).into_response()
}
