//! Whether a new write would end in time, judged by how long writes take now.
//!
//! A write that ends after its caller has left costs a server, and a second write to shut it down. A refusal costs nothing.

use std::collections::VecDeque;
use std::time::Duration;

use muster_model::flow::Share;
use tokio::time::Instant;

use crate::store::MAX_WRITES;

/// A backlog this short is never refused, so the measurement goes on and one stuck write blocks nobody.
const MIN_BACKLOG: usize = 8;
/// The writes that may start before any is measured. Once sent, a write cannot be refused.
const FIRST_WRITES: usize = 16;
/// After this long without a write, the averages say nothing of the API server.
const MEMORY: Duration = Duration::from_secs(1);
/// A write is stuck when one that began this much later has ended. It says nothing of the others.
const STUCK_AFTER: Duration = Duration::from_millis(500);
/// How much longer than others a caller below its share may be left to wait.
const EXCESS: f64 = 1.5;
/// The weight of each new sample in an average.
const GAIN: f64 = 0.125;

#[derive(Default)]
pub(super) struct Admission {
    /// When each write in flight began, oldest first, but for those that are stuck.
    in_flight: VecDeque<Instant>,
    stuck: usize,
    /// Averages over recent writes: their seconds, and how many were in flight with each.
    latency: f64,
    concurrency: f64,
    /// The same for writes that had the API server nearly to themselves.
    unloaded_latency: Option<f64>,
    last_ended: Option<Instant>,
}

pub(super) struct Write {
    began: Instant,
    concurrency: usize,
}

impl Admission {
    pub(super) fn begin(&mut self, now: Instant) -> Write {
        self.in_flight.push_back(now);
        Write { began: now, concurrency: self.in_flight.len() }
    }

    pub(super) fn end(&mut self, write: Write, now: Instant) {
        // The first writes of a burst begin alone, and are slowed by those right behind them.
        let together = write.began + (now - write.began) / 10;
        let concurrency = write.concurrency.max(self.in_flight.partition_point(|it| *it <= together));
        let Ok(position) = self.in_flight.binary_search(&write.began) else {
            self.stuck = self.stuck.saturating_sub(1);
            return;
        };
        self.in_flight.remove(position);
        let overtaken =
            self.in_flight.partition_point(|it| *it + STUCK_AFTER.max(now - write.began) < write.began);
        self.stuck += self.in_flight.drain(..overtaken).len();
        self.last_ended = Some(now);
        let took = (now - write.began).as_secs_f64();
        let gain = if self.concurrency == 0.0 { 1.0 } else { GAIN };
        self.latency += gain * (took - self.latency);
        self.concurrency += gain * (concurrency as f64 - self.concurrency);
        if write.concurrency <= 2 {
            let unloaded = self.unloaded_latency.get_or_insert(took);
            *unloaded += GAIN * (took - *unloaded);
        }
    }

    /// `backlog` counts the servers that have a write waiting or in flight. The error is the expected wait.
    pub(super) fn admit(
        &mut self,
        backlog: usize,
        now: Instant,
        deadline: Instant,
        max_queue: Option<Duration>,
        share: Share,
    ) -> Result<(), Duration> {
        if self.in_flight.is_empty() && self.last_ended.is_some_and(|it| now - it > MEMORY) {
            *self = Self { stuck: self.stuck, ..Self::default() };
        }
        let backlog = backlog.saturating_sub(self.stuck);
        let unloaded = self.unloaded_latency.unwrap_or_default();
        let wait = self.wait_behind(backlog).max(self.latency_in_flight(now));
        // The other half is for the estimate's error, and for the reply's way back.
        let by_deadline = (deadline - now).as_secs_f64() / 2.0;
        let allowed = max_queue.map_or(by_deadline, |it| by_deadline.min(unloaded + it.as_secs_f64()));
        // A caller is judged as if all had as much as it does, so that it is the heavy ones that are refused.
        let fits = match share.is_light() {
            true => self.wait_behind(self.in_flight.len()) <= EXCESS * allowed,
            false => wait * share.0 <= allowed,
        };
        if backlog < MIN_BACKLOG || fits { Ok(()) } else { Err(Duration::from_secs_f64(wait)) }
    }

