//! `muster drain` and `muster undrain`. They change policies, and only read the gateway's admin port.

mod annotate;
mod policies;
mod progress;

use std::path::PathBuf;

use crate::admin_client::AdminArgs;
use crate::client::ConnectionArgs;

pub(crate) const EXAMPLES: &str = "\
Examples:
  muster drain eu-west --reason upgrade                         In `muster dev`
  muster drain eu-west --reason upgrade --context hub --wait    In Kubernetes, until it is empty
  muster undrain eu-west --context hub                          Open it again";

#[derive(clap::Args)]
pub(crate) struct DrainArgs {
    /// Why, for `muster status` and `muster explain`
    #[arg(long, env = "MUSTER_REASON", value_name = "TEXT", value_parser = reason)]
    reason: String,
    /// Count the cluster's live matches down to none
    #[arg(long, env = "MUSTER_WAIT", value_parser = clap::builder::BoolishValueParser::new())]
    wait: bool,
    #[command(flatten)]
    admin: AdminArgs,
    // Last, since its heading would cover the flags that follow.
    #[command(flatten)]
    target: Target,
}

/// A cluster, and where its policies are. With no flag, that is `muster dev`.
#[derive(clap::Args)]
pub(crate) struct Target {
    /// The cluster's name, as `muster status` shows it
    cluster: String,
    /// The kube context of the gateway's cluster
    #[arg(long, env = "MUSTER_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig that leads there
    #[arg(long, env = "MUSTER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The gateway's policy files, in place of Kubernetes
    #[arg(long, env = "MUSTER_POLICIES", value_name = "FILE_OR_DIR", conflicts_with_all = ["context", "kubeconfig"])]
    policies: Option<PathBuf>,
    /// Only the policies of this namespace [default: all]
    #[arg(long, env = "MUSTER_POLICY_NAMESPACE", value_name = "NAMESPACE", value_parser = crate::flags::namespace)]
    policy_namespace: Option<String>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

fn reason(text: &str) -> Result<String, &'static str> {
    let is_one_line = (1..=200).contains(&text.trim().chars().count()) && !text.contains(char::is_control);
    is_one_line.then(|| text.trim().into()).ok_or("expected one line of 1 to 200 characters")
}

pub(crate) async fn drain(args: DrainArgs) -> anyhow::Result<()> {
    let cluster = &args.target.cluster;
    policies::mark(&args.target, Some(&args.reason)).await?;
    crate::output::say(format_args!(
        "{cluster} is drained: no new match starts there, and players can still join those it has."
    ));
    match progress::drained_status(&args.admin, cluster).await {
        Ok(status) => progress::shortages(&status, cluster).iter().for_each(|it| eprintln!("warning: {it}")),
        Err(error) if args.wait => return Err(error.context("cannot count its matches")),
        Err(error) => eprintln!("warning: cannot tell whether the other clusters have room: {error:#}"),
    }
    if args.wait {
        progress::count_down(&args.admin, cluster).await;
    }
    Ok(())
}

pub(crate) async fn undrain(target: Target) -> anyhow::Result<()> {
    policies::mark(&target, None).await?;
    crate::output::say(format_args!("{} takes new matches again.", target.cluster));
    Ok(())
}
