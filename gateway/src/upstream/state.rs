//! All that the gateway knows of one endpoint.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_model::attempt::{KEY_LIFETIME, Keyed, Scope};
use muster_model::capacity::Summary;
use muster_model::demand::ScalableFleet;
use muster_model::flow::Flow;
use muster_model::ping::PingAddress;
use muster_model::report::{AgentInfo, AgentProblem, BEAT, Report, UnhealthyServers};
use muster_model::request::Effort;
use muster_model::shortage::{Shortage, Shortages};
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce, watch};
use tokio::time::Instant;

use super::health::{Health, HealthSignal};
use super::keys::HeldKeys;
use super::limit::{Limit, Slot};
use super::round_trip::RoundTrip;
use crate::region_cas::Advertised;
use crate::routing::{AttemptOutcome, DownReason, EndpointProblem, EndpointSnapshot, Patience, Protocol};
use crate::settings::Timing;

pub(crate) struct EndpointState {
    /// As `host:port`.
    pub(crate) address: String,
    /// Told when attempts should stop waiting for it.
    pub(crate) went_down: Notify,
    /// Set once the first check has shown something.
    pub(crate) first_check: SetOnce<()>,
    /// The last that it named.
    pub(super) cas: watch::Sender<Advertised>,
    /// For log lines. Absent until the table that opened it is built.
    cluster: watch::Sender<Option<String>>,
    timing: Timing,
    identified: Arc<Notify>,
    changed: Arc<Notify>,
    inner: Mutex<Inner>,
}

struct Inner {
    health: Health,
    heard_at: Instant,
    round_trip: RoundTrip,
    limit: Limit,
    protocol: Protocol,
    /// The last that it named, also while it is down.
    agent: Option<AgentInfo>,
    /// Only while reports arrive, so it is never stale by more than the silence timeout.
    capacity: Option<Arc<Summary>>,
    scalable: Option<Arc<[ScalableFleet]>>,
    unhealthy: Option<Arc<[UnhealthyServers]>>,
    shortages: Shortages,
    /// The last that it named, also while it is down.
    ping: Arc<[PingAddress]>,
    callers_file_broken: bool,
    /// Counts summaries. A "full" answer is only believed until the next one.
    generation: u64,
    scope: Option<Scope>,
    keys: HeldKeys,
}

impl EndpointState {
    pub(super) fn new(
        address: String,
        timing: Timing,
        identified: Arc<Notify>,
        changed: Arc<Notify>,
    ) -> Self {
        let now = Instant::now();
        let inner = Inner {
            health: Health::new(timing, now),
            heard_at: now,
            round_trip: RoundTrip::default(),
            limit: Limit::default(),
            protocol: Protocol::Unknown,
            agent: None,
            capacity: None,
            scalable: None,
            unhealthy: None,
            shortages: Arc::default(),
            ping: Arc::default(),
            callers_file_broken: false,
            generation: 0,
            scope: None,
            keys: HeldKeys::default(),
        };
        Self {
            address,
            went_down: Notify::new(),
            first_check: SetOnce::new(),
            cas: watch::Sender::default(),
            cluster: watch::Sender::new(None),
            timing,
            identified,
            changed,
            inner: Mutex::new(inner),
        }
    }

    pub(crate) fn snapshot(&self) -> EndpointSnapshot {
        let inner = self.inner.lock();
        let now = Instant::now();
        let traffic_share = inner.health.share(now);
        let silence = now - inner.heard_at;
        let round_trip = inner.round_trip.get();
        let problem = match inner.health.down() {
            Some((reason, since)) => {
                let length = now - *since;
                let since = Timestamp::now().checked_sub(length).unwrap_or_default();
                Some(EndpointProblem::Down { reason: reason.clone(), since, length })
            }
            None if traffic_share == 0.0 => Some(EndpointProblem::Ejected),
            None if silence > BEAT * 3 / 2 + round_trip.unwrap_or_default() => {
                Some(EndpointProblem::Silent(silence))
            }
            None => None,
        };
        EndpointSnapshot { traffic_share, protocol: inner.protocol, silence, round_trip, problem }
    }

    /// `None` until the first check has shown something.
    pub(crate) fn is_connected(&self) -> Option<bool> {
        self.first_check.initialized().then(|| self.inner.lock().health.down().is_none())
    }

    pub(crate) fn capacity(&self) -> Option<Arc<Summary>> {
        self.inner.lock().capacity.clone()
    }

