//! What a server's job needs to know of the time between its runs. A new leader does without, at the cost of a call.

use std::collections::HashMap;

use muster_model::resources::State;
use tokio::time::Instant;

use super::object_store::{Cached, Changed};
use super::server_view::ServerView;
use crate::runtime::Workload;
use crate::store::Key;

/// Each holds until the server's state changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::controller) enum Note {
    /// A write waits until then for the next one. For a Creating server, this also says that its workload was made.
    WriteDue(Instant),
    /// Its SDK server wrote Ready, and there is no Event of that yet.
    BecameReady,
    /// The watch showed its workload stopping, and then gone.
    WorkloadGone,
}

#[derive(Default)]
pub(in crate::controller) struct Notes(HashMap<Key, Note>);

impl Notes {
    pub(in crate::controller) fn get(&self, server: &Key) -> Option<Note> {
        self.0.get(server).copied()
    }

    pub(in crate::controller) fn remove(&mut self, server: &Key) {
        self.0.remove(server);
    }

    /// `seen` is the server as its job read it, and `current` as it is now.
    pub(super) fn insert(&mut self, seen: &Cached<ServerView>, current: &Cached<ServerView>, note: Note) {
        if is_same_server(seen, current) && seen.view.state() == current.view.state() {
            self.0.insert(seen.object.key(), note);
        }
    }

    pub(super) fn server_changed(&mut self, Changed { key, old, new }: &Changed<Key, Cached<ServerView>>) {
        let both = old.as_deref().zip(new.as_deref()).filter(|(old, new)| is_same_server(old, new));
        match both.map(|(old, new)| (old.view.state(), new.view.state())) {
            Some((old, new)) if old == new => None,
            Some((State::Scheduled, State::Ready)) => self.0.insert(key.clone(), Note::BecameReady),
            _ => self.0.remove(key),
        };
    }

    /// One that was not stopping may only have lost the label by which it is watched.
    pub(super) fn workload_removed(&mut self, workload: &Workload, server: &Cached<ServerView>) {
        if workload.is_terminating && server.view.is_leaving() && workload.owner == server.object.metadata.uid
        {
            self.0.insert(server.object.key(), Note::WorkloadGone);
        }
    }
}

fn is_same_server(one: &Cached<ServerView>, other: &Cached<ServerView>) -> bool {
    one.object.metadata.uid == other.object.metadata.uid
}
