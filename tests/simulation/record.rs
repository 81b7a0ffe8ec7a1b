//! What callers were told, what crossed the network and what the stores committed.
//!
//! Each request leaves its own mark and counts on the server that it takes, so the record relies on none of
//! Muster's bookkeeping. Receipts are read only to tell which attempt a commit came from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::ops::Range;
use std::time::Duration;

use muster_agent::store::{Object, Revision};
use muster_model::allocation::{Allocation, Failure};
use muster_model::attempt::{Holder, Release};
use muster_model::receipt::{self, Receipt};
use muster_model::resources::{Counter, List, State};
use serde::Deserialize;

use crate::faults::{Episode, Fault};
use crate::limits::COMMIT_HORIZON;
use crate::network::Host;
use crate::others::{Deed, Fleet};
use crate::processes::ProcessId;
use crate::world::Time;

/// A counter that every allocation adds one to.
pub(crate) const SEATS: &str = "seats";
/// Counters that requests with and without a key add one to.
pub(crate) const KEYED: &str = "keyed";
pub(crate) const UNKEYED: &str = "unkeyed";
/// A list that every allocation adds its order to.
pub(crate) const PLAYERS: &str = "players";
/// An annotation: how often the game has gone back to Ready.
pub(crate) const LIFE: &str = "life";
/// Begins the trace's lines about faults.
pub(crate) const FAULT_MARK: &str = "!!";
const ORDER_PREFIX: &str = "order-";

pub(crate) type OrderId = usize;
pub(crate) type CallId = usize;

#[derive(Default)]
pub(crate) struct Record {
    pub(crate) now: Time,
    pub(crate) trace: Vec<String>,
    pub(crate) tally: BTreeMap<String, usize>,
    pub(crate) episodes: Vec<Episode>,
    /// Servers outside Fleets share one group in reports, which then cannot tell what a request will find.
    pub(crate) has_fleets: bool,
    pub(crate) orders: Vec<Order>,
    pub(crate) calls: Vec<CallRecord>,
    pub(crate) attempts: BTreeMap<Holder, AttemptRecord>,
    /// Attempts whose release some receipt has held.
    pub(crate) stored_releases: BTreeSet<Holder>,
    pub(crate) lives: BTreeMap<LifeId, Life>,
    /// The life in which each server first had each holder.
    pub(crate) first_lives: BTreeMap<(String, Holder), usize>,
    pub(crate) exits: BTreeMap<ProcessId, (Time, Exit)>,
    /// When faults kept each agent from its store.
    pub(crate) hindrances: BTreeMap<ProcessId, Vec<Range<Time>>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Order {
    pub(crate) fleet: Fleet,
    pub(crate) is_keyed: bool,
    /// Set if it goes straight to that cluster's agents.
    pub(crate) only_cluster: Option<usize>,
    /// How long each of its calls may wait for a server.
    pub(crate) wait: Option<Duration>,
}

pub(crate) struct CallRecord {
    pub(crate) order: OrderId,
    pub(crate) to: ProcessId,
    pub(crate) sent: Time,
    pub(crate) allowed: Duration,
    /// When its caller hung up.
    pub(crate) left: Option<Time>,
    pub(crate) handled_until: Option<Time>,
    pub(crate) clusters_tried: BTreeSet<usize>,
    /// Whether or not it reached the caller.
    pub(crate) answer: Option<Result<Grant, Failure>>,
}

pub(crate) struct Grant {
    pub(crate) life: LifeId,
    pub(crate) seats: i64,
}

#[derive(Default)]
pub(crate) struct AttemptRecord {
    pub(crate) call: CallId,
    pub(crate) sent: Time,
    pub(crate) deadline: Time,
    /// When a gateway heard how it had gone.
    pub(crate) returned: Option<Time>,
    /// When each agent first heard that it was given up.
    pub(crate) release_heard: BTreeMap<ProcessId, Time>,
    /// The agents that were given a copy of its release.
    pub(crate) keepers: BTreeSet<ProcessId>,
    /// Whether an agent answered it with a server.
    pub(crate) was_granted: bool,
    /// The agents that it arrived at.
    pub(crate) handlers: BTreeSet<ProcessId>,
    pub(crate) releases_sent: Vec<(Time, Host)>,
    /// Whether the gateway got an answer after which it need not ask again.
    pub(crate) is_settled: bool,
}

/// A server from when it is Ready until it is shut down or Ready again.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LifeId {
    pub(crate) server: String,
    pub(crate) number: usize,
}

