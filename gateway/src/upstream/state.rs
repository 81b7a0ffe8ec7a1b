//! All that the gateway knows of one endpoint.

use std::sync::Arc;
use std::time::Duration;

use muster_model::admin_api::{self, EndpointStatus};
use muster_model::attempt::{KEY_LIFETIME, Keyed, Scope};
use muster_model::capacity::Summary;
use muster_model::report::{AgentInfo, BEAT, Report};
use muster_model::request::Selector;
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tokio::time::Instant;

use super::health::{DownReason, Health, HealthSignal};
use super::keys::HeldKeys;
use crate::Timing;
use crate::decisions::millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Unknown,
    /// It speaks the gateway-agent protocol.
    Agent,
    /// It has only the allocation API.
    Plain,
}

pub(crate) struct EndpointState {
    /// As `host:port`.
    pub(crate) address: String,
    /// Told when attempts should stop waiting for it.
    pub(crate) abandoned: Notify,
    /// Set once the first look at it has shown something.
    pub(crate) first_check: SetOnce<()>,
    identified: Arc<Notify>,
    inner: Mutex<Inner>,
}

struct Inner {
    health: Health,
    heard_at: Instant,
    round_trip: Option<Duration>,
    protocol: Protocol,
    /// The last that it named, also while it is down.
    agent: Option<AgentInfo>,
    /// Only while reports arrive, so it is never stale by more than the silence timeout.
    capacity: Option<Arc<Summary>>,
    /// Counts summaries. A "full" answer is only believed until the next one.
    generation: u64,
    scope: Option<Scope>,
    keys: HeldKeys,
}

impl EndpointState {
    pub(super) fn new(address: String, timing: Timing, identified: Arc<Notify>) -> Self {
        let now = Instant::now();
        let inner = Inner {
            health: Health::new(timing, now),
            heard_at: now,
            round_trip: None,
            protocol: Protocol::Unknown,
            agent: None,
            capacity: None,
            generation: 0,
            scope: None,
            keys: HeldKeys::default(),
        };
        Self {
            address,
            abandoned: Notify::new(),
            first_check: SetOnce::new(),
            identified,
            inner: Mutex::new(inner),
        }
    }

    pub(crate) fn share(&self) -> f64 {
        self.inner.lock().health.share(Instant::now())
    }

    /// `None` until the first look at it has shown something.
    pub(crate) fn is_connected(&self) -> Option<bool> {
        self.first_check.initialized().then(|| self.inner.lock().health.trouble().is_none())
    }

    /// In plain words: an outage, or a silence that may be about to become one.
    pub(crate) fn worry(&self) -> Option<String> {
        let (now, inner) = (Instant::now(), self.inner.lock());
        let quiet = Some(now - inner.heard_at).filter(|quiet| *quiet > BEAT * 3 / 2);
        inner.health.outage(now).or_else(|| {
            Some(format!("it may be going down: it has been silent for {} ms", quiet?.as_millis()))
        })
    }

    /// Since it was last heard from.
    pub(crate) fn age(&self) -> Duration {
        self.heard_at().elapsed()
    }

    pub(crate) fn capacity(&self) -> Option<Arc<Summary>> {
        self.inner.lock().capacity.clone()
    }

    pub(crate) fn status(&self) -> EndpointStatus {
        let (now, inner) = (Instant::now(), self.inner.lock());
        let health = match inner.health.share(now) {
            0.0 => admin_api::Health::Down,
            ..1.0 => admin_api::Health::Recovering,
            _ => admin_api::Health::Up,
        };
        EndpointStatus {
            address: self.address.clone(),
            health,
            trouble: inner.health.outage(now),
            round_trip_ms: inner.round_trip.filter(|_| health != admin_api::Health::Down).map(millis),
            data_age_ms: millis(now - inner.heard_at),
        }
    }

    pub(super) fn note_round_trip(&self, time: Duration) {
        self.inner.lock().round_trip = Some(time);
    }

    pub(crate) fn is_reachable(&self) -> bool {
        matches!(self.inner.lock().health.trouble(), None | Some(DownReason::Stalled))
    }

    pub(crate) fn protocol(&self) -> Protocol {
        self.inner.lock().protocol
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

    pub(crate) fn may_match(&self, namespace: &str, selectors: &[Selector]) -> bool {
        self.capacity().is_none_or(|summary| summary.may_match(namespace, selectors))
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

    pub(crate) fn attempt_began(&self) {
        self.inner.lock().health.attempt_began(Instant::now());
    }

    pub(crate) fn attempt_ended(&self, signal: HealthSignal) {
        let (now, mut inner) = (Instant::now(), self.inner.lock());
        if signal == HealthSignal::Works {
            inner.heard_at = now;
        }
        if let Some(length) = inner.health.attempt_ended(signal, now) {
            tracing::warn!(endpoint = self.address, ?length, "attempts keep failing, so it is set aside");
        }
    }

    pub(super) fn heard_at(&self) -> Instant {
        self.inner.lock().heard_at
    }

    pub(super) fn hear(&self) {
        self.inner.lock().heard_at = Instant::now();
    }

    pub(super) fn take_report(&self, report: Report) {
        let (now, mut inner) = (Instant::now(), self.inner.lock());
        (inner.protocol, inner.scope) = (Protocol::Agent, Some(report.scope));
        if report.agent.is_some() {
            self.identify(&mut inner, report.agent);
        }
        if report.capacity.is_some() {
            inner.capacity = report.capacity;
            inner.generation += 1;
        }
        inner.keys.drop_expired(now);
        report.keys.into_iter().for_each(|(key, left)| inner.keys.insert(key, now + left));
        drop(inner);
        self.set_health(if report.can_write { Ok(()) } else { Err(DownReason::Stalled) });
        if !report.more_keys {
            self.first_check.set(()).ok();
        }
    }

    pub(super) fn lose_reports(&self) {
        self.inner.lock().capacity = None;
    }

    pub(super) fn mark_plain(&self) {
        let mut inner = self.inner.lock();
        inner.protocol = Protocol::Plain;
        self.identify(&mut inner, None);
    }

    fn identify(&self, inner: &mut Inner, agent: Option<AgentInfo>) {
        if inner.agent != agent {
            inner.agent = agent;
            self.identified.notify_one();
        }
    }

    /// Takes a verdict that came without a report.
    pub(super) fn conclude(&self, verdict: Result<(), DownReason>) {
        self.set_health(verdict);
        self.first_check.set(()).ok();
    }

    fn set_health(&self, verdict: Result<(), DownReason>) {
        let (now, mut inner) = (Instant::now(), self.inner.lock());
        let before = inner.health.trouble().cloned();
        match &verdict {
            Ok(()) => inner.health.mark_up(now),
            Err(trouble) => inner.health.mark_down(trouble.clone(), now),
        }
        drop(inner);
        match verdict {
            Ok(()) if before.is_some() => {
                tracing::info!(endpoint = self.address, "a cluster's endpoint is back")
            }
            Err(trouble) if before.as_ref() != Some(&trouble) => {
                tracing::warn!(endpoint = self.address, cause = %trouble, "a cluster's endpoint is down");
                // One that refuses new connections may be finishing its calls before it stops.
                if matches!(trouble, DownReason::Silent | DownReason::Stalled) {
                    self.abandoned.notify_waiters();
                }
            }
            _ => {}
        }
    }
}
