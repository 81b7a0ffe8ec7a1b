//! `muster dev`: a gateway and three regions in one process, on loopback, with games as child processes.

mod banner;
mod canary;
pub mod game;
mod games;
mod network;
mod outages;
mod ping;
mod policies;
mod ports;
mod readiness;
mod region;
mod region_name;
mod terminal;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use banner::Banner;
use clap::ValueEnum;
use futures::future::join_all;
use games::{DEMO, Games};
use muster_gateway::{Gateway, LinkSettings, Settings};
use muster_net::{LinkListener, Links, Listener, Security};
use muster_process::flags::listen_address;
use muster_process::logging::LogArgs;
use muster_process::serving::{Lifecycle, Ports};
use network::NetworkState;
use outages::Outages;
use policies::Policies;
pub(crate) use policies::{annotate_policy, list_policies};
use prometheus::Registry;
use region::Region;
use region_name::RegionName;
use tokio_util::task::AbortOnDropHandle;

use crate::admin_client::DEFAULT_ADMIN;
use crate::client::DEFAULT_SERVER;
use crate::output::say;

const LINK_WAIT: Duration = Duration::from_secs(10);
const EXAMPLES: &str = "\
Examples:
  muster dev                  Run the demo game
  muster dev -f fleet.yaml    Run your own game
  muster dev --canary         Add a second build, for `muster split`
  muster dev down eu-west     From another terminal: cut a region off";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// GameServers, Fleets and FleetAutoscalers to run in each region, in place of the demo. Repeatable
    #[arg(short, long, env = "MUSTER_FILE", value_name = "FILE_OR_DIR")]
    file: Vec<PathBuf>,
    /// Add a second build of the demo game, at weight 0 until `muster split` gives it more
    #[arg(long, env = "MUSTER_CANARY", value_parser = clap::builder::BoolishValueParser::new())]
    canary: bool,
    /// Where to serve gRPC and REST, without TLS
    #[arg(long, env = "MUSTER_LISTEN", value_name = "ADDR", default_value = DEFAULT_SERVER, value_parser = listen_address)]
    listen: SocketAddr,
    /// Where to serve /live, /ready and /metrics
    #[arg(long, env = "MUSTER_ADMIN_LISTEN", value_name = "ADDR", default_value = DEFAULT_ADMIN, value_parser = listen_address)]
    admin_listen: SocketAddr,
    #[command(flatten)]
    logs: LogArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Cut a region of a running `muster dev` off from its gateway
    Down(outages::Args),
    /// Bring it back
    Up(outages::Args),
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Some(Command::Down(args)) => outages::call(args, NetworkState::Down).await,
        Some(Command::Up(args)) => outages::call(args, NetworkState::Up).await,
        None => serve(args).await,
    }
}

async fn serve(args: Args) -> anyhow::Result<()> {
    args.logs.install_without(&["muster_agent::election", "muster_gateway::decisions"]);
    let is_demo = args.file.is_empty();
    let games = match (is_demo, args.canary) {
        (true, false) => Games::demo(DEMO)?,
        (true, true) => canary::games()?,
        (false, false) => Games::read(&args.file)?,
        (false, true) => anyhow::bail!("--canary adds to the demo; with -f, label your own Fleets' servers"),
    };
    let listener = Listener::bind(args.listen, Security::Insecure).await?;
    let mut ports = Ports::bind(args.admin_listen).await?;
    let link_listener = LinkListener::bind((Ipv4Addr::LOCALHOST, 0).into()).await?;
    let links =
        LinkSettings { links: Links::default(), address: link_listener.local_addr(), wait: LINK_WAIT };
    let mut regions = Vec::new();
    for name in RegionName::value_variants() {
        regions.push(Region::start(*name, &games, links.address).await?);
    }

    let registry = Registry::new();
    let _links = AbortOnDropHandle::new(tokio::spawn(link_listener.serve(links.links.clone(), &registry)?));
    let gateway = Arc::new(Gateway::new(Settings { links: Some(links), ..Settings::default() }, &registry)?);
    let mut namespaces = games.namespaces();
    namespaces.insert("default");
    let mut policies: Vec<_> =
        namespaces.iter().flat_map(|namespace| regions.iter().map(|it| it.policy(namespace))).collect();
    if args.canary {
        policies.iter_mut().for_each(canary::hold_back);
    }
    let policies = Policies::new(gateway.clone(), policies);

    let outages = Arc::new(Outages(regions.iter().map(|it| (it.name, it.network.clone())).collect()));
    let app = gateway.routes(ports.serving.subscribe());
    let banner = Banner { listen: listener.local_addr(), admin: ports.admin.local_addr(), is_demo };
    ports.apps.push((listener, app.merge(outages.clone().router()).merge(policies.clone().router())));
    std::thread::Builder::new().spawn(move || terminal::lines().for_each(|line| outages.run_line(&line)))?;

    let registries = regions.iter().map(|it| it.registry.clone()).chain([registry]).collect();
    ports.admin_routes = gateway.admin_routes();
    ports.serve(registries, &[Box::new(Demo { gateway, policies, regions, games, banner })]).await;
    Ok(())
}

struct Demo {
    gateway: Arc<Gateway>,
    policies: Arc<Policies>,
    regions: Vec<Region>,
    games: Games,
    banner: Banner,
}

#[async_trait::async_trait]
impl Lifecycle for Demo {
    async fn ready(&self) {
        let readiness =
            join_all(self.regions.iter().map(|it| readiness::settled(it.readiness.clone()))).await;
        // Only now, so that a machine busy starting games does not pass for an outage.
        self.policies.publish(|_| ());
        self.regions.iter().for_each(|region| region.has_policy.notify_one());
        self.gateway.ready().await;
        say(self.banner.text(&self.games, &self.regions, &readiness));
    }

    fn stopping(&self) {
        self.gateway.stop_waiting();
    }

    async fn finish(&self) {
        join_all(self.regions.iter().map(Region::stop)).await;
    }
}
