//! Holds a finished run to what Muster promises.

use std::collections::BTreeSet;

use muster_model::allocation::FailureKind;
use muster_model::resources::State;

use crate::others::{CAPACITY, Deed, Fleet};
use crate::record::{CallRecord, Grant, Life, LifeId, OrderId, Record, Violation, Writer, order_name};
use crate::world::{CLUSTERS, Time};
use crate::{limits, waiters};

struct Judge<'a> {
    record: &'a Record,
    violations: Vec<Violation>,
    events: Vec<String>,
}

/// Also adds what it saw to the tally.
pub(crate) fn judge(record: &mut Record) -> Vec<Violation> {
    let (violations, events) = waiters::judge(record);
    let mut judge = Judge { record, violations, events };
    for (id, life) in &record.lives {
        let grants: Vec<_> = grants(record).filter(|(_, grant)| grant.life == *id).collect();
        judge.given_once(id, life, &grants);
        judge.counted_once(id, life);
        judge.seats_kept(id, life, &grants);
        judge.never_taken_back(id, life, !grants.is_empty());
        judge.reclaimed(id, life, &grants);
    }
    record.calls.iter().for_each(|call| judge.refused_only_after_asking(call));
    (0..record.orders.len()).for_each(|order| judge.one_server_per_key(order));
    judge.served_despite_stale_reports();
    let Judge { violations, events, .. } = judge;
    events.into_iter().for_each(|event| record.count(event));
    violations
}

/// Every answer that named a server, and so may have reached its caller.
fn grants(record: &Record) -> impl Iterator<Item = (&CallRecord, &Grant)> {
    record.calls.iter().filter_map(|call| Some((call, call.answer.as_ref()?.as_ref().ok()?)))
}

