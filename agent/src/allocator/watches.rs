//! Feeds the cache from the watches on GameServers and Nodes, and tells whether it is up to date.

use std::sync::Arc;
use std::time::Duration;

use futures::future::poll_immediate;
use futures::stream::{BoxStream, StreamExt};
use muster_model::allocation::{Failure, FailureKind};
use muster_model::report::AgentProblem;
use tokio::sync::SetOnce;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout, timeout_at};

use super::budget::Budget;
use super::cache::AllocationCache;
use super::core::Core;
use super::nodes::NodeState;
use super::stored::Stored;
use crate::store::{Key, Kind, Object, Store, WatchEvent};

/// An agent that may not list Nodes still serves, after this long.
const NODE_LISTING_LIMIT: Duration = Duration::from_secs(5);
/// A watch that has something to tell and is silent for this long is stale. No call waits longer for it.
const PATIENCE: Duration = Duration::from_secs(1);
/// Reading one event, apart from the change that it makes. A slice then has about as many as there are writes at once.
const EVENT: usize = 28;
/// Those of a listing are always ready, and have no writes to keep up with.
const LISTED_EVENT: usize = 4 * EVENT;

/// A watch that lets other tasks run after each slice of events that come without a wait.
struct Events {
    watch: BoxStream<'static, WatchEvent>,
    budget: Budget,
    cost: usize,
}

impl Events {
    fn new(watch: BoxStream<'static, WatchEvent>) -> Self {
        Self { watch, budget: Budget::slice(), cost: EVENT }
    }

    async fn next(&mut self) -> Option<WatchEvent> {
        if self.budget.check().is_err() {
            yield_now().await;
            self.budget = Budget::slice();
        }
        let event = match poll_immediate(self.watch.next()).await {
            Some(ready) => ready,
            None => {
                self.budget = Budget::slice();
                self.watch.next().await
            }
        };
        match event {
            Some(WatchEvent::ListStarted) => self.cost = LISTED_EVENT,
            Some(WatchEvent::ListEnded) => self.cost = EVENT,
            _ => self.budget.spend(self.cost),
        }
        event
    }
}

pub(super) async fn follow(core: Arc<Core>, servers: BoxStream<'static, WatchEvent>) {
    let nodes_listed = SetOnce::new();
    tokio::join!(biased; follow_nodes(&core, &nodes_listed), follow_servers(&core, servers, &nodes_listed));
}

async fn follow_nodes(core: &Arc<Core>, listed: &SetOnce<()>) {
    let mut changes = Events::new(core.store.watch(Kind::Node));
    while let Some(change) = changes.next().await {
        match change {
            WatchEvent::ListStarted => core.with_cache(|cache| cache.nodes.start_listing()),
            WatchEvent::ListEnded => {
                let mut gone = core.with_cache(|cache| cache.nodes.unlisted());
                gone.sort();
                for node in &gone {
                    set_node(core, node, None).await;
                }
                listed.set(()).ok();
            }
            WatchEvent::Applied(node) => set_node(core, &node.key().name, Some(NodeState::of(&node))).await,
            WatchEvent::Deleted(node) => set_node(core, &node.key().name, None).await,
        }
    }
}

async fn set_node(core: &Arc<Core>, node: &Arc<str>, state: Option<NodeState>) {
    if core.with_cache(|cache| cache.nodes.set(node, state)) {
        let mut last = None;
        core.in_slices(|cache, budget| cache.show_node(node, &mut last, budget)).await;
        // A whole zone's nodes may change at once.
        yield_now().await;
    }
}

async fn follow_servers(core: &Arc<Core>, watch: BoxStream<'static, WatchEvent>, nodes_listed: &SetOnce<()>) {
    let mut changes = Events::new(watch);
    while let Some(change) = changes.next().await {
        match change {
            WatchEvent::ListStarted => core.with_cache(AllocationCache::start_listing),
            WatchEvent::ListEnded => {
                let mut last = None;
                core.in_slices(|cache, budget| cache.forget_unlisted(&mut last, budget)).await;
                core.with_cache(AllocationCache::end_listing);
                core.caught_up.notify_waiters();
                if !core.listed.initialized()
                    && timeout(NODE_LISTING_LIMIT, nodes_listed.wait()).await.is_err()
                {
                    tracing::warn!(
                        "until the Nodes are listed, servers on one that is not Ready can be given"
                    );
                }
                core.listed.set(()).ok();
            }
            WatchEvent::Applied(object) => {
                let (stored, error) = Stored::read(&object);
                if let Some(error) = error {
                    core.metrics.malformed.inc();
                    tracing::warn!(server = %object.key(), %error, "a GameServer's status is malformed, so it cannot be allocated");
                }
                apply(core, &object, None, &mut changes.budget, |cache| cache.observe(&object, stored));
            }
            WatchEvent::Deleted(object) => {
                let key = object.key();
                apply(core, &object, Some(&key), &mut changes.budget, |cache| cache.forget(&key));
            }
        }
    }
}

fn apply(
    core: &Arc<Core>,
    object: &Object,
    deleted: Option<&Key>,
    budget: &mut Budget,
    change: impl FnOnce(&mut AllocationCache),
) {
    let has_caught_up = core.with_cache(|cache| {
        cache.charged(budget, change);
        cache.lag.told(object.revision(), deleted, Instant::now())
    });
    if has_caught_up {
        core.caught_up.notify_waiters();
    }
}

/// Gives the watch a moment to tell what writes have found so far. Returns whether it was behind.
///
/// A watch that is behind but delivers events is only busy, and is no error.
pub(super) async fn catch_up(core: &Arc<Core>, deadline: Instant) -> Result<bool, Failure> {
    let start = Instant::now();
    let limit = start + PATIENCE.min((deadline - start) / 2);
    let mut was_behind = false;
    while core.watch.is_current() {
        let (caught_up, now) = (core.caught_up.notified(), Instant::now());
        let Some(silence) = core.with_cache(|cache| cache.lag.silence(start, now)) else {
            return Ok(was_behind);
        };
        if silence >= PATIENCE {
            core.watch.reopen();
            break;
        }
        if now >= limit {
            // A call with little time cannot tell a pause from silence, unless an event came while it waited.
            return if silence < now - start { Ok(true) } else { Err(stale()) };
        }
        was_behind = true;
        timeout_at(limit.min(now + PATIENCE - silence), caught_up).await.ok();
    }
    Err(stale())
}

fn stale() -> Failure {
    Failure::new(FailureKind::Unavailable, format!("the agent cannot allocate: {}", AgentProblem::StaleWatch))
}
