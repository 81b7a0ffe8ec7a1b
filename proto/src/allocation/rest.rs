//! `POST /gameserverallocation`, and the JSON forms of its messages.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use muster_model::allocation::{Allocation, Failure};
use muster_model::request::AllocationRequest;
use muster_model::validation::Invalid;
use prost_reflect::DynamicMessage;

use super::budget::Share;
use super::incoming::{self, REQUEST_NAME};
use super::port::Protocol;
use super::service::Reply;
use super::{headers, misplaced, response, status};
use crate::generated::descriptor;
use crate::json::{self, Reader};
use crate::limits::invalid_body;
use crate::protocol::{error_json, json_body};

pub(super) const RESPONSE_NAME: &str = "allocation.AllocationResponse";

/// Reads and validates a REST request. The warnings name what was skipped.
pub fn request_from_json(body: &[u8]) -> Result<(AllocationRequest, Vec<String>), Invalid> {
    let mut reader = reader();
    Ok((read_request(&mut reader, body)?, reader.into_warnings()))
}

/// The body of a successful REST reply.
pub fn allocation_to_json(allocation: &Allocation) -> String {
    into_json(allocation.clone())
}

/// The body of a failed REST reply.
pub(super) fn failure_to_json(failure: &Failure) -> String {
    error_json(status::codes(failure.kind).0, &failure.message)
}

pub fn failure_response(failure: &Failure) -> Response {
    let mut reason = HeaderMap::new();
    headers::set_reason(&mut reason, failure.kind);
    (status::codes(failure.kind).1, reason, json_body(failure_to_json(failure))).into_response()
}

pub(super) struct Rest;

impl Protocol for Rest {
    async fn read(
        share: &mut Share<'_>,
        headers: &HeaderMap,
        body: Body,
        warnings: &mut Vec<String>,
    ) -> Result<AllocationRequest, Failure> {
        let body = share.read(headers, body, 0).await?;
        let mut reader = reader();
        let request = read_request(&mut reader, &body);
        *warnings = reader.into_warnings();
        Ok(request?)
    }

    fn respond(Reply { outcome, headers }: Reply) -> Response {
        match outcome {
            Ok(allocation) => (headers, json_body(into_json(allocation))).into_response(),
            Err(failure) => (headers, failure_response(&failure)).into_response(),
        }
    }
}

fn reader() -> Reader {
    Reader::new(incoming::LENIENT_ENUMS).guarded_by(misplaced::refusal)
}

fn read_request(reader: &mut Reader, body: &[u8]) -> Result<AllocationRequest, Invalid> {
    let message = reader.read(body, descriptor(REQUEST_NAME))?;
    let message = message.transcode_to().map_err(invalid_body)?;
    misplaced::warning(&message).inspect(|warning| reader.warn(format_args!("{warning}")));
    incoming::request(message)
}

fn into_json(allocation: Allocation) -> String {
    let mut message = DynamicMessage::new(descriptor(RESPONSE_NAME));
    message.transcode_from(&response::to_message(allocation)).expect("both come from one .proto file");
    json::to_string(&message)
}
