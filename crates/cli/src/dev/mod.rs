//! `muster dev`: a gateway and three regions in one process, on loopback, with games as child processes.

pub mod game;
mod games;
mod network;
mod policies;
mod ports;
mod region;
mod region_name;
mod stock;
mod switches;
mod terminal;
mod welcome;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use clap::ValueEnum;
use futures::future::join_all;
use games::Games;
use muster_gateway::{Gateway, Settings};
use muster_net::{Listener, Security};
use network::Reach;
use policies::Policies;
pub(crate) use policies::drain;
use prometheus::Registry;
use region::Region;
use region_name::Name;
use switches::Switches;
use welcome::Welcome;

use crate::admin_client::DEFAULT_ADMIN;
use crate::client::DEFAULT_SERVER;
use crate::output::say;
use muster_process::flags::listen_address;
use muster_process::logging::LogArgs;
use muster_process::serving::{Lifecycle, Ports};

const EXAMPLES: &str = "\
Examples:
  muster dev                  Run the demo game
  muster dev -f fleet.yaml    Run your own game
  muster dev down eu-west     From another terminal: cut a region off";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// GameServers, Fleets and FleetAutoscalers to run in each region, in place of the demo. Repeatable
    #[arg(short, long, env = "MUSTER_FILE", value_name = "FILE_OR_DIR")]
    file: Vec<PathBuf>,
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
    Down(switches::Args),
    /// Bring it back
    Up(switches::Args),
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Some(Command::Down(args)) => switches::call(args, Reach::Down).await,
        Some(Command::Up(args)) => switches::call(args, Reach::Up).await,
        None => serve(args).await,
    }
}

async fn serve(args: Args) -> anyhow::Result<()> {
    args.logs.install_without(&["muster_agent::election", "muster_gateway::decisions"]);
    let is_demo = args.file.is_empty();
    let games = if is_demo { Games::demo()? } else { Games::read(&args.file)? };
    let listener = Listener::bind(args.listen, Security::Insecure).await?;
    let mut ports = Ports::bind(args.admin_listen).await?;
    let mut regions = Vec::new();
    for name in Name::value_variants() {
        regions.push(Region::start(*name, &games).await?);
    }

    let registry = Registry::new();
    let gateway = Arc::new(Gateway::new(Settings::default(), &registry)?);
    let mut namespaces = games.namespaces();
    namespaces.insert("default");
    let policies: Vec<_> =
        namespaces.iter().flat_map(|namespace| regions.iter().map(|it| it.policy(namespace))).collect();
    let policies = Policies::new(gateway.clone(), policies);

    let switches = Arc::new(Switches(regions.iter().map(|it| (it.name, it.reach.clone())).collect()));
    let app = gateway.routes(ports.serving.subscribe());
    let welcome = Welcome { listen: listener.local_addr(), admin: ports.admin.local_addr(), is_demo };
    ports.add(listener, app.merge(switches.clone().router()).merge(policies.clone().router()));
    std::thread::Builder::new().spawn(move || terminal::lines().for_each(|line| switches.obey(&line)))?;

    let registries = regions.iter().map(|it| it.registry.clone()).chain([registry]).collect();
    ports.admin_routes = gateway.admin_routes();
    ports.serve(registries, &[Box::new(Demo { gateway, policies, regions, games, welcome })]).await;
    Ok(())
}

struct Demo {
    gateway: Arc<Gateway>,
    policies: Arc<Policies>,
    regions: Vec<Region>,
    games: Games,
    welcome: Welcome,
}

#[async_trait::async_trait]
impl Lifecycle for Demo {
    async fn ready(&self) {
        let stocks = join_all(self.regions.iter().map(Region::stocked)).await;
        // Only now, so that a machine busy starting games does not pass for an outage.
        self.policies.publish(|_| ());
        self.gateway.ready().await;
        say(self.welcome.text(&self.games, &self.regions, &stocks));
    }

    async fn finish(&self) {
        join_all(self.regions.iter().map(Region::stop)).await;
    }
}
