//! Which servers go first when there are too many.

use muster_model::resources::{Priority, Scheduling, State};

use crate::controller::cache::{HasServerView, NodeLoads};

pub(in crate::controller) struct RemovalOrder<'a> {
    pub(in crate::controller) scheduling: Scheduling,
    pub(in crate::controller) priorities: &'a [Priority],
    pub(in crate::controller) loads: &'a NodeLoads,
    /// A rollout counts on the Ready servers that it leaves an old set, so those go last.
    pub(in crate::controller) keeps_ready: bool,
    /// Such a Fleet shrinks often, and its Ready servers go last too, since the next requests need them.
    pub(in crate::controller) follows_demand: bool,
}

impl RemovalOrder<'_> {
    pub(in crate::controller) fn sort<M: HasServerView>(&self, members: &mut [M]) {
        members.sort_by_cached_key(|member| {
            let it = member.view();
            let is_ready = matches!(it.state(), State::Ready | State::Reserved | State::Allocated);
            let is_packed = self.scheduling == Scheduling::Packed;
            let load = (!it.node.is_empty()).then(|| self.loads.get(&it.node));
            (
                (self.keeps_ready || self.follows_demand) && is_ready,
                is_packed.then(|| (load, it.node.clone(), is_ready)),
                Vec::from_iter(self.priorities.iter().map(|priority| priority.rank(&it.server))),
                (!is_packed).then_some(it.created_at),
                it.name.clone(),
            )
        });
    }
}
