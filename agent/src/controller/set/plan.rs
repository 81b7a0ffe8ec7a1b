//! How a set gets to its number of servers.

use jiff::{SignedDuration, Timestamp};
use muster_model::resources::State;

use super::crash_loop::{self, Crashes, have_all_started};
use super::order::RemovalOrder;
use crate::controller::cache::{HasServerView, NodeStore, ServerView};

/// For creations, and again for removals.
pub(super) const MAX_PER_PASS: usize = 64;
const MAX_PENDING: usize = 5000;
/// An Error server stays this long, so that its message can be read and its cause is not hammered.
const ERROR_STAY: SignedDuration = SignedDuration::from_secs(30);
const SLOW_START: SignedDuration = SignedDuration::from_mins(2);
/// How long a replacement may wait for a node, which a cluster autoscaler needs some minutes to add.
const ROOM_WAIT: SignedDuration = SignedDuration::from_mins(5);

pub(in crate::controller) struct Plan<M> {
    pub(in crate::controller) create: usize,
    /// Never a Reserved or Allocated server. The write must lose to one that has become so since.
    pub(in crate::controller) retire: Vec<M>,
    /// The crashed server that was kept for its log is to go.
    pub(in crate::controller) releases_crash: bool,
    /// When time alone changes the plan.
    pub(in crate::controller) recheck_at: Option<Timestamp>,
}

pub(in crate::controller) fn plan<M: HasServerView + Clone>(
    replicas: usize,
    members: &[M],
    order: &RemovalOrder<'_>,
    nodes: &NodeStore,
    crashes: Crashes<'_>,
    now: Timestamp,
) -> Plan<M> {
    let live = members.iter().filter(|it| !it.view().is_leaving());
    let is_expired = |it: &&M| expires_at(it.view()).is_some_and(|at| at <= now);
    let (mut retire, counted): (Vec<_>, Vec<_>) = live.partition(is_expired);
    // These do not count, so their replacements start beside them.
    let (mut displaced, counted): (Vec<_>, Vec<_>) =
        counted.into_iter().partition(|it| is_displaced(it.view(), nodes));
    let room_waits = Vec::from_iter(counted.iter().filter_map(|it| room_wait_ends(it.view())));
    if !displaced.is_empty() {
        let serving = counted.iter().filter(|it| is_serving(it.view(), nodes)).count();
        let without_room = room_waits.iter().filter(|at| **at <= now).count();
        let needed = replicas.saturating_sub(serving + without_room);
        RemovalOrder { keeps_ready: true, ..*order }.sort(&mut displaced);
        retire.extend(displaced.iter().take(displaced.len().saturating_sub(needed)));
    }

    if let Some(surplus @ 1..) = counted.len().checked_sub(replicas) {
        let mut idle: Vec<_> = counted.iter().copied().filter(|it| it.view().is_removable()).collect();
        // Replacements that are no longer needed go before the Ready servers that they were meant for.
        let keeps_ready = order.keeps_ready || !displaced.is_empty() || nodes.has_recent_uncordon(now);
        RemovalOrder { keeps_ready, ..*order }.sort(&mut idle);
        idle.sort_by_key(|it| expires_at(it.view()).is_none());
        retire.extend(idle.into_iter().take(surplus));
    }
    let is_pending = |state| state <= State::Scheduled || state == State::Error;
    let pending = counted.iter().filter(|it| is_pending(it.view().state())).count();
    let leaving = members.iter().map(M::view).filter(|it| it.is_leaving());
    let ended = leaving.chain(crashes.kept.map(|it| it.server));
    let early_ends = ended.map(ServerView::min_lifetime_ends).filter(|at| *at > now);
    // Each holds back one server, so a scale-up and other losses are made good at once.
    let backoffs = crashes.looping(members).into_iter().flat_map(|it| it.delays(now));
    let delays = Vec::from_iter(early_ends.chain(backoffs));
    let deadlines = counted.iter().filter_map(|it| expires_at(it.view()).or_else(|| slow_at(it.view())));
    let deadlines = deadlines.chain(room_waits.into_iter().filter(|_| !displaced.is_empty()));
    let shortfall = replicas.saturating_sub(counted.len() + delays.len());
    Plan {
        create: shortfall.min(MAX_PER_PASS).min(MAX_PENDING.saturating_sub(pending)),
        retire: retire.into_iter().take(MAX_PER_PASS).cloned().collect(),
        releases_crash: crashes
            .kept
            .is_some_and(|it| it.must_go(replicas, members, nodes, order.keeps_ready)),
        recheck_at: deadlines.chain(delays).filter(|at| *at > now).min(),
    }
}

