//! Sends requests on an open connection, and says which failures are safe to retry.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderName, Request, Response, Uri};
use http_body_util::BodyExt;
use http_body_util::combinators::MapFrame;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::client::conn::TrySendError;
use hyper::client::conn::http2::SendRequest;
use tonic::Status;
use tonic::body::Body;

/// An HTTP/2 connection, usable as the channel of a tonic client. It sets each request's scheme and authority.
#[derive(Clone, Debug)]
pub struct Connection {
    sender: SendRequest<Body>,
    server: Arc<Server>,
}

#[derive(Debug)]
struct Server {
    scheme: Scheme,
    authority: Authority,
    going_away: Arc<AtomicBool>,
}

impl Connection {
    pub(super) fn new(
        sender: SendRequest<Body>,
        scheme: Scheme,
        authority: Authority,
        going_away: Arc<AtomicBool>,
    ) -> Self {
        Self { sender, server: Arc::new(Server { scheme, authority, going_away }) }
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.server.going_away.load(Ordering::Relaxed) && !self.sender.is_closed()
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
        let response = self.sender.try_send_request(request);
        Box::pin(async move { response.await.map(without_status_details).map_err(SendError::new) })
    }
}

type ReplyBody = MapFrame<Incoming, fn(Frame<Bytes>) -> Frame<Bytes>>;

/// Nothing here reads them, and tonic panics when they are not base64.
fn without_status_details(mut response: Response<Incoming>) -> Response<ReplyBody> {
    const DETAILS: HeaderName = HeaderName::from_static("grpc-status-details-bin");
    fn strip(mut frame: Frame<Bytes>) -> Frame<Bytes> {
        frame.trailers_mut().and_then(|trailers| trailers.remove(DETAILS));
        frame
    }
    response.headers_mut().remove(DETAILS);
    response.map(|body| body.map_frame(strip as fn(_) -> _))
}

/// A request that got no response headers. Through a tonic client it becomes UNAVAILABLE, with this as source.
#[derive(Debug, thiserror::Error)]
#[error("{}", status.message())]
pub struct SendError {
    /// tonic adopts a status that it finds among the sources. From hyper's error it would make CANCELLED or
    /// UNKNOWN, with no cause in the message.
    #[source]
    status: Status,
    never_sent: bool,
}

impl SendError {
    fn new(error: TrySendError<Request<Body>>) -> Self {
        let handed_back = error.message().is_some();
        let error = error.into_error();
        // h2 gives a stream the server's GOAWAY as its error only if it is above that frame's last id.
        let declined = chain(&error).filter_map(|error| error.downcast_ref::<h2::Error>()).any(|error| {
            error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
        });
        let never_sent = handed_back || declined;
        let what = if never_sent { "the server did not take the request" } else { "the call broke off" };
        let cause = chain(&error).last().unwrap_or(&error);
        Self { status: Status::unavailable(format!("{what}: {cause}")), never_sent }
    }

    /// Whether `error` or one of its sources shows that the server certainly did not process the request.
    pub fn never_sent(error: &(dyn Error + 'static)) -> bool {
        chain(error).filter_map(|error| error.downcast_ref::<Self>()).any(|error| error.never_sent)
    }
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
