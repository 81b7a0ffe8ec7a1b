//! The controller's copy of the cluster, its indexes, and the jobs that each change queues.

mod crash_tracking;
mod crashes;
mod demand;
mod history;
mod nodes;
mod object_store;
mod ports;
mod server_view;
#[cfg(test)]
mod testing;
mod totals;
mod views;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub(super) use crashes::CrashHistory;
pub(super) use demand::{DemandTracker, Direction, Follower, Reports};
pub(super) use history::{NO_FLEET, STATES, StateHistory, Transitions, fleet_of};
use muster_model::labels::FLEET_LABEL;
use muster_model::resources::{FleetStatus, State, Totals};
pub(super) use nodes::{NodeLoads, NodeStore};
pub(super) use object_store::{Cached, ObjectEvent};
use object_store::{Changed, ObjectStore, WriteThroughStore};
pub(super) use ports::{PortAllocator, split_tcp_udp};
pub use ports::{PortRange, PortRangeError, PortRanges};
pub(super) use server_view::{HasServerView, MIN_LIFETIME, ServerView};
use tokio::time::Instant;
pub(super) use totals::totals;
pub(super) use views::{AutoscalerView, FleetView, Member, SetView};

use super::queue::{Job, Queue};
use crate::Environment;
use crate::runtime::Workload;
use crate::store::{Key, KeyedEvent, Kind, Node, Object};

pub(super) enum Update {
    Stored(Kind, ObjectEvent),
    Workloads(Box<KeyedEvent<Key, Workload>>),
    Nodes(KeyedEvent<String, Node>),
    Demand(Reports),
}

pub(super) struct Cache {
    pub(super) servers: WriteThroughStore<ServerView>,
    pub(super) sets: WriteThroughStore<SetView>,
    pub(super) fleets: WriteThroughStore<FleetView>,
    /// No job depends on having seen them all, so `has_synced` does not wait for them.
    pub(super) autoscalers: WriteThroughStore<AutoscalerView>,
    pub(super) workloads: ObjectStore<Key, Workload>,
    pub(super) nodes: NodeStore,
    pub(super) ports: PortAllocator,
    pub(super) loads: NodeLoads,
    pub(super) demand: DemandTracker,
    pub(super) queue: Queue<Job>,
    /// By the owner's uid. Labels play no part, since an allocation may change them.
    children: HashMap<String, BTreeSet<Key>>,
    /// By the set's uid.
    crashes: HashMap<String, CrashHistory>,
    /// Each Fleet's stored total when it was first seen, plus those seen since.
    allocations: HashMap<Key, i64>,
    /// Stays true during later listings, which keep what was known.
    pub(super) has_ever_synced: bool,
    history: StateHistory,
    environment: Environment,
}

impl Cache {
    pub(super) const KINDS: [Kind; 4] =
        [Kind::GameServer, Kind::GameServerSet, Kind::Fleet, Kind::FleetAutoscaler];

    pub(super) fn new(history: StateHistory, environment: Environment) -> Self {
        Self {
            servers: Default::default(),
            sets: Default::default(),
            fleets: Default::default(),
            autoscalers: Default::default(),
            workloads: Default::default(),
            nodes: Default::default(),
            ports: Default::default(),
            loads: Default::default(),
            demand: Default::default(),
            queue: Default::default(),
            children: Default::default(),
            crashes: Default::default(),
            allocations: Default::default(),
            has_ever_synced: false,
            history,
            environment,
        }
    }

    /// False during a listing, when what is missing may just not have been shown yet.
    pub(super) fn has_synced(&self) -> bool {
        let stored = self.servers.has_synced() && self.sets.has_synced() && self.fleets.has_synced();
        stored && self.workloads.has_synced() && self.nodes.store.has_synced()
    }

