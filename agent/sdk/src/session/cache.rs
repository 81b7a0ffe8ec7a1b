//! The GameServer as last stored, with what waits to be written and who watches it.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use jiff::Timestamp;
use muster_model::resources::{GameServer, ListLimit, State};
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::time::Instant;

use super::changes::Changes;
use super::desired_state::{DesiredState, TargetState, last_allocated, reserved_until};
use super::draft::ServerDraft;
use super::mode::Mode;
use super::patch_queue::PatchQueue;

/// A watcher that falls further behind skips the oldest versions.
const WATCH_BACKLOG: usize = 32;
/// How soon an expiry whose write was refused is tried again.
const EXPIRY_RETRY: Duration = Duration::from_secs(5);

pub(super) struct ServerCache {
    pub(super) mode: Mode,
    pub(super) list_limit: ListLimit,
    pub(super) stored: Arc<GameServer>,
    pub(super) queue: PatchQueue,
    /// Another object has taken the name, so nothing can be written any more.
    pub(super) is_orphaned: bool,
    /// Counters that may count free seats, so that lowering one takes a seat.
    pub(super) free_seat_counters: BTreeSet<String>,
    /// The server was allocated, and no call or watch has shown that to the game.
    is_allocation_unseen: bool,
    /// The watch's latest version.
    watched: Option<u128>,
    ending: Option<TargetState>,
    reservation_ends: Option<Instant>,
    watchers: Option<broadcast::Sender<Arc<GameServer>>>,
}

impl ServerCache {
    pub(super) fn new(server: GameServer, mode: Mode) -> Self {
        Self {
            mode,
            list_limit: ListLimit::default(),
            queue: PatchQueue::default(),
            free_seat_counters: free_seat_counters(&server, &server).cloned().collect(),
            is_orphaned: false,
            is_allocation_unseen: false,
            watched: number_of(&server),
            ending: None,
            reservation_ends: reserved_until(&server).and_then(instant_of),
            watchers: Some(broadcast::Sender::new(WATCH_BACKLOG)),
            stored: Arc::new(server),
        }
    }

    pub(super) fn observe_watched(&mut self, server: GameServer) {
        let version = number_of(&server);
        // A watch goes back only when etcd was restored, and then the versions held here exist no more.
        if std::mem::replace(&mut self.watched, version) > version {
            self.take(server)
        } else {
            self.observe(server)
        }
    }

    /// Takes a version from the watch or from a write, whichever brings it first.
    pub(super) fn observe(&mut self, server: GameServer) {
        if is_later(&server, &self.stored) {
            self.take(server);
        }
    }

    fn take(&mut self, server: GameServer) {
        if server.metadata.uid == self.stored.metadata.uid {
            self.store(server);
        } else if !std::mem::replace(&mut self.is_orphaned, true) {
            tracing::warn!("another GameServer has taken this one's name; no more changes are written");
        }
    }

    /// Stands in for a write in local mode.
    pub(super) fn store_pending(&mut self) {
        if !self.queue.pending.is_empty() {
            let mut server = GameServer::clone(&self.stored);
            take(&mut self.queue.pending).apply(&mut server, self.mode);
            self.store(server);
        }
    }

    pub(super) fn store(&mut self, server: GameServer) {
        if reserved_until(&server) != reserved_until(&self.stored) {
            self.reservation_ends = reserved_until(&server).and_then(instant_of);
        }
        let is_own =
            last_allocated(&server).is_some_and(|stamp| Some(stamp) == self.queue.own_last_allocated());
        let is_watched = self.watchers.as_ref().is_some_and(|it| it.receiver_count() > 0);
        if server.state() != Some(State::Allocated) || is_own || is_watched {
            self.is_allocation_unseen = false;
        } else if self.stored.state() != Some(State::Allocated) {
            self.is_allocation_unseen = self.mode == Mode::Cluster;
        }
        let counters = server.status.as_ref().map(|status| &status.counters);
        self.free_seat_counters.retain(|name| counters.is_some_and(|counters| counters.contains_key(name)));
        self.free_seat_counters.extend(free_seat_counters(&self.stored, &server).cloned());
        self.queue.observe(&self.stored, &server);
        self.stored = Arc::new(server);
        if let Some(watchers) = &self.watchers {
            // It fails only when nobody watches.
            watchers.send(self.stored.clone()).ok();
        }
    }

