//! The cases in which the manual lets a server or a seat stay taken for nobody, or a key get two servers.

use std::time::Duration;

use muster_model::attempt::Holder;

use crate::faults::{Episode, Fault};
use crate::network::Host;
use crate::processes::ProcessId;
use crate::record::{AttemptRecord, CallRecord, Exit, Life, LifeId, OrderId, Record};
use crate::world::{Node, Time};

/// How long after an attempt's deadline its gateway keeps asking.
pub(crate) const COMMIT_HORIZON: Duration = Duration::from_secs(30);
/// An agent that has its store for this long can reclaim a server.
const TIME_TO_WRITE: Duration = Duration::from_millis(1500);
/// How long after a fault gateways and replicas may still be finding each other again.
const AFTERMATH: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    /// The gateway ended before it had told any agent that the attempt was given up.
    GatewayGone,
    /// The game, or another allocator, has since shown that players may be using it.
    PlayersShown,
    /// The only agents that knew of the abandonment ended before they could write or tell.
    AgentGone,
    /// The write landed after the gateway had stopped asking, and the agents had restarted.
    LateCommit,
}

/// Whether the call that `holder` was made for was answered with this server.
pub(crate) fn was_passed_on(record: &Record, id: &LifeId, holder: Holder) -> bool {
    let names_it = |call: &CallRecord| matches!(&call.answer, Some(Ok(grant)) if grant.life == *id);
    match record.attempts.get(&holder) {
        Some(attempt) => {
            names_it(&record.calls[attempt.call]) && attempt.was_granted && attempt.release_heard.is_empty()
        }
        // It never crossed the network, so the agent that wrote it made it, for a caller of its own.
        None => record.lives[id].commits.get(&holder).is_some_and(|(committed, writer)| {
            let was_open =
                |call: &CallRecord| call.sent < *committed && Some(*committed) <= call.handled_until;
            record.calls.iter().any(|call| call.to == *writer && was_open(call) && names_it(call))
        }),
    }
}

/// For a holder that is still on a server, though its caller was not told of it.
pub(crate) fn for_holder(record: &Record, id: &LifeId, life: &Life, holder: Holder) -> Option<Limit> {
    if life.restamped.is_some() || life.counted.is_some() {
        return Some(Limit::PlayersShown);
    }
    let (committed, writer) = *life.commits.get(&holder)?;
    let gone_too_soon = |agent, knew: Time| ended_before_it_could_write(record, agent, knew.max(committed));
    let Some(attempt) = record.attempts.get(&holder) else {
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
    let (ended, exit) = *record.exits.get(&call.to)?;
    // A copy of its release outlives the gateway, in a receipt or in an agent that is still there.
    if record.stored_releases.contains(&holder)
        || attempt.keepers.iter().any(|it| !record.exits.contains_key(it))
    {
        return None;
    }
    match exit {
        Exit::Crashed if attempt.keepers.is_empty() && attempt.release_heard.is_empty() => (attempt
            .was_granted
            || attempt.handlers.iter().any(|it| record.exits.contains_key(it))
            || ended < attempt.deadline)
            .then_some(Limit::GatewayGone),
        Exit::Crashed => Some(Limit::AgentGone),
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
