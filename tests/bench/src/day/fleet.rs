//! One region's Fleet and autoscaler through a day, event by event. Times are in seconds.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use muster_model::demand_buffer::{DemandBuffer, FleetSize, Report};

use crate::traffic::{Chance, DAY, Traffic};

const START_UP: Range<f64> = 30.0..60.0;
/// From an autoscaler's run until its set acts.
const REACTION: f64 = 1.0;
/// How old a count of waiters is when the autoscaler gets it.
const REPORT_DELAY: f64 = 1.0;
/// From an allocation or a report to the run that it causes.
const DEBOUNCE: f64 = 1.0;
/// Between runs that follow demand, when nothing causes one.
const RECHECK: f64 = 2.0;
/// The day begins with no servers, so what happens in its first minutes is not counted.
const WARM_UP: f64 = 600.0;

#[derive(Clone, Copy)]
pub(crate) enum Policy {
    /// `buffer` is the largest region's. The others have theirs in proportion.
    Fixed {
        buffer: u32,
        interval: f64,
    },
    FollowDemand {
        floor: u32,
    },
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) waits: Vec<f64>,
    pub(crate) ready_seconds: f64,
    pub(crate) starting_seconds: f64,
}

struct Fleet<'a> {
    traffic: &'a Traffic,
    policy: Policy,
    chance: Chance,
    demand: DemandBuffer,
    now: f64,
    replicas: usize,
    ready: usize,
    /// When each becomes Ready, in order, and how long that will have taken.
    starting: VecDeque<(f64, f64)>,
    /// When each match ends, in order.
    matches: VecDeque<f64>,
    /// Indexes of parties. Those before it have been served, and those after it have yet to arrive.
    waiting: Range<usize>,
    /// New replicas and new reports, with when each takes effect.
    scalings: VecDeque<(f64, usize)>,
    reports: VecDeque<(f64, Report)>,
    last_report: Report,
    next_run: f64,
    tally: &'a mut Tally,
}

/// Adds the region's day to `tally`. It runs on until the last party has a server.
pub(crate) fn replay(traffic: &Traffic, policy: Policy, tally: &mut Tally) {
    let mut fleet = Fleet {
        traffic,
        policy,
        chance: Chance(traffic.seed),
        demand: DemandBuffer::default(),
        now: 0.0,
        replicas: 0,
        ready: 0,
        starting: VecDeque::new(),
        matches: VecDeque::new(),
        waiting: 0..0,
        scalings: VecDeque::new(),
        reports: VecDeque::new(),
        last_report: Report::default(),
        next_run: 0.0,
        tally,
    };
    while fleet.now < DAY || fleet.waiting.start < traffic.parties.len() {
        fleet.step();
    }
}

impl Fleet<'_> {
    fn step(&mut self) {
        let arrival = self.traffic.parties.get(self.waiting.end).map_or(f64::MAX, |it| it.arrives_at);
        let start = self.starting.front().map_or(f64::MAX, |it| it.0);
        let end = self.matches.front().map_or(f64::MAX, |it| *it);
        let scaling = self.scalings.front().map_or(f64::MAX, |it| it.0);
        let report = self.reports.front().map_or(f64::MAX, |it| it.0);
        let now = arrival.min(start).min(end).min(scaling).min(report).min(self.next_run);
        if now > WARM_UP && now < DAY {
            self.tally.ready_seconds += self.ready as f64 * (now - self.now);
            self.tally.starting_seconds += self.starting.len() as f64 * (now - self.now);
        }
        self.now = now;

        if now == arrival {
            self.waiting.end += 1;
        } else if now == start {
            let took = self.starting.pop_front().map_or(0.0, |it| it.1);
            self.ready += 1;
            if self.follows_demand() {
                self.demand.record_start(Duration::from_secs_f64(took));
            }
        } else if now == end {
            self.matches.pop_front();
        } else if now == scaling {
            self.replicas = self.scalings.pop_front().map_or(0, |it| it.1);
        } else if now == report {
            let report = self.reports.pop_front().map(|it| it.1).unwrap_or_default();
            self.demand.record_report(Duration::from_secs_f64(now), report);
            self.next_run = self.next_run.min(now + DEBOUNCE);
        } else {
            self.run_autoscaler();
        }
        self.allocate();
        self.keep_replicas();
        if self.follows_demand() {
            self.send_report();
        }
    }

    fn follows_demand(&self) -> bool {
        matches!(self.policy, Policy::FollowDemand { .. })
    }

    fn run_autoscaler(&mut self) {
        let allocated = self.matches.len() as u32;
        let latest = self.scalings.back().map_or(self.replicas, |it| it.1) as u32;
        let with_buffer = |buffer: u32| allocated + (f64::from(buffer) * self.traffic.size).ceil() as u32;
        let (replicas, pause) = match self.policy {
            Policy::Fixed { buffer, interval } => (with_buffer(buffer), interval),
            Policy::FollowDemand { floor } => {
                let size =
                    FleetSize { replicas: latest, allocated, floor: with_buffer(floor), ceiling: u32::MAX };
                (self.demand.estimate(Duration::from_secs_f64(self.now), size).replicas, RECHECK)
            }
        };
        if replicas != latest {
            self.scalings.push_back((self.now + REACTION, replicas as usize));
        }
        self.next_run = self.now + pause;
    }

    fn allocate(&mut self) {
        while self.ready > 0 && self.waiting.start < self.waiting.end {
            let party = &self.traffic.parties[self.waiting.start];
            self.waiting.start += 1;
            self.ready -= 1;
            if party.arrives_at > WARM_UP {
                self.tally.waits.push(self.now - party.arrives_at);
            }
            let end = self.now + party.plays_for;
            self.matches.insert(self.matches.partition_point(|it| *it < end), end);
            if self.follows_demand() {
                self.demand.record_allocation(Duration::from_secs_f64(self.now));
                self.next_run = self.next_run.min(self.now + DEBOUNCE);
            }
        }
    }

    /// As a set does, it replaces a match that ends without waiting for the autoscaler.
    fn keep_replicas(&mut self) {
        let spare = self.replicas.saturating_sub(self.matches.len());
        while self.ready + self.starting.len() < spare {
            let took = self.chance.within(START_UP);
            let at = self.now + took;
            self.starting.insert(self.starting.partition_point(|it| it.0 < at), (at, took));
        }
        while self.ready + self.starting.len() > spare {
            // The newest goes first. Which one will be slowest is not known.
            let created_at = |index: &usize| self.starting[*index].0 - self.starting[*index].1;
            match (0..self.starting.len()).max_by(|a, b| created_at(a).total_cmp(&created_at(b))) {
                Some(newest) => drop(self.starting.remove(newest)),
                None => self.ready -= 1,
            }
        }
    }

    fn send_report(&mut self) {
        let report = Report {
            waiters: self.waiting.len() as u32,
            failover_per_minute: self.traffic.failover_per_minute(self.now),
        };
        if report != self.last_report {
            self.last_report = report;
            self.reports.push_back((self.now + REPORT_DELAY, report));
        }
    }
}
