//! A gRPC call with one message each way.
//!
//! tonic's client and encoder treat it as two streams, with buffers and copies of the headers for each. This sends the
//! one message whole, and leaves the reading of a reply to tonic.

use std::convert::Infallible;

use bytes::{BufMut, Bytes};
use futures::stream;
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri, Version};
use http_body::{Body, Frame};
use http_body_util::{Full, StreamBody};
use prost::Message;
use tonic::metadata::{GRPC_CONTENT_TYPE, MetadataMap};
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstDecoder;

use crate::protocol::buffers;

/// A compression flag and a length.
pub(crate) const FRAMING_BYTES: usize = 5;
const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");

fn framed(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(FRAMING_BYTES + length);
    frame.put_u8(0);
    frame.put_u32(length.try_into().unwrap_or(u32::MAX));
    message.encode(&mut frame).expect("a Vec has room for any message");
    frame.into()
}

/// The message of a body that is exactly one, uncompressed.
pub(crate) fn unframed(body: &[u8]) -> Option<&[u8]> {
    let (length, message) = body.strip_prefix(&[0])?.split_first_chunk()?;
    (u32::try_from(message.len()) == Ok(u32::from_be_bytes(*length))).then_some(message)
}

/// The name of the compression that `headers` announce.
pub(crate) fn compression(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get(ENCODING).filter(|encoding| *encoding != "identity")
}

pub(crate) fn request(
    path: Uri,
    mut headers: HeaderMap,
    message: &impl Message,
) -> Request<tonic::body::Body> {
    headers.insert(TE, const { HeaderValue::from_static("trailers") });
    headers.insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    let mut request = Request::new(tonic::body::Body::new(Full::new(framed(message))));
    *request.method_mut() = Method::POST;
    *request.version_mut() = Version::HTTP_2;
    *request.uri_mut() = path;
    *request.headers_mut() = headers;
    request
}

/// With the status OK.
pub(crate) fn response(mut headers: HeaderMap, message: &impl Message) -> Response<axum::body::Body> {
    headers.insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    let mut trailers = HeaderMap::with_capacity(1);
    trailers.insert(Status::GRPC_STATUS, const { HeaderValue::from_static("0") });
    let frames = [Frame::data(framed(message)), Frame::trailers(trailers)].map(Ok::<_, Infallible>);
    let mut response = Response::new(axum::body::Body::new(StreamBody::new(stream::iter(frames))));
    *response.headers_mut() = headers;
    response
}

/// A reply whose headers have come, and do not say that the call failed.
pub(crate) struct Reply<M> {
    headers: HeaderMap,
    messages: Streaming<M>,
}

impl<M: Message + Default + 'static> Reply<M> {
    pub(crate) fn begin(
        response: Response<impl Body<Error: Into<axum::BoxError>> + Send + 'static>,
    ) -> Result<Self, Status> {
        let (head, body) = response.into_parts();
        if let Some(name) = compression(&head.headers) {
            return Err(Status::unimplemented(format!("the reply is compressed, with {name:?}")));
        }
        let decoder = ProstDecoder::new(buffers());
        let messages = match Status::from_header_map(&head.headers) {
            None => Streaming::new_response(decoder, body, head.status, None, None),
            Some(status) if status.code() == Code::Ok => Streaming::new_empty(decoder, body),
            Some(status) => return Err(status),
        };
        Ok(Self { headers: head.headers, messages })
    }

    /// With the headers and the trailers together. A failure in place of the message has them too.
    pub(crate) async fn finish(&mut self) -> Result<(M, HeaderMap), Status> {
        let mut headers = std::mem::take(&mut self.headers);
        let message = match self.messages.message().await {
            Ok(message) => message.ok_or_else(|| Status::internal("the reply has no message"))?,
            Err(mut status) => {
                status.metadata_mut().as_mut().extend(headers);
                return Err(status);
            }
        };
        headers.extend(self.messages.trailers().await?.map(MetadataMap::into_headers).unwrap_or_default());
        Ok((message, headers))
    }
}

#[cfg(test)]
mod tests;