    /// How many writes may be in flight. As in TCP's slow start, it grows as writes show what they can do together.
    /// Those that may hang make room for others.
    pub(super) fn write_limit(&self, now: Instant) -> usize {
        let overdue = self.stuck + self.in_flight.partition_point(|it| *it + STUCK_AFTER < now);
        MAX_WRITES.min(FIRST_WRITES + (2.0 * self.concurrency) as usize + overdue)
    }

    /// Whether no write has ended of late, though some have had the time.
    pub(super) fn is_silent(&self, now: Instant) -> bool {
        let is_old = |it: &Instant| *it + STUCK_AFTER < now;
        self.in_flight.front().is_some_and(is_old) && self.last_ended.as_ref().is_none_or(is_old)
    }

    /// How many writes may never be answered.
    pub(super) fn hanging(&self, now: Instant) -> usize {
        self.stuck + if self.is_silent(now) { self.in_flight.len() } else { 0 }
    }

    /// What to allow for a write that starts now, with `backlog` other servers waiting.
    pub(super) fn write_time(&self, backlog: usize, share: Share, now: Instant) -> Duration {
        if backlog.saturating_sub(self.stuck) < MIN_BACKLOG {
            return Duration::ZERO;
        }
        // The margin is taken from the heavy callers, which keeps the writes in flight few enough for the light.
        let latency = if share.is_light() { 0.0 } else { self.latency.max(self.latency_in_flight(now)) };
        Duration::from_secs_f64((1.5 * latency).max(self.wait_behind(self.in_flight.len())))
    }

    /// The seconds until a write ends that has `others` before it.
    fn wait_behind(&self, others: usize) -> f64 {
        // Once writes slow each other down, more at once gain nothing, and Little's law gives the rate.
        if self.concurrency >= 4.0 && self.latency > 2.0 * self.unloaded_latency.unwrap_or_default() {
            self.latency * (others + 1) as f64 / self.concurrency
        } else {
            self.latency * (others as f64 / MAX_WRITES as f64).max(1.0)
        }
    }

    /// Shows a slowdown before any slow write has ended. The median write is taken to be half done.
    fn latency_in_flight(&self, now: Instant) -> f64 {
        let median =
            self.in_flight.get(self.in_flight.len() / 2).filter(|_| self.in_flight.len() >= MIN_BACKLOG);
        median.map_or(0.0, |began| 2.0 * (now - *began).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default)]
    struct Tally {
        in_time: usize,
        late: usize,
        refused: usize,
        slowest: Duration,
    }

    /// Offers calls for 20 s to an API server that begins `rate` writes a second, each of which takes `latency_ms`.
    /// The tally leaves out calls of the first 5 s.
    fn run(rate: u32, latency_ms: u64, offered: u32, max_queue: Option<Duration>) -> Tally {
        let start = Instant::now();
        let timeout = Duration::from_secs(2);
        let mut admission = Admission::default();
        let mut waiting = VecDeque::new();
        let mut writing = VecDeque::<(Instant, Instant, Write)>::new();
        let mut turn = start;
        let mut tally = Tally::default();
        let counts = |arrived| usize::from(arrived >= start + Duration::from_secs(5));
        for ms in 0..25_000 {
            let now = start + Duration::from_millis(ms.into());
            while let Some((_, arrived, write)) = writing.pop_front_if(|(ends, ..)| *ends <= now) {
                admission.end(write, now);
                *if now - arrived < timeout { &mut tally.in_time } else { &mut tally.late } +=
                    counts(arrived);
                tally.slowest = tally.slowest.max((now - arrived) * counts(arrived) as u32);
            }
            for _ in (ms * offered / 1000..(ms + 1) * offered / 1000).filter(|_| ms < 20_000) {
                match admission.admit(
                    waiting.len() + writing.len(),
                    now,
                    now + timeout,
                    max_queue,
                    Share::WHOLE,
                ) {
                    Ok(()) => waiting.push_back(now),
                    Err(_) => tally.refused += counts(now),
                }
            }
            while writing.len() < admission.write_limit(now)
                && let Some(arrived) = waiting.pop_front()
            {
                if arrived + timeout
                    < now + admission.write_time(waiting.len() + writing.len(), Share::WHOLE, now)
                {
                    tally.refused += counts(arrived);
                    continue;
                }
                turn = now.max(turn + Duration::from_secs(1) / rate);
                writing.push_back((turn + Duration::from_millis(latency_ms), arrived, admission.begin(now)));
            }
        }
        tally
    }

