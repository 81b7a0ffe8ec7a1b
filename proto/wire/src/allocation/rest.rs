//! `POST /gameserverallocation`, and the JSON forms of its messages.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use muster_model::allocation::{Allocation, Failure};
use muster_model::request::AllocationRequest;
use muster_model::validation::Invalid;
use prost_reflect::DynamicMessage;
use serde_json::Value;
use tonic::Code;

use super::server::answer;
use super::{REQUEST_NAME, RESPONSE_NAME, Service, incoming, response, status};
use crate::generated::descriptor;
use crate::json::{self, Reader};
use crate::limits::{MAX_BYTES, in_time, invalid_body, too_large};

/// Reads and validates a REST request. The warnings name what was skipped.
pub fn request_from_json(body: &[u8]) -> Result<(AllocationRequest, Vec<String>), Invalid> {
    let mut reader = Reader::new(incoming::LENIENT_ENUMS);
    Ok((read_request(&mut reader, body)?, reader.into_warnings()))
}

/// The body of a successful REST reply.
pub fn allocation_to_json(allocation: &Allocation) -> String {
    into_json(allocation.clone())
}

/// The body of a failed REST reply.
pub fn failure_to_json(failure: &Failure) -> String {
    let (code, _) = status::codes(failure.kind);
    error_json(code, &failure.message)
}

pub(super) async fn handle(State(service): State<Arc<dyn Service>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let mut reader = Reader::new(incoming::LENIENT_ENUMS);
    let request = in_time(read_body(body)).await.and_then(|body| read_request(&mut reader, &body));
    let reply = answer(&*service, request, reader.into_warnings(), parts.headers, parts.extensions).await;
    let (http_status, body) = match reply.outcome {
        Ok(allocation) => (StatusCode::OK, into_json(allocation)),
        Err(failure) => (status::codes(failure.kind).1, failure_to_json(&failure)),
    };
    (http_status, reply.headers, json_body(body)).into_response()
}

pub(super) fn error_response(code: Code, http_status: StatusCode, message: &str) -> Response {
    (http_status, json_body(error_json(code, message))).into_response()
}

async fn read_body(body: Body) -> Result<Bytes, Invalid> {
    if body.size_hint().lower() > MAX_BYTES as u64 {
        return Err(too_large());
    }
    match Limited::new(body, MAX_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(invalid_body(error)),
    }
}

fn read_request(reader: &mut Reader, body: &[u8]) -> Result<AllocationRequest, Invalid> {
    let message = reader.read(body, descriptor(REQUEST_NAME))?;
    incoming::request(message.transcode_to().map_err(invalid_body)?)
}

fn into_json(allocation: Allocation) -> String {
    let mut message = DynamicMessage::new(descriptor(RESPONSE_NAME));
    message.transcode_from(&response::to_message(allocation)).expect("both come from one .proto file");
    json::to_string(&message)
}

fn error_json(code: Code, message: &str) -> String {
    format!(r#"{{"code":{},"message":{},"details":[]}}"#, i32::from(code), Value::from(message))
}

fn json_body(body: String) -> impl IntoResponse {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body)
}