    /// `None` if it has none.
    pub(crate) fn scalable(&self) -> Option<Arc<[ScalableFleet]>> {
        self.inner.lock().scalable.clone()
    }

    pub(crate) fn unhealthy(&self) -> Option<Arc<[UnhealthyServers]>> {
        self.inner.lock().unhealthy.clone()
    }

    /// Empty too if its agent is too old to say.
    pub(crate) fn shortages(&self) -> Shortages {
        self.inner.lock().shortages.clone()
    }

    pub(super) fn set_cluster(&self, name: String) {
        self.cluster.send_replace(Some(name));
    }

    /// Waits until log lines can name its cluster.
    pub(super) async fn named(&self) {
        self.cluster.subscribe().wait_for(Option::is_some).await.ok();
    }

    fn cluster(&self) -> Option<String> {
        self.cluster.borrow().clone()
    }

    pub(super) fn ping(&self) -> Arc<[PingAddress]> {
        self.inner.lock().ping.clone()
    }

    pub(crate) fn has_broken_callers_file(&self) -> bool {
        let inner = self.inner.lock();
        inner.callers_file_broken && inner.capacity.is_some()
    }

    pub(crate) fn protocol(&self) -> Protocol {
        self.inner.lock().protocol
    }

    pub(super) fn round_trip(&self) -> Option<Duration> {
        self.inner.lock().round_trip.get()
    }

    pub(super) fn silence_timeout(&self) -> Duration {
        self.inner.lock().health.silence
    }

    pub(super) fn note_round_trip(&self, time: Duration) {
        let mut inner = self.inner.lock();
        inner.round_trip.add(time);
        inner.health.silence = self.timing.silence_at(inner.round_trip.get());
    }

    /// Whether it has answered, and not as a Muster agent.
    pub(crate) fn has_no_agent(&self) -> bool {
        match self.protocol() {
            Protocol::Agent => false,
            Protocol::Plain => true,
            Protocol::Unknown => self.is_connected() == Some(true),
        }
    }

    pub(crate) fn agent(&self) -> Option<AgentInfo> {
        self.inner.lock().agent.clone()
    }

    pub(crate) fn generation(&self) -> u64 {
        self.inner.lock().generation
    }

    /// When the key expires there, if it is known to have it.
    pub(crate) fn key_expiry(&self, key: &Keyed, namespace: &str) -> Option<Instant> {
        let inner = self.inner.lock();
        inner.keys.expiry(key.stored(inner.scope?, namespace), Instant::now())
    }

    /// For a retry that comes sooner than the agent's next report.
    pub(crate) fn note_key(&self, key: &Keyed, namespace: &str) {
        let mut inner = self.inner.lock();
        if let Some(scope) = inner.scope {
            inner.keys.insert(key.stored(scope, namespace), Instant::now() + KEY_LIFETIME);
        }
    }

    pub(super) fn has_room(&self, patience: Patience, flow: Flow) -> bool {
        self.inner.lock().limit.has_room(patience, flow, Instant::now())
    }

    /// Whether it has lately had more calls than it can serve in time.
    pub(crate) fn is_busy(&self) -> bool {
        self.inner.lock().limit.is_active(Instant::now())
    }

    pub(super) fn attempt_began(&self, patience: Patience, effort: Effort, flow: Flow) -> Slot {
        let mut inner = self.inner.lock();
        let now = Instant::now();
        if effort == Effort::Ordinary {
            inner.health.attempt_began(now);
        }
        inner.limit.begin(patience, effort, flow, now)
    }

    pub(super) fn attempt_ended(&self, slot: Slot, outcome: AttemptOutcome, signal: HealthSignal) {
        let inner = &mut *self.inner.lock();
        let now = Instant::now();
        inner.limit.end(slot, outcome, inner.protocol, inner.round_trip.get().unwrap_or_default(), now);
        // How long a heavy request waits is its own doing, so health hears only how it ended.
        if slot.effort == Effort::Heavy {
            inner.health.attempt_began(now);
        }
        if signal == HealthSignal::Works {
            inner.heard_at = now;
        }
        if let Some(length) = inner.health.attempt_ended(signal, now) {
            tracing::warn!(
                cluster = self.cluster(),
                endpoint = self.address,
                ?length,
                "attempts keep failing, so it is set aside"
            );
        }
    }

    pub(super) fn heard_at(&self) -> Instant {
        self.inner.lock().heard_at
    }

    pub(super) fn note_activity(&self) {
        self.inner.lock().heard_at = Instant::now();
    }

