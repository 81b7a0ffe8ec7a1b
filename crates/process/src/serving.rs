//! The serving flags, and the life of a serving process from binding its ports to its last call.

mod expiry;
mod refusals;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
pub use expiry::register_api_expiry;
use futures::future::join_all;
use muster_net::{Address, ClientSecurity, Listener, Security, ServerTls, TlsFiles, admin_router};
use muster_proto::allocation::{Callers, UnallocatedStatus};
use prometheus::Registry;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::flags::{duration, listen_address};
use crate::signals::StopSignals;

#[derive(clap::Args)]
#[command(next_help_heading = "Serving")]
pub struct ServingArgs {
    /// Where to serve gRPC and REST. [::] is every IPv4 and IPv6 address
    #[arg(long, env = "MUSTER_LISTEN", value_name = "ADDR", default_value = "[::]:8443", value_parser = listen_address)]
    listen: SocketAddr,
    /// Where to serve /live, /ready and /metrics, without TLS
    #[arg(long, env = "MUSTER_ADMIN_LISTEN", value_name = "ADDR", default_value = "[::]:8080", value_parser = listen_address)]
    admin_listen: SocketAddr,
    /// The serving certificate, as PEM
    #[arg(long, env = "MUSTER_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(
        long,
        env = "MUSTER_TLS_KEY",
        value_name = "FILE",
        allow_hyphen_values = true,
        hide_env_values = true
    )]
    pub tls_key: Option<PathBuf>,
    /// The CAs, or the very certificates, of the clients to admit
    #[arg(long, env = "MUSTER_CLIENT_CA", value_name = "FILE_OR_DIR")]
    client_ca: Option<PathBuf>,
    /// Serve plaintext, and let anyone who can connect allocate
    #[arg(long, env = "MUSTER_INSECURE", value_parser = clap::builder::BoolishValueParser::new())]
    insecure: bool,
    /// Which callers may allocate in which namespaces, and how fast [default: every trusted one, anywhere]
    #[arg(long, env = "MUSTER_CALLERS", value_name = "FILE")]
    callers: Option<PathBuf>,
    /// The HTTP status for "no server matches". gRPC gets the code that goes with it
    #[arg(long, env = "MUSTER_HTTP_UNALLOCATED_STATUS_CODE", value_name = "STATUS", default_value = "429")]
    pub http_unallocated_status_code: UnallocatedStatus,
    /// How long to go on taking calls after SIGTERM, so that load balancers can turn away first. A second
    /// signal stops the process at once
    #[arg(long, env = "MUSTER_SHUTDOWN_DELAY", value_name = "TIME", default_value = "0s", value_parser = duration)]
    shutdown_delay: Duration,
}

impl ServingArgs {
    pub fn security(&self) -> anyhow::Result<Security> {
        match (self.insecure, self.tls_cert.clone(), self.tls_key.clone(), self.client_ca.clone()) {
            (false, Some(cert), Some(key), Some(client_ca)) => {
                Ok(Security::Mutual(ServerTls::load(TlsFiles { cert, key, client_ca })?))
            }
            (false, ..) => {
                anyhow::bail!("give all of --tls-cert, --tls-key and --client-ca, or else --insecure")
            }
            (true, None, None, None) => Ok(Security::Insecure),
            (true, ..) => {
                anyhow::bail!("--insecure cannot be combined with --tls-cert, --tls-key or --client-ca")
            }
        }
    }

    /// `prefix` begins the names of its metrics.
    pub fn callers(&self, prefix: &str, registry: &Registry) -> anyhow::Result<Callers> {
        let Some(path) = &self.callers else { return Ok(Callers::default()) };
        anyhow::ensure!(
            !self.insecure,
            "--callers cannot be combined with --insecure, under which no caller has a name"
        );
        Ok(Callers::open(path, prefix, registry)?)
    }

    pub async fn bind(&self, security: Security) -> anyhow::Result<Listener> {
        if matches!(security, Security::Insecure) {
            tracing::warn!("serving without TLS: anyone who can connect can allocate");
        }
        Ok(Listener::bind(self.listen, security).await?)
    }

    /// Also adds the certificates' expiry and the refused connections to `registry`.
    pub async fn bind_admin(
        &self,
        security: Option<&Security>,
        registry: &Registry,
    ) -> anyhow::Result<Ports> {
        if let Some(Security::Mutual(tls)) = security {
            expiry::register(tls, registry)?;
            refusals::register(tls, registry)?;
        }
        Ok(Ports { shutdown_delay: self.shutdown_delay, ..Ports::bind(self.admin_listen).await? })
    }
}

/// How to call a server of the same installation: as this process serves, unless `address` is `http://`.
pub fn neighbour_security(own: &Security, address: &Address) -> ClientSecurity {
    if address.asks_plaintext() { ClientSecurity::Plaintext } else { own.for_neighbours() }
}

/// The steps from start to stop of something that a process serves.
#[async_trait::async_trait]
pub trait Lifecycle: Sync {
    async fn ready(&self) {}

    /// The process was told to stop, and still takes calls.
    fn stopping(&self) {}

    /// The port has closed, and calls in flight are finishing.
    fn closing(&self) {}

    /// The last call has ended.
    async fn finish(&self) {}
}

pub struct Ports {
    /// The allocation port, and then the one that a Kubernetes API server calls, if the process has them.
    pub apps: Vec<(Listener, Router)>,
    pub admin: Listener,
    /// Besides the probes and the metrics.
    pub admin_routes: Router,
    /// True from readiness until the process is asked to stop.
    pub serving: watch::Sender<bool>,
    shutdown_delay: Duration,
    signals: StopSignals,
}

impl Ports {
    pub async fn bind(admin: SocketAddr) -> anyhow::Result<Self> {
        muster_net::open_files::raise_limit();
        Ok(Self {
            signals: StopSignals::catch()?,
            apps: Vec::new(),
            admin: Listener::bind(admin, Security::Insecure).await?,
            admin_routes: Router::new(),
            serving: watch::Sender::new(false),
            shutdown_delay: Duration::ZERO,
        })
    }

    /// Serves until SIGTERM or SIGINT, and then finishes the calls in flight. A second signal cuts that short.
    pub async fn serve(mut self, registries: Vec<Registry>, roles: &[Box<dyn Lifecycle>]) {
        let [listen, api] =
            [0, 1].map(|n| self.apps.get(n).map(|(listener, _)| listener.local_addr().to_string()));
        tracing::info!(listen, api, admin = %self.admin.local_addr(), "listening");
        let stop = CancellationToken::new();
        let admin = admin_router(self.serving.subscribe(), registries).merge(self.admin_routes);
        let _admin = AbortOnDropHandle::new(tokio::spawn(self.admin.serve(admin, CancellationToken::new())));
        let apps: JoinSet<_> =
            self.apps.into_iter().map(|(listener, app)| listener.serve(app, stop.clone())).collect();
        let become_ready = async {
            join_all(roles.iter().map(|role| role.ready())).await;
            self.serving.send_replace(true);
            tracing::info!("ready");
            std::future::pending().await
        };
        let finish = async {
            tracing::info!("stopping");
            self.serving.send_replace(false);
            roles.iter().for_each(|role| role.stopping());
            tokio::time::sleep(self.shutdown_delay).await;
            stop.cancel();
            roles.iter().for_each(|role| role.closing());
            apps.join_all().await;
            join_all(roles.iter().map(|role| role.finish())).await;
        };
        tokio::select! {
            () = become_ready => {}
            () = self.signals.next() => {}
        }
        tokio::select! {
            () = finish => {}
            () = self.signals.next() => {}
        }
    }
}
