//! Each Fleet's demand as the cache sees it, and the autoscaler runs that a change in it queues.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use muster_model::demand::{FleetDemand, ScalableFleet};
use muster_model::demand_buffer::{DemandBuffer, Estimate, FleetSize, Report};
use muster_model::labels::FLEET_LABEL;
use muster_model::resources::State;
use tokio::time::Instant;

use super::object_store::{Cached, Changed};
use super::server_view::ServerView;
use crate::controller::queue::{Job, Queue};
use crate::store::Key;

/// Players are waiting, so only reports that come together share a run.
const AFTER_REPORT: Duration = Duration::from_millis(50);
/// A busy Fleet would otherwise be written for each allocation.
const AFTER_ALLOCATION: Duration = Duration::from_secs(1);
const EVENT_PAUSE: Duration = Duration::from_secs(60);

/// By Fleet.
pub(in crate::controller) type Reports = Arc<BTreeMap<Key, FleetDemand>>;

pub(in crate::controller) struct DemandTracker {
    origin: Instant,
    /// Every Fleet is measured, so that it has a history when the annotation is added.
    fleets: HashMap<Key, Measured>,
    reports: Reports,
    /// When each starting server was first seen. A creation time has whole seconds, and is from another clock.
    starting: HashMap<Key, Instant>,
    /// By Fleet.
    followers: BTreeMap<Key, Follower>,
    is_offer_due: bool,
    /// Autoscalers that have been warned that the annotation has no effect on them.
    warned: HashSet<Key>,
}

/// An autoscaler whose last run followed demand.
#[derive(PartialEq)]
pub(in crate::controller) struct Follower {
    pub(in crate::controller) autoscaler: Key,
    /// `None` while the Fleet cannot grow.
    pub(in crate::controller) offer: Option<ScalableFleet>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::controller) enum Direction {
    Up,
    Down,
}

#[derive(Default)]
struct Measured {
    buffer: DemandBuffer,
    /// When the last Event was recorded, and the buffer that it gave.
    events: HashMap<Direction, (Instant, u32)>,
}

impl Default for DemandTracker {
    fn default() -> Self {
        let (fleets, reports, starting, followers, warned) = Default::default();
        Self { origin: Instant::now(), fleets, reports, starting, followers, is_offer_due: true, warned }
    }
}

impl DemandTracker {
    pub(in crate::controller) fn estimate(&mut self, fleet: &Key, size: FleetSize) -> Option<Estimate> {
        Some(self.fleets.get_mut(fleet)?.buffer.estimate(self.origin.elapsed(), size))
    }

    pub(in crate::controller) fn is_followed(&self, fleet: &Key) -> bool {
        self.followers.contains_key(fleet)
    }

    pub(in crate::controller) fn follow(&mut self, fleet: Key, follower: Follower) {
        if self.followers.get(&fleet) != Some(&follower) {
            self.unfollow(&follower.autoscaler);
            self.followers.insert(fleet, follower);
            self.is_offer_due = true;
        }
    }

    pub(in crate::controller) fn unfollow(&mut self, autoscaler: &Key) {
        let before = self.followers.len();
        self.followers.retain(|_, it| it.autoscaler != *autoscaler);
        self.is_offer_due |= self.followers.len() != before;
    }

    /// All the Fleets that can grow for demand, if they have changed since the last call.
    pub(in crate::controller) fn take_offer(&mut self) -> Option<Vec<ScalableFleet>> {
        let offer = || self.followers.values().filter_map(|it| it.offer.clone()).collect();
        std::mem::take(&mut self.is_offer_due).then(offer)
    }

    /// Whether a change of replicas gets an Event: one a minute each way, and one whenever the buffer doubles.
    pub(in crate::controller) fn admit_event(
        &mut self,
        fleet: &Key,
        direction: Direction,
        buffer: u32,
    ) -> bool {
        let Some(Measured { events, .. }) = self.fleets.get_mut(fleet) else { return false };
        let is_due = events
            .get(&direction)
            .is_none_or(|(at, told)| at.elapsed() >= EVENT_PAUSE || buffer > told.saturating_mul(2));
        if is_due {
            events.insert(direction, (Instant::now(), buffer));
        }
        is_due
    }

    /// True once for each spec of an autoscaler.
    pub(in crate::controller) fn admit_warning(&mut self, autoscaler: &Key) -> bool {
        self.warned.insert(autoscaler.clone())
    }

    pub(super) fn autoscaler_changed(&mut self, autoscaler: &Key) {
        self.warned.remove(autoscaler);
    }

