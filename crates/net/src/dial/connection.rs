//! Starts HTTP/2 on a stream, sends requests on it, and says which failures are safe to retry.

use std::error::Error;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures::future::BoxFuture;
use h2::RecvStream;
use h2::client::SendRequest;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderName, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::{Bytes, Frame};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::Status;
use tonic::body::Body;

use super::error::DialError;
use super::preface::PrefaceCheck;
use crate::{Address, ClientSecurity};

const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// Cancelled calls to remember, so that replies which cross the cancellation are ignored.
const REMEMBERED_RESETS: usize = 10_000;
/// Nothing here reads it, and tonic panics when it is not base64.
const STATUS_DETAILS: HeaderName = HeaderName::from_static("grpc-status-details-bin");

/// An HTTP/2 connection, usable as the channel of a tonic client. It sets each request's scheme and authority.
///
/// A request is sent whole, so only replies can stream. It goes to h2 from the caller's own task: hyper's
/// client would pass it through two more.
#[derive(Clone, Debug)]
pub struct Connection {
    state: Arc<ConnectionState>,
    /// If it runs over TCP.
    pub(super) peer: Option<SocketAddr>,
}

#[derive(Debug)]
struct ConnectionState {
    sender: SendRequest<Bytes>,
    scheme: Scheme,
    authority: Authority,
}

impl Connection {
    /// Speaks TLS, if `security` asks for it, and then HTTP/2 over any stream to the server at `address`.
    pub async fn handshake(
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        address: &Address,
        security: &ClientSecurity,
    ) -> Result<Self, DialError> {
        let ClientSecurity::Tls(tls) = security else {
            return Self::start_http2(io, Scheme::HTTP, address).await;
        };
        let io = tls.connect(address, io).await.map_err(|error| DialError::of_handshake(&error))?;
        Self::start_http2(io, Scheme::HTTPS, address).await
    }

    /// TLS 1.3 reports a rejected client certificate only after the handshake, in place of the first frame.
    async fn start_http2(
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        scheme: Scheme,
        address: &Address,
    ) -> Result<Self, DialError> {
        let (io, verdict) = PrefaceCheck::new(io);
        let (sender, driver) = h2::client::Builder::new()
            .enable_push(false)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_concurrent_reset_streams(REMEMBERED_RESETS)
            // This count never falls, so any limit would in time end a healthy connection.
            .max_local_error_reset_streams(None)
            .handshake(io)
            .await
            .map_err(|error| DialError::Handshake(error.to_string()))?;
        tokio::spawn(driver);
        verdict.await.unwrap_or(Err(DialError::Closed))?;
        let authority = Authority::try_from(address.to_string()).expect("an Address prints as host:port");
        Ok(Self { state: Arc::new(ConnectionState { sender, scheme, authority }), peer: None })
    }

    /// False once the connection has failed, has had GOAWAY or has used up its stream ids.
    pub(crate) fn is_open(&self) -> bool {
        let readiness = self.state.sender.clone().poll_ready(&mut Context::from_waker(Waker::noop()));
        matches!(readiness, Poll::Ready(Ok(())))
    }
}

impl tower::Service<Request<Body>> for Connection {
    type Response = Response<ReplyBody>;
    type Error = SendError;
    type Future = BoxFuture<'static, Result<Self::Response, SendError>>;

    /// Always ready. tonic's generated clients flatten an error from here into text, so a closed connection
    /// is reported by `call`.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let mut uri = std::mem::take(request.uri_mut()).into_parts();
        uri.scheme = Some(self.state.scheme.clone());
        uri.authority = Some(self.state.authority.clone());
        uri.path_and_query.get_or_insert_with(|| PathAndQuery::from_static("/"));
        *request.uri_mut() = Uri::from_parts(uri).expect("a scheme, an authority and a path make a URI");
        let state = self.state.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map_err(|error| SendError::unsent(&error))?.to_bytes();
            let opened = state.sender.clone().send_request(Request::from_parts(head, ()), false);
            let (response, mut stream) = opened.map_err(|error| SendError::unsent(&error))?;
            // If the stream has failed already, the response says why.
            stream.send_data(body, true).ok();
            let mut response = response.await.map_err(|error| SendError::unanswered(&error))?;
            response.headers_mut().remove(STATUS_DETAILS);
            Ok(response.map(ReplyBody))
        })
    }
}

#[derive(Debug)]
pub struct ReplyBody(RecvStream);

impl hyper::body::Body for ReplyBody {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        if let Some(data) = ready!(self.0.poll_data(cx)).transpose()? {
            self.0.flow_control().release_capacity(data.len())?;
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        Poll::Ready(ready!(self.0.poll_trailers(cx))?.map(|mut trailers| {
            trailers.remove(STATUS_DETAILS);
            Ok(Frame::trailers(trailers))
        }))
    }
}

/// A request that got no response headers. Through a tonic client it becomes UNAVAILABLE, with this as source.
#[derive(Debug, thiserror::Error)]
#[error("{}", status.message())]
pub struct SendError {
    /// tonic adopts a status that it finds among the sources. From any other error it would make UNKNOWN.
    #[source]
    status: Status,
    never_sent: bool,
}

impl SendError {
    fn unsent(cause: &dyn Error) -> Self {
        let status = Status::unavailable(format!("the server did not take the request: {cause}"));
        Self { status, never_sent: true }
    }

    fn unanswered(error: &h2::Error) -> Self {
        // h2 gives a stream the server's GOAWAY as its error only if it is above that frame's last id.
        if error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM)) {
            return Self::unsent(error);
        }
        Self { status: Status::unavailable(format!("the call broke off: {error}")), never_sent: false }
    }

    /// Whether `error` or one of its sources shows that the server certainly did not process the request.
    pub fn never_sent(error: &(dyn Error + 'static)) -> bool {
        let chain = std::iter::successors(Some(error), |&error| error.source());
        chain.filter_map(|error| error.downcast_ref::<Self>()).any(|error| error.never_sent)
    }
}