impl Judge<'_> {
    fn blame_server(&mut self, id: &LifeId, life: &Life, what: &str) {
        let given = grants(self.record).filter(|(_, grant)| grant.life == *id).map(|(call, _)| call.order);
        let orders = life.orders.iter().copied().chain(given).map(order_name);
        self.violations
            .push(Violation::new(format!("{id} {what}"), orders.chain([format!("{}/", id.server)])));
    }

    fn blame_order(&mut self, order: OrderId, what: &str) {
        let marked = self.record.lives.iter().filter(|(_, life)| life.orders.contains(&order));
        let subjects = marked.map(|(id, _)| id.to_string()).chain([order_name(order)]);
        self.violations.push(Violation::new(format!("{} {what}", order_name(order)), subjects));
    }

    fn given_once(&mut self, id: &LifeId, life: &Life, grants: &[(&CallRecord, &Grant)]) {
        let took_it_ready = |(call, grant): &&(&CallRecord, &Grant)| {
            grant.seats == 1 || self.record.orders[call.order].fleet != Fleet::Lobby
        };
        let takers: BTreeSet<_> = grants.iter().filter(took_it_ready).map(|(call, _)| call.order).collect();
        let stock_takers = usize::from(life.first_taker == Some(Writer::Other(Deed::StockAllocation)));
        if takers.len() + stock_takers > 1 {
            self.blame_server(id, life, "went as a Ready server to more than one request");
        }
        if grants.iter().any(|(call, _)| !life.orders.contains(&call.order)) {
            self.blame_server(id, life, "was given to a request that the store never committed");
        }
        self.events.extend((life.orders.len() > 1).then(|| "server joined".into()));
    }

    fn counted_once(&mut self, id: &LifeId, life: &Life) {
        if life.repeated_seats != 0 {
            self.blame_server(id, life, "does not count exactly one seat for each key");
        }
        if life.listed.len() as i64 > life.seats.min(CAPACITY) {
            self.blame_server(id, life, "has more requests than seats");
        }
    }

    fn seats_kept(&mut self, id: &LifeId, life: &Life, grants: &[(&CallRecord, &Grant)]) {
        if grants.iter().any(|(call, _)| !life.listed.contains(&call.order)) {
            self.blame_server(id, life, "has lost the seat of a caller who may have its address");
        }
    }

    fn never_taken_back(&mut self, id: &LifeId, life: &Life, was_named: bool) {
        if !matches!(life.ended, Some((_, Writer::Agent(_)))) {
            return;
        }
        self.events.push("server reclaimed".into());
        if was_named || life.has_players {
            self.blame_server(id, life, "was taken back, though its address may have reached a caller");
        } else if life.state != State::Shutdown {
            self.blame_server(id, life, "was put back in use after its game may have seen Allocated");
        }
    }

    fn reclaimed(&mut self, id: &LifeId, life: &Life, grants: &[(&CallRecord, &Grant)]) {
        if life.state != State::Allocated || life.ended.is_some() {
            return;
        }
        // Each holder whose caller was told nothing has a seat, or the whole server, for nobody.
        for holder in life.holders.iter().filter(|holder| !limits::was_passed_on(self.record, id, **holder)) {
            match limits::for_holder(self.record, id, life, *holder) {
                Some(limit) => self.events.push(format!("limit {limit:?}")),
                None => {
                    self.blame_server(id, life, &format!("is still held by {holder:?}, and no limit applies"))
                }
            }
        }
        let is_told = |order: &OrderId| grants.iter().any(|(call, _)| call.order == *order);
        let untold = life.listed.iter().filter(|order| !is_told(order)).count();
        let accounted =
            life.holders.iter().filter(|holder| !limits::was_passed_on(self.record, id, **holder)).count();
        if untold > accounted && life.restamped.is_none() && life.counted.is_none() {
            self.blame_server(id, life, "lists a player for whom it has no holder");
        }
        if !life.has_players && life.holders.is_empty() {
            self.blame_server(id, life, "is left Allocated with no holder");
        }
        self.events.extend((!life.has_players && !grants.is_empty()).then(|| "limit ReplyLost".into()));
    }

    fn refused_only_after_asking(&mut self, call: &CallRecord) {
        let (Some(Err(failure)), order) = (&call.answer, self.record.orders[call.order]) else {
            return;
        };
        if matches!(failure.kind, FailureKind::Invalid | FailureKind::NoPolicy) {
            return self.blame_order(call.order, &format!("is sound, and was told: {failure}"));
        }
        if waiters::was_turned_away(self.record, call) {
            return;
        }
        let is_out_of_time = call.handled_until >= Some(call.sent + call.allowed);
        let is_out_of_retries = failure.message.contains("it is down and the retry budget");
        let is_shed = failure.kind == FailureKind::Overloaded;
        let is_cut_short = !call.clusters_tried.is_empty()
            && (is_out_of_time || is_out_of_retries || is_shed)
            && failure.kind != FailureKind::Full;
        if order.only_cluster.is_none() && call.clusters_tried.len() < CLUSTERS && !is_cut_short {
            self.blame_order(call.order, &format!("was refused after trying only {:?}", call.clusters_tried));
        }
    }

    fn served_despite_stale_reports(&mut self) {
        let last = self.record.orders.len() - 1;
        if !grants(self.record).any(|(call, _)| call.order == last) {
            self.blame_order(last, "was not given a new server, though all was well again");
        }
    }

    fn one_server_per_key(&mut self, order: OrderId) {
        let given: Vec<_> = grants(self.record).filter(|(call, _)| call.order == order).collect();
        for ((_, earlier), (call, later)) in given.iter().zip(given.iter().skip(1)) {
            let Life { ended, restamped, .. } = self.record.lives[&earlier.life];
            let is_past = |time: Option<Time>| time.is_some() && time <= call.handled_until;
            if earlier.life == later.life {
                let by = if call.to.node.cluster().is_some() { "an agent" } else { "a gateway" };
                self.events.push(format!("key replayed by {by}"));
            } else if is_past(restamped) {
                self.events.push("key ended by the stock allocator".into());
            } else if is_past(ended.map(|(at, _)| at)) {
                self.events.push("key outlived its match".into());
            } else if limits::splits_key(self.record, order, [&earlier.life, &later.life]) {
                self.events.push("key split by a fault".into());
            } else {
                self.blame_order(order, &format!("got {} and {} under one key", earlier.life, later.life));
            }
        }
    }
}
