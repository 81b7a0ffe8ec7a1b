//! The cases in which the manual lets a server or a seat stay taken for nobody, or a key get two servers.

use std::time::Duration;

use muster_model::attempt::Holder;

use crate::faults::{Episode, Fault};
use crate::network::Host;
use crate::processes::ProcessId;
use crate::record::{AttemptRecord, CallRecord, Exit, Life, LifeId, OrderId, Record};
use crate::world::{CLUSTERS, Node, Time};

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
            let call = &record.calls[attempt.call];
            // An agent makes one attempt for a call, and a gateway may make several.
            names_it(call)
                && (call.to.node.cluster().is_some()
                    || attempt.was_granted && attempt.release_heard.is_empty())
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
    let (committed, writer) = *life.commits.get(&holder)?;
    let had_time = |agent, knew: Time, until| could_write(record, agent, knew.max(committed), until);
    if let Some(shown) = life.restamped.into_iter().chain(life.counted).min() {
        let mut heard = record.attempts.get(&holder).into_iter().flat_map(|attempt| &attempt.release_heard);
        let was_in_time = shown > committed && heard.any(|(agent, knew)| had_time(*agent, *knew, shown));
        return (!was_in_time).then_some(Limit::PlayersShown);
    }
    let gone_too_soon = |agent, knew| record.exits.contains_key(&agent) && !had_time(agent, knew, Time::MAX);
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
    let (_, exit) = *record.exits.get(&call.to)?;
    // Whoever served the call's next attempt was told of this one, whatever the gateway says that it sent.
    let later = record.attempts.values().filter(|it| it.call == attempt.call && it.sent > attempt.sent);
    let keepers: Vec<_> = later.flat_map(|it| &it.handlers).chain(&attempt.keepers).collect();
    if record.stored_releases.contains(&holder) || keepers.iter().any(|it| !record.exits.contains_key(it)) {
        return None;
    }
    match exit {
        _ if !keepers.is_empty() => Some(Limit::AgentGone),
        Exit::Crashed if attempt.release_heard.is_empty() => Some(Limit::GatewayGone),
        Exit::Crashed => Some(Limit::AgentGone),
        Exit::Stopped { finishing_from } => {
            let is_troubled = |cluster| {
                let mut episodes = record.episodes.iter().filter(|it| it.cluster == cluster);
                episodes.any(|it| {
                    it.during.start <= finishing_from + AFTERMATH
                        && it.during.end + AFTERMATH >= finishing_from
                })
            };
            let had_nowhere = (0..CLUSTERS).filter(|cluster| *cluster != id.cluster()).all(is_troubled);
            (had_nowhere && tried_every_address(attempt, id.cluster(), finishing_from))
                .then_some(Limit::GatewayGone)
        }
    }
}

fn tried_every_address(attempt: &AttemptRecord, cluster: usize, since: Time) -> bool {
    let tried = |host| attempt.releases_sent.iter().any(|(at, to)| *at >= since && *to == host);
    tried(Host::Balancer { cluster }) || Node::replicas_of(cluster).map(Host::Replica).all(tried)
}

/// Whether the agent had its store for long enough, before it ended and before `until`.
fn could_write(record: &Record, agent: ProcessId, since: Time, until: Time) -> bool {
    let until = record.exits.get(&agent).map_or(until, |(ended, _)| until.min(*ended));
    let mut free_from = since;
    for hindrance in record.hindrances.get(&agent).into_iter().flatten() {
        if hindrance.start > free_from + TIME_TO_WRITE {
            break;
        }
        free_from = free_from.max(hindrance.end);
    }
    until > free_from + TIME_TO_WRITE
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
