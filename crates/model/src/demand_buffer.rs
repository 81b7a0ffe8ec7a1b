//! How many spare servers a Fleet that follows demand should have.
//!
//! Spare servers are those that are not Allocated, so one that is still starting counts, and is not ordered twice.
//! Every `now` is the time since one fixed moment.

#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

/// Until one of the Fleet's servers has been timed.
const ASSUMED_START: Duration = Duration::from_secs(30);
/// A server that took longer was stuck, and says little about the next.
const LONGEST_START: Duration = Duration::from_secs(600);
/// The weight of each new start-up time in the mean.
const START_WEIGHT: f64 = 0.1;
/// From an allocation to the creation of its replacement.
const REACTION: Duration = Duration::from_secs(2);
/// The rate is a mean over the start-up time, or over this if that is shorter, so that one burst is not a high rate.
const SHORTEST_WINDOW: Duration = Duration::from_secs(30);
/// For chance, in standard deviations of the number of requests.
const MARGIN: f64 = 2.5;
/// Of servers that are no longer needed.
const HALF_LIFE: Duration = Duration::from_secs(120);
/// How long a report may go on counting a call that has been served.
const REPORT_LAG: Duration = Duration::from_secs(3);
/// A set replaces each match that ends. Shrinking at once would cancel servers that the next allocations order again.
const SHRINK_PAUSE: Duration = Duration::from_secs(10);

/// What is known of one Fleet's demand. Its size is fixed.
#[derive(Debug, Clone, Default)]
pub struct DemandBuffer {
    updated_at: Duration,
    /// Requests a second. A waiter counts when it arrives, and not again when it is served.
    rate: f64,
    start_up: Option<Duration>,
    report: Report,
    /// Reported waiters that have probably been served since, and until when that is believed.
    served: u32,
    served_until: Duration,
    /// Servers for the rate and for failover, at their recent highest.
    expected: f64,
    /// Servers for waiters. They outlast a caller who leaves, since it may try again.
    awaited: f64,
    /// When the Fleet last had no more servers than it needed, or shrank.
    fitted_at: Option<Duration>,
}

/// What the gateways say of a Fleet, summed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Report {
    pub waiters: u32,
    pub failover_per_minute: u32,
}

/// A Fleet, and the bounds that its autoscaler sets.
#[derive(Debug, Clone, Copy)]
pub struct FleetSize {
    pub replicas: u32,
    pub allocated: u32,
    /// The replicas that the rule gives without demand.
    pub floor: u32,
    pub ceiling: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub replicas: u32,
    /// The ceiling keeps the Fleet below what demand asks for.
    pub is_limited: bool,
    pub reason: Reason,
}

/// Why a buffer has its size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reason {
    /// Before the floor and the ceiling.
    pub buffer: u32,
    pub requests_per_minute: f64,
    pub start_up: Duration,
    pub waiters: u32,
    pub failover_per_minute: u32,
}

impl DemandBuffer {
    /// A Ready server became Allocated.
    pub fn record_allocation(&mut self, now: Duration) {
        self.advance(now);
        self.awaited = (self.awaited - 1.0).max(0.0);
        if self.waiters() == 0 {
            return self.count_requests(1.0);
        }
        if self.served == 0 {
            self.served_until = now.saturating_add(REPORT_LAG);
        }
        self.served += 1;
    }

    /// A server became Ready, that long after its creation.
    pub fn record_start(&mut self, took: Duration) {
        let took = took.min(LONGEST_START);
        let mean = self.start_up.unwrap_or(took);
        self.start_up = Some(mean.mul_f64(1.0 - START_WEIGHT) + took.mul_f64(START_WEIGHT));
    }

    /// It stands until the next.
    pub fn record_report(&mut self, now: Duration, report: Report) {
        self.advance(now);
        let before = self.waiters();
        let fall = self.report.waiters.saturating_sub(report.waiters);
        if fall > 0 {
            self.served = self.served.saturating_sub(fall);
            self.served_until = now.saturating_add(REPORT_LAG);
        }
        self.report = report;
        self.count_requests(f64::from(self.waiters()) - f64::from(before));
    }

    pub fn report(&self) -> Report {
        self.report
    }

    /// The replicas that the Fleet should have now.
    pub fn estimate(&mut self, now: Duration, fleet: FleetSize) -> Estimate {
        self.advance(now);
        if self.fitted_at.is_none() {
            // An earlier controller may have had its reasons for this buffer.
            self.expected = fleet.replicas.saturating_sub(fleet.allocated).into();
        }
        let rate = self.rate + f64::from(self.report.failover_per_minute) / 60.0;
        let mean = rate * (self.start_up() + REACTION).as_secs_f64();
        // Capped, so that an absurd report is forgotten as soon as one that just fills the Fleet.
        let most = f64::from(fleet.ceiling) + 1.0;
        self.expected = self.expected.max(mean + MARGIN * mean.sqrt()).min(most);
        self.awaited = self.awaited.max(self.waiters().into()).min(most);
        let buffer = (self.expected.round() + self.awaited.round()) as u32;

        let wanted = fleet.allocated.saturating_add(buffer).max(fleet.floor);
        let is_paused = self.fitted_at.is_some_and(|at| now.saturating_sub(at) < SHRINK_PAUSE);
        let replicas = if wanted < fleet.replicas && is_paused {
            fleet.replicas
        } else {
            self.fitted_at = Some(now);
            wanted
        };
        let reason = Reason {
            buffer,
            requests_per_minute: self.rate * 60.0,
            start_up: self.start_up(),
            waiters: self.waiters(),
            failover_per_minute: self.report.failover_per_minute,
        };
        Estimate { replicas: replicas.min(fleet.ceiling), is_limited: wanted > fleet.ceiling, reason }
    }

    fn advance(&mut self, now: Duration) {
        let passed = now.saturating_sub(self.updated_at).as_secs_f64();
        self.updated_at = self.updated_at.max(now);
        self.rate *= (-passed / self.window()).exp();
        // Never so fast that a server is given up before it has started.
        let left = (-passed / HALF_LIFE.max(self.start_up()).as_secs_f64()).exp2();
        self.expected *= left;
        self.awaited *= left;
        if self.served > 0 && now >= self.served_until {
            // The queue is no shorter, so others have taken their places.
            let newcomers = std::mem::take(&mut self.served);
            self.count_requests(newcomers.into());
        }
    }

    /// Negative for waiters that have gone: they gave up, or will be counted as allocations.
    fn count_requests(&mut self, count: f64) {
        self.rate = (self.rate + count / self.window()).max(0.0);
    }

    fn waiters(&self) -> u32 {
        self.report.waiters.saturating_sub(self.served)
    }

    fn start_up(&self) -> Duration {
        self.start_up.unwrap_or(ASSUMED_START)
    }

    fn window(&self) -> f64 {
        self.start_up().max(SHORTEST_WINDOW).as_secs_f64()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { buffer, requests_per_minute, start_up, waiters, failover_per_minute } = self;
        write!(f, "a buffer of {buffer} for {requests_per_minute:.0} requests a minute")?;
        if *waiters > 0 {
            write!(f, ", {waiters} waiting")?;
        }
        if *failover_per_minute > 0 {
            write!(f, ", {failover_per_minute} a minute failing over")?;
        }
        write!(f, " and a start-up time of {:.0}s", start_up.as_secs_f64())
    }
}
