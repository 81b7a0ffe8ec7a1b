//! `muster status`: the clusters and policies as a gateway sees them.

use std::io::{self, IsTerminal};
use std::time::Duration;

use muster_gateway::words;
use muster_model::admin_api::{ClusterStatus, PolicyStatus, Problem, Status};

use crate::admin_client::AdminArgs;
use crate::output::{Format, OutputArgs, json_line, printable, show, table};
use crate::{replicas, waiters};

const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

const EXAMPLES: &str = "\
Examples:
  muster status --watch                           Follow `muster dev`
  muster status --admin 127.0.0.1:8080 -o json    Through `kubectl port-forward`";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print it again every second
    #[arg(short, long, env = "MUSTER_WATCH", value_parser = clap::builder::BoolishValueParser::new())]
    watch: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    admin: AdminArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let render = |status: Status| match args.output.format {
        Format::Text => Ok(describe(&status)),
        Format::Json => json_line(&status),
    };
    let lead = match (args.watch, args.output.format) {
        (true, Format::Text) if io::stdout().is_terminal() => CLEAR_SCREEN,
        (true, Format::Text) => "\n",
        _ => "",
    };
    let mut text = render(replicas::status(&args.admin).await?)?;
    while show(&format!("{lead}{text}"))? && args.watch {
        tokio::time::sleep(REFRESH).await;
        // A watch outlasts a gateway's restart.
        text = match replicas::status(&args.admin).await {
            Ok(status) => render(status)?,
            Err(error) if lead == CLEAR_SCREEN => format!("{error:#}\n"),
            Err(error) => {
                eprintln!("warning: {error:#}");
                String::new()
            }
        };
    }
    Ok(())
}

fn describe(status: &Status) -> String {
    let clusters = &status.clusters;
    let notes = clusters
        .iter()
        .flat_map(|it| words::notes(it).into_iter().map(move |note| format!("{}: {note}", it.name)));
    // An older gateway lists no problems.
    let stale = status.source_problem.iter().filter(|_| status.problems.is_empty());
    let stale = stale.map(|problem| format!("The policies may be out of date: {problem}"));
    let mut parts = vec![
        format!("As of {}\n", status.at.strftime("%F %T UTC")),
        match clusters.as_slice() {
            [] => "No clusters: no policy leads to one.\n".into(),
            _ => table(
                ["CLUSTER", "HEALTH", "ROUND TRIP", "DATA AGE", "READY", "ALLOCATED"],
                clusters.iter().map(cluster),
            ),
        },
        notes.chain(stale).map(|note| printable(&note) + "\n").collect(),
        waiters::describe(status),
    ];
    let fleets: Vec<_> = clusters.iter().flat_map(fleets).collect();
    if !fleets.is_empty() {
        parts.push(table(["FLEET", "CLUSTER", "READY", "ALLOCATED", "SHORTAGE"], fleets));
    }
    if !status.policies.is_empty() {
        parts.push(table(
            ["POLICY", "CLUSTER", "PRIORITY", "WEIGHT", "TARGET NAMESPACE", "LABELS", "STATE"],
            status.policies.iter().map(policy),
        ));
    }
    parts.push(status.problems.iter().map(problem).collect());
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn problem(Problem { severity, subject, cause, fix }: &Problem) -> String {
    let [subject, cause, fix] = [subject, cause, fix].map(|it| printable(it));
    format!("{}: {subject}: {cause}\n  fix: {fix}\n", words::severity(*severity))
}

fn cluster(cluster: &ClusterStatus) -> [String; 6] {
    let drained = if cluster.drained.is_some() { ", drained" } else { "" };
    let health = format!("{}{drained}", words::health(cluster.health));
    let [ready, allocated] = words::totals(cluster);
    [cluster.name.clone(), health, words::round_trip(cluster), words::data_age(cluster), ready, allocated]
}

fn fleets(cluster: &ClusterStatus) -> impl Iterator<Item = [String; 5]> {
    let fleets = cluster.fleets.iter().flatten();
    fleets.map(|it| {
        // The list of problems has the detail.
        let shortage = it.shortage.as_ref().map_or_else(|| "-".into(), |it| it.cause.describe(""));
        [words::fleet(it), cluster.name.clone(), it.ready.to_string(), it.allocated.to_string(), shortage]
    })
}

fn policy(policy: &PolicyStatus) -> [String; 7] {
    let [cluster, priority, weight, target] = match policy.problem {
        Some(_) => ["-"; 4].map(String::from),
        None => [
            policy.cluster.clone(),
            policy.priority.to_string(),
            policy.weight.to_string(),
            policy.target_namespace.clone(),
        ],
    };
    let labels: Vec<_> = policy.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let name = format!("{}/{}", policy.namespace, policy.name);
    [name, cluster, priority, weight, target, labels.join(","), words::policy_state(policy)]
}
