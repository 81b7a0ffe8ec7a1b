//! `muster gateway`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muster_gateway::config::{PolicyFiles, watch_kubernetes};
use muster_gateway::{CaStore, Gateway, LinkSettings, LocalAgent, Settings, Timing};
use muster_net::{Address, LinkListener, Links};
use muster_process::flags::{duration, listen_address, liveness_timeout, namespace, positive};
use muster_process::logging::LogArgs;
use muster_process::serving::{Lifecycle, ServingArgs, neighbour_security};
use muster_process::telemetry::TraceArgs;
use muster_proto::allocation::{HeaderLabel, HeaderMapping, parse_wait};
use prometheus::Registry;
use tokio_util::task::AbortOnDropHandle;

const EXAMPLES: &str = "\
Examples:
  # In a Pod, with that cluster's policies
  muster gateway --tls-cert tls.crt --tls-key tls.key --client-ca clients
  # On this machine, with policies from a directory
  muster gateway --policies dir --insecure --listen localhost:9350 --admin-listen localhost:9351";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The cluster that holds the policies and their Secrets [default: the one this Pod runs in]
    #[arg(long, env = "MUSTER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Watch only this namespace's policies [default: all]
    #[arg(long, env = "MUSTER_WATCH_NAMESPACE", value_name = "NAMESPACE", value_parser = namespace)]
    watch_namespace: Option<String>,
    /// Read the policies and Secrets from YAML instead of Kubernetes
    #[arg(long, env = "MUSTER_POLICIES", value_name = "FILE_OR_DIR", conflicts_with_all = ["kubeconfig", "watch_namespace"])]
    policies: Option<PathBuf>,
    /// Trust the new CAs that regions advertise, and keep them in this ConfigMap of the gateway's own namespace,
    /// which must exist [default: trust only the CAs in policies]
    #[arg(long, env = "MUSTER_CA_STORE", value_name = "NAME", conflicts_with = "policies")]
    ca_store: Option<String>,
    /// The agent for requests without multiClusterSetting and policies without endpoints. The gateway
    /// shows it --tls-cert, and trusts it by --client-ca. With --insecure or as http://ADDR, it uses no TLS
    #[arg(long, env = "MUSTER_LOCAL_AGENT", value_name = "ADDR")]
    local_agent: Option<Address>,
    /// Where to accept links, from agents that have --link-to, for the endpoints link://NAME [default: nowhere]
    #[arg(long, env = "MUSTER_LINK_LISTEN", value_name = "ADDR", value_parser = listen_address)]
    link_listen: Option<SocketAddr>,
    /// The longest that a gateway which has just started waits for its links before it is ready
    #[arg(long, env = "MUSTER_LINK_WAIT", value_name = "TIME", default_value = "20s", value_parser = duration)]
    link_wait: Duration,
    /// Treat a header of your own as muster-require: with `region`, the header `region: eu-west` admits only
    /// policies labelled region=eu-west. Repeatable
    #[arg(long, env = "MUSTER_REQUIRE_HEADER", value_name = "HEADER[=LABEL]", value_delimiter = ',')]
    require_header: Vec<HeaderLabel>,
    /// The same as muster-prefer, so that other clusters remain as a fallback
    #[arg(long, env = "MUSTER_PREFER_HEADER", value_name = "HEADER[=LABEL]")]
    prefer_header: Option<HeaderLabel>,
    /// How long a call without muster-wait waits for a server when there is none; at most 5m
    #[arg(long, env = "MUSTER_DEFAULT_WAIT", value_name = "TIME", default_value = "0s", value_parser = parse_wait)]
    default_wait: Duration,
    /// Under muster-latency, regions within this of the nearest count as equal, so priority and weight decide
    #[arg(long, env = "MUSTER_LATENCY_TOLERANCE", value_name = "TIME", default_value = "10ms", value_parser = duration)]
    latency_tolerance: Duration,
    /// The longest wait for one cluster while others remain to be tried
    #[arg(long, env = "MUSTER_ATTEMPT_TIMEOUT", value_name = "TIME", default_value = "5s", value_parser = positive)]
    attempt_timeout: Duration,
    /// How long a cluster may say nothing before it is down, besides four times its round trip
    #[arg(long, env = "MUSTER_SILENCE_TIMEOUT", value_name = "TIME", default_value = "1s", value_parser = liveness_timeout)]
    silence_timeout: Duration,
    /// The longest that a cluster takes to get its whole share back after an outage
    #[arg(long, env = "MUSTER_RECOVERY_TIME", value_name = "TIME", default_value = "5s", value_parser = duration)]
    recovery_time: Duration,
    /// How long a "full" answer keeps a cluster at the back for the same selectors
    #[arg(long, env = "MUSTER_REMEMBER_FULL", value_name = "TIME", default_value = "1s", value_parser = duration)]
    remember_full: Duration,
    #[command(flatten)]
    serving: ServingArgs,
    #[command(flatten)]
    logs: LogArgs,
    #[command(flatten)]
    traces: TraceArgs,
}

