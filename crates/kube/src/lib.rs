//! Connections to a Kubernetes API server, watches on them, and what their errors mean.

mod backoff;
mod error;
#[cfg(test)]
mod tests;
mod watch;

use std::error::Error;
use std::path::Path;
use std::time::Duration;

pub use backoff::Backoff;
pub use error::{ApiError, classify, describe, is_absent, is_too_large, root_cause, status_code};
use http::header::{RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Response, StatusCode};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
pub use kube::Client;
use kube::Config;
use kube::client::{ClientBuilder, ConfigExt};
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use tower::util::AndThenLayer;
use tower::{BoxError, ServiceBuilder};
pub use watch::{Pace, WatchError, WatchStatus, WatchUpdate, watch, watch_at, watch_closely};

/// Audit logs show it, and `managedFields` name the writer after it.
const PRODUCT: &str = concat!("muster/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// With the probes below, an idle connection to a host that has vanished is closed after 30 s.
const KEEPALIVE: Duration = Duration::from_secs(15);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBES: u32 = 3;
/// Below the callers' time limits, so that a sure refusal does not turn into silence.
const LONGEST_HOLD: Duration = Duration::from_secs(8);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

/// A client for `kubeconfig`, or for the Pod's own cluster.
///
/// It never retries by itself: a write that committed behind a timeout would come back as a conflict.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Client, ConfigError> {
    let Some(path) = kubeconfig else {
        let outside = |error: &dyn Error| {
            ConfigError(format!("not running in a Kubernetes Pod ({error}); pass --kubeconfig"))
        };
        return client(Config::incluster().map_err(|e| outside(&e))?).map_err(|e| outside(&e));
    };
    let file = Kubeconfig::read_from(path).map_err(|error| unusable(kubeconfig, &error))?;
    configured(file, &KubeConfigOptions::default()).await.map_err(|error| unusable(kubeconfig, &*error))
}

/// A client for `context`, or the current one, of `kubeconfig` or the files that kubectl would read. Also gives its name.
pub async fn connect_to_context(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<(Client, String), ConfigError> {
    let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let file = file.map_err(|error| unusable(kubeconfig, &error))?;
    let known: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
    let context = context.or(file.current_context.as_deref()).unwrap_or_default().to_owned();
    if !known.contains(&&*context) {
        return Err(ConfigError(format!("the kubeconfig has no context {context:?}; it has {known:?}")));
    }
    let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
    let client = configured(file, &options).await.map_err(|error| unusable(kubeconfig, &*error))?;
    Ok((client, context))
}

fn unusable(kubeconfig: Option<&Path>, error: &(dyn Error + 'static)) -> ConfigError {
    let path = kubeconfig.map(|path| format!(" {}", path.display())).unwrap_or_default();
    // A parser's message goes on to quote the file, which holds credentials.
    ConfigError(format!("kubeconfig{path}: {}", root_cause(error).lines().next().unwrap_or_default()))
}

async fn configured(file: Kubeconfig, options: &KubeConfigOptions) -> Result<Client, BoxError> {
    let mut config = Config::from_custom_kubeconfig(file, options).await?;
    trim_token_file(&mut config.auth_info);
    Ok(client(config)?)
}

/// kubectl trims a token file, while kube would put its line break in a header and fail every call.
fn trim_token_file(user: &mut AuthInfo) {
    let text = user.token_file.as_ref().and_then(|path| std::fs::read_to_string(path).ok());
    if let Some(text) = text.filter(|text| text.trim() != text) {
        user.token.get_or_insert_with(|| text.trim().to_owned().into());
    }
}

fn client(mut config: Config) -> kube::Result<Client> {
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.headers.push((USER_AGENT, HeaderValue::from_static(PRODUCT)));
    if config.proxy_url.is_none() {
        return direct_client(config);
    }
    Ok(ClientBuilder::try_from(config)?.with_layer(&AndThenLayer::new(hold_for_retry_after)).build())
}

/// kube's own connector leaves Nagle's algorithm on, which holds a new connection's first write for 40 ms.
fn direct_client(config: Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
    tcp.set_keepalive_retries(Some(PROBES));
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, kube::client::Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .and_then(hold_for_retry_after)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// Passes an answer with `Retry-After` on once that time is over, so that no caller's retry comes too soon.
/// They cannot wait by themselves: kube drops the header, and Priority and Fairness says it nowhere else.
async fn hold_for_retry_after<B>(response: Response<B>) -> Result<Response<B>, BoxError> {
    let is_busy = response.status() == StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error();
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    if let Some(seconds) = seconds.filter(|_| is_busy) {
        tokio::time::sleep(Duration::from_secs(seconds).min(LONGEST_HOLD)).await;
    }
    Ok(response)
}
