//! Connections to a Kubernetes API server.

use std::error::Error;
use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
pub use kube::Client;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Config, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};
use tower::{BoxError, ServiceBuilder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(15);
const WATCH_RETRY: Duration = Duration::from_millis(250);
/// This long without a failure ends a run of them.
const RECOVERY: Duration = Duration::from_secs(10);
/// A dead connection is only noticed when its watch is due to end, so keep that short.
const WATCH_SECONDS: u32 = 60;
/// A page is held in memory twice over while it is read.
const PAGE_SIZE: u32 = 250;
/// How often a failure is passed on while a watch keeps failing.
const REPORT_EVERY: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WatchError(String);

/// A client for `kubeconfig`, or for the Pod's own cluster.
///
/// It never retries by itself: a write that committed behind a timeout would come back as a conflict.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Client, ConfigError> {
    let explain = |error: &(dyn Error + 'static)| match kubeconfig {
        // A parser's message goes on to quote the file, which holds credentials.
        Some(path) => {
            let cause = root_cause(error);
            ConfigError(format!(
                "kubeconfig {}: {}",
                path.display(),
                cause.lines().next().unwrap_or_default()
            ))
        }
        None => ConfigError(format!("not running in a Kubernetes Pod ({error}); pass --kubeconfig")),
    };
    let config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(|error| explain(&error))?;
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .map_err(|e| explain(&e))?
        }
        None => Config::incluster().map_err(|error| explain(&error))?,
    };
    client(config).map_err(|error| explain(&error))
}

/// A client for `context`, or the current one, of `kubeconfig` or the files that kubectl would read. Also gives its name.
pub async fn connect_to_context(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<(Client, String), ConfigError> {
    let explain = |error: &(dyn Error + 'static)| {
        let path = kubeconfig.map(|path| format!(" {}", path.display())).unwrap_or_default();
        ConfigError(format!("kubeconfig{path}: {}", root_cause(error).lines().next().unwrap_or_default()))
    };
    let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(|e| explain(&e))?;
    let known: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
    let context = context.or(file.current_context.as_deref()).unwrap_or_default().to_owned();
    if !known.contains(&&*context) {
        return Err(ConfigError(format!("the kubeconfig has no context {context:?}; it has {known:?}")));
    }
    let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
    client(Config::from_custom_kubeconfig(file, &options).await.map_err(|e| explain(&e))?)
        .map(|client| (client, context))
        .map_err(|e| explain(&e))
}

fn client(mut config: Config) -> kube::Result<Client> {
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    if config.proxy_url.is_some() { Client::try_from(config) } else { direct_client(config) }
}

/// kube's own connector leaves Nagle's algorithm on, which holds a new connection's first write for 40 ms.
fn direct_client(config: Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(KEEPALIVE));
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, kube::client::Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// A listing and then every change, without end. It retries after an error, and lists again after a gap.
pub fn watch<K>(api: Api<K>, config: watcher::Config) -> BoxStream<'static, Result<Event<K>, WatchError>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    let start = move || watcher(api.clone(), config.clone()).boxed();
    let state = (start(), start, Failures { count: 0, retry_at: Instant::now(), reported_at: None });
    stream::unfold(state, |(mut events, start, mut failures)| async move {
        loop {
            if Instant::now() < failures.retry_at {
                sleep_until(failures.retry_at).await;
            }
            let error = match events.next().await? {
                Ok(event) => return Some((Ok(event), (events, start, failures))),
                Err(error) => error,
            };
            failures.add();
            if !is_routine(&error) || failures.count > 2 {
                // Left alone, kube would ask for ever for a revision that lies in the future after etcd was
                // restored. The new listing also tells the reader that the trouble is over.
                events = start();
                if failures.reported_at.is_none_or(|at| at.elapsed() > REPORT_EVERY) {
                    failures.reported_at = Some(Instant::now());
                    return Some((Err(WatchError(describe(&error))), (events, start, failures)));
                }
            }
        }
    })
    .boxed()
}

/// A run of failures, each soon after the last.
struct Failures {
    count: u32,
    retry_at: Instant,
    reported_at: Option<Instant>,
}

impl Failures {
    fn add(&mut self) {
        self.count = if self.retry_at.elapsed() > RECOVERY { 1 } else { self.count.saturating_add(1) };
        self.retry_at = Instant::now() + WATCH_RETRY * self.count.min(8);
    }
}

/// kube recovers from these by itself: an expired revision, and a connection that broke mid-stream.
fn is_routine(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchError(status) => status.code == 410,
        error => matches!(error, watcher::Error::WatchFailed(_)),
    }
}

fn describe(error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
            "the API server does not know this resource; install the CRDs that `muster crds` prints".into()
        }
        _ => root_cause(error),
    }
}

/// The innermost cause, which is the one that tells people what to do.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
