//! The controller's copy of the cluster, its indexes, and the jobs that each change queues.

mod crash_tracking;
mod crashes;
mod demand;
mod history;
mod nodes;
mod notes;
mod object_store;
mod ports;
mod scale_ups;
mod server_view;
#[cfg(test)]
mod testing;
mod totals;
mod views;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub(super) use crashes::CrashHistory;
pub(super) use demand::{DemandTracker, Direction, Follower, Reports};
pub(super) use history::{NO_FLEET, StateHistory, Transitions, fleet_of};
use muster_model::labels::FLEET_LABEL;
use muster_model::resources::{FleetStatus, State, Totals};
pub(super) use nodes::{NodeLoads, NodeStore};
pub(super) use notes::Note;
use notes::Notes;
pub(super) use object_store::{Cached, ObjectEvent};
use object_store::{Changed, ObjectStore, WriteThroughStore};
pub(super) use ports::{PortAllocator, number_for_autopilot, split_tcp_udp};
pub use ports::{PortRange, PortRangeError, PortRanges};
#[cfg(test)]
pub(super) use scale_ups::MAX_CREATING;
use scale_ups::ScaleUps;
pub(super) use server_view::{HasServerView, MIN_LIFETIME, ServerView};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
pub(super) use totals::totals;
pub(super) use views::{AutoscalerView, FleetView, Member, SetView};

use super::queue::{Job, Priority, Queue};
use crate::Environment;
use crate::runtime::Workload;
use crate::store::{Key, KeyedEvent, Kind, Node, Object};
use crate::token_bucket::{Rate, TokenBucket};

/// For the counts in the status of one set or Fleet, which in a busy one change many times a second.
const STATUS_RATE: Rate = Rate { burst: 5, interval: Duration::from_secs(2) };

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
    pub(super) notes: Notes,
    pub(super) scale_ups: ScaleUps,
    /// By set and by Fleet.
    status_writes: BTreeMap<Job, TokenBucket>,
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
            notes: Default::default(),
            scale_ups: Default::default(),
            status_writes: Default::default(),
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
                let changes = self.workloads.apply(*event).into_iter();
                changes.filter(|it| it.old != it.new).for_each(|it| self.workload_changed(it))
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

    pub(super) fn note(&mut self, server: &Cached<ServerView>, note: Note) {
        if let Some(current) = self.servers.get(&server.object.key()) {
            self.notes.insert(server, current, note);
        }
    }

    /// If a creation lands although it seemed to fail, the watch shows its ports again.
    pub(super) fn creation_ended(&mut self, key: &Key, place: Option<OwnedSemaphorePermit>) {
        match (self.servers.get(key), place) {
            (Some(server), Some(place)) => self.scale_ups.hold(server, place),
            (Some(_), None) => {}
            (None, _) => self.ports.free(key),
        }
    }

    /// Whether `job` may write new counts now. If not, it runs again when it may.
    pub(super) fn admit_status_write(&mut self, job: Job) -> bool {
        let now = Instant::now();
        let bucket = self.status_writes.entry(job.clone()).or_insert(TokenBucket::full(STATUS_RATE, now));
        bucket.take(now).map_err(|due| self.queue.add_at(job, due)).is_ok()
    }

    pub(super) fn forget_status_writes(&mut self, job: &Job) {
        self.status_writes.remove(job);
    }

    fn children_of<T>(&self, owner: &Object, among: &WriteThroughStore<T>) -> Vec<Arc<Cached<T>>> {
        let keys = owner.metadata.uid.as_ref().and_then(|uid| self.children.get(uid)).into_iter().flatten();
        let is_child = |cached: &&Arc<Cached<T>>| {
            cached.object.metadata.namespace == owner.metadata.namespace
                && cached.object.owner().map(|it| &it.uid) == owner.metadata.uid.as_ref()
        };
        keys.filter_map(|key| among.get(key)).filter(is_child).cloned().collect()
    }

    fn node_changed(&mut self, name: &str) {
        for key in self.nodes.workloads_on(name) {
            self.queue_server(key.clone());
            if let Some(set) = self.servers.get(&key).and_then(|server| server.object.owner()) {
                self.queue.add(Job::Set(Key::new(&key.namespace, &set.name)));
            }
        }
    }

    fn workload_changed(&mut self, changed: Changed<Key, Workload>) {
        self.nodes.workload_changed(&changed);
        if let (Some(old), None, Some(server)) = (&changed.old, &changed.new, self.servers.get(&changed.key))
        {
            self.notes.workload_removed(old, server);
        }
        self.queue_server(changed.key);
    }

    /// A new leader has a job for every server, and nearly all of those that have started find nothing to do.
    fn queue_server(&mut self, key: Key) {
        let server = self.servers.get(&key).map(|it| &it.view);
        let can_wait = server.is_none_or(|it| it.is_leaving() || it.has_started() && !self.has_synced());
        let priority = if can_wait { Priority::Background } else { Priority::Normal };
        self.queue.add_with(priority, Job::Server(key), Instant::now());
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
        self.notes.server_changed(&changed);
        self.scale_ups.server_changed(&changed);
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
        self.queue_server(changed.key);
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
