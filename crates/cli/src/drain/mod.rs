//! `muster drain` and `muster undrain`. They change policies, and only read the gateway's admin port.

mod policies;
mod progress;
mod scope;

use anyhow::ensure;
use policies::TargetArgs;
use scope::DrainChange;

use crate::output::say;
use crate::policies::statuses_showing;

pub const EXAMPLES: &str = "\
Examples:
  muster drain eu-west --reason upgrade                         In `muster dev`
  muster drain eu-west --reason upgrade --context hub --wait    In Kubernetes, until it is empty
  muster undrain eu-west --context hub                          Open it again";

#[derive(clap::Args)]
pub struct DrainArgs {
    /// Why, for `muster status` and `muster explain`
    #[arg(long, env = "MUSTER_REASON", value_name = "TEXT", value_parser = reason)]
    reason: String,
    /// Count the cluster's live matches down to none
    #[arg(long, env = "MUSTER_WAIT", value_parser = crate::wait_flag::SwitchParser)]
    wait: bool,
    // Last, since its heading would cover the flags that follow.
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(clap::Args)]
pub struct UndrainArgs {
    /// Lift only the drains that have this reason
    #[arg(long, env = "MUSTER_REASON", value_name = "TEXT")]
    reason: Option<String>,
    // Last, since its heading would cover the flags that follow.
    #[command(flatten)]
    target: TargetArgs,
}

fn reason(text: &str) -> Result<String, &'static str> {
    let is_one_line = (1..=200).contains(&text.trim().chars().count()) && !text.contains(char::is_control);
    if !is_one_line {
        return Err("expected one line of 1 to 200 characters");
    }
    muster_model::drain::reason(text)
        .map(String::from)
        .ok_or("that reads as no drain; say why, or use `muster undrain`")
}

pub async fn drain(DrainArgs { reason, wait, target }: DrainArgs) -> anyhow::Result<()> {
    let cluster = &target.cluster;
    let drain = policies::mark(&target, DrainChange::Drain(&reason)).await?;
    for policy in &drain.changed {
        eprintln!("marked policy {}", policy.full_name());
    }
    let statuses = match statuses_showing(&target.admin, "drain", |status| drain.uptake(status)).await {
        Ok(statuses) => statuses.replies,
        Err(error) if wait => {
            return Err(error.context("its policies are marked, but its matches cannot be counted"));
        }
        Err(error) => {
            say(format_args!("The policies that name {cluster} are marked as drained."));
            eprintln!(
                "warning: cannot tell whether others lead there, or whether other clusters have room: {error:#}"
            );
            return Ok(());
        }
    };
    let open = drain.open_policies(&statuses).join(", ");
    match &target.source.policy_namespace {
        None => {
            ensure!(
                open.is_empty(),
                "{cluster} is only partly drained: new matches still start there through {open}"
            );
            say(format_args!(
                "{cluster} is drained: this hub starts no new match there, and players can still join those it has."
            ));
        }
        Some(namespace) => {
            say(format_args!("{cluster} is drained for the requests of namespace {namespace} at this hub."));
            if !open.is_empty() {
                eprintln!("warning: new matches still start there through {open}");
            }
        }
    }
    progress::shortages(&statuses[0], &drain).iter().for_each(|it| eprintln!("warning: {it}"));
    if wait {
        progress::count_down(&target.admin, &drain).await;
    }
    Ok(())
}

pub async fn undrain(UndrainArgs { reason, target }: UndrainArgs) -> anyhow::Result<()> {
    let change = DrainChange::Undrain { only: reason.as_deref() };
    let lifted = policies::mark(&target, change).await?;
    let cluster = &target.cluster;
    ensure!(
        lifted.perhaps_drained.is_empty(),
        "the policies that name {cluster} are no longer marked, but {} may still drain it; pass --admin, or undrain those too",
        lifted.perhaps_drained.join(", ")
    );
    match (&target.source.policy_namespace, lifted.others_drained.as_slice()) {
        (None, []) => say(format_args!("{cluster} takes new matches again.")),
        (Some(namespace), []) => {
            say(format_args!("{cluster} takes new matches of namespace {namespace} again."))
        }
        (_, others) => {
            say(format_args!("That drain is lifted. {cluster} is still drained by {}.", others.join(", ")))
        }
    }
    Ok(())
}
