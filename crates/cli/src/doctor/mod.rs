//! `muster doctor`: checks a federation from a matchmaker to each cluster, and takes no server.

mod certificates;
mod gateways;
mod paths;
mod report;
mod way_in;

use std::process::ExitCode;

use muster_process::flags::namespace;

use self::paths::Namespaces;
use self::report::Report;
use crate::admin_client::AdminArgs;
use crate::client::ConnectionArgs;
use crate::output::{Format, OutputArgs, json_line, show};

const ADMIN: &str = "The gateway's admin port. Repeat it for more replicas and hubs; a name stands for all its \
    addresses [default: that of `muster dev`, unless --server is given]";

const EXAMPLES: &str = "\
Exit codes: 0 when nothing is wrong or there are only warnings, 1 for any error, 2 for a usage error.

Examples:
  muster doctor                                            Check `muster dev`
  muster doctor --admin hub-a:8080,hub-b:8080              Only what the gateways see
  muster doctor --admin hub:8080 --server hub --tls-cert mm.crt --tls-key mm.key -n games";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("admin", |it| it.default_value(None).help(ADMIN)))]
pub struct Args {
    /// The namespace that the matchmaker uses [default: each one that has policies]
    #[arg(short, long, env = "MUSTER_NAMESPACE", value_parser = namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    admin: AdminArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let format = args.output.format;
    let report = examine(args).await;
    show(&match format {
        Format::Text => report.describe(),
        Format::Json => json_line(&report)?,
    })?;
    Ok(if report.errors() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The defaults are those of `muster dev`, so neither is used beside another gateway's port.
async fn examine(Args { namespace, admin, connection, .. }: Args) -> Report {
    let mut report = Report::default();
    let admin = if admin.is_empty() && connection.is_dev() { AdminArgs::dev() } else { admin };
    let statuses = if admin.is_empty() {
        report.skipped.push("the gateways' own problems, and whether they agree: pass --admin".into());
        Vec::new()
    } else {
        gateways::check(&admin, &mut report).await
    };
    if connection.is_dev() && !admin.is_dev() {
        report.skipped.push("the way in, and the path to each cluster: pass --server".into());
    } else if let Some(client) = way_in::check(&connection, &mut report).await {
        paths::check(&client, Namespaces::choose(namespace, &statuses), &statuses, &mut report).await;
    } else {
        report.skipped.push("the path to each cluster, since there is no way in".into());
    }
    report.problems.sort_by_key(|it| it.severity);
    report
}
