//! The queues as calls use them: a place is taken, woken, and given up when it is dropped.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use muster_model::admin_api::WaitQueue;
use muster_model::allocation::{Failure, FailureKind};
use muster_model::attempt::KEY_LIFETIME;
use muster_model::digest::Digest;
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::metrics::{Ending, Metrics};
use super::preferences::Preference;
use super::queues::{MAX_WAITERS, Queue, Queues, Ticket, Turn, Wanted};
use super::traffic::Traffic;
use crate::routing::Request;
use crate::upstream::ClusterManager;

pub(super) const MAX_LISTED: usize = 50;

pub(crate) struct Waiting {
    pub(super) queues: Mutex<Queues>,
    pub(super) clusters: Arc<ClusterManager>,
    pub(super) metrics: Metrics,
    pub(crate) stopping: CancellationToken,
    /// Whether any cluster has a Fleet that follows demand. Traffic is measured only then.
    pub(super) can_scale: AtomicBool,
    pub(super) traffic: Mutex<Traffic>,
    /// The Fleets that grow for each of the first queues.
    pub(super) growing: Mutex<HashMap<Wanted, Vec<String>>>,
    /// By idempotency key, until it is served.
    places: Cache<Digest, u64>,
    calls: AtomicU64,
    hasher: RandomState,
}

/// A call's claim to a place in line, from its arrival.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    wanted: Wanted,
    ticket: Ticket,
}

pub(crate) struct Place<'a> {
    waiting: &'a Waiting,
    arrival: Arrival,
    key: Option<Digest>,
    wake: Arc<Notify>,
    since: Instant,
    pub(crate) ending: Ending,
}

impl Waiting {
    pub(crate) fn new(clusters: Arc<ClusterManager>, registry: &Registry) -> prometheus::Result<Self> {
        let places =
            Cache::builder().max_capacity(2 * MAX_WAITERS as u64).eviction_policy(EvictionPolicy::lru());
        Ok(Self {
            queues: Mutex::default(),
            clusters,
            metrics: Metrics::register(registry)?,
            stopping: CancellationToken::new(),
            can_scale: AtomicBool::new(false),
            traffic: Mutex::default(),
            growing: Mutex::default(),
            places: places.time_to_live(KEY_LIFETIME).build(),
            calls: AtomicU64::new(0),
            hasher: RandomState::new(),
        })
    }

    fn wanted(&self, Request { body, options, .. }: &Request) -> Wanted {
        // A preference turns a request from the local agent to the policies.
        let has_preference = options.prefers() && self.clusters.settings.local_agent.is_some();
        Wanted(self.hasher.hash_one((
            &body.namespace,
            &body.multi_cluster,
            &body.selectors,
            has_preference,
            options.constraints(),
        )))
    }

    pub(crate) fn note_allocation(&self, request: &Request, cluster: &Arc<str>) {
        if self.can_scale.load(Ordering::Relaxed) {
            let clusters = self.clusters.current.load();
            let policies = clusters.planner.table.namespaces.get(&request.body.namespace);
            let preference = Preference::among(policies.into_iter().flat_map(|it| &it.routes), request);
            self.traffic.lock().note((self.wanted(request), preference), request, cluster, Instant::now());
        }
    }

    pub(crate) fn arrive(&self, request: &Request) -> Arrival {
        let call = self.calls.fetch_add(1, Ordering::Relaxed);
        let place = request.key.and_then(|it| self.places.get(&it.key)).unwrap_or(call);
        Arrival { wanted: self.wanted(request), ticket: Ticket { place, call } }
    }

    /// Whether others already wait for the same.
    pub(crate) fn has_queue(&self, arrival: Arrival) -> bool {
        self.queues.lock().has(arrival.wanted)
    }

    pub(crate) fn enter(&self, arrival: Arrival, request: &Arc<Request>) -> Result<Place<'_>, Failure> {
        let (since, key) = (Instant::now(), request.key.map(|it| it.key));
        let full = || {
            Failure::new(FailureKind::Overloaded, format!("{MAX_WAITERS} calls already wait for a server"))
        };
        let wake =
            self.queues.lock().enter(arrival.wanted, arrival.ticket, request, since).ok_or_else(full)?;
        key.inspect(|key| self.places.insert(*key, arrival.ticket.place));
        self.metrics.waiters.inc();
        self.clusters.changed().notify_one();
        Ok(Place { waiting: self, arrival, key, wake, since, ending: Ending::Left })
    }

    /// With the number of all waiters.
    pub(crate) fn list(&self) -> (Vec<WaitQueue>, u64) {
        let queues = self.queues.lock();
        let describe = |(wanted, queue): (Wanted, &Queue)| WaitQueue {
            namespace: queue.request.body.namespace.chars().take(63).collect(),
            selectors: queue.request.body.selectors_in_short(),
            waiters: queue.len() as u64,
            longest_wait_ms: queue.first().map_or(0.0, |(_, since)| since.elapsed().as_millis() as f64),
            growing: self.growing.lock().get(&wanted).cloned().unwrap_or_default(),
        };
        (queues.in_order().into_iter().take(MAX_LISTED).map(describe).collect(), queues.count() as u64)
    }
}

impl Place<'_> {
    pub(crate) async fn turn(&self) {
        self.wake.notified().await;
    }

    /// For a call whose cap on latency has widened.
    pub(crate) fn widen(&mut self, request: &Arc<Request>) {
        let to = self.waiting.wanted(request);
        let from = std::mem::replace(&mut self.arrival.wanted, to);
        self.wake = self.waiting.queues.lock().transfer(from, to, self.arrival.ticket, request);
        self.waiting.clusters.changed().notify_one();
    }

    pub(crate) fn end_turn(&mut self, failure: Option<FailureKind>, ends_call: bool) {
        let (turn, ending) = match failure {
            None => (Turn::Served, Ending::Allocated),
            Some(FailureKind::Full) => (Turn::Full, Ending::Expired),
            Some(_) => (Turn::Failed, Ending::Expired),
        };
        if ends_call {
            self.ending = ending;
        }
        self.waiting.queues.lock().end_turn(self.arrival.wanted, self.arrival.ticket, turn, Instant::now());
        self.waiting.clusters.changed().notify_one();
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Waiting { queues, clusters, metrics, places, .. } = self.waiting;
        queues.lock().leave(self.arrival.wanted, self.arrival.ticket);
        clusters.changed().notify_one();
        metrics.waiters.dec();
        metrics.count(self.ending, self.since.elapsed());
        self.key.filter(|_| self.ending == Ending::Allocated).inspect(|key| places.invalidate(key));
    }
}
