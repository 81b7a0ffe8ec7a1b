//! `muster explain`: why a request went where it did, or where one would go.

mod dry_run;

use std::cmp::Reverse;

use anyhow::{bail, ensure};
use muster_gateway::words;
use muster_model::admin_api::{Decision, search_digest};

use self::dry_run::DryRun;
use crate::admin_client::{AdminArgs, Replies};
use crate::output::{Format, OutputArgs, json_line, printable, show, table};
use crate::waiters;

/// Retries of a key, and joins to a server, are a decision each.
const MOST_MATCHES: usize = 20;
const RETENTION_NOTE: &str = "Each replica keeps only its own last 10,000 decisions, in memory: this one may be older, \
    from before a restart, or made by a replica that was not asked (see --admin)";

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  muster explain                             The latest decision
  muster explain demo-x7k2p-9fj3d            How a server came to be chosen
  muster explain --require region=eu-west    Where such a request would go now")]
pub struct Args {
    /// A request id, an idempotency key or a server's name. Only its digest is sent [default: the latest]
    text: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    admin: AdminArgs,
    #[command(flatten)]
    dry_run: DryRun,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let is_search = args.text.is_some();
    let decisions = if args.dry_run.is_wanted() {
        ensure!(args.text.is_none(), "give either something to look up or a request to try, not both");
        vec![args.dry_run.ask(&args.admin).await?]
    } else {
        look_up(&args.admin, args.text.as_deref().map(str::trim)).await?
    };
    show(&match args.output.format {
        Format::Text => {
            let mut parts: Vec<_> = decisions.iter().map(describe).collect();
            if !is_search {
                parts.extend(waiting_now(&args.admin).await);
            }
            parts.join("\n")
        }
        Format::Json => json_line(&decisions)?,
    })?;
    Ok(())
}

/// A call that still waits has no decision to find.
async fn waiting_now(admin: &AdminArgs) -> Option<String> {
    Some(waiters::describe(&admin.status().await.ok()?)).filter(|text| !text.is_empty())
}

/// Newest first.
async fn look_up(admin: &AdminArgs, text: Option<&str>) -> anyhow::Result<Vec<Decision>> {
    let (limit, search) = match text {
        Some(text) => (MOST_MATCHES, format!("&digest={}", search_digest(text.as_bytes()))),
        None => (1, String::new()),
    };
    let path = format!("/v1/decisions?limit={limit}{search}");
    let Replies { replies, missing } = admin.ask_all::<Vec<Decision>>(&path).await?;
    for replica in missing {
        eprintln!("warning: a replica did not answer: {}", printable(&replica));
    }
    let asked = match replies.len() {
        1 => "the one replica that answered".into(),
        count => format!("the {count} replicas that answered"),
    };
    let mut found = replies.concat();
    if found.is_empty() {
        let waiting = waiting_now(admin).await.map_or_else(String::new, |waiting| {
            format!("\n\nA call has no decision until its wait ends. {}", waiting.trim_end())
        });
        ensure!(
            text.is_some(),
            "no decision yet at {asked}; --dry-run tells where a request would go{waiting}"
        );
        bail!("no such request id, idempotency key or server at {asked}.\n{RETENTION_NOTE}.{waiting}");
    }
    found.sort_by_key(|decision| Reverse(decision.at));
    // One replica may have two addresses.
    found.dedup();
    found.truncate(limit);
    Ok(found)
}

fn describe(decision: &Decision) -> String {
    let Decision { request_id, namespace, .. } = decision;
    let details = if decision.dry_run {
        format!("A dry run in namespace {namespace}: nothing was allocated, and each request draws anew.")
    } else {
        let at = decision.at.strftime("%F %T UTC");
        let took = words::duration(Some(decision.took_ms));
        let waited = words::waited(decision).map(|waited| format!(", with {waited}")).unwrap_or_default();
        format!("Request {request_id} in namespace {namespace}, at {at}, took {took}{waited}.")
    };
    let mut text = format!("{}\n{}\n", printable(&words::headline(decision)), printable(&details));
    if !decision.selectors.is_empty() {
        let who = if decision.caller.is_empty() { "It" } else { &decision.caller };
        text += &(printable(&format!("{who} asked for: {}", decision.selectors)) + "\n");
    }
    text.extend(decision.hint.as_ref().map(|hint| format!("Hint: {}\n", printable(hint))));
    if !decision.clusters.is_empty() {
        let rows = decision.clusters.iter().map(|it| {
            [
                it.cluster.clone(),
                words::verdict(it.verdict).into(),
                words::duration(it.took_ms),
                it.reason.clone(),
            ]
        });
        text += &format!("\n{}", table(["CLUSTER", "VERDICT", "TOOK", "WHY"], rows));
    }
    if decision.omitted > 0 {
        text += &format!("and {} more\n", decision.omitted);
    }
    text
}