    #[test]
    fn more_load_never_means_fewer_matches() {
        for rate in [20, 50, 300, 2000] {
            for factor in [1, 3, 10] {
                let tally = run(rate, 5, factor * rate, None);
                assert!(
                    tally.in_time >= rate as usize * 15 * 95 / 100 && tally.late == 0,
                    "{rate}/s, {factor} times: {tally:?}"
                );
            }
        }
    }

    #[test]
    fn neither_an_old_stall_nor_one_stuck_write_refuses_a_burst() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut admission = Admission::default();
        let stalled = Vec::from_iter((0..20).map(|_| admission.begin(at(0))));
        assert!(admission.admit(20, at(9), at(11), None, Share::WHOLE).is_err());
        stalled.into_iter().for_each(|write| admission.end(write, at(10)));
        assert_eq!(admission.admit(500, at(12), at(14), None, Share::WHOLE), Ok(()));

        admission.begin(at(12));
        assert_eq!(admission.admit(500, at(20), at(22), None, Share::WHOLE), Ok(()));
        assert_eq!(admission.write_time(500, Share::WHOLE, at(20)), Duration::ZERO);
    }

    #[test]
    fn writes_that_hang_while_later_ones_end_hold_up_nobody() {
        let start = Instant::now();
        let mut admission = Admission::default();
        let mut hanging = VecDeque::new();
        for tick in 0..100 {
            let now = start + Duration::from_millis(200 * tick);
            if hanging.len() == 50 {
                admission.end(hanging.pop_front().unwrap(), now);
            }
            hanging.push_back(admission.begin(now));
            assert_eq!(
                admission.admit(hanging.len(), now, now + Duration::from_secs(2), None, Share::WHOLE),
                Ok(()),
                "{tick}"
            );
            assert!(admission.write_limit(now) > hanging.len(), "{tick}");
            let sound = admission.begin(now + Duration::from_millis(1));
            admission.end(sound, now + Duration::from_millis(6));
        }
    }

    #[test]
    fn the_first_writes_of_a_burst_show_the_rate_of_all() {
        let start = Instant::now();
        let now = start + Duration::from_millis(200);
        let mut admission = Admission::default();
        let writes = Vec::from_iter((0..MAX_WRITES).map(|_| admission.begin(start)));
        admission.unloaded_latency = Some(0.005);
        writes.into_iter().skip(4).take(4).for_each(|write| admission.end(write, now));
        // 64 writes in 200 ms make 1,000 in about 3 s.
        assert_eq!(admission.admit(1000, now, now + Duration::from_secs(10), None, Share::WHOLE), Ok(()));
    }

    #[test]
    fn a_call_that_can_spill_waits_little() {
        let tally = run(50, 5, 100, Some(Duration::from_millis(300)));
        assert!(tally.in_time >= 720 && tally.slowest < Duration::from_millis(500), "{tally:?}");
    }

    #[test]
    fn an_api_server_that_is_slow_but_not_busy_is_refused_nothing() {
        for max_queue in [None, Some(Duration::from_millis(300))] {
            let tally = run(10_000, 400, 100, max_queue);
            assert_eq!((tally.in_time, tally.refused), (1500, 0), "{tally:?}");
        }
    }
}
