//! An allocator that is already running, and the cluster behind it.

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use muster_rig::{Api, Namespace};

use crate::file;
use crate::games::Games;
use crate::load::{Credentials, Door};

#[derive(clap::Args)]
#[group(id = "external", requires_all = ["endpoint", "kubeconfig", "namespace"])]
#[command(next_help_heading = "Any Agones-compatible endpoint")]
pub(crate) struct Args {
    /// The allocator to measure, over gRPC
    #[arg(long, value_name = "ADDR", required = false)]
    endpoint: String,
    /// The cluster behind it
    #[arg(long, value_name = "FILE", required = false, value_parser = file)]
    kubeconfig: PathBuf,
    /// Where to create GameServers and remove them again. It must exist, and hold no others
    #[arg(long, required = false, value_parser = namespace)]
    namespace: String,
    /// A gateway before the allocator. Without one, every call goes straight to the allocator
    #[arg(long, value_name = "ADDR", requires = "gateway_namespace")]
    gateway: Option<String>,
    /// The gateway's namespace whose policies lead to --namespace
    #[arg(long, value_name = "NAMESPACE", requires = "gateway", value_parser = namespace)]
    gateway_namespace: Option<String>,
    /// Client certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key", value_parser = file)]
    tls_cert: Option<PathBuf>,
    /// Client key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert", value_parser = file)]
    tls_key: Option<PathBuf>,
    /// Client certificate for the gateway, if it differs
    #[arg(long, value_name = "FILE", requires_all = ["gateway", "gateway_tls_key"], value_parser = file)]
    gateway_tls_cert: Option<PathBuf>,
    /// Client key for the gateway, if it differs
    #[arg(long, value_name = "FILE", requires = "gateway_tls_cert", value_parser = file)]
    gateway_tls_key: Option<PathBuf>,
    /// CAs to trust for the allocator and the gateway (PEM), in place of the system's
    #[arg(long, value_name = "FILE", value_parser = file)]
    server_ca: Option<PathBuf>,
    /// Connect without TLS
    #[arg(long, conflicts_with_all = ["tls_cert", "gateway_tls_cert", "server_ca"])]
    insecure: bool,
}

/// It becomes part of the paths that are deleted.
fn namespace(name: &str) -> anyhow::Result<String> {
    let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
    ensure!((1..=63).contains(&name.len()) && name.chars().all(is_allowed), "not a namespace's name");
    Ok(name.to_owned())
}

pub(crate) struct External {
    pub(crate) games: Games,
    pub(crate) allocator: Door,
    pub(crate) gateway: Option<Door>,
}

impl External {
    pub(crate) async fn open(args: Args) -> anyhow::Result<Self> {
        let api = Api::try_connect(&args.kubeconfig).await;
        let api = api.map_err(|error| anyhow!("cannot use {}: {error}", args.kubeconfig.display()))?;
        let games = Games::borrow(Namespace::existing(args.kubeconfig, api, args.namespace)).await?;

        let credentials = |identity| match args.insecure {
            true => Credentials::Plaintext,
            false => Credentials::Tls { identity, server_ca: args.server_ca.clone() },
        };
        let identity = args.tls_cert.zip(args.tls_key);
        let for_gateway = credentials(args.gateway_tls_cert.zip(args.gateway_tls_key).or(identity.clone()));
        let gateway = args.gateway.zip(args.gateway_namespace);
        let gateway = gateway.map(|(address, namespace)| Door::routed(address, &namespace, for_gateway));
        if gateway.is_none() {
            eprintln!("there is no --gateway, so idle, burst and open call the allocator itself");
        }
        let allocator = Door::direct(args.endpoint, &games.namespace.name, credentials(identity));
        Ok(Self { games, allocator, gateway })
    }
}