enum PolicySource {
    Files(PathBuf),
    Kubernetes(muster_kube::Client),
}

struct GatewayRole(Arc<Gateway>);

#[async_trait::async_trait]
impl Lifecycle for GatewayRole {
    async fn ready(&self) {
        self.0.ready().await;
    }

    fn stopping(&self) {
        self.0.stop_waiting();
    }

    async fn finish(&self) {
        self.0.finish().await;
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    args.logs.install();
    let traces = args.traces.export("muster-gateway", None)?;
    let security = args.serving.security()?;
    let local_agent = args
        .local_agent
        .map(|address| LocalAgent { security: neighbour_security(&security, &address), address });
    let has_local_agent = local_agent.is_some();
    let headers = HeaderMapping { require: args.require_header, prefer: args.prefer_header };
    let timing = Timing {
        attempt: args.attempt_timeout,
        silence: args.silence_timeout,
        recovery: args.recovery_time,
        full_memory: args.remember_full,
    };
    let registry = Registry::new();
    let callers = args.serving.callers("muster_gateway", &registry)?;
    let links = Links::default();
    let link_listener = match args.link_listen {
        Some(address) => Some(LinkListener::bind(address).await?),
        None => None,
    };
    let source = match args.policies {
        Some(path) => PolicySource::Files(path),
        None => PolicySource::Kubernetes(muster_kube::connect(args.kubeconfig.as_deref()).await?),
    };
    let ca_store = match (&source, &args.ca_store) {
        (PolicySource::Kubernetes(client), Some(name)) => {
            Some(CaStore::open(client.clone(), name, &registry)?)
        }
        _ => None,
    };
    let settings = Settings {
        ca_store: ca_store.clone(),
        links: link_listener.as_ref().map(|listener| LinkSettings {
            links: links.clone(),
            address: listener.local_addr(),
            wait: args.link_wait,
        }),
        local_agent,
        callers,
        headers,
        timing,
        default_wait: args.default_wait,
        latency_tolerance: args.latency_tolerance,
        tls: security.tls().cloned(),
        ..Settings::default()
    };
    let gateway = Arc::new(Gateway::new(settings, &registry)?);
    let _source = AbortOnDropHandle::new(match source {
        PolicySource::Files(path) => {
            let (files, configuration) = PolicyFiles::load(path, has_local_agent)?;
            gateway.configure(configuration);
            tokio::spawn(gateway.clone().follow(files.watch()))
        }
        PolicySource::Kubernetes(client) => {
            let gateway = gateway.clone();
            tokio::spawn(async move {
                if let Some(store) = ca_store {
                    store.loaded().await;
                }
                gateway.follow(watch_kubernetes(client, args.watch_namespace)).await;
            })
        }
    });

    let mut ports = args.serving.bind_admin(Some(&security), &registry).await?;
    let listener = args.serving.bind(security).await?.with_one_task_per_connection();
    let routes = gateway.routes(ports.serving.subscribe());
    ports.apps.push((listener, args.serving.http_unallocated_status_code.applied_to(routes)));
    let accepting = link_listener.map(|listener| listener.serve(links, &registry)).transpose()?;
    let _links = accepting.map(|accepting| AbortOnDropHandle::new(tokio::spawn(accepting)));
    ports.admin_routes = gateway.admin_routes();
    ports.serve(vec![registry], &[Box::new(GatewayRole(gateway))]).await;
    traces.flush().await;
    Ok(())
}
