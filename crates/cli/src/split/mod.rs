//! `muster split`. It changes policies, and only reads the gateway's admin port.

mod change;
mod figures;
mod removal;
mod scope;
mod table;
#[cfg(test)]
mod tests;
mod warnings;

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use change::{Change, Planned};
use clap::builder::BoolishValueParser;
use figures::Figures;
use muster_model::admin_api::{PolicyStatus, Status};
use muster_model::split::SPLIT_ANNOTATION;
use scope::ScopeArgs;

use crate::admin_client::{AdminArgs, Replies};
use crate::output::{Format, OutputArgs, json_line, printable, say, show};
use crate::policies::{Edit, SourceArgs, Uptake, statuses_showing};

const EXAMPLES: &str = "\
Examples:
  muster split set build 1=90 2=10                      In `muster dev --canary`
  muster split set build 41=90 42=10 --context hub      In Kubernetes, in every cluster
  muster split set build 41=1 42=1 --cluster eu-west    In one cluster
  muster split                                          Show how each build fares
  muster split end 41 --context hub                     Roll back: 41 gets every new match
  muster split remove --context hub                     Once the Fleets of 42 are gone";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to do
    #[arg(ignore_case = true, default_value = "show")]
    action: Action,
    /// For set, a GameServer label and VALUE=WEIGHT for each build. For end, the build that stays
    #[arg(value_name = "BUILDS")]
    words: Vec<String>,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Set or end a split so that it matches no server, or remove one whose other builds may still have servers
    #[arg(long, env = "MUSTER_SKIP_SERVER_CHECK", value_parser = BoolishValueParser::new())]
    skip_server_check: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    admin: AdminArgs,
    // Last, since its heading would cover the flags that follow.
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Show each build's weight, share and servers
    Show,
    /// Share new matches between builds
    Set,
    /// Give every new match to one build, and hold the others at weight 0
    End,
    /// Take the split off, so that any Ready server can get a match
    Remove,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    match (args.action, args.words.as_slice()) {
        (Action::Show, []) => print(&args, &figures(&args).await?)?,
        (Action::Set, words) => apply(&args, &Change::set(words)?).await?,
        (Action::End, [build]) => apply(&args, &Change::End(build.trim().into())).await?,
        (Action::End, _) => bail!("name the one build that stays, as in `muster split end 41`"),
        (Action::Remove, []) => apply(&args, &Change::Remove).await?,
        (Action::Show | Action::Remove, _) => {
            bail!("only set and end take builds; for a cluster, pass --cluster")
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn figures(args: &Args) -> anyhow::Result<Figures> {
    let statuses: Replies<Status> = args.admin.ask_all("/v1/status").await?;
    let chosen = args.scope.choose_shown(&statuses.replies, args.source.policy_namespace.as_deref())?;
    Ok(warnings::added(Figures::of(&statuses.replies, |it| chosen.iter().any(|own| own.is(it))), &statuses))
}

async fn apply(args: &Args, change: &Change) -> anyhow::Result<()> {
    let before = args.admin.status().await;
    let policies = args.source.read().await?;
    let plan = change.plan(args.scope.choose(&policies.all, before.as_ref().ok())?)?;
    if *change == Change::Remove && !args.skip_server_check {
        let status = before.context(
            "cannot tell whether other builds still have servers; pass --admin, or --skip-server-check",
        )?;
        removal::check(&plan, &status)?;
    }

    let edits = Vec::from_iter(plan.iter().filter_map(Planned::edit));
    let written = |(policy, value): Edit<'_>| {
        let [old, new] = [policy.split.as_deref(), value].map(|it| printable(it.unwrap_or("no split")));
        tell(args, &format!("{}: {new} (was {old})", policy.full_name()));
    };
    policies.annotate(SPLIT_ANNOTATION, &edits, written).await?;
    if edits.is_empty() {
        tell(args, "The policies already have this split.");
    }
    for warning in change.left_out(&policies.all, &plan) {
        eprintln!("warning: {}", printable(&warning));
    }

    let uptake = |status: &Status| {
        Uptake::of(plan.iter().filter_map(|it| Some(it.is_shown_as(it.policy.shown_in(status)?))))
    };
    match statuses_showing(&args.admin, "change", uptake).await {
        Ok(statuses) => {
            let is_planned = |shown: &PolicyStatus| plan.iter().any(|it| it.policy.is(shown));
            let figures = warnings::added(Figures::of(&statuses.replies, is_planned), &statuses);
            if *change != Change::Remove && !args.skip_server_check {
                undo_if_unserved(args, &edits, &figures).await?;
            }
            if *change != Change::Remove || args.output.format == Format::Json {
                tell(args, "");
                print(args, &figures)?;
            }
        }
        Err(error) => eprintln!(
            "warning: the policies are written, but it is not known whether the builds have servers, or whether \
             other policies lead to them: {error:#}"
        ),
    }
    if let Change::End(build) = change {
        let build = printable(build);
        tell(
            args,
            &format!(
                "\nThese policies give new matches only to build {build}. Delete the other builds' Fleets, and then run\n\
                 `muster split remove`: until then, a later build gets no match either."
            ),
        );
    }
    Ok(())
}

/// A mistyped label would stop every match. Only a gateway that has the split can tell what it matches.
async fn undo_if_unserved(args: &Args, edits: &[Edit<'_>], figures: &Figures) -> anyhow::Result<()> {
    let unserved = figures.policies.iter().filter(|it| it.stops_all_matches());
    let causes = Vec::from_iter(unserved.map(warnings::no_build_has_servers));
    if causes.is_empty() || edits.is_empty() {
        return Ok(());
    }
    let causes = printable(&causes.join("; "));
    let back = Vec::from_iter(edits.iter().map(|(policy, _)| (*policy, policy.split.as_deref())));
    let undo = async { args.source.read().await?.annotate(SPLIT_ANNOTATION, &back, |_| ()).await };
    let undone = undo.await.err().map(|error| format!("{error:#}"));
    ensure!(undone.is_none(), "{causes}, and the change could not be undone: {}", undone.unwrap_or_default());
    bail!("{causes}, so the change is undone; pass --skip-server-check to keep it")
}

/// Keeps standard output for the JSON, if that is asked for.
fn tell(args: &Args, text: &str) {
    match args.output.format {
        Format::Text => say(text),
        Format::Json => eprintln!("{text}"),
    }
}

fn print(args: &Args, figures: &Figures) -> anyhow::Result<()> {
    show(&match args.output.format {
        Format::Text => table::describe(figures),
        Format::Json => json_line(figures)?,
    })?;
    figures.warnings.iter().for_each(|it| eprintln!("warning: {}", printable(it)));
    Ok(())
}
