//! What goes wrong. Each fault first holds a call up, so that it is sure to hit one in flight.

use std::fmt;
use std::time::{Duration, Instant};

use muster_rig::{Link, Muster, eventually};
use serde_json::Value;
use tokio::time::timeout;

use crate::load::{Load, first_gateway, home_of, kind_of};
use crate::record::{CallId, Exit, GatewayEnd, Kind, REGIONS, Servers};
use crate::region::Region;
use crate::site::Site;

/// How many calls an outage lasts, lap by lap: longer than the silence timeout, shorter, and longer than a Lease.
const OUTAGES: [usize; 3] = [20, 3, 70];
/// By then gateways have turned away from the region, and no more calls will come.
const CATCH_TIME: Duration = Duration::from_secs(2);
/// How many calls a region gets to recover in, after none was caught.
const RESPITE: usize = 20;
/// How many calls ahead of the wanted one its replies are held.
const LEAD: usize = 3;
const NEW_MATCHES: [Kind; 2] = [Kind::Plain, Kind::Keyed];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    FreezeApiServer,
    KillApiServer,
    BreakLink(Link),
    KillLeader,
    StopAgent,
    StopGateway,
    KillGateway,
    /// Once its calls have failed over, and while it cannot deliver their releases.
    KillGatewayAfterFailover,
    /// Loses the reply to a join, where the others lose that to a new match.
    LoseJoin,
}

impl Fault {
    /// An odd number of them, so that each lap swaps the victims.
    pub(crate) const ALL: [Self; 11] = [
        Self::FreezeApiServer,
        Self::KillApiServer,
        Self::BreakLink(Link::Blackhole),
        Self::BreakLink(Link::Refuse),
        Self::BreakLink(Link::HoldReplies),
        Self::KillLeader,
        Self::StopAgent,
        Self::StopGateway,
        Self::KillGateway,
        Self::KillGatewayAfterFailover,
        Self::LoseJoin,
    ];
}

pub(crate) struct Strike {
    pub(crate) fault: Fault,
    region: usize,
    gateway: usize,
    outage: usize,
}

impl Strike {
    pub(crate) fn number(turn: usize) -> Self {
        let (lap, fault) = (turn / Fault::ALL.len(), Fault::ALL[turn % Fault::ALL.len()]);
        Self { fault, region: turn % 2, gateway: (turn + lap / 2) % 2, outage: OUTAGES[lap % OUTAGES.len()] }
    }

    /// The site must have settled. Says how a gateway ended, if one did.
    pub(crate) async fn inflict_and_heal(&self, site: &mut Site, load: &Load) -> Option<GatewayEnd> {
        let region = &mut site.regions[self.region];
        match self.fault {
            Fault::FreezeApiServer => {
                catch_write(region, region.serving, load).await;
                load.goes_on_for(self.outage).await;
                region.plane.resume();
            }
            Fault::KillApiServer => {
                catch_write(region, region.serving, load).await;
                region.plane.stop();
                load.goes_on_for(self.outage).await;
                region.plane.restart().await;
            }
            Fault::BreakLink(link) => {
                catch_reply(region, self.gateway, &NEW_MATCHES, load).await;
                self.break_link(region, link, load).await;
            }
            Fault::LoseJoin => {
                catch_reply(region, self.gateway, &[Kind::Join], load).await;
                self.break_link(region, Link::Refuse, load).await;
            }
            Fault::KillLeader => {
                let leader = eventually("a leader", async || region.leader().await, Option::is_some).await;
                self.end_agent(region, leader.unwrap(), "KILL", load).await;
            }
            Fault::StopAgent => self.end_agent(region, region.serving, "TERM", load).await,
            Fault::StopGateway | Fault::KillGateway | Fault::KillGatewayAfterFailover => {
                return Some(self.end_gateway(site, load).await);
            }
        }
        None
    }

    async fn break_link(&self, region: &mut Region, link: Link, load: &Load) {
        region.link.set(link).await;
        load.goes_on_for(self.outage).await;
        region.link.set(Link::Forward).await;
    }

