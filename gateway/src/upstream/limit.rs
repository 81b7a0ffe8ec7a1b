//! How many attempts an endpoint can take at once and still answer in time.
//!
//! There is no limit until the endpoint shows one, and it lapses soon after the last sign of it. An agent shows it by
//! saying "busy". A plain allocator never does, so the pace of its slow answers is measured instead.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use muster_model::allocation::MAX_TIMEOUT;
use muster_model::flow::{Flow, Shares};
use muster_model::request::Effort;
use tokio::time::Instant;

use crate::routing::{AttemptOutcome, Patience, Protocol};

/// This many always go through, so that the endpoint can show that it has room again.
const MIN_LIMIT: usize = 8;
/// For each allocation. At the limit, about this part of the attempts is sent only to be refused.
const GROWTH: f64 = 0.1;
/// How far callers below their share may go past the limit, which leaves calls half their time.
const EXCESS: f64 = 1.5;
const MEMORY: Duration = Duration::from_secs(2);
/// An idle Agones allocator may keep a call this long, waiting for its next batch.
const AGONES_BATCH_WAIT: Duration = Duration::from_millis(500);
/// A queue makes every answer slow. Fewer in a row than this are only some calls' bad luck.
const SLOW_ANSWERS: u32 = 6;
/// One for calls that can spill, and one for each doubling of the time that a call has.
const CLASSES: usize = MAX_TIMEOUT.as_millis().ilog2() as usize + 2;

#[derive(Default)]
pub(super) struct Limit {
    /// When each attempt in flight began, oldest first.
    in_flight: VecDeque<Instant>,
    shares: Shares,
    /// By class, so that what a hasty call is told keeps no patient one out.
    windows: [Option<Window>; CLASSES],
    pace: Option<Pace>,
    slow_in_a_row: u32,
    /// The average time of answers that had few calls ahead.
    usual: Duration,
    /// When the latest allocation began and ended.
    latest: Option<Range<Instant>>,
}

/// An attempt in flight.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    began: Instant,
    ahead: usize,
    patience: Patience,
    pub(super) effort: Effort,
}

#[derive(Clone, Copy)]
struct Window {
    size: f64,
    until: Instant,
}

#[derive(Clone, Copy)]
struct Pace {
    per_call: Duration,
    /// The longest that an answer takes with no queue.
    unloaded: Duration,
    until: Instant,
}

impl Limit {
    pub(super) fn has_room(&mut self, patience: Patience, flow: Flow, now: Instant) -> bool {
        // A caller is judged as if all had sent as much as it has, so that it is the heavy ones that are refused.
        let share = self.shares.of(flow, now.into_std());
        let load = (self.in_flight.len() + 1) as f64 * share.0.max(1.0 / EXCESS);
        // An agent has room for a light caller, or else says so itself.
        let fits_window = |window: Window| now > window.until || share.is_light() || load <= window.size;
        let fits_pace = |pace: Pace| {
            let allowed = patience.max_queue.map_or(Duration::MAX, |it| it + pace.unloaded);
            now > pace.until || pace.per_call.mul_f64(load) <= allowed.min(patience.total / 2)
        };
        load <= MIN_LIMIT as f64
            || self.windows[class(patience)].is_none_or(fits_window) && self.pace.is_none_or(fits_pace)
    }

    /// Whether it has lately shown a limit.
    pub(super) fn is_active(&self, now: Instant) -> bool {
        let windows = self.windows.iter().flatten().map(|it| it.until);
        windows.chain(self.pace.map(|it| it.until)).any(|until| now <= until)
    }

    pub(super) fn begin(&mut self, patience: Patience, effort: Effort, flow: Flow, now: Instant) -> Slot {
        self.shares.note(flow, now.into_std());
        let ahead = self.in_flight.len();
        self.in_flight.push_back(now);
        Slot { began: now, ahead, patience, effort }
    }

    pub(super) fn end(
        &mut self,
        slot: Slot,
        outcome: AttemptOutcome,
        protocol: Protocol,
        round_trip: Duration,
        now: Instant,
    ) {
        if let Ok(position) = self.in_flight.binary_search(&slot.began) {
            self.in_flight.remove(position);
        }
        match outcome {
            AttemptOutcome::Busy if slot.effort == Effort::Ordinary => {
                self.shrink(slot.patience, round_trip, now)
            }
            AttemptOutcome::Allocated | AttemptOutcome::Unknown if protocol == Protocol::Plain => {
                self.measure(slot, round_trip, now);
            }
            AttemptOutcome::Allocated => {
                self.latest = Some(slot.began..now);
                self.windows.iter_mut().flatten().for_each(|it| it.size += GROWTH);
            }
            _ => {}
        }
    }

    /// Once the refused attempts have ended, those still in flight are the ones that it took.
    fn shrink(&mut self, patience: Patience, round_trip: Duration, now: Instant) {
        let tolerated = patience.max_queue.unwrap_or(patience.total / 2);
        let Some(&oldest) = self.in_flight.front() else { return };
        let latest = self.latest.clone().filter(|it| it.end > oldest).unwrap_or(oldest..now);
        // While allocations are prompt, the refusal was about that one request, as when its search takes too long.
        if latest.end - latest.start < round_trip + tolerated / 8 {
            return;
        }
        let window = &mut self.windows[class(patience)];
        let known = window.filter(|it| now <= it.until).map_or(f64::MAX, |it| it.size);
        let size = known.min(self.in_flight.len() as f64).max(MIN_LIMIT as f64);
        *window = Some(Window { size, until: now + MEMORY + round_trip });
    }

    /// Little's law, once answers have come that only a queue can explain.
    fn measure(&mut self, slot: Slot, round_trip: Duration, now: Instant) {
        let took = now - slot.began;
        let average =
            |known: Duration, sample| if known.is_zero() { sample } else { (7 * known + sample) / 8 };
        if slot.ahead < MIN_LIMIT {
            self.usual = average(self.usual, took);
            return;
        }
        let unloaded = (round_trip + AGONES_BATCH_WAIT).max(self.usual * 5 / 4);
        self.slow_in_a_row = if took > unloaded { self.slow_in_a_row.saturating_add(1) } else { 0 };
        let known = self.pace.filter(|it| now <= it.until);
        let until = match known {
            _ if self.slow_in_a_row >= SLOW_ANSWERS => now + MEMORY,
            Some(pace) => pace.until,
            None => return,
        };
        let per_call = known.map(|it| it.per_call).unwrap_or_default();
        self.pace = Some(Pace {
            per_call: average(per_call, took.div_f64((slot.ahead + 1) as f64)),
            unloaded,
            until,
        });
    }
}

fn class(patience: Patience) -> usize {
    match patience.max_queue {
        Some(max_queue) if max_queue < patience.total / 2 => 0,
        _ => 1 + patience.total.min(MAX_TIMEOUT).as_millis().max(1).ilog2() as usize,
    }
}