    pub(super) fn add_fleet(&mut self, fleet: &Key) {
        let mut measured = Measured::default();
        measured.buffer.record_report(self.origin.elapsed(), report_for(&self.reports, fleet));
        self.fleets.insert(fleet.clone(), measured);
    }

    pub(super) fn remove_fleet(&mut self, fleet: &Key) {
        self.fleets.remove(fleet);
        self.is_offer_due |= self.followers.remove(fleet).is_some();
    }

    pub(super) fn reports_changed(&mut self, reports: Reports, queue: &mut Queue<Job>) {
        let old = std::mem::replace(&mut self.reports, reports.clone());
        for fleet in old.keys().chain(reports.keys()) {
            let report = report_for(&reports, fleet);
            if let Some(measured) = self.fleets.get_mut(fleet).filter(|it| it.buffer.report() != report) {
                measured.buffer.record_report(self.origin.elapsed(), report);
                self.queue_run(fleet, AFTER_REPORT, queue);
            }
        }
    }

    pub(super) fn allocated(&mut self, fleet: &Key, queue: &mut Queue<Job>) {
        if let Some(measured) = self.fleets.get_mut(fleet) {
            measured.buffer.record_allocation(self.origin.elapsed());
            self.queue_run(fleet, AFTER_ALLOCATION, queue);
        }
    }

    /// Times a server from its creation until it is first Ready.
    pub(super) fn server_changed(&mut self, Changed { key, old, new }: &Changed<Key, Cached<ServerView>>) {
        let Some(new) = new else {
            self.starting.remove(key);
            return;
        };
        if old.as_ref().is_none_or(|old| old.object.metadata.uid != new.object.metadata.uid) {
            self.starting.remove(key);
            if new.view.state() <= State::Creating {
                self.starting.insert(key.clone(), Instant::now());
            }
        } else if new.view.has_started()
            && let Some(since) = self.starting.remove(key)
            && let Some(fleet) = new.object.label(FLEET_LABEL)
            && let Some(measured) = self.fleets.get_mut(&Key::new(&key.namespace, fleet))
        {
            measured.buffer.record_start(since.elapsed());
        }
    }

    fn queue_run(&self, fleet: &Key, debounce: Duration, queue: &mut Queue<Job>) {
        if let Some(follower) = self.followers.get(fleet) {
            queue.add_at(Job::Autoscaler(follower.autoscaler.clone()), Instant::now() + debounce);
        }
    }
}

fn report_for(reports: &Reports, fleet: &Key) -> Report {
    let report =
        |it: &FleetDemand| Report { waiters: it.waiters, failover_per_minute: it.failover_per_minute };
    reports.get(fleet).map(report).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn followed() -> (DemandTracker, Key) {
        let (mut tracker, fleet) = (DemandTracker::default(), Key::new("games", "arena"));
        tracker.add_fleet(&fleet);
        tracker.follow(fleet.clone(), Follower { autoscaler: Key::new("games", "scaler"), offer: None });
        (tracker, fleet)
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_followed_fleet_s_reports_and_allocations_queue_a_run() {
        let (mut tracker, fleet) = followed();
        let waiting =
            |waiters| Arc::new([(fleet.clone(), FleetDemand { waiters, ..Default::default() })].into());
        let mut delay = |change: &dyn Fn(&mut DemandTracker, &mut Queue<Job>)| {
            let mut queue = Queue::default();
            change(&mut tracker, &mut queue);
            queue.next_timer().map(|due| due - Instant::now())
        };
        assert_eq!(delay(&|it, queue| it.reports_changed(waiting(3), queue)), Some(AFTER_REPORT));
        assert_eq!(delay(&|it, queue| it.reports_changed(waiting(3), queue)), None);
        assert_eq!(delay(&|it, queue| it.reports_changed(Reports::default(), queue)), Some(AFTER_REPORT));
        assert_eq!(delay(&|it, queue| it.allocated(&fleet, queue)), Some(AFTER_ALLOCATION));
        assert_eq!(delay(&|it, _| it.unfollow(&Key::new("games", "scaler"))), None);
        assert_eq!(delay(&|it, queue| it.allocated(&fleet, queue)), None);
    }

    #[tokio::test(start_paused = true)]
    async fn events_are_spaced_unless_the_buffer_doubles() {
        use Direction::{Down, Up};
        let (mut tracker, fleet) = followed();
        let steps = [
            (0, Up, 4, true),
            (1, Up, 8, false),
            (1, Down, 3, true),
            (1, Up, 9, true),
            (59, Up, 9, false),
            (1, Up, 9, true),
        ];
        for (step, (seconds, direction, buffer, want)) in steps.into_iter().enumerate() {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            assert_eq!(tracker.admit_event(&fleet, direction, buffer), want, "step {step}");
        }
    }
}