pub(crate) struct Life {
    pub(crate) revision: Revision,
    pub(crate) fleet: String,
    /// While it was Ready, which may be for ever.
    pub(crate) ready: Range<Time>,
    pub(crate) state: State,
    pub(crate) seats: i64,
    /// Seats that keys took while they already had one, before any stock re-allocation.
    pub(crate) repeated_seats: i64,
    pub(crate) orders: BTreeSet<OrderId>,
    /// When each order's mark was committed.
    pub(crate) marked: BTreeMap<OrderId, Time>,
    pub(crate) holders: BTreeSet<Holder>,
    /// The list [`PLAYERS`], in which each order puts its own number.
    pub(crate) listed: BTreeSet<OrderId>,
    /// When its game first wrote a count, after which a seat may be the game's own.
    pub(crate) counted: Option<Time>,
    /// Every holder that it has had, with the time and the agent of the commit.
    pub(crate) commits: BTreeMap<Holder, (Time, ProcessId)>,
    pub(crate) first_taker: Option<Writer>,
    /// A caller received its address, or the stock allocator gave it out.
    pub(crate) has_players: bool,
    /// When the stock allocator first allocated it again, which ends its keys.
    pub(crate) restamped: Option<Time>,
    pub(crate) ended: Option<(Time, Writer)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Agent(ProcessId),
    Other(Deed),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Exit {
    Crashed,
    Stopped { finishing_from: Time },
}

pub(crate) struct Violation {
    pub(crate) what: String,
    /// The trace's names for the orders and servers concerned.
    pub(crate) subjects: Vec<String>,
}

#[derive(Deserialize)]
struct Status {
    state: State,
    counters: BTreeMap<String, Counter>,
    lists: BTreeMap<String, List>,
}

pub(crate) fn order_mark(order: OrderId) -> String {
    format!("{ORDER_PREFIX}{order}")
}

/// How the trace names an order.
pub(crate) fn order_name(order: OrderId) -> String {
    format!("[order {order}]")
}

impl Violation {
    pub(crate) fn new(what: impl Into<String>, subjects: impl IntoIterator<Item = String>) -> Self {
        Self { what: what.into(), subjects: Vec::from_iter(subjects) }
    }
}

impl LifeId {
    fn new(server: &str, number: Option<&str>) -> Self {
        Self { server: server.into(), number: number.and_then(|n| n.parse().ok()).expect("it has a life") }
    }

    fn of(allocation: &Allocation) -> Self {
        Self::new(&allocation.name, allocation.annotations.get(LIFE).map(String::as_str))
    }

    pub(crate) fn cluster(&self) -> usize {
        self.server[1..2].parse().expect("a server's name begins with its cluster's")
    }
}

impl Display for LifeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.server, self.number)
    }
}

fn describe(outcome: &Result<Allocation, Failure>) -> String {
    outcome
        .as_ref()
        .map_or_else(|failure| format!("{:?}: {failure}", failure.kind), |a| LifeId::of(a).to_string())
}

impl Record {
    fn note(&mut self, what: impl Display) {
        self.trace.push(format!("{:>7} ms {what}", self.now.as_millis()));
    }

    fn note_attempt(&mut self, holder: Holder, what: impl Display) {
        let order = order_name(self.calls[self.attempts[&holder].call].order);
        self.note(format_args!("{order} {holder:?} {what}"));
    }

    pub(crate) fn note_fault(&mut self, what: impl Display) {
        self.note(format_args!("{FAULT_MARK} {what}"));
    }

    pub(crate) fn count(&mut self, event: impl Display) {
        *self.tally.entry(event.to_string()).or_default() += 1;
    }

    /// Counts a fault when it has an effect, not when it is planned.
    pub(crate) fn count_fault(&mut self, fault: Fault) {
        self.count(format_args!("fault {fault:?}"));
    }

    pub(crate) fn exit(&mut self, process: ProcessId, exit: Exit) {
        self.exits.insert(process, (self.now, exit));
        self.note_fault(format_args!("{process} {exit:?}"));
    }

    pub(crate) fn hindered(&mut self, agent: ProcessId, length: Duration) {
        self.hindrances.entry(agent).or_default().push(self.now..self.now + length);
    }

    pub(crate) fn place(&mut self, order: Order) -> OrderId {
        self.note(format_args!("{} {order:?}", order_name(self.orders.len())));
        self.orders.push(order);
        self.orders.len() - 1
    }

