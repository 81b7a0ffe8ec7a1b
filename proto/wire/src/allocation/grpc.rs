//! The `Allocate` method.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::{Buf, Bytes};
use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap};
use muster_model::request::AllocationRequest;
use muster_model::validation::Invalid;
use prost::Message;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder};
use tonic::metadata::MetadataMap;
use tonic::server::Grpc;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstEncoder;

use super::server::{answer, no_route};
use super::{REQUEST_NAME, Service, incoming, response, status};
use crate::generated::{allocation as pb, descriptor};
use crate::limits::{MAX_BYTES, check_value_count, in_time, invalid_body, too_large};

pub(super) fn is_grpc(headers: &HeaderMap) -> bool {
    let suffix =
        headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"));
    matches!(suffix, Some([] | [b'+' | b';', ..]))
}

pub(super) async fn handle(State(service): State<Arc<dyn Service>>, request: Request) -> Response {
    if !is_grpc(request.headers()) {
        return no_route(request.headers());
    }
    // A unary call is a stream of one message. Reading it here puts a time limit on it, and makes
    // an unreadable one INVALID_ARGUMENT like any other bad request.
    let mut reached = false;
    let method = tower::service_fn(|request| {
        reached = true;
        allocate(&*service, request)
    });
    let response =
        Grpc::new(AllocateCodec).max_decoding_message_size(MAX_BYTES).client_streaming(method, request).await;
    // tonic refuses compression by itself, in the way that tells clients what is accepted.
    if !reached {
        service.count_invalid();
    }
    response.into_response()
}

async fn allocate(
    service: &dyn Service,
    request: tonic::Request<Streaming<Bytes>>,
) -> Result<tonic::Response<pb::AllocationResponse>, Status> {
    let (metadata, extensions, messages) = request.into_parts();
    let request = in_time(only_message(messages)).await.and_then(decode);
    let reply = answer(service, request, Vec::new(), metadata.into_headers(), extensions).await;
    let metadata = MetadataMap::from_headers(reply.headers);
    match reply.outcome {
        Ok(allocation) => {
            Ok(tonic::Response::from_parts(metadata, response::to_message(allocation), Extensions::new()))
        }
        Err(failure) => {
            let (code, _) = status::codes(failure.kind);
            Err(Status::with_metadata(code, status::grpc_message(failure.message), metadata))
        }
    }
}

async fn only_message(mut messages: Streaming<Bytes>) -> Result<Bytes, Invalid> {
    let unreadable = |status: Status| match status.code() {
        Code::OutOfRange | Code::ResourceExhausted => too_large(),
        _ => invalid_body(status.message()),
    };
    let first = messages.message().await.map_err(unreadable)?;
    match (first, messages.message().await.map_err(unreadable)?) {
        (Some(message), None) => Ok(message),
        _ => Err(invalid_body("must hold exactly one message")),
    }
}

fn decode(encoded: Bytes) -> Result<AllocationRequest, Invalid> {
    check_value_count(&encoded, || descriptor(REQUEST_NAME))?;
    incoming::request(pb::AllocationRequest::decode(encoded).map_err(invalid_body)?)
}

/// Hands requests over undecoded, so that their limits are checked first.
struct AllocateCodec;

/// Room for an ordinary message. Every call allocates two such buffers, and they grow as needed.
fn buffers() -> BufferSettings {
    BufferSettings::new(1024, 32 * 1024)
}

impl Codec for AllocateCodec {
    type Encode = pb::AllocationResponse;
    type Decode = Bytes;
    type Encoder = ProstEncoder<pb::AllocationResponse>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(buffers())
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Decoder for AllocateCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}
