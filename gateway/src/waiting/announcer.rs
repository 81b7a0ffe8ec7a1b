//! Works out this gateway's demand, and tells the agents: when it changes, and again before it expires.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use muster_model::demand::{DEMAND_INTERVAL, DEMAND_LIFETIME, Demand, FleetDemand, GatewayId, ScalableFleet};
use muster_model::digest::Digest;
use tokio::time::{Instant, timeout};

use super::demand::{Ledger, Target};
use super::preferences;
use super::queues::{Queue, Wanted};
use super::room::{MAX_LISTED, Waiting};
use super::supply::clusters_up;
use crate::routing::Request;
use crate::upstream::{Clusters, Endpoint};

/// Calls are dealt out by the policies' weights in this many parts.
const PARTS: usize = 16;
const MAX_GROWING: usize = 8;

pub(super) struct Announcer {
    gateway: GatewayId,
    told: Vec<Told>,
}

struct Told {
    endpoint: Arc<Endpoint>,
    fleets: Vec<FleetDemand>,
    at: Instant,
}

impl Announcer {
    pub(super) fn new(gateway: GatewayId) -> Self {
        Self { gateway, told: Vec::new() }
    }

    /// Returns whether the demand will change by itself, as a lost cluster's traffic fades.
    pub(super) fn update(&mut self, waiting: &Waiting, clusters: &Clusters, now: Instant) -> bool {
        let can_scale = clusters.endpoint_ids().any(|id| clusters[id].state.scalable().is_some());
        waiting.can_scale.store(can_scale, Ordering::Relaxed);
        let (mut ledger, mut growing, mut is_fading) = (Ledger::default(), HashMap::new(), false);
        if can_scale {
            growing = add_waiters(&mut ledger, waiting, clusters);
            is_fading = add_failover(&mut ledger, waiting, clusters, now);
        }
        *waiting.growing.lock() = growing;

        let mut before = std::mem::take(&mut self.told);
        for (id, fleets) in ledger.by_endpoint() {
            let known = before.extract_if(.., |it| Arc::ptr_eq(&it.endpoint, &clusters[id])).next();
            let told = known.filter(|it| it.fleets == fleets);
            let told = told.unwrap_or_else(|| self.tell(clusters[id].clone(), fleets, now));
            self.told.push(told);
        }
        before.into_iter().for_each(|it| drop(self.tell(it.endpoint, Vec::new(), now)));
        is_fading
    }

    /// Gives when the next renewal is due.
    pub(super) fn renew(&mut self, now: Instant) -> Option<Instant> {
        let told = std::mem::take(&mut self.told);
        let renew = |it: Told| {
            if now < it.at + DEMAND_INTERVAL { it } else { self.tell(it.endpoint, it.fleets, now) }
        };
        self.told = told.into_iter().map(renew).collect();
        self.told.iter().map(|it| it.at + DEMAND_INTERVAL).min()
    }

    /// What does not arrive is repeated, or else expires.
    fn tell(&self, endpoint: Arc<Endpoint>, fleets: Vec<FleetDemand>, now: Instant) -> Told {
        let (peer, demand) =
            (endpoint.peer.clone(), Demand { gateway: self.gateway, fleets: fleets.clone() });
        tokio::spawn(async move { timeout(DEMAND_LIFETIME / 2, peer.demand(demand)).await });
        Told { endpoint, fleets, at: now }
    }
}

/// Gives the Fleets that grow for each of the first queues.
fn add_waiters(ledger: &mut Ledger, waiting: &Waiting, clusters: &Clusters) -> HashMap<Wanted, Vec<String>> {
    let outline = |(wanted, queue): (Wanted, &Queue)| (wanted, queue.id, queue.requests());
    let queues = Vec::from_iter(waiting.queues.lock().in_order().into_iter().map(outline));
    let mut growing = HashMap::new();
    for (wanted, id, requests) in queues {
        // A lone waiter needs no grouping.
        let sample = requests.get(1).cloned();
        let places = sample.iter().flat_map(|request| clusters_up(request, clusters, |_, _| 0.5));
        let routes =
            places.filter(|it| it.route.drain.is_none() && clusters[it.endpoint].state.scalable().is_some());
        let routes = Vec::from_iter(routes.map(|it| it.route));
        let mut names = BTreeSet::new();
        for (request, calls) in preferences::group(requests, &routes) {
            for part in 0..PARTS.min(calls) {
                let targets = targets(&request, clusters, id + part as u64);
                let taken = ledger.add_waiters(&targets, (calls - part).div_ceil(PARTS));
                names.extend(taken.iter().map(|it| format!("{}/{}", it.cluster, it.fleet)));
            }
        }
        if growing.len() < MAX_LISTED {
            growing.insert(wanted, names.into_iter().take(MAX_GROWING).collect());
        }
    }
    growing
}

/// Returns whether any cluster has lost its traffic.
fn add_failover(ledger: &mut Ledger, waiting: &Waiting, clusters: &Clusters, now: Instant) -> bool {
    let mut streams = waiting.traffic.lock().streams(now);
    streams.retain(|stream| {
        let places = clusters_up(&stream.request, clusters, |_, _| 0.5);
        places.iter().all(|it| it.route.cluster != stream.cluster || it.route.drain.is_some())
    });
    for stream in &streams {
        let rate = stream.per_minute(now) / PARTS as f64;
        (0..PARTS as u64)
            .for_each(|part| ledger.add_failover(&targets(&stream.request, clusters, part), rate));
    }
    !streams.is_empty()
}

/// Best first. The same `part` always draws alike, so that demand does not wander among clusters.
fn targets(request: &Request, clusters: &Clusters, part: u64) -> Vec<Target> {
    let draw = |purpose: &str, cluster: &str| {
        Digest::of(&[&part.to_le_bytes(), purpose.as_bytes(), cluster.as_bytes()]).fraction()
    };
    let mut targets = Vec::new();
    for place in clusters_up(request, clusters, draw) {
        let state = &clusters[place.endpoint].state;
        let Some(fleets) = state.scalable() else { continue };
        let (summary, at) = (state.capacity(), (&place.route.cluster, place.endpoint));
        let first_match =
            |fleet: &ScalableFleet| place.selectors.iter().position(|it| fleet.fresh.may_match(it));
        let here = fleets.iter().filter(|it| it.fresh.namespace == place.namespace);
        let mut matching = Vec::from_iter(here.filter_map(|it| Some((first_match(it)?, it))));
        matching.sort_by_key(|(selector, _)| *selector);
        targets.extend(matching.iter().map(|(_, it)| Target::new(at, it, summary.as_deref(), &request.body)));
    }
    targets
}
