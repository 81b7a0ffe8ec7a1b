//! `muster migrate`: hands a cluster from Agones' controller to Muster's, and back.

mod agent;
mod agones;
mod check;
mod helm;
mod plans;
mod probes;
mod schema;
mod steps;
mod switches;
mod values;
mod writes;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use agent::{Agent, Source};
use agones::Agones;
use anyhow::{Context, bail};
use check::Report;
use clap::builder::BoolishValueParser;
use muster_process::flags::duration;
use steps::{Site, Step};

use crate::kubernetes::Cluster;
use crate::output::{printable, say, show};

const EXAMPLES: &str = "\
Examples:
  muster migrate check > values.yaml    See what would block or differ, and get the chart's values
  muster migrate takeover --dry-run     Show the steps
  muster migrate takeover               Put Muster in charge
  muster migrate undo                   Put Agones in charge again
  muster migrate finish --yes           Remove Agones";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to do. Each can be run again after it was interrupted
    #[arg(ignore_case = true)]
    action: Action,
    /// The kubeconfig context of the cluster [default: the current one]
    #[arg(long, env = "MUSTER_CONTEXT", value_name = "CONTEXT")]
    context: Option<String>,
    /// The file that holds it [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, env = "MUSTER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Show the steps, and take none
    #[arg(long, env = "MUSTER_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// Go ahead with finish, which cannot be undone
    #[arg(long, env = "MUSTER_YES", value_parser = BoolishValueParser::new())]
    yes: bool,
    /// How long a step may wait
    #[arg(long, env = "MUSTER_TIMEOUT", value_name = "TIME", default_value = "2m", value_parser = duration)]
    timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    /// List what would block or differ, and print the agent chart's values. It changes nothing
    Check,
    /// Switch the webhooks, the allocation API and the controller to Muster
    Takeover,
    /// Switch them back to Agones
    Undo,
    /// Remove Agones' release, and end no match
    Finish,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cluster = Cluster::connect(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
    let context = &cluster.context;
    let agent = match Agent::find(&cluster, Source::Chart).await? {
        None if args.action == Action::Undo => Agent::find(&cluster, Source::Copy).await?,
        found => found,
    };
    let agones = match Agones::find(&cluster).await? {
        Some(agones) => agones,
        None if args.action == Action::Finish && agent.is_some() => {
            say("Agones is gone already.");
            agent.iter().for_each(|agent| say(last_step(agent)));
            return Ok(ExitCode::SUCCESS);
        }
        None => bail!("context {context} has no Agones: there is no Deployment named agones-controller"),
    };
    if matches!(args.action, Action::Check | Action::Takeover) {
        let report = Report::of(&cluster, &agones, agent.as_ref()).await?;
        if args.action == Action::Check {
            show(&report.to_yaml()?)?;
        }
        let blockers = Vec::from_iter(report.blockers.iter().map(|it| printable(it)));
        anyhow::ensure!(blockers.is_empty(), "a takeover is blocked:\n  {}", blockers.join("\n  "));
    }
    let agent = || {
        agent.as_ref().with_context(|| {
            format!("context {context} has no agent that stands by; install the muster-agent chart with the values from `muster migrate check`")
        })
    };
    let (steps, outcome) = match args.action {
        Action::Check => return Ok(ExitCode::SUCCESS),
        Action::Takeover => (plans::takeover(), "Muster is in charge.".to_owned()),
        Action::Undo => (plans::undo(agent()?), "Agones is in charge.".to_owned()),
        Action::Finish => (
            plans::finish(&cluster, &agones, agent()?).await?,
            format!("Agones is gone. {}", last_step(agent()?)),
        ),
    };
    let site = Site { cluster: &cluster, agones: &agones, agent: agent()?, timeout: args.timeout };
    if follow(&steps, &site, &args).await? {
        say(outcome);
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns whether the steps were taken.
async fn follow(steps: &[Step<'_>], site: &Site<'_>, args: &Args) -> anyhow::Result<bool> {
    say(format_args!("The plan for context {}:", printable(&site.cluster.context)));
    for (number, step) in (1..).zip(steps) {
        say(format_args!("{number:3}. {}", printable(&step.to_string())));
    }
    if args.dry_run {
        return Ok(false);
    }
    if args.action == Action::Finish && !args.yes {
        bail!("this cannot be undone, and Agones' allocator goes too; once nothing calls that, add --yes");
    }
    for (number, step) in (1..).zip(steps) {
        step.take(site)
            .await
            .with_context(|| format!("step {number} failed, and the command can be run again"))?;
        say(format_args!("Step {number} is done"));
    }
    Ok(true)
}

fn last_step(agent: &Agent) -> String {
    let (release, namespace) = (printable(&agent.settings.release), &agent.namespace);
    format!("Now run: helm upgrade {release} CHART --namespace {namespace} --reuse-values --set mode=full")
}
