//! What following demand saves: a model of one day, on virtual time, around the controller's own estimator.

mod comparison;
mod fleet;
mod plot;
mod traffic;

use std::path::PathBuf;

use anyhow::Context;
use clap::{Parser, ValueEnum};
use comfy_table::{Table, presets};
use serde_json::json;

use crate::comparison::{Comparison, Figures};
use crate::traffic::Events;

/// Replays a day in three regions against fixed buffers, and against one that follows demand.
#[derive(Parser)]
struct Args {
    /// Chooses the arrivals, the lengths of matches and the start-up times
    #[arg(long, default_value = "1")]
    seed: u64,
    /// Leaves out the launch and the loss of a region
    #[arg(long)]
    calm: bool,
    /// Draws waits against idle server-hours, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// The form of the results
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let events = if args.calm { Events::None } else { Events::LaunchAndOutage };
    let comparison = Comparison::of(&traffic::day(args.seed, events));
    let following = &comparison.following;
    let (interval, buffer, fixed) = comparison.best_fixed().context("no fixed buffer is as good")?;
    let idle = following.idle_hours / fixed.idle_hours;
    let spare = (following.idle_hours + following.starting_hours) / (fixed.idle_hours + fixed.starting_hours);
    match args.output {
        Output::Text => {
            println!("{}", table(&comparison));
            println!("The best fixed buffer with no longer a wait is {buffer}, run every {interval} s.");
            println!(
                "Following demand keeps {idle:.2} of its idle server-hours, or {spare:.2} with starting ones."
            );
        }
        Output::Json => {
            let run = |it: &Figures| json!({ "p99Wait": it.p99_wait, "idleHours": it.idle_hours, "startingHours": it.starting_hours });
            println!(
                "{:#}",
                json!({ "following": run(following), "bestFixed": run(fixed), "idleRatio": idle })
            );
        }
    }
    args.plot.map_or(Ok(()), |path| plot::draw(&path, &comparison))
}

fn table(comparison: &Comparison) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["Buffer", "p99 wait (s)", "Idle hours", "Starting hours"]);
    let fixed = comparison.fixed.iter().flat_map(|all| {
        all.runs.iter().map(|(buffer, figures)| (format!("{buffer}, every {} s", all.interval), figures))
    });
    for (name, figures) in fixed.chain([("Following demand".into(), &comparison.following)]) {
        let Figures { p99_wait, idle_hours, starting_hours } = figures;
        table.add_row([
            name,
            format!("{p99_wait:.1}"),
            format!("{idle_hours:.0}"),
            format!("{starting_hours:.0}"),
        ]);
    }
    table
}
