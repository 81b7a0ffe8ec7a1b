//! `muster agent`.

mod api;
mod controller;
mod link;
mod ping;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use api::{ApiArgs, ApiRole};
use clap::ValueEnum;
use controller::{ControllerArgs, ControllerRole};
use link::LinkArgs;
use muster_agent::allocator::{Allocator, Settings};
use muster_agent::api::KubernetesApi;
use muster_agent::store::{ApiMetrics, KubernetesStore};
use muster_model::validation::is_dns_subdomain;
use muster_net::{Address, Listener, Security};
use muster_process::flags::liveness_timeout;
use muster_process::logging::LogArgs;
use muster_process::serving::{Lifecycle, ServingArgs, neighbour_security};
use muster_process::telemetry::TraceArgs;
use ping::PingArgs;
use prometheus::Registry;

const EXAMPLES: &str = "\
Examples:
  # In a Pod, as an allocator beside Agones' controller
  muster agent --cluster-name eu-west --tls-cert tls.crt --tls-key tls.key --client-ca gateways
  # The same, where gateways cannot connect to it
  muster agent --cluster-name edge --link-to hub --tls-cert tls.crt --tls-key tls.key --client-ca ca
  # In a Pod, in place of Agones' controller
  muster agent --cluster-name eu-west --roles controller --sidecar-image example.com/muster:1
  # Anywhere in the region, for players to measure their latency against
  muster agent --cluster-name eu-west --roles ping";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// This cluster's name, in its Leases and metrics. Replicas share it
    #[arg(long, env = "MUSTER_CLUSTER_NAME", value_name = "NAME", value_parser = cluster_name)]
    cluster_name: String,
    /// The cluster to serve [default: the one this Pod runs in]
    #[arg(long, env = "MUSTER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Serve only this namespace [default: all]
    #[arg(long, env = "MUSTER_WATCH_NAMESPACE", value_name = "NAMESPACE", value_parser = muster_process::flags::namespace)]
    watch_namespace: Option<String>,
    /// What this agent does, separated by commas
    #[arg(
        long,
        env = "MUSTER_ROLES",
        value_delimiter = ',',
        default_value = "allocator",
        ignore_case = true
    )]
    roles: Vec<Role>,
    /// Where other replicas reach this one, such as its Pod's IP [default: that of --listen]
    #[arg(long, env = "MUSTER_ADVERTISE_IP", value_name = "IP")]
    advertise_ip: Option<IpAddr>,
    /// The CAs that sign --tls-cert or soon will, as PEM. Gateways that trust one of them follow the file as it changes
    #[arg(long, env = "MUSTER_ADVERTISE_CA", value_name = "FILE")]
    advertise_ca: Option<PathBuf>,
    /// How long the API server may leave every call unanswered before gateways turn elsewhere
    #[arg(long, env = "MUSTER_STALL_TIMEOUT", value_name = "TIME", default_value = "1s", value_parser = liveness_timeout)]
    stall_timeout: Duration,
    /// The gateway for requests with multiClusterSetting. The agent shows it --tls-cert, and trusts it by
    /// --client-ca. With --insecure or as http://ADDR, it uses no TLS
    #[arg(long, env = "MUSTER_GATEWAY", value_name = "ADDR")]
    gateway: Option<Address>,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    serving: ServingArgs,
    #[command(flatten)]
    controller: ControllerArgs,
    #[command(flatten)]
    api: ApiArgs,
    #[command(flatten)]
    ping: PingArgs,
    #[command(flatten)]
    logs: LogArgs,
    #[command(flatten)]
    traces: TraceArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Role {
    /// Hand out GameServers
    Allocator,
    /// Run GameServers as Pods, in place of Agones' controller
    Controller,
    /// Serve the admission webhooks and GameServerAllocations to the API server. Needs the allocator too
    Api,
    /// Answer players' pings over UDP and HTTP. Alone, it needs no cluster and no TLS files
    Ping,
}

