//! The `Allocate` method.
//!
//! It uses tonic's framing but not its server, which would keep a call's whole request until the reply.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use muster_model::allocation::{Failure, FailureKind};
use muster_model::request::AllocationRequest;
use muster_model::validation::Invalid;
use prost::Message;
use tonic::codec::EncodeBody;
use tonic::metadata::{GRPC_CONTENT_TYPE, MetadataMap};
use tonic::{Status, Streaming};
use tonic_prost::ProstEncoder;

use super::budget::Share;
use super::incoming::{self, REQUEST_NAME};
use super::port::{Protocol, no_route};
use super::service::{Reply, Service};
use super::{misplaced, response, status};
use crate::generated::{allocation as pb, descriptor};
use crate::limits::{MAX_BYTES, check_value_count, invalid_body};
use crate::protocol::{Undecoded, buffers, grpc_message, is_grpc, only_message};

/// A compression flag and a length.
const FRAMING_BYTES: usize = 5;

pub(super) struct Grpc;

impl Protocol for Grpc {
    fn unsupported(service: &dyn Service, headers: &HeaderMap) -> Option<Response> {
        if !is_grpc(headers) {
            return Some(no_route(headers));
        }
        headers.get("grpc-encoding").filter(|encoding| *encoding != "identity")?;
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
        let body = Body::from(share.read(headers, body, FRAMING_BYTES).await?);
        // Undecoded, so that its limits are checked first.
        let messages = Streaming::new_request(Undecoded, body, None, Some(MAX_BYTES));
        Ok(decode(only_message(messages, MAX_BYTES).await?, warnings)?)
    }

    fn respond(Reply { outcome, mut headers }: Reply) -> Response {
        match outcome {
            Ok(allocation) => {
                headers.insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
                let messages = futures::stream::iter([Ok(response::to_message(allocation))]);
                let body = EncodeBody::new_server(
                    ProstEncoder::new(buffers()),
                    messages,
                    None,
                    Default::default(),
                    None,
                );
                (headers, Body::new(body)).into_response()
            }
            Err(failure) => {
                let (code, _) = status::codes(failure.kind);
                let metadata = MetadataMap::from_headers(headers);
                Status::with_metadata(code, grpc_message(failure.message), metadata).into_http()
            }
        }
    }
}

fn decode(encoded: Bytes, warnings: &mut Vec<String>) -> Result<AllocationRequest, Invalid> {
    check_value_count(&encoded, || descriptor(REQUEST_NAME))?;
    let message = pb::AllocationRequest::decode(encoded).map_err(invalid_body)?;
    warnings.extend(misplaced::warning(&message));
    incoming::request(message)
}
