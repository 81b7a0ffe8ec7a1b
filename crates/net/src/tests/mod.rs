//! Tests of both ends together, over real sockets and real TLS.

mod admission;
mod dialling;
mod expiry;
mod files;
mod following;
mod pki;
mod reload;
mod serving;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::routing::get;
use axum::{Extension, Router};
use http::StatusCode;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use crate::serve::Limits;
use crate::{Caller, Channel, ClientSecurity, Connection, Listener, Security, SendError};

/// Shorter than the drain limit, so that a stop which waits for that limit fails its test.
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    stop: CancellationToken,
    serving: AbortOnDropHandle<()>,
    held: Held,
}

/// The handlers of `/hold`, which answer once released.
#[derive(Clone, Default)]
struct Held {
    count: Arc<AtomicUsize>,
    release: CancellationToken,
}

struct Holding(Arc<AtomicUsize>);

impl Drop for Holding {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

async fn hold(State(held): State<Held>) -> &'static str {
    held.count.fetch_add(1, Ordering::SeqCst);
    let _holding = Holding(held.count);
    held.release.cancelled().await;
    "released"
}

async fn echo_after_upgrade(request: Request) -> StatusCode {
    tokio::spawn(async move {
        let upgraded = hyper_util::rt::TokioIo::new(hyper::upgrade::on(request).await.unwrap());
        let (mut reader, mut writer) = tokio::io::split(upgraded);
        tokio::io::copy(&mut reader, &mut writer).await
    });
    StatusCode::SWITCHING_PROTOCOLS
}

impl Server {
    pub(crate) async fn start(security: Security) -> Self {
        Self::serve(bind(security).await)
    }

    async fn limited(security: Security, limits: Limits) -> Self {
        Self::serve(bind(security).await.with_limits(limits))
    }

    fn serve(listener: Listener) -> Self {
        let address = listener.local_addr();
        let stop = CancellationToken::new();
        let held = Held::default();
        let (_, health) = tonic_health::server::health_reporter();
        let app = Router::new()
            .route("/who", get(async |caller: Extension<Caller>| caller.identity().to_owned()))
            .route("/issuer", get(async |caller: Extension<Caller>| format!("{:02x?}", caller.issuer())))
            .route("/replica", get(async |caller: Extension<Caller>| caller.is_replica().to_string()))
            .route("/hold", get(hold).post(hold))
            .route(
                "/details",
                get(async || [("grpc-status", "2"), ("grpc-status-details-bin", "not base64!")]),
            )
            .route("/panic", get(async || -> StatusCode { panic!("as the test asks") }))
            .route("/upgrade", get(echo_after_upgrade))
            .route_service("/grpc.health.v1.Health/Check", health)
            .with_state(held.clone());
        let serving = AbortOnDropHandle::new(tokio::spawn(listener.serve(app, stop.clone())));
        Self { address, stop, serving, held }
    }

    fn channel(&self, security: ClientSecurity) -> Channel {
        Channel::new(self.address.into(), security)
    }

    async fn connect(&self, security: ClientSecurity) -> Connection {
        self.channel(security).connect().await.unwrap()
    }

    async fn refusal(&self, security: ClientSecurity) -> String {
        self.channel(security).connect().await.unwrap_err().to_string()
    }

    async fn holding(&self, count: usize) {
        eventually(async || self.held.count.load(Ordering::SeqCst) == count).await;
    }

    async fn stopped(&mut self) {
        soon(&mut self.serving).await.unwrap();
    }
}

async fn bind(security: Security) -> Listener {
    Listener::bind("127.0.0.1:0".parse().unwrap(), security).await.unwrap()
}

/// Sends the request at once; the task gives its reply.
fn call(connection: &Connection, path: &str) -> AbortOnDropHandle<Result<String, SendError>> {
    let request = http::Request::get(path).body(tonic::body::Body::empty()).unwrap();
    let response = tower::Service::call(&mut connection.clone(), request);
    AbortOnDropHandle::new(tokio::spawn(async move { Ok(text(response.await?.into_body()).await) }))
}

async fn fetch(connection: &Connection, path: &str) -> Result<String, SendError> {
    soon(call(connection, path)).await.unwrap()
}

async fn text(body: impl hyper::body::Body<Error: std::fmt::Debug>) -> String {
    String::from_utf8(body.collect().await.unwrap().to_bytes().to_vec()).unwrap()
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("waited too long")
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// Everything that arrives until the peer closes or resets the connection.
async fn read_to_close(mut stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let _ = soon(stream.read_to_end(&mut bytes)).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

#[track_caller]
fn assert_says(message: impl ToString, want: &str) {
    let message = message.to_string();
    assert!(message.contains(want), "{message:?} does not say {want:?}");
}

/// The warnings of every test in this process. Tests find their own by port or path.
struct Warnings;

static WARNINGS: Mutex<Vec<u8>> = Mutex::new(Vec::new());

impl Warnings {
    fn record() {
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_ansi(false);
        let _already_recording = subscriber.with_writer(|| Self).try_init();
    }

    fn about(subject: impl ToString) -> Vec<String> {
        let log = String::from_utf8(WARNINGS.lock().clone()).unwrap();
        log.lines().filter(|line| line.contains(&subject.to_string())).map(str::to_owned).collect()
    }
}

impl std::io::Write for Warnings {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        WARNINGS.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Listener {
    fn with_limits(mut self, limits: crate::serve::Limits) -> Self {
        self.limits = limits;
        self
    }
}

#[tokio::test]
async fn the_admin_port_reports_readiness_and_merges_registries() {
    let registries = ["eu-west", "us-east"].map(|cluster| {
        let options = prometheus::Opts::new("calls_total", "Calls.").const_label("cluster", cluster);
        let registry = prometheus::Registry::new();
        registry.register(Box::new(prometheus::IntCounter::with_opts(options).unwrap())).unwrap();
        registry
    });
    let ready = tokio::sync::watch::Sender::new(false);
    let app = crate::admin_router(ready.subscribe(), registries.into());
    let get = async |path| {
        let request = http::Request::get(path).body(String::new()).unwrap();
        app.clone().oneshot(request).await.unwrap()
    };

    assert_eq!(get("/live").await.status(), 200);
    assert_eq!(get("/ready").await.status(), 503);
    ready.send_replace(true);
    assert_eq!(get("/ready").await.status(), 200);
    assert_eq!(
        text(get("/metrics").await.into_body()).await,
        "# HELP calls_total Calls.\n# TYPE calls_total counter\n\
         calls_total{cluster=\"eu-west\"} 0\ncalls_total{cluster=\"us-east\"} 0\n"
    );
}
