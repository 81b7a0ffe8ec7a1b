//! Which servers go first when there are too many.

use std::collections::HashMap;

use muster_model::resources::{Priority, Scheduling, State};

use crate::controller::server::{HasServerView, ServerView};

/// The Ready and Allocated servers on each node, of every fleet.
#[derive(Default)]
pub(in crate::controller) struct NodeLoads(HashMap<String, usize>);

impl NodeLoads {
    pub(in crate::controller) fn replace(&mut self, old: Option<&ServerView>, new: Option<&ServerView>) {
        let counts =
            |it: &&ServerView| matches!(it.state(), State::Ready | State::Allocated) && !it.node.is_empty();
        if let Some(new) = new.filter(counts) {
            *self.0.entry(new.node.clone()).or_default() += 1;
        }
        if let Some(old) = old.filter(counts) {
            match self.0.get_mut(&old.node) {
                Some(load @ 2..) => *load -= 1,
                _ => drop(self.0.remove(&old.node)),
            }
        }
    }
}

pub(in crate::controller) struct RemovalOrder<'a> {
    pub(in crate::controller) scheduling: Scheduling,
    pub(in crate::controller) priorities: &'a [Priority],
    pub(in crate::controller) loads: &'a NodeLoads,
    /// A rollout counts on the Ready servers that it leaves an old set, so those go last.
    pub(in crate::controller) keeps_ready: bool,
}

impl RemovalOrder<'_> {
    pub(in crate::controller) fn sort<M: HasServerView>(&self, members: &mut [M]) {
        members.sort_by_cached_key(|member| {
            let it = member.view();
            let is_ready = matches!(it.state(), State::Ready | State::Reserved | State::Allocated);
            let is_packed = self.scheduling == Scheduling::Packed;
            let load = (!it.node.is_empty()).then(|| self.loads.0.get(&it.node).copied().unwrap_or_default());
            (
                self.keeps_ready && is_ready,
                is_packed.then(|| (load, it.node.clone(), is_ready)),
                Vec::from_iter(self.priorities.iter().map(|priority| priority.rank(&it.server))),
                (!is_packed).then_some(it.created_at),
                it.name.clone(),
            )
        });
    }
}
