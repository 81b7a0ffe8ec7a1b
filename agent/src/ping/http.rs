//! The HTTP reply.
//!
//! `muster_net::Listener` is made for trusted callers: it has large buffers, and refuses newcomers when it is full.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::hash::RandomState;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::metrics::{Metrics, Protocol, Refusal};
use super::rate_limit::{RateLimiter, Rates};

/// A connection is closed once this many newer ones have come, so idle ones cannot keep players out.
const CONNECTIONS: usize = 4096;
const HEADER_BYTES: usize = 16 << 10;
/// For each request's headers, idle time included.
const IDLE: Duration = Duration::from_secs(10);
/// Errors such as EMFILE last until some connection closes.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// Connections may come this much faster than requests, so that a client a little over its rate is told why.
const CONNECTION_FACTOR: NonZeroU32 = NonZeroU32::new(2).expect("it is not 0");
const METHODS: &str = "GET, HEAD, POST, OPTIONS";

const HEADERS: [(&str, &str); 5] = [
    ("content-type", "text/plain; charset=utf-8"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
    ("access-control-allow-origin", "*"),
    // Lets a page time the request apart from the connection's set-up.
    ("timing-allow-origin", "*"),
];
const PREFLIGHT_HEADERS: [(&str, &str); 3] = [
    ("access-control-allow-methods", METHODS),
    ("access-control-allow-headers", "*"),
    ("access-control-max-age", "7200"),
];

struct Responder {
    limiter: Mutex<RateLimiter<RandomState>>,
    started: Instant,
    body: Bytes,
    metrics: Metrics,
}

pub(super) async fn serve(listener: TcpListener, rates: Rates, body: String, metrics: Metrics) {
    let limiter = Mutex::new(RateLimiter::new(rates, RandomState::new()));
    let responder = Arc::new(Responder { limiter, started: Instant::now(), body: body.into(), metrics });
    let [per_source, total] = [rates.per_source, rates.total].map(|it| it.saturating_mul(CONNECTION_FACTOR));
    let mut arrivals = RateLimiter::new(Rates { per_source, total }, RandomState::new());
    let mut connections = VecDeque::new();
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                tracing::debug!(%error, "cannot accept a ping");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        if let Err(refusal) = arrivals.admit(peer.ip(), responder.started.elapsed()) {
            responder.metrics.count(Protocol::Http, Err(refusal));
            continue;
        }
        if connections.len() == CONNECTIONS {
            connections.pop_front();
        }
        // Boxed, so that a handle does not hold the memory of a connection that has ended.
        let connection = Box::pin(responder.clone().serve(stream, peer.ip()));
        connections.push_back(AbortOnDropHandle::new(tokio::spawn(connection)));
    }
}

impl Responder {
    async fn serve(self: Arc<Self>, stream: TcpStream, source: IpAddr) {
        stream.set_nodelay(true).ok();
        let service = service_fn(move |request: Request<Incoming>| {
            std::future::ready(Ok::<_, Infallible>(self.respond(request.method(), source)))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .max_buf_size(HEADER_BYTES)
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service);
        if let Err(error) = connection.await {
            tracing::trace!(%error, "a ping's connection failed");
        }
    }

    /// Any path will do, as with Agones.
    fn respond(&self, method: &Method, source: IpAddr) -> Response<Full<Bytes>> {
        let outcome = self.limiter.lock().admit(source, self.started.elapsed());
        self.metrics.count(Protocol::Http, outcome);
        let refused = &[("retry-after", "1"), ("connection", "close")][..];
        let (status, body, headers) = match outcome {
            Ok(()) if method == Method::OPTIONS => {
                (StatusCode::OK, self.body.clone(), &PREFLIGHT_HEADERS[..])
            }
            Ok(()) => (StatusCode::OK, self.body.clone(), &[][..]),
            Err(Refusal::SourceLimit) => (StatusCode::TOO_MANY_REQUESTS, Bytes::new(), refused),
            Err(_) => (StatusCode::SERVICE_UNAVAILABLE, Bytes::new(), refused),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        for (name, value) in HEADERS.iter().chain(headers) {
            response.headers_mut().insert(*name, HeaderValue::from_static(value));
        }
        response
    }
}