    async fn end_agent(&self, region: &mut Region, replica: usize, signal: &str, load: &Load) {
        catch_write(region, replica, load).await;
        region.turn_away_from(replica);
        region.agents[replica].signal(signal);
        region.plane.resume();
        assert_eq!(region.agents[replica].exited().await.success(), self.fault == Fault::StopAgent);
        load.goes_on_for(self.outage).await;
        region.restart_agent(replica).await;
    }

    async fn end_gateway(&self, site: &mut Site, load: &Load) -> GatewayEnd {
        let (region, gateway) = (&mut site.regions[self.region], &mut site.gateways[self.gateway]);
        let settled_at = Instant::now();
        catch_reply(region, self.gateway, &NEW_MATCHES, load).await;
        if self.fault == Fault::KillGatewayAfterFailover {
            region.link.set(Link::Refuse).await;
            load.finishes_through(load.latest()).await;
        }
        let exit = if self.fault != Fault::StopGateway {
            gateway.signal("KILL");
            region.link.set(Link::Forward).await;
            gateway.exited().await;
            Exit::Killed
        } else {
            // Losing the reply leaves it a release to send as it stops.
            region.link.set(Link::Refuse).await;
            region.link.set(Link::Forward).await;
            gateway.signal("TERM");
            assert!(gateway.exited().await.success());
            Exit::Stopped { unreached: dropped_releases(gateway) }
        };
        let end = GatewayEnd { gateway: self.gateway, unsettled: settled_at..Instant::now(), exit };
        load.goes_on_for(self.outage).await;
        site.restart_gateway(self.gateway).await;
        end
    }
}

impl fmt::Display for Strike {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.fault {
            Fault::StopGateway | Fault::KillGateway | Fault::KillGatewayAfterFailover => {
                write!(f, "{:?} {}", self.fault, self.gateway)
            }
            _ => write!(f, "{:?} in {}", self.fault, REGIONS[self.region]),
        }
    }
}

/// Leaves the API server frozen, with a call waiting in `replica`.
async fn catch_write(region: &mut Region, replica: usize, load: &Load) {
    let try_once = async || {
        region.plane.pause();
        let in_flight = async || region.agents[replica].metric("muster_agent_requests_in_flight").await;
        let waiting = eventually("a call at the agent", in_flight, |calls| *calls > Some(0));
        let is_caught = timeout(CATCH_TIME, waiting).await.is_ok();
        if !is_caught {
            region.plane.resume();
            load.goes_on_for(RESPITE).await;
        }
        is_caught
    };
    eventually("a write to catch", try_once, |is_caught| *is_caught).await;
}

/// Leaves the link holding replies, one of which would tell `gateway` of a server that it has taken.
async fn catch_reply(region: &mut Region, gateway: usize, kinds: &[Kind], load: &Load) {
    let is_wanted = |call: &CallId| first_gateway(*call) == gateway && kinds.contains(&kind_of(*call));
    let try_once = async || {
        // Gateways turn away a second after the replies stop, so a wanted call must be about to come.
        let calls_to_next =
            (load.latest() + LEAD..).position(|call| is_wanted(&call) && home_of(call) == region.name);
        load.goes_on_for(calls_to_next.unwrap()).await;
        region.link.set(Link::HoldReplies).await;
        let before = load.latest();
        let shows_one = |taken: &Option<Servers>| {
            taken.iter().flatten().any(|(_, server)| server.marks.range(before + 1..).any(is_wanted))
        };
        let taken = eventually("an allocation", async || region.servers_taken_after(before).await, shows_one);
        let is_caught = timeout(CATCH_TIME, taken).await.is_ok();
        if !is_caught {
            region.link.set(Link::Forward).await;
            load.goes_on_for(RESPITE).await;
        }
        is_caught
    };
    eventually("a reply to catch", try_once, |is_caught| *is_caught).await;
}

/// The regions for which it dropped one. Its metrics went with it, so only its log can tell.
fn dropped_releases(gateway: &Muster) -> Vec<String> {
    let log = gateway.log();
    let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let drops = entries.filter(|entry| entry["outcome"] == "dropped");
    drops.map(|entry| entry["cluster"].as_str().unwrap().to_owned()).collect()
}