    pub(crate) fn call_sent(&mut self, order: OrderId, to: ProcessId, allowed: Duration) -> CallId {
        self.note(format_args!("{} calls {to}, allowing {allowed:?}", order_name(order)));
        let (handled_until, clusters_tried, answer) = Default::default();
        self.calls.push(CallRecord {
            order,
            to,
            sent: self.now,
            allowed,
            left: None,
            handled_until,
            clusters_tried,
            answer,
        });
        self.calls.len() - 1
    }

    pub(crate) fn call_answered(&mut self, call: CallId, outcome: &Result<Allocation, Failure>) {
        let CallRecord { order, to, .. } = self.calls[call];
        self.note(format_args!("{} {to} answers {}", order_name(order), describe(outcome)));
        let grant = |a: &Allocation| Grant { life: LifeId::of(a), seats: a.counters[SEATS].count };
        self.calls[call].answer = Some(outcome.as_ref().map(grant).map_err(Failure::clone));
    }

    pub(crate) fn call_ended(&mut self, call: CallId, received: Option<&Allocation>, was_impatient: bool) {
        let ending = match received {
            Some(_) => "call served",
            None if was_impatient => "caller hung up",
            None => "call failed",
        };
        // Most of these are meant to go without.
        if self.orders[self.calls[call].order].fleet != Fleet::Scarce {
            self.count(ending);
        }
        self.calls[call].left = (received.is_none() && was_impatient).then_some(self.now);
        self.note(format_args!("{} {ending}", order_name(self.calls[call].order)));
        if let Some(life) = received.and_then(|allocation| self.lives.get_mut(&LifeId::of(allocation))) {
            life.has_players = true;
        }
    }

    pub(crate) fn attempt_sent(
        &mut self,
        call: CallId,
        holder: Holder,
        (from, to): (ProcessId, ProcessId),
        allowed: Duration,
    ) {
        let first =
            AttemptRecord { call, sent: self.now, deadline: self.now + allowed, ..AttemptRecord::default() };
        self.attempts.entry(holder).or_insert(first);
        self.note_attempt(holder, format_args!("goes from {from} to {to}, allowing {allowed:?}"));
        if from.node.cluster().is_some() {
            self.count("request forwarded");
        }
    }

    pub(crate) fn attempt_arrived(&mut self, holder: Holder, at: ProcessId) {
        self.attempts.entry(holder).and_modify(|attempt| _ = attempt.handlers.insert(at));
        if !self.attempts[&holder].release_heard.is_empty() {
            self.note_attempt(holder, format_args!("reaches {at} after its release"));
            self.count("request after its release");
        }
    }

    pub(crate) fn attempt_answered(
        &mut self,
        holder: Holder,
        by: ProcessId,
        outcome: &Result<Allocation, Failure>,
    ) {
        self.note_attempt(holder, format_args!("gets from {by}: {}", describe(outcome)));
        self.attempts.entry(holder).and_modify(|attempt| attempt.was_granted |= outcome.is_ok());
    }

    pub(crate) fn attempt_returned(&mut self, holder: Holder) {
        let now = self.now;
        self.attempts.entry(holder).and_modify(|attempt| attempt.returned = Some(now));
    }

    pub(crate) fn backup_kept(&mut self, holder: Holder, by: ProcessId) {
        if self.attempts.get_mut(&holder).is_some_and(|attempt| attempt.keepers.insert(by)) {
            self.note_attempt(holder, format_args!("has its release kept by {by}"));
        }
    }

    pub(crate) fn release_sent(&mut self, holder: Holder, host: Host) {
        let now = self.now;
        self.attempts.entry(holder).and_modify(|attempt| attempt.releases_sent.push((now, host)));
    }

    pub(crate) fn release_heard(&mut self, holder: Holder, by: ProcessId, answer: Release) {
        self.count(format_args!("release {answer:?}"));
        // An attempt can be given up while it still waits for its connection.
        let Some(attempt) = self.attempts.get_mut(&holder) else {
            return;
        };
        let is_news = *attempt.release_heard.entry(by).or_insert(self.now) == self.now;
        if is_news || answer != Release::NotFound {
            self.note_attempt(holder, format_args!("is released at {by}: {answer:?}"));
        }
    }

