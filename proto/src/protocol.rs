//! How requests are read and replies framed, in gRPC and in REST, for any of the APIs.

use axum::BoxError;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::{Buf, Bytes};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use muster_model::validation::Invalid;
use serde_json::Value;
use tonic::client::GrpcService;
use tonic::codec::{BufferSettings, DecodeBuf, Decoder};
use tonic::{Code, Status, Streaming};

use crate::limits::{in_time, invalid_body, too_large};

/// Many clients drop a reply whose headers pass 8 KiB. This leaves room for the others.
const MAX_GRPC_MESSAGE_BYTES: usize = 4096;

/// Whatever can carry a gRPC call: a connection, or a router in this process.
pub trait Transport:
    GrpcService<
        tonic::body::Body,
        ResponseBody: HttpBody<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
    >
{
}

impl<T> Transport for T where
    T: GrpcService<
            tonic::body::Body,
            ResponseBody: HttpBody<Data = Bytes, Error: Into<BoxError> + Send> + Send + 'static,
        >
{
}

/// Gives each gRPC message as its bytes.
pub(crate) struct Undecoded;

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    let suffix =
        headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"));
    matches!(suffix, Some([] | [b'+' | b';', ..]))
}

pub(crate) async fn only_message(mut messages: Streaming<Bytes>, limit: usize) -> Result<Bytes, Invalid> {
    let unreadable = |status: Status| match status.code() {
        Code::OutOfRange | Code::ResourceExhausted => too_large(limit),
        _ => invalid_body(status.message()),
    };
    let first = messages.message().await.map_err(unreadable)?;
    match (first, messages.message().await.map_err(unreadable)?) {
        (Some(message), None) => Ok(message),
        _ => Err(invalid_body("must hold exactly one message")),
    }
}

/// The time limit for gRPC methods whose request tonic reads, and which then begin their answer at once.
pub(crate) async fn promptly(request: Request, next: Next) -> Response {
    let answer = in_time(async { Ok::<_, Invalid>(next.run(request).await) }).await;
    answer.unwrap_or_else(|late| Status::invalid_argument(late.to_string()).into_http())
}

/// Cuts a message so that it fits `grpc-message` once percent-encoded.
pub(crate) fn grpc_message(mut message: String) -> String {
    const CUT: &str = "...";
    let mut encoded = CUT.len();
    let overflow = message.char_indices().find(|(_, letter)| {
        encoded += if letter.is_ascii_alphanumeric() { 1 } else { 3 * letter.len_utf8() };
        encoded > MAX_GRPC_MESSAGE_BYTES
    });
    if let Some((end, _)) = overflow {
        message.replace_range(end.., CUT);
    }
    message
}

/// Room for an ordinary message. Every call allocates two such buffers, and they grow as needed.
pub(crate) fn buffers() -> BufferSettings {
    BufferSettings::new(1024, 32 * 1024)
}

pub(crate) async fn read_body(body: Body, limit: usize) -> Result<Bytes, Invalid> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    match Limited::new(body, limit).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large(limit)),
        Err(error) => Err(invalid_body(error)),
    }
}

pub(crate) fn error_response(code: Code, http_status: StatusCode, message: &str) -> Response {
    (http_status, json_body(error_json(code, message))).into_response()
}

/// The body of a failed REST reply.
pub fn error_json(code: Code, message: &str) -> String {
    format!(r#"{{"code":{},"message":{},"details":[]}}"#, i32::from(code), Value::from(message))
}

pub(crate) fn json_body(body: impl IntoResponse) -> impl IntoResponse {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body)
}
