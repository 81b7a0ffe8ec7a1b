//! The cases in which the manual lets a server stay Allocated for nobody, or a key get two servers.

use std::time::Duration;

use muster_model::attempt::Holder;

use crate::faults::{Episode, Fault};
use crate::network::Host;
use crate::processes::ProcessId;
use crate::record::{AttemptRecord, Exit, Life, LifeId, OrderId, Record};
use crate::world::{Node, Time};

/// How long after an attempt's deadline its gateway keeps asking.
pub(crate) const COMMIT_HORIZON: Duration = Duration::from_secs(30);
const MAX_HOLDERS: usize = 4;
/// An agent that has its store for this long can reclaim a server.
const TIME_TO_WRITE: Duration = Duration::from_millis(1500);
/// How long after a fault gateways and replicas may still be finding each other again.
const AFTERMATH: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    /// The gateway crashed, or stopped while it could reach no agent, with the attempt unsettled.
    GatewayGone,
    ReplyLost,
    /// It was allocated more than once.
    Shared,
    /// The only agents that knew of the abandonment ended before they could write.
    AgentGone,
    /// The write landed after the gateway had stopped asking, and the agents had restarted.
    LateCommit,
    TooManyHolders,
}

/// For a server that is Allocated though no caller received it.
pub(crate) fn for_leak(record: &Record, id: &LifeId, life: &Life, was_named: bool) -> Option<Limit> {
    if was_named {
        Some(Limit::ReplyLost)
    } else if life.seats > 1 {
        Some(Limit::Shared)
    } else if life.commits.len() > MAX_HOLDERS {
        Some(Limit::TooManyHolders)
    } else {
        // Every holder that is left needs a limit of its own.
        let limits = life.holders.iter().map(|holder| for_holder(record, id, life, *holder));
        limits.collect::<Option<Vec<_>>>()?.pop()
    }
}

fn for_holder(record: &Record, id: &LifeId, life: &Life, holder: Holder) -> Option<Limit> {
    let (committed, writer) = *life.commits.get(&holder)?;
    let gone_too_soon = |agent, knew: Time| ended_before_it_could_write(record, agent, knew.max(committed));
    let Some(attempt) = record.attempts.get(&holder) else {
        // It never crossed the network, so the agent that wrote it made it, for a caller of its own.
        let calls = record.calls.iter().filter(|call| call.to == writer && life.orders.contains(&call.order));
        let left = calls.filter(|call| call.sent < committed).filter_map(|call| call.handled_until).max()?;
        return gone_too_soon(writer, left).then_some(Limit::AgentGone);
    };
    let call = &record.calls[attempt.call];
    if call.to.node.cluster().is_some() {
        return gone_too_soon(call.to, call.handled_until?).then_some(Limit::AgentGone);
    }
    if !attempt.release_heard.iter().all(|(agent, heard)| gone_too_soon(*agent, *heard)) {
        return None;
    }
    if attempt.is_settled {
        return (committed > attempt.deadline + COMMIT_HORIZON).then_some(Limit::LateCommit);
    }
    match record.exits.get(&call.to)?.1 {
        Exit::Crashed => Some(Limit::GatewayGone),
        Exit::Stopped { finishing_from }
            if attempt.release_heard.values().any(|at| *at >= finishing_from) =>
        {
            Some(Limit::AgentGone)
        }
        Exit::Stopped { finishing_from } => {
            tried_every_address(attempt, id.cluster(), finishing_from).then_some(Limit::GatewayGone)
        }
    }
}

fn tried_every_address(attempt: &AttemptRecord, cluster: usize, since: Time) -> bool {
    let tried = |host| attempt.releases_sent.iter().any(|(at, to)| *at >= since && *to == host);
    tried(Host::Balancer { cluster }) || Node::replicas_of(cluster).map(Host::Replica).all(tried)
}

fn ended_before_it_could_write(record: &Record, agent: ProcessId, since: Time) -> bool {
    let Some((ended, _)) = record.exits.get(&agent) else {
        return false;
    };
    let mut free_from = since;
    for hindrance in record.hindrances.get(&agent).into_iter().flatten() {
        if hindrance.start > free_from + TIME_TO_WRITE {
            break;
        }
        free_from = free_from.max(hindrance.end);
    }
    *ended <= free_from + TIME_TO_WRITE
}

/// Whether a fault hid one of the servers' clusters, or its replicas from each other, while the key took
/// them. A clean restart is no such fault.
pub(crate) fn splits_key(record: &Record, order: OrderId, lives: [&LifeId; 2]) -> bool {
    let first_call = record.calls.iter().find(|call| call.order == order).map(|call| call.sent);
    let split_at = lives.iter().filter_map(|id| record.lives[*id].marked.get(&order).copied()).max();
    let hides = |episode: &Episode| {
        !matches!(episode.fault, Fault::GatewayCrash | Fault::GatewayRollout | Fault::AgentRollout)
            && lives.iter().any(|id| id.cluster() == episode.cluster)
            && Some(episode.during.start) <= split_at
            && Some(episode.during.end + AFTERMATH) >= first_call
    };
    record.episodes.iter().any(hides)
}