    pub(crate) fn release_answered(
        &mut self,
        holder: Holder,
        to: ProcessId,
        asked_at: Time,
        answer: Release,
    ) {
        let maker = self.attempts.get(&holder).map(|attempt| self.calls[attempt.call].to);
        if answer == Release::Pending
            && maker.is_some_and(|maker| maker != to && self.exits.contains_key(&maker))
        {
            self.count("release delivered by another gateway");
        }
        if let Some(attempt) = self.attempts.get_mut(&holder) {
            let is_past_doubt = asked_at >= attempt.deadline + COMMIT_HORIZON;
            attempt.is_settled |= answer.is_final() || (answer == Release::NotFound && is_past_doubt);
        }
    }

    pub(crate) fn commit(&mut self, writer: Writer, object: &Object) {
        let (now, id) = (self.now, LifeId::new(&object.key().name, object.annotation(LIFE)));
        let Status { state, counters, lists } = object.status().expect("the status is sound");
        let annotations = object.metadata.annotations.iter().flatten();
        let orders: BTreeSet<OrderId> =
            annotations.filter_map(|(key, _)| key.strip_prefix(ORDER_PREFIX)?.parse().ok()).collect();
        let receipt = object.annotation(receipt::ANNOTATION).and_then(Receipt::parse).unwrap_or_default();
        // A receipt stays on a server that goes back to Ready.
        let of_this_life = |holder: &Holder| {
            *self.first_lives.entry((id.server.clone(), *holder)).or_insert(id.number) == id.number
        };
        let (seats, holders) =
            (counters[SEATS].count, BTreeSet::from_iter(receipt.holders().filter(of_this_life)));
        let listed = BTreeSet::<OrderId>::from_iter(
            lists[PLAYERS].values.iter().filter_map(|order| order.parse().ok()),
        );
        self.stored_releases.extend(receipt.replaced().iter().map(|release| release.attempt.holder()));
        let who = match writer {
            Writer::Agent(agent) => agent.to_string(),
            Writer::Other(deed) => {
                self.count(format_args!("writer {deed:?}"));
                format!("{deed:?}")
            }
        };
        self.note(format_args!(
            "{who} writes {id}: {state:?}, {seats} seats, orders {listed:?}, {holders:?}"
        ));

        let previous = id.number.checked_sub(1).map(|number| LifeId { number, ..id.clone() });
        if let Some(previous) = previous.and_then(|previous| self.lives.get_mut(&previous)) {
            previous.ended.get_or_insert((now, writer));
        }
        let before = self.lives.remove(&id);
        let has_left_allocated =
            state != State::Allocated && before.as_ref().is_some_and(|life| life.state == State::Allocated);
        let ready = before.as_ref().map_or(now..Time::MAX, |life| life.ready.clone());
        let counted = before.as_ref().and_then(|life| life.counted);
        if matches!(writer, Writer::Agent(_)) && before.as_ref().is_some_and(|life| life.seats > seats) {
            self.count("seat given back");
        }
        let keys = listed.iter().filter(|order| self.orders[**order].is_keyed).count() as i64;
        let frozen = before.as_ref().filter(|life| life.restamped.is_some()).map(|life| life.repeated_seats);
        let (mut marked, mut commits, first_taker, has_players, restamped, ended) = before
            .map(|life| {
                (life.marked, life.commits, life.first_taker, life.has_players, life.restamped, life.ended)
            })
            .unwrap_or_default();
        orders.iter().for_each(|order| _ = marked.entry(*order).or_insert(now));
        if let Writer::Agent(agent) = writer {
            holders.iter().for_each(|holder| _ = commits.entry(*holder).or_insert((now, agent)));
        }
        let life = Life {
            revision: object.revision(),
            fleet: object.metadata.labels.as_ref().expect("it has labels")["fleet"].clone(),
            ready: if state == State::Ready { ready } else { ready.start..ready.end.min(now) },
            state,
            seats,
            repeated_seats: frozen.unwrap_or(counters[KEYED].count - keys),
            orders,
            marked,
            holders,
            listed,
            counted: counted.or((writer == Writer::Other(Deed::WalkIn)).then_some(now)),
            commits,
            first_taker: first_taker.or((state == State::Allocated).then_some(writer)),
            has_players: has_players
                || matches!(
                    writer,
                    Writer::Other(Deed::StockAllocation | Deed::StockReallocation | Deed::WalkIn)
                ),
            restamped: restamped.or((writer == Writer::Other(Deed::StockReallocation)).then_some(now)),
            ended: ended.or(has_left_allocated.then_some((now, writer))),
        };
        self.lives.insert(id, life);
    }
}