    pub(super) fn apply(&mut self, update: Update) {
        match update {
            Update::Stored(Kind::GameServer, event) => {
                self.servers.apply(event).into_iter().for_each(|it| self.server_changed(it))
            }
            Update::Stored(Kind::GameServerSet, event) => {
                self.sets.apply(event).into_iter().for_each(|it| self.set_changed(it))
            }
            Update::Stored(Kind::Fleet, event) => {
                self.fleets.apply(event).into_iter().for_each(|it| self.fleet_changed(it))
            }
            Update::Stored(Kind::FleetAutoscaler, event) => {
                for Changed { key, old, new } in self.autoscalers.apply(event) {
                    if !old.zip(new).is_some_and(|(old, new)| old.has_same_spec(&new)) {
                        self.demand.autoscaler_changed(&key);
                        self.queue.add(Job::Autoscaler(key));
                    }
                }
            }
            Update::Stored(..) => {}
            Update::Demand(reports) => self.demand.reports_changed(reports, &mut self.queue),
            Update::Workloads(event) => {
                for changed in self.workloads.apply(*event).into_iter().filter(|it| it.old != it.new) {
                    self.queue.add(Job::Server(changed.key));
                }
            }
            Update::Nodes(event) => {
                self.nodes.apply(event, self.environment.now()).iter().for_each(|it| self.node_changed(it))
            }
        }
        self.has_ever_synced |= self.has_synced();
    }

    /// Without the crashed server that is kept for its log, so that nothing counts it.
    pub(super) fn members_of(&self, set: &Object) -> Vec<Member> {
        let mut members = self.children_of(set, &self.servers);
        if let Some(kept) = self.kept_crash_of(set) {
            members.retain(|it| !Arc::ptr_eq(it, kept));
        }
        members
    }

    pub(super) fn sets_of(&self, fleet: &Object) -> Vec<Arc<Cached<SetView>>> {
        self.children_of(fleet, &self.sets)
    }

    pub(super) fn totals_of_fleet(&self, fleet: &Object) -> Totals {
        let spec = self.fleets.get(&fleet.key()).and_then(|cached| cached.view.spec.as_ref().ok());
        totals(spec.map(|spec| &spec.template.spec), self.servers_of_fleet(fleet).iter().map(|it| &it.view))
    }

    pub(super) fn servers_per_node(&self) -> Vec<u32> {
        let mut counts: HashMap<_, _> = self.nodes.store.iter().map(|(name, _)| (name, 0)).collect();
        for (_, server) in self.servers.iter() {
            counts.entry(&server.view.node).and_modify(|count| *count += 1);
        }
        counts.into_values().collect()
    }

    /// With only the numbers filled in.
    pub(super) fn status_of_fleet(&self, fleet: &Object) -> FleetStatus {
        let allocations = self.allocations.get(&fleet.key()).copied().unwrap_or_default();
        FleetStatus { totals: self.totals_of_fleet(fleet), allocations, ..FleetStatus::default() }
    }

    pub(super) fn servers_of_fleet(&self, fleet: &Object) -> Vec<Member> {
        self.sets_of(fleet).iter().flat_map(|set| self.members_of(&set.object)).collect()
    }

    fn children_of<T>(&self, owner: &Object, among: &WriteThroughStore<T>) -> Vec<Arc<Cached<T>>> {
        let keys = owner.metadata.uid.as_ref().and_then(|uid| self.children.get(uid)).into_iter().flatten();
        let is_child = |cached: &&Arc<Cached<T>>| {
            cached.object.metadata.namespace == owner.metadata.namespace
                && cached.object.owner().map(|it| &it.uid) == owner.metadata.uid.as_ref()
        };
        keys.filter_map(|key| among.get(key)).filter(is_child).cloned().collect()
    }

    fn node_changed(&mut self, name: &String) {
        for (key, _) in self.workloads.iter().filter(|(_, it)| it.node.as_ref() == Some(name)) {
            self.queue.add(Job::Server(key.clone()));
            if let Some(set) = self.servers.get(key).and_then(|server| server.object.owner()) {
                self.queue.add(Job::Set(Key::new(&key.namespace, &set.name)));
            }
        }
    }