    /// The stored version, for the game.
    pub(super) fn show(&mut self) -> Arc<GameServer> {
        self.is_allocation_unseen = false;
        self.stored.clone()
    }

    /// Whether players may be on their way to a server that the game takes to be idle.
    pub(super) fn has_unseen_allocation(&self) -> bool {
        self.is_allocation_unseen && self.draft().server.state() == Some(State::Allocated)
    }

    pub(super) fn watch(&mut self) -> BoxStream<'static, Arc<GameServer>> {
        let changes = stream::unfold(self.watchers.as_ref().map(|it| it.subscribe()), |changes| async {
            let mut changes = changes?;
            loop {
                match changes.recv().await {
                    Ok(server) => return Some((server, Some(changes))),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        });
        stream::iter([self.show()]).chain(changes).boxed()
    }

    pub(super) fn close(&mut self) {
        self.watchers = None;
    }

    pub(super) fn unwritten(&self) -> impl Iterator<Item = &Changes> {
        self.queue.unwritten(&self.stored)
    }

    /// The GameServer as it will be, without the claims that have no answer yet.
    pub(super) fn draft(&self) -> ServerDraft {
        ServerDraft::new(&self.stored, self.unwritten(), self.mode, Timestamp::now())
    }

    pub(super) fn request(&mut self, target: TargetState) {
        if self.ending.as_ref().is_some_and(|ending| *ending != target) {
            return;
        }
        if self.mode == Mode::Cluster && target.is_final() {
            self.ending = Some(target.clone());
        }
        self.queue.replace_state_claims();
        let seen =
            (self.stored.state() == Some(State::Allocated)).then(|| last_allocated(&self.stored).cloned());
        let known = self.queue.own_last_allocated().cloned().map(Some).into_iter().chain(seen).collect();
        self.queue.pending.state = Some(DesiredState { target, known });
    }

    /// When the reservation runs out, unless the game has asked for another state.
    pub(super) fn expiry(&self) -> Option<Instant> {
        let is_asked = self.unwritten().any(|changes| changes.state.is_some())
            || self.queue.claims().any(|claim| claim.kind.is_state());
        self.reservation_ends.filter(|_| !is_asked)
    }

    pub(super) fn expire(&mut self, now: Instant) {
        if let Some(until) =
            reserved_until(&self.stored).filter(|_| self.expiry().is_some_and(|at| at <= now))
        {
            self.reservation_ends = Some(now + EXPIRY_RETRY);
            self.request(TargetState::Expiry(until));
        }
    }
}

/// The counters that are above 0 with nobody there, or that an allocation has just lowered.
fn free_seat_counters<'a>(before: &'a GameServer, after: &'a GameServer) -> impl Iterator<Item = &'a String> {
    let counters = after.status.iter().flat_map(|status| &status.counters);
    let found = counters.filter(|(name, counter)| {
        let earlier = before.status.as_ref().and_then(|status| status.counters.get(*name));
        after.spec.counters.get(*name).is_some_and(|at_start| at_start.count > 0)
            || counter.count > 0 && !after.state().is_some_and(State::is_busy)
            || last_allocated(before) != last_allocated(after)
                && earlier.is_some_and(|it| it.count > counter.count)
    });
    found.map(|(name, _)| name)
}

fn instant_of(time: Timestamp) -> Option<Instant> {
    Instant::now().checked_add(time.duration_since(Timestamp::now()).try_into().unwrap_or_default())
}

fn number_of(server: &GameServer) -> Option<u128> {
    server.metadata.resource_version.as_ref()?.parse().ok()
}

fn is_later(server: &GameServer, than: &GameServer) -> bool {
    match (number_of(server), number_of(than)) {
        (Some(new), Some(old)) => new > old,
        _ => server.metadata.resource_version != than.metadata.resource_version,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lagging_watch_is_ignored_but_one_that_goes_back_is_believed() {
        let at = |version: u8| {
            let server =
                json!({ "metadata": { "resourceVersion": version.to_string() }, "spec": { "template": {} } });
            serde_json::from_value(server).unwrap()
        };
        let mut cache = ServerCache::new(at(5), Mode::Cluster);
        cache.observe(at(9));
        for (watched, want) in [(7, 9), (3, 3), (4, 4)] {
            cache.observe_watched(at(watched));
            assert_eq!(number_of(&cache.stored), Some(want));
        }
    }
}
