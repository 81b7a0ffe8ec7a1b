//! All that the controller knows, and the work that each change to it brings.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use muster_model::labels::FLEET_LABEL;
use muster_model::resources::{State, Totals};
use tokio::time::Instant;

use super::autoscaler::AutoscalerDigest;
use super::fleet::FleetDigest;
use super::metrics::History;
use super::mirror::{Changed, Held, Mirror, News, Objects};
use super::nodes::Nodes;
use super::queue::Queue;
use super::server::{Digest, PortLedger};
use super::set::{Member, NodeLoads, RemovalOrder, SetDigest, totals};
use crate::Environment;
use crate::runtime::{Feed, Node, Workload};
use crate::store::{Key, Kind, Object};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    Server(Key),
    Set(Key),
    Fleet(Key),
    Autoscaler(Key),
}

pub(super) enum Update {
    Stored(Kind, News),
    Workloads(Box<Feed<Key, Workload>>),
    Nodes(Feed<String, Node>),
}

pub(super) struct World {
    pub(super) servers: Objects<Digest>,
    pub(super) sets: Objects<SetDigest>,
    pub(super) fleets: Objects<FleetDigest>,
    /// No job depends on having seen them all, so `is_whole` does not wait for them.
    pub(super) autoscalers: Objects<AutoscalerDigest>,
    pub(super) workloads: Mirror<Key, Workload>,
    pub(super) nodes: Nodes,
    pub(super) ports: PortLedger,
    pub(super) loads: NodeLoads,
    pub(super) queue: Queue<Job>,
    /// By the owner's uid. Labels play no part, since an allocation may change them.
    children: HashMap<String, BTreeSet<Key>>,
    /// Each Fleet's stored total when it was first seen, plus those seen since.
    allocations: HashMap<Key, i64>,
    /// From the end of the first listings. A later listing keeps what was known.
    pub(super) has_been_whole: bool,
    history: History,
    environment: Environment,
}

impl World {
    pub(super) const KINDS: [Kind; 4] =
        [Kind::GameServer, Kind::GameServerSet, Kind::Fleet, Kind::FleetAutoscaler];

    pub(super) fn new(history: History, environment: Environment) -> Self {
        let (servers, sets, fleets, autoscalers, workloads, nodes) = Default::default();
        let (ports, loads, queue, children, allocations) = Default::default();
        Self {
            servers,
            sets,
            fleets,
            autoscalers,
            workloads,
            nodes,
            ports,
            loads,
            queue,
            children,
            allocations,
            has_been_whole: false,
            history,
            environment,
        }
    }

    /// False during a listing, when what is missing may just not have been shown yet.
    pub(super) fn is_whole(&self) -> bool {
        let stored = self.servers.is_whole() && self.sets.is_whole() && self.fleets.is_whole();
        stored && self.workloads.is_whole() && self.nodes.is_whole()
    }

    pub(super) fn apply(&mut self, update: Update) {
        match update {
            Update::Stored(Kind::GameServer, news) => {
                self.servers.hear(news).into_iter().for_each(|it| self.server_changed(it))
            }
            Update::Stored(Kind::GameServerSet, news) => {
                self.sets.hear(news).into_iter().for_each(|it| self.set_changed(it))
            }
            Update::Stored(Kind::Fleet, news) => {
                self.fleets.hear(news).into_iter().for_each(|it| self.fleet_changed(it))
            }
            Update::Stored(Kind::FleetAutoscaler, news) => {
                for Changed { key, old, new } in self.autoscalers.hear(news) {
                    if !old.zip(new).is_some_and(|(old, new)| old.asks_the_same_as(&new)) {
                        self.queue.add(Job::Autoscaler(key));
                    }
                }
            }
            Update::Stored(..) => {}
            Update::Workloads(feed) => {
                for changed in self.workloads.follow(*feed).into_iter().filter(|it| it.old != it.new) {
                    self.queue.add(Job::Server(changed.key));
                }
            }
            Update::Nodes(feed) => {
                self.nodes.follow(feed, self.environment.now()).iter().for_each(|it| self.node_changed(it))
            }
        }
        self.has_been_whole |= self.is_whole();
    }

    pub(super) fn members_of(&self, set: &Object) -> Vec<Member> {
        self.children_of(set, &self.servers)
    }

    pub(super) fn sets_of(&self, fleet: &Object) -> Vec<Arc<Held<SetDigest>>> {
        self.children_of(fleet, &self.sets)
    }

    pub(super) fn totals_of_fleet(&self, fleet: &Object) -> Totals {
        let spec = self.fleets.get(&fleet.key()).and_then(|held| held.digest.spec.as_ref().ok());
        totals(spec.map(|spec| &spec.template.spec), self.servers_of_fleet(fleet).iter().map(|it| &it.digest))
    }

