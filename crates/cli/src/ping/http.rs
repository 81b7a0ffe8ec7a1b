//! Times HTTP requests, without the set-up of their connection.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use http::header::HOST;
use http::{Request, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, RootCertStore};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tonic::codegen::Service;

use super::samples::{INTERVAL, SET_UP_TIMEOUT, Samples, Sampling};

const MAX_REPLY_BYTES: usize = 64 << 10;
/// With no reply at all by then, the rest would only take time.
const FAILURES_TO_GIVE_UP: usize = 2;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

struct Connection {
    sender: SendRequest<String>,
    _task: AbortOnDropHandle<hyper::Result<()>>,
}

pub(super) async fn measure(url: &str, sampling: Sampling) -> anyhow::Result<Samples> {
    let uri: Uri = url.parse()?;
    let (mut sent, mut times, mut failure, mut connection) = (0, Vec::new(), None, None);
    while sent < sampling.count && (sent < FAILURES_TO_GIVE_UP || !times.is_empty()) {
        if sent > 0 {
            sleep(INTERVAL).await;
        }
        sent += 1;
        match sample(&uri, &mut connection, sampling.timeout).await {
            Ok(time) => times.push(time),
            Err(error) => failure = Some(error),
        }
    }
    Samples::of(times, sent).ok_or_else(|| failure.unwrap_or_else(|| anyhow::anyhow!("no reply")))
}

/// Leaves the connection in `kept` if all went well.
async fn sample(uri: &Uri, kept: &mut Option<Connection>, limit: Duration) -> anyhow::Result<Duration> {
    let mut connection = match kept.take().filter(|it| it.sender.is_ready()) {
        Some(connection) => connection,
        None => timeout(SET_UP_TIMEOUT, connect(uri)).await.ok().context("connecting timed out")??,
    };
    let host = uri.authority().context("the URL has no host")?.as_str();
    let request = Request::get(uri.path_and_query().map_or("/", |it| it.as_str())).header(HOST, host);
    let request = request.body(String::new())?;
    let call = async {
        let began = Instant::now();
        let reply = connection.sender.send_request(request).await?;
        let time = began.elapsed();
        // Anything else may come from a proxy on the way.
        ensure!(reply.status().is_success(), "it answered {}", reply.status());
        Limited::new(reply.into_body(), MAX_REPLY_BYTES)
            .collect()
            .await
            .map_err(anyhow::Error::from_boxed)?;
        anyhow::Ok(time)
    };
    let time = timeout(limit, call).await.ok().context("no reply")??;
    *kept = Some(connection);
    Ok(time)
}

async fn connect(uri: &Uri) -> anyhow::Result<Connection> {
    let is_https = uri.scheme_str() == Some("https");
    let roots = if is_https { SYSTEM_ROOTS.clone() } else { Arc::new(RootCertStore::empty()) };
    #[allow(deprecated, reason = "ring is the provider that every other connection uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = tls.with_root_certificates(roots).with_no_client_auth();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().wrap_connector(tcp);
    let stream = connector.call(uri.clone()).await.map_err(anyhow::Error::from_boxed)?;
    let (mut sender, connection) = http1::handshake(stream).await?;
    let task = AbortOnDropHandle::new(tokio::spawn(connection));
    sender.ready().await?;
    Ok(Connection { sender, _task: task })
}
