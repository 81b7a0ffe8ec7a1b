//! Sends requests on an open connection, and says which failures are safe to retry.

use std::error::Error;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;
use h2::RecvStream;
use h2::client::SendRequest;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderName, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::{Bytes, Frame};
use tonic::Status;
use tonic::body::Body;

/// Nothing here reads it, and tonic panics when it is not base64.
const STATUS_DETAILS: HeaderName = HeaderName::from_static("grpc-status-details-bin");

/// An HTTP/2 connection, usable as the channel of a tonic client. It sets each request's scheme and authority.
///
/// A request is sent whole, so only replies can stream. It goes to h2 from the caller's own task: hyper's
/// client would pass it through two more.
#[derive(Clone, Debug)]
pub struct Connection {
    server: Arc<Server>,
}

#[derive(Debug)]
struct Server {
    sender: SendRequest<Bytes>,
    scheme: Scheme,
    authority: Authority,
    going_away: Arc<AtomicBool>,
}

impl Connection {
    pub(super) fn new(
        sender: SendRequest<Bytes>,
        scheme: Scheme,
        authority: Authority,
        going_away: Arc<AtomicBool>,
    ) -> Self {
        Self { server: Arc::new(Server { sender, scheme, authority, going_away }) }
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.server.going_away.load(Ordering::Relaxed)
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
        uri.scheme = Some(self.server.scheme.clone());
        uri.authority = Some(self.server.authority.clone());
        uri.path_and_query.get_or_insert_with(|| PathAndQuery::from_static("/"));
        *request.uri_mut() = Uri::from_parts(uri).expect("a scheme, an authority and a path make a URI");
        let server = self.server.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.map_err(|error| SendError::unsent(&error))?.to_bytes();
            let opened = server.sender.clone().send_request(Request::from_parts(head, ()), false);
            let (response, mut stream) = opened.map_err(|error| {
                // A connection that has used up its stream ids stays open, and is of no more use.
                server.going_away.store(true, Ordering::Relaxed);
                SendError::unsent(&error)
            })?;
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
