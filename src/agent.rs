//! `muster agent`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::ValueEnum;
use muster_agent::Environment;
use muster_agent::allocator::Allocator;
use muster_agent::store::KubernetesStore;
use muster_model::validation::is_dns_subdomain;
use muster_transport::{Security, kubernetes};
use prometheus::Registry;

use crate::logging::LogArgs;
use crate::serving::ServingArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// This cluster's name, in the agent's metrics
    #[arg(long, env = "MUSTER_CLUSTER_NAME", value_name = "NAME", value_parser = cluster_name)]
    cluster_name: String,
    /// What this agent does, separated by commas
    #[arg(
        long,
        env = "MUSTER_ROLES",
        value_delimiter = ',',
        default_value = "allocator",
        ignore_case = true
    )]
    roles: Vec<Role>,
    /// The cluster to serve [default: the one this Pod runs in]
    #[arg(long, env = "MUSTER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Serve only this namespace [default: all]
    #[arg(long, env = "MUSTER_WATCH_NAMESPACE", value_name = "NAMESPACE", value_parser = crate::gateway::namespace)]
    watch_namespace: Option<String>,
    #[command(flatten)]
    serving: ServingArgs,
    #[command(flatten)]
    logs: LogArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Role {
    /// Hand out GameServers
    Allocator,
}

fn cluster_name(text: &str) -> Result<String, &'static str> {
    if text.len() <= 63 && is_dns_subdomain(text) {
        return Ok(text.into());
    }
    Err("expected at most 63 lower-case letters, digits, '-' and '.', such as eu-west")
}

/// A registry whose series all carry the cluster's name.
pub(crate) fn registry_for(cluster: &str) -> prometheus::Result<Registry> {
    Registry::new_custom(None, Some([("cluster".to_owned(), cluster.to_owned())].into()))
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    args.logs.install();
    let security = match args.serving.security()? {
        Security::Mutual(tls) => Security::Mutual(tls.accepting_replicas()),
        Security::Insecure => Security::Insecure,
    };
    let client = kubernetes::connect(args.kubeconfig.as_deref()).await?;
    let ports = args.serving.bind(security).await?;

    let registry = registry_for(&args.cluster_name)?;
    let store = Arc::new(KubernetesStore::new(client, args.watch_namespace));
    let allocator = Arc::new(Allocator::start(store, &registry, Environment::real())?);
    let app = muster_wire::allocation::router(allocator.clone(), ports.serving.subscribe());
    ports.serve(app, vec![registry], allocator.ready()).await;
    Ok(())
}
