//! Holds a finished run to what Muster promises those who wait for a server.

use std::ops::Range;
use std::time::Duration;

use muster_model::allocation::FailureKind;

use crate::faults::Fault;
use crate::others::Fleet;
use crate::record::{CallId, CallRecord, Exit, Life, LifeId, Record, Violation, order_name};
use crate::world::{CLUSTERS, Time};

/// How long after a fault a gateway may still avoid the cluster, or wait for a message that was held up.
const AFTERMATH: Duration = Duration::from_secs(5);
/// How long a waiter and a server for it may stand side by side while all is well.
const PATIENCE: Duration = Duration::from_millis(1500);
/// The same where reports always say "maybe", so that the gateway asks with backoff.
const PATIENCE_WITHOUT_FLEETS: Duration = Duration::from_secs(3);
/// The same, while it or those before it may be held up by a fault in another cluster.
const PATIENCE_BESIDE_FAULT: Duration = Duration::from_secs(5);
/// Longer than a message, a write and a watch event take together while all is well.
const TRANSIT: Duration = Duration::from_millis(100);
/// Longer than it then takes to ask every cluster.
const TURN: Duration = Duration::from_millis(400);

struct Waiter<'a> {
    record: &'a Record,
    id: CallId,
    call: &'a CallRecord,
    fleet: Fleet,
    /// When its wait runs out, at the earliest.
    wait_ends: Time,
    until: Time,
}

/// The violations, and the events for the tally.
pub(crate) fn judge(record: &Record) -> (Vec<Violation>, Vec<String>) {
    let waiters = Vec::from_iter((0..record.calls.len()).filter_map(|id| Waiter::of(record, id)));
    let (mut violations, mut events) = (Vec::new(), Vec::new());
    for waiter in &waiters {
        let queue = waiters.iter().filter(|it| it.call.to == waiter.call.to && it.fleet == waiter.fleet);
        let hangs = Vec::from_iter(queue.flat_map(Waiter::hangs));
        let (excused, starved): (Vec<_>, Vec<_>) = waiter.delays().partition(|(_, delay)| {
            hangs.iter().any(|hang| hang.start < delay.end && delay.start < hang.end)
        });
        events.extend(excused.first().map(|_| "limit AttemptHung".into()));
        violations
            .extend(starved.first().map(|(id, _)| waiter.blame("was left waiting beside", [id.to_string()])));
        violations.extend(waiter.told_full_wrongly());
        violations.extend(waiter.took_after_leaving());
        for earlier in waiters.iter().filter(|it| waiter.was_served_before(it)) {
            match waiter
                .won_at()
                .is_some_and(|at| earlier.attempts().any(|it| at < it + TURN && it < at + TRANSIT))
            {
                // Both had their turn, and another gateway took the server that was meant for one of them.
                true => events.push("waiter lost a race".into()),
                false => violations.push(waiter.blame("overtook", [order_name(earlier.call.order)])),
            }
        }
        events.extend(waiter.ending().map(|ending| format!("waiter {ending}")));
    }
    (violations, events)
}

/// Whether a gateway that was stopping told it to call again.
pub(crate) fn was_turned_away(record: &Record, call: &CallRecord) -> bool {
    let was_stopping = matches!(record.exits.get(&call.to), Some((_, Exit::Stopped { .. })));
    let says_so = matches!(&call.answer, Some(Err(it)) if it.kind == FailureKind::Unavailable && it.message.contains("this gateway is stopping"));
    record.orders[call.order].wait.is_some() && was_stopping && says_so
}

/// Whether no fault touched the cluster in that time, or shortly before.
fn is_well(record: &Record, cluster: usize, during: &Range<Time>) -> bool {
    let is_near =
        |trouble: &Range<Time>| trouble.start <= during.end && during.start <= trouble.end + AFTERMATH;
    let episodes = record.episodes.iter().filter(|it| {
        it.cluster == cluster && !matches!(it.fault, Fault::GatewayCrash | Fault::GatewayRollout)
    });
    let hindrances = record.hindrances.iter().filter(|(agent, _)| agent.node.cluster() == Some(cluster));
    let exits = record.exits.iter().filter(|(agent, _)| agent.node.cluster() == Some(cluster));
    !(episodes.map(|it| it.during.clone()))
        .chain(hindrances.flat_map(|(_, times)| times.iter().cloned()))
        .chain(exits.map(|(_, (at, _))| at.saturating_sub(AFTERMATH)..*at))
        .any(|trouble| is_near(&trouble))
}

fn is_all_well(record: &Record, during: &Range<Time>) -> bool {
    (0..CLUSTERS).all(|cluster| is_well(record, cluster, during))
}

impl<'a> Waiter<'a> {
    fn of(record: &'a Record, id: CallId) -> Option<Self> {
        let call = &record.calls[id];
        let order = record.orders[call.order];
        Some(Self {
            record,
            id,
            call,
            fleet: order.fleet,
            wait_ends: call.sent + order.wait?,
            until: call.handled_until?,
        })
    }

