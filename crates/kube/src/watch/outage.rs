//! What a watch does next, from its first failure until it has proved itself again. No I/O and no clock.

use std::time::Duration;

use tokio::time::Instant;

use super::failure::Failure;
use super::pace::Pace;

/// More failures in a row are no longer routine.
const ROUTINE_FAILURES: u32 = 2;
/// Listings that stand in for a watch are this many times their own length apart, at least.
const REST_PER_LISTING: u32 = 5;
const FIRST_CHECK_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Remedy {
    Resume,
    /// The API server may have come back on a restored etcd. It would accept a watch from a revision that it
    /// has not reached, and send nothing.
    CheckRevision,
    List,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Retry {
    pub(super) pause: Duration,
    pub(super) is_worth_reporting: bool,
}

impl Retry {
    pub(super) fn after(failure: &Failure, in_a_row: u32, pace: Pace, chance: f64) -> Self {
        Self {
            pause: pace.retries().pause(in_a_row, chance),
            is_worth_reporting: in_a_row > ROUTINE_FAILURES || !failure.is_routine(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Lists {
    Untried,
    Fail,
    Work,
}

pub(super) struct Outage {
    pace: Pace,
    failures: u32,
    /// Counted apart, since a restarted API server gives one, which should not wait as long as its outage did.
    gaps: u32,
    lists: Lists,
    has_returned: bool,
    listings: u32,
    list_at: Instant,
}

impl Outage {
    pub(super) fn new(pace: Pace, now: Instant) -> Self {
        let list_at = now + pace.listings().first;
        Self { pace, failures: 0, gaps: 0, lists: Lists::Untried, has_returned: false, listings: 0, list_at }
    }

    pub(super) fn watch_failed(&mut self, failure: &Failure, now: Instant, chance: f64) -> (Remedy, Retry) {
        if failure.is_gap() {
            self.gaps = self.gaps.saturating_add(1);
            let mut retry = Retry::after(failure, self.gaps, self.pace, chance);
            if self.gaps > ROUTINE_FAILURES {
                retry.pause = retry.pause.max(self.list_at.saturating_duration_since(now));
            }
            return (Remedy::List, retry);
        }
        self.failures = self.failures.saturating_add(1);
        let remedy = match failure {
            // A listing is the last thing that a busy API server needs.
            Failure::Throttled => Remedy::Resume,
            Failure::Cut(_) if self.failures == 1 => Remedy::Resume,
            _ => Remedy::CheckRevision,
        };
        (remedy, Retry::after(failure, self.failures, self.pace, chance))
    }

    /// It grows, so that neither a dead connection nor a slow API server holds the watch back for long.
    pub(super) fn check_limit(&self) -> Duration {
        FIRST_CHECK_LIMIT.saturating_mul(self.failures.max(1))
    }

    pub(super) fn check_failed(&mut self, failure: &Failure, chance: f64) -> Retry {
        self.lists = Lists::Fail;
        self.failures = self.failures.saturating_add(1);
        Retry::after(failure, self.failures, self.pace, chance)
    }

    /// If the last check passed too, a watch has failed while lists work, and only a listing gets any data.
    pub(super) fn check_passed(&mut self, now: Instant) -> Remedy {
        match std::mem::replace(&mut self.lists, Lists::Work) {
            Lists::Work if now >= self.list_at => return Remedy::List,
            // An API server that has just started throttles watches for a moment. Once, lest it keep flapping.
            Lists::Fail if !self.has_returned => (self.failures, self.has_returned) = (1, true),
            _ => {}
        }
        Remedy::Resume
    }

    pub(super) fn listed(&mut self, took: Duration, now: Instant, chance: f64) {
        self.listings = self.listings.saturating_add(1);
        let rest = self.pace.listings().pause(self.listings.saturating_add(1), chance);
        self.list_at = now + rest.max(took.saturating_mul(REST_PER_LISTING));
    }
}

/// Kubernetes' revisions are numbers. Any other text cannot be compared, so it counts as earlier.
pub(super) fn is_earlier(present: &str, last_read: &str) -> bool {
    match (present.parse::<u128>(), last_read.parse::<u128>()) {
        (Ok(present), Ok(last_read)) => present < last_read,
        _ => present != last_read,
    }
}