    /// In the order in which a scale-down would take them.
    pub(super) fn removable_of_fleet(&self, fleet: &Object) -> Vec<Member> {
        let mut servers = self.servers_of_fleet(fleet);
        servers.retain(|server| server.digest.is_removable());
        if let Some(spec) = self.fleets.get(&fleet.key()).and_then(|held| held.digest.spec.as_ref().ok()) {
            RemovalOrder {
                scheduling: spec.scheduling,
                priorities: &spec.priorities,
                loads: &self.loads,
                keeps_ready: false,
            }
            .sort(&mut servers);
        }
        servers
    }

    pub(super) fn allocations_of_fleet(&self, fleet: &Key) -> i64 {
        self.allocations.get(fleet).copied().unwrap_or_default()
    }

    fn servers_of_fleet(&self, fleet: &Object) -> Vec<Member> {
        self.sets_of(fleet).iter().flat_map(|set| self.members_of(&set.object)).collect()
    }

    fn children_of<T>(&self, owner: &Object, among: &Objects<T>) -> Vec<Arc<Held<T>>> {
        let keys = owner.metadata.uid.as_ref().and_then(|uid| self.children.get(uid)).into_iter().flatten();
        let is_child = |held: &&Arc<Held<T>>| {
            held.object.metadata.namespace == owner.metadata.namespace
                && held.object.owner().map(|it| &it.uid) == owner.metadata.uid.as_ref()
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

    fn server_changed(&mut self, changed: Changed<Key, Held<Digest>>) {
        let [old, new] = [&changed.old, &changed.new].map(|held| held.as_ref().map(|held| &held.digest));
        match new {
            Some(server) => self.ports.observe(&changed.key, server),
            None => self.ports.free(&changed.key),
        }
        self.loads.replace(old, new);
        self.history.server_changed(&changed, &self.fleets);
        self.link_to_owner(&changed, Job::Set);
        let is_allocated = |server: &Digest| server.state() == State::Allocated;
        let fleet = changed.new.as_ref().and_then(|held| held.object.label(FLEET_LABEL));
        if let Some(fleet) =
            fleet.filter(|_| old.map(is_allocated) == Some(false) && new.is_some_and(is_allocated))
        {
            let fleet = Key::new(&changed.key.namespace, fleet);
            self.allocations.entry(fleet.clone()).and_modify(|total| *total = total.saturating_add(1));
            self.queue.add_at(Job::Fleet(fleet), Instant::now() + LONGEST_GATHERING);
        }
        self.queue.add(Job::Server(changed.key));
    }

    fn set_changed(&mut self, changed: Changed<Key, Held<SetDigest>>) {
        self.link_to_owner(&changed, Job::Fleet);
        let [old, new] = [&changed.old, &changed.new].map(|held| held.as_ref().map(|held| &held.digest.spec));
        self.queue.add_at(Job::Set(changed.key), own_change_due(old == new));
    }

    fn fleet_changed(&mut self, changed: Changed<Key, Held<FleetDigest>>) {
        let [old, new] = [&changed.old, &changed.new].map(Option::as_deref);
        if old.map(|it| &it.object.metadata.uid) != new.map(|it| &it.object.metadata.uid) {
            self.history.forget_fleet(&changed.key);
            self.allocations.remove(&changed.key);
            self.allocations.extend(new.map(|fleet| (changed.key.clone(), fleet.digest.status.allocations)));
        }
        let is_same_spec = old.map(|it| &it.digest.spec) == new.map(|it| &it.digest.spec);
        self.queue.add_at(Job::Fleet(changed.key), own_change_due(is_same_spec));
    }

    /// Keeps `children` true, and queues the owner's job.
    fn link_to_owner<T>(&mut self, changed: &Changed<Key, Held<T>>, job: fn(Key) -> Job) {
        let [old, new] =
            [&changed.old, &changed.new].map(|held| held.as_ref().and_then(|held| held.object.owner()));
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
                Instant::now() + gathering(family),
            );
        }
    }
}

const LONGEST_GATHERING: Duration = Duration::from_secs(1);

/// How long an owner lets its children's changes gather. Each run reads them all and writes a status, and
/// those writes compete with allocations.
fn gathering(children: usize) -> Duration {
    Duration::from_millis(100 + children as u64 / 2).min(LONGEST_GATHERING)
}

/// A change that leaves the spec alone is nearly always the job's own status write.
fn own_change_due(is_same_spec: bool) -> Instant {
    Instant::now() + if is_same_spec { LONGEST_GATHERING } else { Duration::ZERO }
}
