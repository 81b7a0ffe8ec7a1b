//! `muster crds`.

use muster_model::resources::{ListLimit, limit_lists};

use crate::output::show;

const EXAMPLES: &str = "\
Examples:
  muster crds | kubectl apply -f -              For a region
  muster crds --gateway | kubectl apply -f -    For a cluster that has only the gateway";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the policy's, which is all that a gateway's cluster needs
    #[arg(long)]
    gateway: bool,
    /// The greatest capacity of a server's list. Give the agent the same
    #[arg(long, value_name = "N", default_value_t)]
    max_list_capacity: ListLimit,
}

pub fn print(args: &Args) -> anyhow::Result<()> {
    let mut text = String::new();
    let all = muster_model::resources::crds().into_iter();
    for mut crd in all.filter(|crd| !args.gateway || crd.spec.names.kind == "GameServerAllocationPolicy") {
        limit_lists(&mut crd, args.max_list_capacity);
        text += "---\n";
        text += &serde_saphyr::to_string(&crd)?;
    }
    show(&text)?;
    Ok(())
}
