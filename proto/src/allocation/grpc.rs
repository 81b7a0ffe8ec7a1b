//! The `Allocate` method.
//!
//! It does not use tonic's server, which would keep a call's whole request until the reply.

use axum::body::Body;
use axum::response::Response;
use http::{HeaderMap, HeaderValue};
use muster_model::allocation::{Failure, FailureKind};
use muster_model::request::AllocationRequest;
use muster_model::validation::Invalid;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Status, Streaming};

use super::budget::Share;
use super::incoming::{self, REQUEST_NAME};
use super::port::{Protocol, no_route};
use super::service::{Reply, Service};
use super::{misplaced, response, status};
use crate::generated::{allocation as pb, descriptor};
use crate::limits::{MAX_BYTES, check_value_count, invalid_body};
use crate::protocol::{Undecoded, grpc_message, is_grpc, only_message};
use crate::unary::{self, FRAMING_BYTES};

pub(super) struct Grpc;

impl Protocol for Grpc {
    fn unsupported(service: &dyn Service, headers: &HeaderMap) -> Option<Response> {
        if !is_grpc(headers) {
            return Some(no_route(headers));
        }
        unary::compression(headers)?;
        service.count_refusal(FailureKind::Invalid);
        let mut refusal = Status::unimplemented("compressed requests are not supported").into_http();
        refusal.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("identity"));
        Some(refusal)
    }

    async fn read(
        share: &mut Share<'_>,
        headers: &HeaderMap,
        body: Body,
        warnings: &mut Vec<String>,
    ) -> Result<AllocationRequest, Failure> {
        let body = share.read(headers, body, FRAMING_BYTES).await?;
        if let Some(message) = unary::unframed(&body) {
            return Ok(decode(message, warnings)?);
        }
        // tonic says what is wrong with the framing.
        let messages = Streaming::new_request(Undecoded, Body::from(body), None, Some(MAX_BYTES));
        Ok(decode(&Box::pin(only_message(messages, MAX_BYTES)).await?, warnings)?)
    }

    fn respond(Reply { outcome, headers }: Reply) -> Response {
        match outcome {
            Ok(allocation) => unary::response(headers, &response::to_message(allocation)),
            Err(failure) => {
                let (code, _) = status::codes(failure.kind);
                let metadata = MetadataMap::from_headers(headers);
                Status::with_metadata(code, grpc_message(failure.message), metadata).into_http()
            }
        }
    }
}

fn decode(encoded: &[u8], warnings: &mut Vec<String>) -> Result<AllocationRequest, Invalid> {
    check_value_count(encoded, || descriptor(REQUEST_NAME))?;
    let message = pb::AllocationRequest::decode(encoded).map_err(invalid_body)?;
    warnings.extend(misplaced::warning(&message));
    incoming::request(message)
}
