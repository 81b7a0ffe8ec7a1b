//! `muster get`: the servers of a namespace's clusters, as kubectl would show them.

mod pages;
mod print;

use std::process::ExitCode;

use anyhow::{Context, bail};
use muster_model::labels::FLEET_LABEL;
use muster_model::listing::{ServerList, parse_state, state_name};
use muster_model::resources::State;
use muster_model::validation::quoted;
use muster_process::flags::namespace;

use crate::client::ConnectionArgs;
use crate::output::{Format, OutputArgs, json_line, printable, show};
use crate::selector_flag::{SelectorFlag, combine};

/// 2 is taken by usage errors.
const INCOMPLETE: u8 = 3;
/// People who know kubectl type one of these first.
const KIND: [&str; 5] = ["gs", "gameserver", "gameservers", "server", "servers"];
const OTHER_KINDS: [&str; 6] = ["fleet", "fleets", "cluster", "clusters", "policy", "policies"];

const EXAMPLES: &str = "\
Exit codes: 0 for a whole list, 3 when a cluster could not be listed, 2 for a usage error, 1 otherwise.

Examples:
  muster get                                   Every server of `muster dev`
  muster get --state allocated --fleet demo    That Fleet's matches, in all regions
  muster get -l build=42 --cluster eu-west     By label, in one region
  muster get demo-x7k2p-9fj3d -o json          One server, wherever it is";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the servers of these names
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The namespace of the policies
    #[arg(short, long, env = "MUSTER_NAMESPACE", default_value = "default", value_parser = namespace)]
    namespace: String,
    /// Only this Fleet's servers
    #[arg(long, env = "MUSTER_FLEET", value_name = "NAME")]
    fleet: Option<String>,
    /// Only servers whose labels match, as in 'mode=duel,build in (41,42)'
    #[arg(short = 'l', long, env = "MUSTER_SELECTOR", value_parser = SelectorFlag::parse)]
    selector: Vec<SelectorFlag>,
    /// Only servers in these states, as in ready,allocated
    #[arg(long, env = "MUSTER_STATE", value_delimiter = ',', value_parser = parse_state)]
    state: Vec<State>,
    /// Only these clusters
    #[arg(long, env = "MUSTER_CLUSTER", value_name = "NAME", value_delimiter = ',')]
    cluster: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let names = server_names(&args.names);
    let list = pages::list(&args.connection.client()?, &args.parameters(&names)?, &args.cluster).await?;
    show(&match args.output.format {
        Format::Text => print::describe(&list),
        Format::Json => json_line(&list)?,
    })?;
    for it in &list.not_listed {
        eprintln!("warning: {} is not listed: {}", printable(&it.cluster), printable(&it.cause));
    }
    let missing = Vec::from_iter(names.iter().copied().filter(|name| !has_server(&list, name)));
    if !list.not_listed.is_empty() && (names.is_empty() || !missing.is_empty()) {
        return Ok(INCOMPLETE.into());
    }
    if !missing.is_empty() {
        let is_kind = missing.iter().any(|name| OTHER_KINDS.contains(name));
        let hint = if is_kind { "; `muster status` shows clusters, Fleets and policies" } else { "" };
        bail!("not found: {}{hint}", Vec::from_iter(missing.into_iter().map(quoted)).join(", "));
    }
    if list.clusters.iter().all(|it| it.servers.is_empty()) {
        eprintln!("No servers found for namespace {}.", args.namespace);
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn parameters(&self, names: &[&str]) -> anyhow::Result<Vec<(&'static str, String)>> {
        let fleet = self.fleet.as_deref().map(|name| SelectorFlag::equals(FLEET_LABEL, name));
        combine(self.selector.iter().chain(&fleet)).context("--selector or --fleet")?;
        let selectors = self.selector.iter().map(|it| &*it.text).filter(|text| !text.is_empty());
        Ok(vec![
            ("namespace", self.namespace.clone()),
            ("name", names.join(",")),
            ("fleet", self.fleet.clone().unwrap_or_default()),
            ("labelSelector", Vec::from_iter(selectors).join(",")),
            ("state", Vec::from_iter(self.state.iter().copied().map(state_name)).join(",")),
        ])
    }
}

/// Without the kind, as in `gs NAME` and `gs/NAME`.
fn server_names(words: &[String]) -> Vec<&str> {
    let is_kind =
        |word: &str| KIND.iter().any(|kind| word.trim_end_matches(".agones.dev").eq_ignore_ascii_case(kind));
    let skipped = words.first().is_some_and(|word| is_kind(word)).into();
    let words = words.iter().skip(skipped).flat_map(|word| word.split(',')).map(str::trim);
    words.map(|word| word.split_once('/').filter(|it| is_kind(it.0)).map_or(word, |it| it.1)).collect()
}

fn has_server(list: &ServerList, name: &str) -> bool {
    list.clusters.iter().flat_map(|it| &it.servers).any(|it| it.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_kubectl_reads_them() {
        let cases = [
            ("gs", ""),
            ("GameServers a b", "a b"),
            ("gameserver.agones.dev/a gs/b", "a b"),
            ("gs gs", "gs"),
            ("a,b pod/c", "a b pod/c"),
        ];
        for (typed, want) in cases {
            let words = Vec::from_iter(typed.split(' ').map(String::from));
            assert_eq!(server_names(&words).join(" "), want, "{typed}");
        }
    }
}