    fn server_changed(&mut self, changed: Changed<Key, Cached<ServerView>>) {
        let [old, new] =
            [&changed.old, &changed.new].map(|cached| cached.as_ref().map(|cached| &cached.view));
        match new {
            Some(server) => self.ports.observe(&changed.key, &server.host_ports, server.awaits_ports),
            None => self.ports.free(&changed.key),
        }
        self.loads.replace(old, new);
        self.history.server_changed(&changed, &self.fleets, self.environment.now());
        self.index_by_owner(&changed, Job::Set);
        self.note_start(&changed);
        self.demand.server_changed(&changed);
        let is_allocated = |server: &ServerView| server.state() == State::Allocated;
        let fleet = changed.new.as_ref().and_then(|cached| cached.object.label(FLEET_LABEL));
        if let Some(fleet) =
            fleet.filter(|_| old.map(is_allocated) == Some(false) && new.is_some_and(is_allocated))
        {
            let fleet = Key::new(&changed.key.namespace, fleet);
            self.allocations.entry(fleet.clone()).and_modify(|total| *total = total.saturating_add(1));
            self.demand.allocated(&fleet, &mut self.queue);
            self.queue.add_at(Job::Fleet(fleet), Instant::now() + MAX_DEBOUNCE);
        }
        self.queue.add(Job::Server(changed.key));
    }

    fn set_changed(&mut self, changed: Changed<Key, Cached<SetView>>) {
        self.note_scaling(&changed);
        self.index_by_owner(&changed, Job::Fleet);
        let [old, new] =
            [&changed.old, &changed.new].map(|cached| cached.as_ref().map(|cached| &cached.view.spec));
        self.queue.add_at(Job::Set(changed.key), own_change_due(old == new));
    }

    fn fleet_changed(&mut self, changed: Changed<Key, Cached<FleetView>>) {
        let [old, new] = [&changed.old, &changed.new].map(Option::as_deref);
        if old.map(|it| &it.object.metadata.uid) != new.map(|it| &it.object.metadata.uid) {
            self.history.forget_fleet(&changed.key);
            self.allocations.remove(&changed.key);
            self.allocations.extend(new.map(|fleet| (changed.key.clone(), fleet.view.status.allocations)));
            self.demand.remove_fleet(&changed.key);
            if new.is_some() {
                self.demand.add_fleet(&changed.key);
            }
        }
        let is_same_spec = old.map(|it| &it.view.spec) == new.map(|it| &it.view.spec);
        self.queue.add_at(Job::Fleet(changed.key), own_change_due(is_same_spec));
    }

    /// Updates `children`, and queues the owner's job.
    fn index_by_owner<T>(&mut self, changed: &Changed<Key, Cached<T>>, job: fn(Key) -> Job) {
        let [old, new] = [&changed.old, &changed.new]
            .map(|cached| cached.as_ref().and_then(|cached| cached.object.owner()));
        if let Some(old) = old.filter(|old| Some(&old.uid) != new.map(|new| &new.uid))
            && let Some(siblings) = self.children.get_mut(&old.uid)
            && siblings.remove(&changed.key)
            && siblings.is_empty()
        {
            self.children.remove(&old.uid);
        }
        if let Some(new) = new {
            self.children.entry(new.uid.clone()).or_default().insert(changed.key.clone());
        }
        for owner in old.into_iter().chain(new) {
            let family = self.children.get(&owner.uid).map_or(0, BTreeSet::len);
            self.queue.add_at(
                job(Key::new(&changed.key.namespace, &owner.name)),
                Instant::now() + debounce(family),
            );
        }
    }
}

const MAX_DEBOUNCE: Duration = Duration::from_secs(1);

/// How long an owner's job waits for more of its children to change. Each run reads them all and writes a status, and
/// those writes compete with allocations.
fn debounce(children: usize) -> Duration {
    Duration::from_millis(100 + children as u64 / 2).min(MAX_DEBOUNCE)
}

/// A change that leaves the spec alone is nearly always the job's own status write.
fn own_change_due(is_same_spec: bool) -> Instant {
    Instant::now() + if is_same_spec { MAX_DEBOUNCE } else { Duration::ZERO }
}
