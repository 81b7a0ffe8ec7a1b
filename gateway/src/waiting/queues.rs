//! Who waits for what, and whose turn it is. Nothing here waits or reads a clock.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use muster_model::flow::Flows;
use muster_proto::allocation::ConcurrencyLimit;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::routing::{EndpointId, Request};

pub(super) const MAX_WAITERS: usize = 20_000;
/// Enough to keep several clusters' API servers busy.
const MAX_AWAKE: usize = 256;
const MAX_WINDOW: usize = 64;
/// Of all queues together.
const PROBE_INTERVAL: Duration = Duration::from_millis(5);
const PROBE_BURST: u32 = 20;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// While its reports stay the same, an agent is asked again only in case they were ahead of its answers.
const FIRST_RECHECK: Duration = Duration::from_millis(500);
const LONGEST_RECHECK: Duration = Duration::from_secs(60);

/// A hash of all that decides which servers can serve a request. Which it would rather have is no part of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Wanted(pub(super) u64);

/// Lower goes first. A retry has the `place` of its key's first call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub(super) place: u64,
    pub(super) call: u64,
}

/// One group of an endpoint's summary.
pub(super) type Pool = (EndpointId, usize);

/// What the clusters may have for one queue.
#[derive(Debug, Clone, Default)]
pub(super) struct Supply {
    /// Each of these servers serves one waiter, of this queue or another.
    pub(super) ready: Vec<(Pool, u64)>,
    /// There may be seats, or servers that no report counts.
    pub(super) is_open_ended: bool,
    /// Some cluster sends no reports.
    pub(super) must_poll: bool,
    /// Changes with the reports.
    pub(super) version: u64,
}

/// How a waiter's turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Served,
    Full,
    Failed,
}

#[derive(Default)]
pub(super) struct Queues {
    queues: HashMap<Wanted, Queue>,
    flows: Flows,
    awake: usize,
    next_probe: Option<Instant>,
}

pub(super) struct Queue {
    /// Stays the same for as long as it has waiters.
    pub(super) id: u64,
    /// One of its calls.
    pub(super) request: Arc<Request>,
    /// Boxed, since many queues have one waiter and a map begins with room for eleven.
    waiters: BTreeMap<Ticket, Box<Waiter>>,
    awake: usize,
    /// How many may try at once for what cannot be counted. It grows with each success.
    window: usize,
    miss: Option<Miss>,
}

struct Waiter {
    request: Arc<Request>,
    since: Instant,
    wake: Arc<Notify>,
    /// While it is awake: the version of the supply that woke it.
    woken_by: Option<u64>,
}

/// Turns have ended with no server, though there seemed to be one. One waiter at a time then probes, with backoff.
#[derive(Clone, Copy)]
struct Miss {
    count: u32,
    at: Instant,
    /// Of the supply that turned out to be full.
    version: Option<u64>,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.waiters.len()
    }

    pub(super) fn requests(&self) -> Vec<Arc<Request>> {
        self.waiters.values().map(|waiter| waiter.request.clone()).collect()
    }

    pub(super) fn first(&self) -> Option<(Ticket, Instant)> {
        self.waiters.first_key_value().map(|(ticket, waiter)| (*ticket, waiter.since))
    }
}

impl Miss {
    fn probe_at(self, supply: &Supply) -> Instant {
        let (first, longest) = match self.version == Some(supply.version) && !supply.must_poll {
            true => (FIRST_RECHECK, LONGEST_RECHECK),
            false => (FIRST_PAUSE, LONGEST_PAUSE),
        };
        self.at + first.saturating_mul(2u32.saturating_pow(self.count)).min(longest)
    }
}

impl Queues {
    pub(super) fn count(&self) -> usize {
        self.flows.total()
    }

    pub(super) fn len(&self) -> usize {
        self.queues.len()
    }

    pub(super) fn longest_since(&self) -> Option<Instant> {
        self.queues.values().filter_map(|it| Some(it.first()?.1)).min()
    }

    pub(super) fn has(&self, wanted: Wanted) -> bool {
        self.queues.contains_key(&wanted)
    }

    /// The longest waits first.
    pub(super) fn in_order(&self) -> Vec<(Wanted, &Queue)> {
        let mut queues = Vec::from_iter(self.queues.iter().map(|(wanted, queue)| (*wanted, queue)));
        queues.sort_by_cached_key(|(_, queue)| queue.first());
        queues
    }

    /// Gives what will wake it, or `None` if too many wait.
    pub(super) fn enter(
        &mut self,
        wanted: Wanted,
        ticket: Ticket,
        request: &Arc<Request>,
        now: Instant,
    ) -> Option<Arc<Notify>> {
        if self.flows.load_with(request.flow, ConcurrencyLimit::EXCESS) > MAX_WAITERS as f64 {
            return None;
        }
        let wake = Arc::<Notify>::default();
        let waiter =
            Box::new(Waiter { request: request.clone(), since: now, wake: wake.clone(), woken_by: None });
        // The first of a queue has just been told "full".
        self.insert(wanted, ticket, waiter, Some(Miss { count: 0, at: now, version: None }));
        Some(wake)
    }

