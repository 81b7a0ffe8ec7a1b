//! What goes wrong in a run, where and when. Between episodes all is well, so they excuse little.

use std::ops::Range;
use std::sync::Arc;

use futures::future::join_all;

use crate::processes;
use crate::world::{BUSY, CLUSTERS, Dice, GATEWAYS, Node, REPLICAS, Time, World};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    LostRequests,
    LostReplies,
    LateRequests,
    LateReplies,
    GatewayPartition,
    ReplicaPartition,
    StorePartition,
    WatchLag,
    StalledStore,
    CommitThenTimeout,
    TimeoutThenCommit,
    GatewayCrash,
    AgentCrash,
    GatewayRollout,
    AgentRollout,
}

#[derive(Debug, Clone)]
pub(crate) struct Episode {
    pub(crate) fault: Fault,
    pub(crate) during: Range<Time>,
    pub(crate) cluster: usize,
    /// `None` is both.
    replica: Option<usize>,
    gateway: Option<usize>,
}

impl Fault {
    pub(crate) const ALL: [Self; 15] = [
        Self::LostRequests,
        Self::LostReplies,
        Self::LateRequests,
        Self::LateReplies,
        Self::GatewayPartition,
        Self::ReplicaPartition,
        Self::StorePartition,
        Self::WatchLag,
        Self::StalledStore,
        Self::CommitThenTimeout,
        Self::TimeoutThenCommit,
        Self::GatewayCrash,
        Self::AgentCrash,
        Self::GatewayRollout,
        Self::AgentRollout,
    ];
}

impl Episode {
    pub(crate) fn touches(&self, node: Node) -> bool {
        match node {
            Node::Gateway(n) => self.gateway.is_none_or(|gateway| gateway == n),
            Node::Agent { cluster, replica } => {
                cluster == self.cluster && self.replica.is_none_or(|chosen| chosen == replica)
            }
        }
    }
}

pub(crate) fn plan(dice: &Dice) -> Vec<Episode> {
    // Faults that meet in one cluster find the most.
    let unlucky = dice.below(CLUSTERS);
    let episode = |_| {
        let start = dice.millis(BUSY);
        Episode {
            fault: Fault::ALL[dice.below(Fault::ALL.len())],
            during: start..start + dice.millis(300..5000),
            cluster: if dice.chance(0.5) { unlucky } else { dice.below(CLUSTERS) },
            replica: dice.chance(0.5).then(|| dice.below(REPLICAS)),
            gateway: dice.chance(0.7).then(|| dice.below(GATEWAYS)),
        }
    };
    (0..3 + dice.below(12)).map(episode).collect()
}

impl World {
    /// The episodes that are under way.
    pub(crate) fn troubles(&self) -> impl Iterator<Item = &Episode> {
        let now = self.now();
        self.episodes.iter().filter(move |episode| episode.during.contains(&now))
    }
}

/// Ends and starts processes. The network and the stores look up their own episodes.
pub(crate) async fn inflict(world: &Arc<World>) {
    let run = async |episode: &Episode| {
        world.until(episode.during.start).await;
        world.record().note_fault(format_args!("{episode:?}"));
        let nodes: Vec<_> = match episode.fault {
            Fault::GatewayCrash | Fault::GatewayRollout => Node::gateways().collect(),
            _ => Node::replicas_of(episode.cluster).collect(),
        };
        match episode.fault {
            Fault::GatewayCrash | Fault::AgentCrash => {
                let victims = nodes.into_iter().filter(|node| episode.touches(*node));
                join_all(victims.map(|node| processes::crash(world, node, episode))).await;
            }
            Fault::GatewayRollout | Fault::AgentRollout => {
                for node in nodes {
                    processes::restart(world, node, episode.fault).await;
                }
            }
            _ => world.until(episode.during.end).await,
        }
    };
    join_all(world.episodes.iter().map(run)).await;
}
