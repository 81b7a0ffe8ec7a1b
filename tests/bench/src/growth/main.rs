//! How Muster grows: with an allocator's and a controller's servers, with a gateway's clusters and policies, and with time.

mod agent;
mod churn;
mod cluster;
mod controller;
mod delay;
mod figures;
mod gateway;
mod meters;
mod network;
mod pods;
mod relisting;
#[cfg(test)]
mod tests;

use clap::{Parser, ValueEnum};
use tokio::runtime::{Builder, Runtime};

use crate::figures::Figure;

/// Measures how Muster's CPU and memory grow. It needs Linux, and a `muster` in the same folder.
#[derive(Parser)]
struct Args {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// Shrinks sizes and times by this factor. The verdicts are meant for 1
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = Scale::parse)]
    scale: Scale,
    /// The form of the results
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// One allocator with 1,000, 10,000 and 100,000 servers
    Agent,
    /// One controller that takes over 10,000 and 100,000 servers
    Controller,
    /// One gateway with 20 and with 200 clusters, and ten times as many policies
    Gateway,
    /// An hour's worth of allocations and replaced servers
    Churn,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(Clone, Copy)]
struct Scale(f64);

impl Scale {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let factor = text.parse().ok().filter(|factor| 0.0 < *factor && *factor <= 1.0);
        factor.map(Self).ok_or("expected a number above 0 and at most 1")
    }

    /// Never less than 1.
    fn of(self, full: usize) -> usize {
        (full as f64 * self.0).ceil() as usize
    }
}

impl Part {
    fn measure(self, scale: Scale) -> anyhow::Result<Vec<Figure>> {
        match self {
            // On one thread, whose CPU time is then all of the allocator's.
            Self::Agent => {
                Builder::new_current_thread().enable_all().build()?.block_on(agent::measure(scale))
            }
            Self::Controller => controller::measure(scale),
            Self::Gateway => Runtime::new()?.block_on(gateway::measure(scale)),
            Self::Churn => Runtime::new()?.block_on(churn::measure(scale)),
        }
    }
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut figures = Vec::new();
    for part in if args.parts.is_empty() { Part::value_variants() } else { &args.parts } {
        figures.extend(part.measure(args.scale)?);
    }
    match args.output {
        Output::Text => println!("{}", figures::table(&figures)),
        Output::Json => println!("{}", serde_json::to_string_pretty(&figures)?),
    }
    Ok(())
}
