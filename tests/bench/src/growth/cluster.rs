//! A cluster's servers in the in-memory store, and the games and controller that keep them turning over.
//!
//! Half are Ready and half Allocated. Each has a slot, which gives it its fleet and its node and which its
//! replacement inherits, and a number that no other server ever has, in its name and in a label.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use anyhow::Context;
use muster_agent::Environment;
use muster_agent::allocator::{Allocator, Settings};
use muster_agent::store::{Key, Kind, Store};
use muster_model::allocation::Allocation;
use muster_model::labels::{FLEET_LABEL, SET_LABEL};
use muster_model::request::AllocationRequest;
use muster_model::resources::State;
use muster_proto::allocation::Call;
use prometheus::Registry;
use serde_json::json;

use crate::relisting::Relisting;

pub(crate) const NAMESPACE: &str = "games";
pub(crate) const UNIQUE_LABEL: &str = "match";
pub(crate) const SEATS: &str = "seats";
pub(crate) const FLEETS: usize = 10;
pub(crate) const SERVERS_PER_NODE: usize = 50;

pub(crate) struct Cluster {
    pub(crate) store: Relisting,
    slots: Vec<Slot>,
    /// The slots of Allocated servers, oldest match first.
    matches: VecDeque<usize>,
    draws: usize,
    /// New servers belong to this era's GameServerSets, and run on its nodes.
    pub(crate) era: usize,
}

struct Slot {
    number: usize,
    is_ready: bool,
}

impl Cluster {
    pub(crate) async fn new(servers: usize) -> anyhow::Result<Self> {
        let slots = (0..servers).map(|number| Slot { number, is_ready: (number / FLEETS).is_multiple_of(2) });
        let slots = Vec::from_iter(slots);
        // Matches end all over the cluster, and in each fleet in turn.
        let mut matches = Vec::from_iter((0..servers).filter(|slot| !slots[*slot].is_ready));
        matches.sort_by_key(|slot| scatter(slot / FLEETS));
        let cluster = Self { store: Relisting::default(), slots, matches: matches.into(), draws: 0, era: 0 };
        for slot in 0..servers {
            cluster.create(slot).await?;
        }
        Ok(cluster)
    }

    pub(crate) async fn allocator(
        &self,
        registry: &Registry,
        environment: Environment,
    ) -> anyhow::Result<Arc<Allocator>> {
        let mut settings = Settings::new("growth", "system");
        settings.environment = environment;
        let allocator = Allocator::start(Arc::new(self.store.clone()), registry, settings)?;
        allocator.ready().await;
        Ok(Arc::new(allocator))
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = String> + use<> {
        let era = self.era;
        (0..self.slots.len()).step_by(SERVERS_PER_NODE).map(move |slot| node(slot, era))
    }

    /// The number of a Ready server, drawn evenly.
    pub(crate) fn some_ready(&mut self) -> usize {
        loop {
            self.draws += 1;
            let slot = &self.slots[scatter(self.draws) % self.slots.len()];
            if slot.is_ready {
                return slot.number;
            }
        }
    }

    pub(crate) fn start_match(&mut self, allocation: &Allocation) -> anyhow::Result<()> {
        let slot = self.slot_of(allocation)?;
        self.slots[slot].is_ready = false;
        self.matches.push_back(slot);
        Ok(())
    }

    pub(crate) async fn end_oldest_match(&mut self) -> anyhow::Result<()> {
        let slot = self.matches.pop_front().context("no match is on")?;
        self.slots[slot].is_ready = true;
        self.replace(slot).await
    }

    /// A new match with no players takes this one's place.
    pub(crate) async fn restart_match(&mut self, allocation: &Allocation) -> anyhow::Result<()> {
        self.replace(self.slot_of(allocation)?).await
    }

    fn slot_of(&self, allocation: &Allocation) -> anyhow::Result<usize> {
        let number = allocation.labels.get(UNIQUE_LABEL).context("the reply lacks the server's labels")?;
        Ok(number.parse::<usize>()? % self.slots.len())
    }

    async fn replace(&mut self, slot: usize) -> anyhow::Result<()> {
        let key = Key::new(NAMESPACE, &name(self.slots[slot].number));
        let seen = self.store.get(Kind::GameServer, &key).await?.revision();
        let patch = json!({ "status": { "state": State::Shutdown } });
        let seen = self.store.update(Kind::GameServer, &key, seen, patch).await?.revision();
        self.store.delete(Kind::GameServer, &key, seen).await?;
        self.slots[slot].number += self.slots.len();
        self.create(slot).await
    }

    async fn create(&self, slot: usize) -> anyhow::Result<()> {
        let (Slot { number, is_ready }, era) = (&self.slots[slot], self.era);
        let server = json!({
            "metadata": {
                "name": name(*number),
                "labels": {
                    FLEET_LABEL: fleet(slot),
                    SET_LABEL: format!("{}-{era}", fleet(slot)),
                    UNIQUE_LABEL: number.to_string(),
                },
            },
            "status": {
                "state": if *is_ready { State::Ready } else { State::Allocated },
                "nodeName": node(slot, era),
                "address": "192.0.2.1",
                "ports": [{ "name": "default", "port": 7000 + slot % SERVERS_PER_NODE }],
                "counters": { SEATS: { "count": 0, "capacity": 10 } },
            },
        });
        self.store.create(Kind::GameServer, NAMESPACE, server).await?;
        Ok(())
    }
}

/// A cluster size that every fleet has an equal part of, with Ready servers to spare.
pub(crate) fn workable(servers: usize) -> usize {
    servers.next_multiple_of(2 * FLEETS).max(400)
}

/// Asks for a Ready server of the fleet that server `number` is in.
pub(crate) fn fleet_request(number: usize) -> AllocationRequest {
    let mut request = AllocationRequest::any_ready(NAMESPACE);
    request.selectors[0].labels.match_labels.insert(FLEET_LABEL.into(), fleet(number));
    request
}

pub(crate) fn call(request: AllocationRequest) -> Call {
    let (headers, extensions) = Default::default();
    Call { request, timeout: None, idempotency_key: None, attempt: None, headers, extensions }
}

pub(crate) fn node(slot: usize, era: usize) -> String {
    format!("node-{}-{era}", slot / SERVERS_PER_NODE)
}

pub(crate) fn fleet(number: usize) -> String {
    format!("fleet-{}", number % FLEETS)
}

/// As in a real set, the order of names says nothing of age or node.
pub(crate) fn name(number: usize) -> String {
    format!("game-{:016x}", scatter(number))
}

fn scatter(number: usize) -> usize {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(number) as usize
}
