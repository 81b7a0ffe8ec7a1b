//! Serves HTTP on one admitted connection, and decides when it ends.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use futures::StreamExt;
use futures::future::Either;
use futures::stream::FuturesUnordered;
use http::{Request, StatusCode, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::SetOnce;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Service;

use super::limits::Limits;
use super::socket::{SocketGuard, guarded};
use super::streams::{StreamExecutor, TaskPer};
use crate::Caller;
use crate::tls::TrustChange;

const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;

pub(super) struct Http {
    app: Router,
    limits: Limits,
    task_per: TaskPer,
    stop: CancellationToken,
}

impl Http {
    pub(super) fn new(app: Router, limits: Limits, task_per: TaskPer, stop: CancellationToken) -> Self {
        // `with_state` builds the routes now; otherwise axum builds one for every request.
        Self { app: app.with_state(()), limits, task_per, stop }
    }

    /// Waits until a stop has been asked for, and requests already on their way have had time to arrive.
    pub(super) async fn grace_ended(&self) {
        self.stop.cancelled().await;
        sleep(self.limits.grace).await;
    }

    pub(super) fn serve(
        &self,
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        peer: SocketAddr,
        caller: Caller,
        trust_changed: impl Future<Output = TrustChange>,
    ) -> impl Future<Output = ()> {
        self.task_per.run(move |executor| self.serve_with(executor, io, peer, caller, trust_changed))
    }

    async fn serve_with(
        &self,
        executor: StreamExecutor,
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        peer: SocketAddr,
        caller: Caller,
        trust_changed: impl Future<Output = TrustChange>,
    ) {
        let (socket, guard) = guarded(io);
        let calls = Arc::new(Calls { streams: executor.open.clone(), ..Calls::default() });
        let builder = self.builder(executor);
        let service = service_fn({
            let app = self.app.clone();
            let calls = calls.clone();
            let header_bytes = self.limits.header_bytes as usize;
            move |mut request: Request<Incoming>| {
                calls.begin();
                if http1_head_bytes(&request) > header_bytes {
                    let refusal = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE.into_response();
                    return Either::Left(std::future::ready(Ok(refusal)));
                }
                request.extensions_mut().insert(caller.clone());
                Either::Right(app.clone().call(request))
            }
        });
        let mut connection = Box::pin(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));

        // The set polls its future only when that has woken, so the traffic doesn't pay for these waits.
        let mut close_reasons =
            FuturesUnordered::from_iter([self.close_reason(&guard, &calls, trust_changed)]);
        let close_reason = tokio::select! {
            biased;
            result = &mut connection => {
                if let Err(error) = result {
                    return tracing::debug!(%peer, %error, "a connection failed");
                }
                // This closes the socket, unless an upgrade has taken it.
                drop(connection);
                return tokio::select! { () = guard.closed() => {}, _ = close_reasons.next() => {} };
            }
            Some(close_reason) = close_reasons.next() => close_reason,
        };
        match close_reason {
            CloseReason::NoRequest => {
                tracing::debug!(%peer, "closing a connection that sent no request in time")
            }
            CloseReason::Revoked => {
                tracing::info!(%peer, "closing a connection whose client is no longer trusted")
            }
            CloseReason::Drain(limit) => {
                connection.as_mut().graceful_shutdown();
                tokio::select! {
                    _ = connection => {}
                    // Otherwise a client that never answers GOAWAY would hold up the stop.
                    () = calls.quiet_for(self.limits.grace), if guard.speaks_http2() => {}
                    () = sleep(limit) => {}
                }
            }
        }
    }

    async fn close_reason(
        &self,
        guard: &SocketGuard,
        calls: &Calls,
        trust_changed: impl Future<Output = TrustChange>,
    ) -> CloseReason {
        let no_request = async {
            sleep(self.limits.opening).await;
            if guard.speaks_http2() || calls.first.initialized() {
                std::future::pending().await
            }
        };
        let stopping = async {
            self.stop.cancelled().await;
            let _ = tokio::time::timeout(self.limits.grace, calls.first.wait()).await;
        };
        tokio::select! {
            () = no_request => CloseReason::NoRequest,
            () = stopping => CloseReason::Drain(self.limits.drain),
            change = trust_changed => match change {
                TrustChange::Changed => CloseReason::Drain(self.limits.drain),
                // Long enough for the reply to an allocation, which would otherwise be made for nobody.
                TrustChange::Expired => CloseReason::Drain(self.limits.grace),
                TrustChange::Revoked => CloseReason::Revoked,
            },
        }
    }

    fn builder(&self, executor: StreamExecutor) -> Builder<StreamExecutor> {
        let limits = &self.limits;
        let mut builder = Builder::new(executor);
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(limits.idle)
            .max_buf_size(limits.header_bytes as usize)
            .half_close(false);
        builder
            .http2()
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(limits.streams_per_connection)
            .max_header_list_size(limits.header_bytes)
            // A client may cancel everything that it has in flight at once, as when a deadline passes.
            .max_pending_accept_reset_streams(limits.streams_per_connection as usize)
            // This count never falls, and frames that cross a reset add to it, so any limit would in
            // time end a healthy connection. A reset drops its handler, so no work piles up.
            .max_local_error_reset_streams(None)
            .keep_alive_interval(limits.ping)
            .keep_alive_timeout(limits.ping);
        builder
    }
}

/// hyper's buffer limit stops only a head that is still incomplete; a larger one can arrive in a single read.
fn http1_head_bytes(request: &Request<Incoming>) -> usize {
    if request.version() == Version::HTTP_2 {
        return 0;
    }
    let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    target + request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
}

enum CloseReason {
    NoRequest,
    Revoked,
    /// Calls in flight have this long to finish.
    Drain(Duration),
}

/// One connection's calls.
#[derive(Default)]
struct Calls {
    first: SetOnce<()>,
    begun: AtomicU64,
    streams: TaskTracker,
}

impl Calls {
    fn begin(&self) {
        if self.begun.fetch_add(1, Ordering::Relaxed) == 0 {
            let _ = self.first.set(());
        }
    }

    /// Waits until no HTTP/2 stream has been open for `time`.
    async fn quiet_for(&self, time: Duration) {
        self.streams.close();
        loop {
            let begun = self.begun.load(Ordering::Relaxed);
            self.streams.wait().await;
            sleep(time).await;
            if self.begun.load(Ordering::Relaxed) == begun {
                return;
            }
        }
    }
}