/// An idle server on a cordoned node, which would hold up a drain.
pub(in crate::controller) fn is_displaced(server: &ServerView, nodes: &NodeStore) -> bool {
    let has_players = server.server.players.is_some_and(|players| players.count > 0);
    server.is_removable() && server.state() <= State::Ready && !has_players && nodes.is_cordoned_under(server)
}

fn is_serving(server: &ServerView, nodes: &NodeStore) -> bool {
    server.state().is_busy() || server.state() == State::Ready && !nodes.is_not_ready(&server.node)
}

fn room_wait_ends(server: &ServerView) -> Option<Timestamp> {
    server.created_at.checked_add(ROOM_WAIT).ok().filter(|_| server.state() == State::Starting)
}

/// Why the set's servers are not starting. The last reason stands until all have started, so it does not flicker
/// as failed servers are replaced.
pub(super) fn obstacle<M: HasServerView>(
    replicas: usize,
    members: &[M],
    crashes: Crashes<'_>,
    last: &str,
    now: Timestamp,
) -> String {
    let live = || members.iter().map(M::view).filter(|it| !it.is_leaving());
    if have_all_started(replicas, members) {
        return String::new();
    }
    let last = crash_loop::unmarked(last).unwrap_or(last);
    // One old server's end says nothing of whether new ones can start.
    let is_relevant = |it: &&ServerView| match it.state() {
        State::Unhealthy | State::Shutdown => now.duration_since(it.created_at) < SLOW_START,
        _ => !it.has_started(),
    };
    let all = || members.iter().map(M::view).chain(crashes.kept.map(|it| it.server));
    let reasons = || all().filter(is_relevant).map(|it| &it.message).filter(|it| !it.is_empty());
    let is_slow = live().any(|it| slow_at(it).is_some_and(|at| at <= now));
    let reason = match reasons().next() {
        Some(reason) if reasons().all(|reason| reason != last) => reason.clone(),
        None if last.is_empty() && is_slow => "a server has not called Ready within 2 minutes".into(),
        _ => last.into(),
    };
    if crashes.looping(members).is_some() { crash_loop::marked(&reason) } else { reason }
}

/// The Allocated servers that must still get the overflow marks.
pub(super) fn overflow<M: HasServerView + Clone>(
    replicas: usize,
    members: &[M],
    order: &RemovalOrder<'_>,
    is_marked: impl Fn(&M) -> bool,
) -> Vec<M> {
    let allocated =
        members.iter().filter(|it| it.view().state() == State::Allocated && !it.view().is_leaving());
    let Some(excess @ 1..) = allocated.clone().count().checked_sub(replicas) else { return Vec::new() };
    let (marked, mut unmarked): (Vec<_>, Vec<_>) = allocated.cloned().partition(is_marked);
    order.sort(&mut unmarked);
    unmarked.truncate(excess.saturating_sub(marked.len()).min(MAX_PER_PASS));
    unmarked
}

/// When a broken server stops counting, and is removed.
fn expires_at(server: &ServerView) -> Option<Timestamp> {
    match server.state() {
        State::Unhealthy => Some(server.min_lifetime_ends()),
        State::Error => {
            Some(server.errored_at.and_then(|at| at.checked_add(ERROR_STAY).ok()).unwrap_or(Timestamp::MIN))
        }
        _ => None,
    }
}

fn slow_at(server: &ServerView) -> Option<Timestamp> {
    server.created_at.checked_add(SLOW_START).ok().filter(|_| server.state() <= State::Scheduled)
}
