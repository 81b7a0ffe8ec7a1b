//! `muster ping`: measures each region as a player would, and prints the `muster-latency` header.

mod http;
mod measure;
mod report;
mod samples;
mod udp;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use futures::{StreamExt, stream};
use muster_model::ping::RegionList;
use muster_process::flags::{namespace, positive};
use report::Report;
use samples::Sampling;

use crate::client::ConnectionArgs;
use crate::output::{json_line, printable, show};

/// Keeps the sockets within the usual limit of 1024 open files.
const REGIONS_AT_ONCE: usize = 48;

const EXAMPLES: &str = "\
Examples:
  muster ping                      Measure the regions of `muster dev`
  muster ping -n racing -o json    Those of another namespace's policies

To allocate in the nearest region: muster allocate --latency \"$(muster ping -o header)\"";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The namespace of the policies
    #[arg(short, long, env = "MUSTER_NAMESPACE", default_value = "default", value_parser = namespace)]
    namespace: String,
    /// How many pings to send to each address
    #[arg(long, env = "MUSTER_SAMPLES", value_name = "N", default_value = "5", value_parser = clap::value_parser!(u8).range(1..=100))]
    samples: u8,
    /// How long to wait for each reply
    #[arg(long, env = "MUSTER_PING_TIMEOUT", value_name = "TIME", default_value = "1s", value_parser = positive)]
    ping_timeout: Duration,
    /// What to print
    #[arg(
        short,
        long,
        env = "MUSTER_OUTPUT",
        value_name = "FORMAT",
        ignore_case = true,
        default_value = "text"
    )]
    output: Format,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Only the value of muster-latency
    Header,
}

/// Fails if no region could be measured.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = args.connection.client()?;
    let RegionList { regions } = client.get("/regions", &[("namespace", args.namespace.clone())]).await?;
    ensure!(!regions.is_empty(), "no policy in namespace {} has the label `region`", args.namespace);
    let sampling = Sampling { count: args.samples.into(), timeout: args.ping_timeout };
    let measurements = stream::iter(regions).map(|region| measure::region(region, sampling));
    let report = Report::new(measurements.buffer_unordered(REGIONS_AT_ONCE).collect().await);
    show(&match args.output {
        Format::Text => report.text(),
        Format::Json => json_line(&report)?,
        Format::Header => {
            report.problems().for_each(|problem| eprintln!("warning: {}", printable(&problem)));
            printable(&report.header) + "\n"
        }
    })?;
    ensure!(!report.header.is_empty(), "no region could be measured");
    Ok(ExitCode::SUCCESS)
}
