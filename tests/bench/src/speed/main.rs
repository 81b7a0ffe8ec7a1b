//! Measures allocation against what the machine allows, and prints the ratios.

mod back_end;
mod cluster;
mod external;
mod fleets;
mod games;
mod haproxy;
mod launch;
mod load;
mod plot;
mod report;
mod route;
mod scale;
mod scenarios;
mod site;
mod stand_ins;
mod writes;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use clap::{Parser, ValueEnum, value_parser};
use external::External;
use report::Report;
use scale::Scale;
use scenarios::Scenario;
use site::Site;
use tokio::signal::ctrl_c;

const ABOUT: &str = "\
The write limit is the rate of bare conditional merge patches, 64 at once, sent straight to the API server.

Without --endpoint, it starts its own etcd, kube-apiserver, agent and gateway, with mutual TLS. etcd syncs to \
TMPDIR, which should be on a disk. CPU and memory are measured on Linux only. route needs haproxy on the PATH.

lifecycle and scale-up each start a new control plane, with stand-ins for the scheduler, the kubelets and the games. \
Writes are those that the API server counts, refused ones included and Leases left out. The stand-ins write less than \
a real scheduler and kubelet.

Each value is the median of the runs, but failed and miscounted calls are summed. It exits with 1 if there are any, or \
if a scenario cannot run. A missed target of speed or memory is only printed.

Limits of --endpoint:
- It creates up to 10,000 GameServers, and loads the API server fully. Use a cluster that you can spare.
- They are development servers (agones.dev/dev-address), so a controller gives them no Pods and does not replace them.
- The write limit is measured from this machine, with the cluster's watchers and webhooks at work. That lowers the \
limit, and so flatters the ratios. Run it close to the cluster.
- hot needs Counters. route, latency, teams, far, sidecar, lifecycle, scale-up, CPU and memory are not measured.
- Two benchmarks cannot share a namespace. Servers that a killed one left are removed by the next.";

/// Measures allocation against what the machine allows, and prints the ratios
#[derive(Parser)]
#[command(name = "speed", bin_name = "tests/run bench", after_help = ABOUT)]
struct Args {
    /// What to measure [default: all]
    scenarios: Vec<Scenario>,
    /// How often to run each scenario
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    runs: u8,
    /// Shrink counts and durations by this factor. The targets are meant for 1
    #[arg(long, value_name = "F", default_value = "1")]
    scale: Scale,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Draw the overload scenario's goodput against its offered load, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// The binary to measure and to send the load [default: the one beside this program]
    #[arg(long, value_name = "PATH", value_parser = file)]
    muster: Option<PathBuf>,
    #[command(flatten)]
    external: Option<external::Args>,
}

impl Args {
    fn asks_for(&self, scenario: Scenario) -> bool {
        self.scenarios.is_empty() || self.scenarios.contains(&scenario)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// In full, since children run in folders of their own.
fn file(path: &str) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    ensure!(path.is_file(), "no such file");
    Ok(path)
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let mut args = Args::parse();
    if let Some(path) = args.muster.take() {
        muster_rig::use_binary(path);
    }
    if args.external.is_none() && args.asks_for(Scenario::Route) {
        haproxy::check().await?;
    }
    let site = match args.external.take() {
        Some(flags) => Site::External(Box::new(External::open(flags).await?)),
        None => Site::own().await,
    };
    let mut report = Report::default();
    let outcome = tokio::select! {
        biased;
        _ = ctrl_c() => Err(anyhow!("interrupted")),
        outcome = measure(&args, &site, &mut report) => outcome,
    };
    match args.output {
        Format::Text => println!("{}", report.table()),
        Format::Json => println!("{}", report.json()),
    }
    let goodput = |name: &str| report.value(Scenario::Overload, name);
    let outcome = outcome.and_then(|()| args.plot.as_ref().map_or(Ok(()), |path| plot::draw(path, goodput)));
    if let Site::External(external) = &site
        && let Err(error) = external.games.clear().await
    {
        eprintln!("some GameServers may be left: {error:#}");
        return outcome.map(|()| ExitCode::FAILURE);
    }
    outcome.map(|()| if report.has_faults() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn measure(args: &Args, site: &Site, report: &mut Report) -> anyhow::Result<()> {
    for scenario in Scenario::value_variants().iter().filter(|it| args.asks_for(**it)) {
        for run in 1..=args.runs {
            eprintln!("{scenario}: run {run} of {}", args.runs);
            report.add(*scenario, scenario.run(site, args.scale).await?);
        }
    }
    Ok(())
}