    /// Puts a waiter in another queue, with the place that it has. A turn that it had not begun is void.
    pub(super) fn transfer(
        &mut self,
        from: Wanted,
        to: Wanted,
        ticket: Ticket,
        request: &Arc<Request>,
    ) -> Arc<Notify> {
        let wake = Arc::<Notify>::default();
        if let Some(since) = self.leave(from, ticket) {
            let waiter = Waiter { request: request.clone(), since, wake: wake.clone(), woken_by: None };
            self.insert(to, ticket, waiter.into(), None);
        }
        wake
    }

    fn insert(&mut self, wanted: Wanted, ticket: Ticket, waiter: Box<Waiter>, miss: Option<Miss>) {
        let request = waiter.request.clone();
        self.flows.add(request.flow);
        let new = || Queue { id: ticket.call, request, waiters: BTreeMap::new(), awake: 0, window: 1, miss };
        self.queues.entry(wanted).or_insert_with(new).waiters.insert(ticket, waiter);
    }

    /// Gives since when it had waited.
    pub(super) fn leave(&mut self, wanted: Wanted, ticket: Ticket) -> Option<Instant> {
        let queue = self.queues.get_mut(&wanted)?;
        let waiter = queue.waiters.remove(&ticket)?;
        let was_awake = usize::from(waiter.woken_by.is_some());
        (queue.awake, self.awake) = (queue.awake - was_awake, self.awake - was_awake);
        self.flows.remove(waiter.request.flow);
        if queue.waiters.is_empty() {
            self.queues.remove(&wanted);
        }
        Some(waiter.since)
    }

    /// One that was not served keeps its place.
    pub(super) fn end_turn(&mut self, wanted: Wanted, ticket: Ticket, turn: Turn, now: Instant) {
        let Some(queue) = self.queues.get_mut(&wanted) else { return };
        let Some(version) = queue.waiters.get_mut(&ticket).and_then(|it| it.woken_by.take()) else { return };
        (queue.awake, self.awake) = (queue.awake - 1, self.awake - 1);
        if turn == Turn::Served {
            (queue.window, queue.miss) = (MAX_WINDOW.min(queue.window + 1), None);
            self.leave(wanted, ticket);
            return;
        }
        // Those that were woken together miss together, and count once.
        let count = queue.miss.map_or(0, |it| it.count).saturating_add((queue.awake == 0).into());
        (queue.window, queue.miss) =
            (1, Some(Miss { count, at: now, version: (turn == Turn::Full).then_some(version) }));
    }

    /// Wakes as many as the supply can serve, the longest waits first. Gives when to look again, if nothing changes.
    pub(super) fn wake(&mut self, now: Instant, supply_for: impl Fn(&Request) -> Supply) -> Option<Instant> {
        let (mut open, mut probes) = (Vec::new(), Vec::new());
        for queue in self.queues.values_mut() {
            let supply = supply_for(&queue.request);
            match queue.miss {
                // Whatever it missed is gone, so the next report is to be believed.
                _ if supply.ready.is_empty() && !supply.is_open_ended => queue.miss = None,
                None => open.push((queue, supply)),
                Some(_) if queue.awake > 0 => {}
                Some(miss) => probes.push((miss.probe_at(&supply), queue, supply.version)),
            }
        }
        let room = MAX_AWAKE.saturating_sub(self.awake);
        self.awake += wake_for_supply(open, room);

        probes.sort_by_key(|(at, queue, _)| (*at, queue.first()));
        for (at, queue, version) in probes {
            let earliest = self.next_probe.and_then(|it| it.checked_sub(PROBE_BURST * PROBE_INTERVAL));
            let at = at.max(earliest.unwrap_or(at));
            if at > now {
                return Some(at);
            }
            // The end of a turn brings another look.
            let first = queue.waiters.values_mut().next().filter(|_| self.awake < MAX_AWAKE)?;
            first.wake_up(version);
            (queue.awake, self.awake) = (1, self.awake + 1);
            self.next_probe = Some(self.next_probe.map_or(now, |it| it.max(now)) + PROBE_INTERVAL);
        }
        None
    }
}

impl Waiter {
    fn wake_up(&mut self, version: u64) {
        self.woken_by = Some(version);
        self.wake.notify_one();
    }
}

/// Deals the servers out in order of arrival, also to those that are awake already. Returns how many it woke.
fn wake_for_supply(mut open: Vec<(&mut Queue, Supply)>, room: usize) -> usize {
    let mut taken = HashMap::<Pool, u64>::new();
    let firsts =
        open.iter().enumerate().filter_map(|(n, (queue, _))| Some(Reverse((queue.first()?.0, n, 0))));
    let (mut next, mut woken) = (BinaryHeap::from_iter(firsts), 0);
    while woken < room
        && let Some(Reverse((ticket, n, mut uncounted))) = next.pop()
    {
        let (queue, supply) = &mut open[n];
        match supply.ready.iter().find(|(pool, count)| taken.get(pool).is_none_or(|it| it < count)) {
            Some((pool, _)) => *taken.entry(*pool).or_default() += 1,
            None if supply.is_open_ended && uncounted < queue.window => uncounted += 1,
            None => continue,
        }
        let mut from_here = queue.waiters.range_mut(ticket..);
        if let Some((_, waiter)) = from_here.next().filter(|(_, it)| it.woken_by.is_none()) {
            waiter.wake_up(supply.version);
            (queue.awake, woken) = (queue.awake + 1, woken + 1);
        }
        next.extend(from_here.next().map(|(ticket, _)| Reverse((*ticket, n, uncounted))));
    }
    woken
}
