//! What `muster dev` prints once it is ready.

use std::net::SocketAddr;

use super::games::Games;
use super::readiness::RegionReadiness;
use super::region::Region;
use crate::client::DEFAULT_SERVER;

const DEMO_GAME: &str =
    "Talk to the game on the port that you got. It answers each line, and EXIT ends the match:";
const OWN_GAME: &str = "If your game speaks UDP, talk to it on the port that you got:";
const SPIKE: &str = "load --callers 90 --count 90 --wait 30s --hold 30s --require region=eu-west";

pub(super) struct Banner {
    pub(super) listen: SocketAddr,
    pub(super) admin: SocketAddr,
    pub(super) is_demo: bool,
}

impl Banner {
    pub(super) fn text(&self, games: &Games, regions: &[Region], readiness: &[RegionReadiness]) -> String {
        let Self { listen, admin, is_demo } = self;
        let regions: String =
            regions.iter().zip(readiness).map(|(region, readiness)| row(region, readiness)).collect();
        let notes: String = games.notes.iter().map(|note| format!("\nNote: {note}.\n")).collect();
        let is_default = listen.to_string() == DEFAULT_SERVER;
        let server = if is_default { String::new() } else { format!(" --server {listen} --insecure") };
        let at = if is_default { String::new() } else { format!(" --admin {admin}") };
        let namespace = games.namespaces().first().copied().unwrap_or("default");
        let flag = if namespace == "default" { String::new() } else { format!(" --namespace {namespace}") };
        let game = if *is_demo { DEMO_GAME } else { OWN_GAME };
        let program = std::env::args_os().next().unwrap_or_default();
        let program = program.display();
        // At any other address, `muster load` must be told whose servers it may take.
        let fleet = if is_default { "" } else { " --fleet demo" };
        let spike = if *is_demo {
            format!(
                "Send 90 parties at once to a region with 30 Ready servers. The rest wait while its Fleet grows:\n\n  \
                 {program} {SPIKE}{fleet}{server}\n\n"
            )
        } else {
            String::new()
        };
        format!(
            r#"
Muster is running.

  gateway   {listen} (gRPC and REST, no TLS)
  admin     http://{admin} (status page), /metrics
{regions}{notes}
Allocate a server from another terminal, in either way:

  {program} allocate{server}{flag}
  curl http://{listen}/gameserverallocation -d '{{"namespace": "{namespace}"}}'

{game}

  nc -u 127.0.0.1 PORT

Take a region down, and ask for it to see the failover. Type `down eu-west` and `up eu-west` here, or run:

  {program} dev down eu-west{server}
  {program} allocate{server}{flag} --prefer region=eu-west
  {program} dev up eu-west{server}

Then `{program} explain{at}` tells why the last match went where it did, and `status` shows the regions.
`{program} get{server}{flag}` lists the servers.

Measure the regions, which have made-up delays, and place a match by that:

  {program} allocate{server}{flag} --latency "$({program} ping{server}{flag} -o header)"

{spike}Ctrl-C stops Muster and its games.
"#
        )
    }
}

fn row(Region { name, address, .. }: &Region, readiness: &RegionReadiness) -> String {
    let (priority, weight) = name.priority_and_weight();
    let address = address.to_string();
    let failure =
        readiness.failure.as_ref().map(|why| format!("; not all came up: {why}")).unwrap_or_default();
    format!(
        "  {name:9} {address}, priority {priority}, weight {weight:3}, {} Ready{failure}\n",
        readiness.ready
    )
}