    fn blame(&self, what: &str, others: impl IntoIterator<Item = String>) -> Violation {
        let (name, others) = (order_name(self.call.order), Vec::from_iter(others));
        Violation::new(format!("{name} {what} {}", others.join(", ")), others.into_iter().chain([name]))
    }

    fn attempts(&self) -> impl Iterator<Item = Time> {
        self.record.attempts.values().filter(|it| it.call == self.id).map(|it| it.sent)
    }

    /// When the attempt that got its server was sent.
    fn won_at(&self) -> Option<Time> {
        self.call.answer.as_ref()?.as_ref().ok()?;
        self.record
            .attempts
            .values()
            .filter(|it| it.call == self.id && it.was_granted)
            .map(|it| it.sent)
            .max()
    }

    fn servers(&self) -> impl Iterator<Item = (&LifeId, &Life)> {
        let fleet = format!("{:?}", self.fleet);
        self.record.lives.iter().filter(move |(_, life)| life.fleet == fleet)
    }

    fn is_told_full(&self) -> bool {
        matches!(&self.call.answer, Some(Err(failure)) if failure.kind == FailureKind::Full)
    }

    fn ending(&self) -> Option<&'static str> {
        let has_waited = self.until > self.call.sent + TURN;
        let has_died = self.record.exits.get(&self.call.to).is_some_and(|(at, _)| *at <= self.until);
        match &self.call.answer {
            None if has_died => Some("lost its gateway"),
            None => has_waited.then_some("left"),
            Some(Ok(_)) if self.fleet != Fleet::Scarce || !has_waited => None,
            Some(Ok(_)) if is_all_well(self.record, &(self.call.sent..self.until)) => Some("served"),
            Some(Ok(_)) => Some("served despite faults"),
            Some(Err(_)) if self.is_told_full() => Some("ran out"),
            Some(Err(_)) => was_turned_away(self.record, self.call).then_some("turned away"),
        }
    }

    /// Each time that it stood too long beside a Ready server.
    fn delays(&self) -> impl Iterator<Item = (&LifeId, Range<Time>)> {
        let patience = if self.record.has_fleets { PATIENCE } else { PATIENCE_WITHOUT_FLEETS };
        self.servers().flat_map(move |(id, life)| {
            let (from, until) = (life.ready.start.max(self.call.sent), life.ready.end.min(self.until));
            let starts = std::iter::successors(Some(from), |start| Some(*start + TRANSIT));
            starts.take_while(move |start| *start + patience < until).filter_map(move |start| {
                let (short, long) = (start..start + patience, start..start + PATIENCE_BESIDE_FAULT);
                if is_all_well(self.record, &short) {
                    return Some((id, short));
                }
                (long.end < until && is_well(self.record, id.cluster(), &long)).then_some((id, long))
            })
        })
    }

    /// When a fault kept one of its attempts from being answered. It makes one at a time, as any call does.
    fn hangs(&self) -> impl Iterator<Item = Range<Time>> {
        let attempts = self.record.attempts.values().filter(|it| it.call == self.id);
        attempts
            .map(|it| it.sent..it.returned.unwrap_or(it.deadline.min(self.until)))
            .filter(|open| open.end > open.start + TURN && !is_all_well(self.record, open))
    }

    fn told_full_wrongly(&self) -> Option<Violation> {
        if !self.is_told_full() {
            return None;
        }
        if self.until < self.wait_ends {
            return Some(self.blame("was told \"full\" before its wait had ended", []));
        }
        let during = self.wait_ends.saturating_sub(TRANSIT)..self.until + TRANSIT;
        let (id, _) = self.servers().find(|(id, life)| {
            life.ready.start < during.start
                && during.end < life.ready.end
                && is_well(self.record, id.cluster(), &during)
        })?;
        Some(self.blame("was told \"full\" beside", [id.to_string()]))
    }

    /// What an attempt that was under way took must be given back, which is promised for every call.
    fn took_after_leaving(&self) -> Option<Violation> {
        let left = self.call.left?;
        let has_gone_on = self.until > left + TRANSIT && left > self.call.sent + TRANSIT;
        // An agent may still pass an attempt on, but that keeps the time of its first sending.
        let has_asked = self.attempts().any(|sent| sent > self.until);
        (has_gone_on || has_asked).then(|| self.blame("still waited or asked after its caller had left", []))
    }

    /// Whether it got a Ready server while `other`, which came first and wants the same, waited on.
    fn was_served_before(&self, other: &Self) -> bool {
        // A retry keeps its key's place, and may only be given its server again.
        let is_first_call = !self.record.calls[..self.id].iter().any(|it| it.order == self.call.order);
        self.call.to == other.call.to
            && self.fleet == other.fleet
            && self.fleet != Fleet::Lobby
            && is_first_call
            && other.call.sent + TRANSIT < self.call.sent
            && other.until > self.until + TURN
            // The last try of a wait is an ordinary call, and those stand in no line.
            && self.won_at().is_some_and(|at| at < self.wait_ends)
            && is_all_well(self.record, &(other.call.sent..self.until))
    }
}