    pub(super) fn take_report(&self, report: Report) {
        if let Some(cas) = report.cas {
            self.cas.send_if_modified(|known| std::mem::replace(known, cas) != *known);
        }
        let mut inner = self.inner.lock();
        let now = Instant::now();
        inner.protocol = Protocol::Agent;
        inner.scope = Some(report.scope);
        if report.agent.is_some() {
            self.identify(&mut inner, report.agent);
        }
        if report.capacity.is_some() {
            inner.capacity = report.capacity;
            inner.generation += 1;
            self.changed.notify_one();
        }
        if let Some(fleets) = report.scalable {
            inner.scalable = Some(fleets).filter(|it| !it.is_empty());
            self.changed.notify_one();
        }
        inner.callers_file_broken = report.callers_file_broken;
        inner.unhealthy = report.unhealthy.or(inner.unhealthy.take());
        if let Some(ping) = report.ping {
            inner.ping = ping;
        }
        inner.keys.drop_expired(now);
        report.keys.into_iter().for_each(|(key, left)| inner.keys.insert(key, now + left));
        let shortages =
            report.shortages.map(|new| (std::mem::replace(&mut inner.shortages, new.clone()), new));
        drop(inner);
        for fault in shortages.iter().flat_map(|(old, new)| Shortage::new_faults(old, new)) {
            let Shortage { namespace, fleet, cause, detail, .. } = fault;
            let (cluster, cause) = (self.cluster(), cause.as_str());
            tracing::warn!(cluster, namespace, fleet, cause, detail, "a Fleet's servers do not start");
        }
        self.set_health(report.problem.map_or(Ok(()), |it| Err(DownReason::Agent(it))));
        if !report.more_keys {
            self.first_check.set(()).ok();
        }
    }

    pub(super) fn lose_reports(&self) {
        let mut inner = self.inner.lock();
        (inner.capacity, inner.scalable, inner.unhealthy) = (None, None, None);
        inner.shortages = Arc::default();
    }

    pub(super) fn mark_plain(&self) {
        let mut inner = self.inner.lock();
        if std::mem::replace(&mut inner.protocol, Protocol::Plain) != Protocol::Plain {
            self.changed.notify_one();
        }
        inner.ping = Arc::default();
        self.identify(&mut inner, None);
    }

    fn identify(&self, inner: &mut Inner, agent: Option<AgentInfo>) {
        if inner.agent != agent {
            inner.agent = agent;
            self.identified.notify_one();
        }
    }

    /// Takes the result of a check that gave no report.
    pub(super) fn checked(&self, health: Result<(), DownReason>) {
        self.set_health(health);
        self.first_check.set(()).ok();
    }

    fn set_health(&self, health: Result<(), DownReason>) {
        let mut inner = self.inner.lock();
        let now = Instant::now();
        let before = inner.health.down().map(|(reason, _)| reason.clone());
        match &health {
            Ok(()) => inner.health.mark_up(now),
            Err(reason) => inner.health.mark_down(reason.clone(), now),
        }
        drop(inner);
        if before.is_some() == health.is_ok() {
            self.changed.notify_one();
        }
        match health {
            Ok(()) if before.is_some() => {
                tracing::info!(
                    cluster = self.cluster(),
                    endpoint = self.address,
                    "a cluster's endpoint is back"
                )
            }
            Err(reason) if before.as_ref() != Some(&reason) => {
                tracing::warn!(cluster = self.cluster(), endpoint = self.address, cause = %reason, "a cluster's endpoint is down");
                // One that refuses new connections may be finishing its calls before it stops.
                if matches!(reason, DownReason::Silent | DownReason::Agent(AgentProblem::Stalled)) {
                    self.went_down.notify_waiters();
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn heavy_requests_that_take_long_neither_set_an_endpoint_aside_nor_limit_it() {
        for (effort, want) in [(Effort::Heavy, (true, false)), (Effort::Ordinary, (false, true))] {
            let state = EndpointState::new(String::new(), Timing::default(), Arc::default(), Arc::default());
            let patience = Patience { total: Duration::from_secs(10), max_queue: None };
            let slots = [(); 20].map(|()| state.attempt_began(patience, effort, Flow::default()));
            tokio::time::advance(Duration::from_secs(7)).await;
            state.attempt_ended(slots[0], AttemptOutcome::Busy, HealthSignal::Neutral);
            assert_eq!((state.snapshot().is_up(), state.is_busy()), want, "{effort:?}");
        }
    }
}
