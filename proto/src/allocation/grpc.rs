//! The `Allocate` method.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{Extensions, HeaderMap};
use muster_model::allocation::{Failure, FailureKind};
use muster_model::request::AllocationRequest;
use muster_model::validation::Invalid;
use prost::Message;
use tonic::codec::Codec;
use tonic::metadata::MetadataMap;
use tonic::server::Grpc;
use tonic::{Status, Streaming};
use tonic_prost::ProstEncoder;

use super::budget::Share;
use super::incoming::{self, REQUEST_NAME};
use super::port::{Port, answer, no_route};
use super::service::Service;
use super::{misplaced, response, status};
use crate::generated::{allocation as pb, descriptor};
use crate::limits::{MAX_BYTES, check_value_count, invalid_body};
use crate::protocol::{Undecoded, buffers, grpc_message, is_grpc, only_message};

/// A compression flag and a length.
const FRAMING_BYTES: usize = 5;

pub(super) async fn handle(State(port): State<Arc<Port>>, request: Request) -> Response {
    if !is_grpc(request.headers()) {
        return no_route(request.headers());
    }
    let (parts, body) = request.into_parts();
    let mut share = port.budget.share();
    let (body, refusal) = match share.read(&parts.headers, body, FRAMING_BYTES).await {
        Ok(body) => (Body::from(body), None),
        Err(failure) => (Body::empty(), Some(failure)),
    };
    let request = Request::from_parts(parts, body);
    // A unary call is a stream of one message. Taken as such, an unreadable one is INVALID_ARGUMENT like
    // any other bad request.
    let mut unanswered = Some((share, refusal));
    let method = tower::service_fn(|request| {
        let (share, refusal) = unanswered.take().expect("tonic calls a method once");
        allocate(&*port.service, share, refusal, request)
    });
    let response =
        Grpc::new(AllocateCodec).max_decoding_message_size(MAX_BYTES).client_streaming(method, request).await;
    // tonic refuses compression by itself, in the way that tells clients what is accepted.
    if unanswered.is_some() {
        port.service.count_refusal(FailureKind::Invalid);
    }
    response.into_response()
}

pub(super) fn refuse(_: &HeaderMap, failure: Failure) -> Response {
    Status::new(status::codes(failure.kind).0, grpc_message(failure.message)).into_http()
}

async fn allocate(
    service: &dyn Service,
    share: Share<'_>,
    refusal: Option<Failure>,
    request: tonic::Request<Streaming<Bytes>>,
) -> Result<tonic::Response<pb::AllocationResponse>, Status> {
    let (metadata, extensions, messages) = request.into_parts();
    let mut warnings = Vec::new();
    let request = match refusal {
        Some(failure) => Err(failure),
        None => only_message(messages, MAX_BYTES)
            .await
            .and_then(|it| decode(it, &mut warnings))
            .map_err(Failure::from),
    };
    let reply = answer(service, share, request, warnings, metadata.into_headers(), extensions).await;
    let metadata = MetadataMap::from_headers(reply.headers);
    match reply.outcome {
        Ok(allocation) => {
            Ok(tonic::Response::from_parts(metadata, response::to_message(allocation), Extensions::new()))
        }
        Err(failure) => {
            let (code, _) = status::codes(failure.kind);
            Err(Status::with_metadata(code, grpc_message(failure.message), metadata))
        }
    }
}

fn decode(encoded: Bytes, warnings: &mut Vec<String>) -> Result<AllocationRequest, Invalid> {
    check_value_count(&encoded, || descriptor(REQUEST_NAME))?;
    let message = pb::AllocationRequest::decode(encoded).map_err(invalid_body)?;
    warnings.extend(misplaced::warning(&message));
    incoming::request(message)
}

/// Hands requests over undecoded, so that their limits are checked first.
struct AllocateCodec;

impl Codec for AllocateCodec {
    type Encode = pb::AllocationResponse;
    type Decode = Bytes;
    type Encoder = ProstEncoder<pb::AllocationResponse>;
    type Decoder = Undecoded;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(buffers())
    }

    fn decoder(&mut self) -> Undecoded {
        Undecoded
    }
}
