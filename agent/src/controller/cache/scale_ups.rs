//! Keeps large scale-ups from filling the queues of the controller, the API server and the scheduler.
//!
//! All of them together have only so many servers that wait for a Pod or a node. Whatever else must be done then waits for
//! those few, and not for thousands.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use muster_model::resources::State;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::object_store::{Cached, Changed};
use super::server_view::ServerView;
use crate::store::Key;

/// At 100 ms from creation to a node, this is more than a scheduler binds.
pub(in crate::controller) const MAX_CREATING: usize = 24;
/// A server that is stuck must not stop every scale-up.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// Nor must a scheduler that is busy with other Pods.
const LONGEST_WAIT_FOR_NODE: Duration = Duration::from_secs(1);

pub(in crate::controller) struct ScaleUps {
    places: Arc<Semaphore>,
    /// With when each is given up at the latest.
    held: HashMap<Key, (OwnedSemaphorePermit, Instant)>,
    /// By set: the servers that have left since its job last ran. Their replacements need no place.
    losses: HashMap<Key, usize>,
}

impl Default for ScaleUps {
    fn default() -> Self {
        Self { places: Arc::new(Semaphore::new(MAX_CREATING)), held: HashMap::new(), losses: HashMap::new() }
    }
}

impl ScaleUps {
    pub(in crate::controller) fn places(&self) -> Arc<Semaphore> {
        self.places.clone()
    }

    pub(in crate::controller) fn take_losses(&mut self, set: &Key) -> usize {
        self.losses.remove(set).unwrap_or_default()
    }

    pub(in crate::controller) fn add_losses(&mut self, set: Key, count: usize) {
        *self.losses.entry(set).or_default() += count;
    }

    pub(in crate::controller) fn release_stuck(&mut self) {
        let now = Instant::now();
        self.held.retain(|_, (_, until)| *until > now);
    }

    pub(in crate::controller) fn workload_made(&mut self, server: &Key) {
        if let Some((_, until)) = self.held.get_mut(server) {
            *until = Instant::now() + LONGEST_WAIT_FOR_NODE;
        }
    }

    pub(super) fn hold(&mut self, server: &Cached<ServerView>, place: OwnedSemaphorePermit) {
        if needs_place(&server.view) {
            self.held.insert(server.object.key(), (place, Instant::now() + LONGEST_HOLD));
        }
    }

    pub(super) fn server_changed(&mut self, Changed { key, old, new }: &Changed<Key, Cached<ServerView>>) {
        if !new.as_ref().is_some_and(|it| needs_place(&it.view)) {
            self.held.remove(key);
        }
        let has_left = new.as_ref().is_none_or(|it| it.view.is_leaving());
        let lost = old.as_ref().filter(|it| has_left && !it.view.is_leaving());
        if let Some(set) = lost.and_then(|it| it.object.owner()) {
            self.add_losses(Key::new(&key.namespace, &set.name), 1);
        }
    }
}

/// A message says that its workload could not be made.
fn needs_place(server: &ServerView) -> bool {
    server.state() <= State::Creating && server.message.is_empty() && !server.is_terminating
}
