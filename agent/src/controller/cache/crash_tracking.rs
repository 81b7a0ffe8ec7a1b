//! Keeps each set's crash history in step with the changes that the cache sees.

use std::sync::Arc;

use super::Cache;
use super::crashes::{CrashHistory, Start};
use super::object_store::{Cached, Changed};
use super::server_view::ServerView;
use super::views::{Member, SetView};
use crate::controller::jitter::Jitter;
use crate::controller::queue::Job;
use crate::store::{Key, Object};

impl Cache {
    pub(in crate::controller) fn crashes_of(&self, set: &Object) -> Option<&CrashHistory> {
        self.crashes.get(set.metadata.uid.as_ref()?)
    }

    pub(in crate::controller) fn kept_crash_of(&self, set: &Object) -> Option<&Member> {
        self.servers.get(&Key::new(&set.key().namespace, self.crashes_of(set)?.kept.as_ref()?))
    }

    pub(in crate::controller) fn is_kept_crash(&self, server: &Cached<ServerView>) -> bool {
        let history = server.object.owner().and_then(|set| self.crashes.get(&set.uid));
        history.is_some_and(|it| it.kept.as_ref() == Some(&server.view.name))
    }

    /// Makes the kept server a member again, which is removed like any other that has ended.
    pub(in crate::controller) fn release_crash(&mut self, set: &Object) {
        let history = set.metadata.uid.as_ref().and_then(|uid| self.crashes.get_mut(uid));
        if let Some(name) = history.and_then(|it| it.kept.take()) {
            self.queue.add(Job::Server(Key::new(&set.key().namespace, &name)));
        }
    }

    pub(super) fn note_start(&mut self, changed: &Changed<Key, Cached<ServerView>>) {
        let Some(old) = &changed.old else { return };
        let Some(owner) = old.object.owner() else { return };
        let set = self.sets.get(&Key::new(&changed.key.namespace, &owner.name));
        let Some(set) = set.filter(|it| it.object.metadata.uid.as_ref() == Some(&owner.uid)).cloned() else {
            return;
        };
        let new = changed.new.as_ref().filter(|new| {
            new.object.metadata.uid == old.object.metadata.uid && new.object.owner() == Some(owner)
        });
        let is_as_it_was =
            new.is_some_and(|new| new.view.state() == old.view.state() && !new.view.is_terminating);
        if !is_as_it_was && self.is_kept_crash(old) {
            self.release_crash(&set.object);
        }
        let Some(new) = new else { return };
        let workload = self.workloads.get(&changed.key).filter(|it| it.owner == new.object.metadata.uid);
        match Start::ended_by(old.view.state(), &new.view, workload.map(Arc::as_ref)) {
            Some(Start::Succeeded) => self.forget_crashes(&set.object),
            Some(Start::Crashed) => {
                self.release_crash(&set.object);
                let history = self.crashes.entry(owner.uid.clone()).or_default();
                history.record(&new.view, self.environment.now(), Jitter(self.environment.random()));
                history.kept = Some(new.view.name.clone());
            }
            None => {}
        }
    }

    fn forget_crashes(&mut self, set: &Object) {
        self.release_crash(set);
        if let Some(uid) = &set.metadata.uid {
            self.crashes.remove(uid);
        }
    }

    pub(super) fn note_scaling(&mut self, changed: &Changed<Key, Cached<SetView>>) {
        let Some((old, uid)) =
            changed.old.as_ref().and_then(|old| Some((old, old.object.metadata.uid.as_ref()?)))
        else {
            return;
        };
        let new = changed.new.as_deref().filter(|new| new.object.metadata.uid.as_ref() == Some(uid));
        let replicas = |set: &Cached<SetView>| {
            set.view.spec.as_ref().map_or(0, |spec| usize::try_from(spec.replicas).unwrap_or_default())
        };
        match (new.map_or(0, replicas), self.crashes.get_mut(uid)) {
            (0, _) => self.forget_crashes(&old.object),
            (left, Some(history)) => history.scale_down(replicas(old).saturating_sub(left)),
            (_, None) => {}
        }
    }
}