fn cluster_name(text: &str) -> Result<String, &'static str> {
    if text.len() <= 63 && is_dns_subdomain(text) {
        return Ok(text.into());
    }
    Err("expected at most 63 lower-case letters, digits, '-' and '.', such as eu-west")
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    args.logs.install();
    let traces = args.traces.export("muster-agent", Some(&args.cluster_name))?;
    args.ping.check(args.roles.contains(&Role::Allocator))?;
    args.link.check(args.roles.contains(&Role::Allocator), &args.cluster_name)?;
    let registry = muster_agent::registry_for(&args.cluster_name)?;
    let _ping = args.roles.contains(&Role::Ping).then(|| args.ping.serve(&registry)).transpose()?;
    if args.roles.iter().all(|role| *role == Role::Ping) {
        args.serving.bind_admin(None, &registry).await?.serve(vec![registry], &[]).await;
    } else {
        serve_cluster(args, registry).await?;
    }
    traces.flush().await;
    Ok(())
}

/// Runs the roles that need Kubernetes.
async fn serve_cluster(args: Args, registry: Registry) -> anyhow::Result<()> {
    let has_allocator = args.roles.contains(&Role::Allocator);
    let security = has_allocator.then(|| args.serving.security()).transpose()?;
    let api_tls =
        args.roles.contains(&Role::Api).then(|| args.api.tls(has_allocator, &args.serving)).transpose()?;
    let rules = args.controller.rules();
    let api_metrics = ApiMetrics::register(&registry)?;
    let client = api_metrics.metered(muster_kube::connect(args.kubeconfig.as_deref()).await?);
    let store = Arc::new(KubernetesStore::new(client.clone(), args.watch_namespace.clone()));
    let mut settings = Settings::new(&args.cluster_name, client.default_namespace());

    let mut roles: Vec<Box<dyn Lifecycle>> = Vec::new();
    if args.roles.contains(&Role::Controller) {
        // A connection runs on the threads that opened it, so the allocator must not share the controller's.
        let client = api_metrics.metered(muster_kube::connect(args.kubeconfig.as_deref()).await?);
        let controller = args.controller.start(&args.cluster_name, args.watch_namespace, client, &registry);
        roles.push(Box::new(ControllerRole(controller.await?)));
    }
    let mut ports = args.serving.bind_admin(security.as_ref(), &registry).await?;
    let mut _links = None;
    if let Some(security) = security {
        let security = match security {
            Security::Mutual(tls) => Security::Mutual(tls.accepting_replicas()),
            other => other,
        };
        settings.replica_security = security.for_replicas();
        settings.gateway = args.gateway.map(|address| {
            let security = neighbour_security(&security, &address);
            (address, security)
        });
        settings.callers = args.serving.callers("muster_agent", &registry)?;
        settings.stall_timeout = args.stall_timeout;
        settings.ping = args.ping.addresses(&client);
        if let Some(path) = args.advertise_ca {
            settings.cas = muster_agent::follow_advertised_cas(path);
        }
        let listener = args.serving.bind(security).await?;
        _links = args.link.start(&args.cluster_name, &listener, ports.serving.subscribe(), &registry)?;
        settings.advertise = advertised(args.advertise_ip, listener.local_addr());
        let allocator = Arc::new(Allocator::start(store, &registry, settings)?);
        let routes = allocator.routes(ports.serving.subscribe());
        ports.apps.push((listener, args.serving.http_unallocated_status_code.applied_to(routes)));
        if let Some(tls) = api_tls {
            muster_process::serving::register_api_expiry(tls.clone(), &registry)?;
            let api = KubernetesApi::start(client);
            let listener = Listener::bind(args.api.api_listen, Security::Open(tls)).await?;
            ports.apps.push((listener, api.router(allocator.clone(), rules)));
            roles.push(Box::new(ApiRole(api)));
        }
        roles.push(Box::new(AllocatorRole(allocator)));
    }
    ports.serve(vec![registry], &roles).await;
    Ok(())
}

fn advertised(ip: Option<IpAddr>, listening: SocketAddr) -> Option<Address> {
    let ip = ip.or(Some(listening.ip())).filter(|ip| !ip.is_unspecified());
    if ip.is_none() {
        tracing::warn!("without --advertise-ip, other replicas cannot forward to this one");
    }
    Some(SocketAddr::new(ip?, listening.port()).into())
}

struct AllocatorRole(Arc<Allocator>);

#[async_trait::async_trait]
impl Lifecycle for AllocatorRole {
    async fn ready(&self) {
        self.0.ready().await;
    }

    fn stopping(&self) {
        self.0.resign();
    }

    fn closing(&self) {
        self.0.close();
    }

    async fn finish(&self) {
        self.0.finish().await;
    }
}
