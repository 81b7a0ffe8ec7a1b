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

use super::health::{Evidence, Health, Trouble};
use super::keys::HeldKeys;
use crate::Timing;
use crate::decisions::millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Unknown,
    /// It speaks the gateway-agent protocol.
    Agent,
    /// It has only the allocation API.
    Plain,
}

pub(crate) struct Knowledge {
    /// As `host:port`.
    pub(crate) address: String,
    /// Told when attempts should stop waiting for it.
    pub(crate) given_up: Notify,
    /// Set once the first look at it has shown something.
    pub(crate) first_look: SetOnce<()>,
    identified: Arc<Notify>,
    facts: Mutex<Facts>,
}

struct Facts {
    health: Health,
    heard_at: Instant,
    round_trip: Option<Duration>,
    dialect: Dialect,
    /// The last that it named, also while it is down.
    agent: Option<AgentInfo>,
    /// Only while reports arrive, so it is never stale by more than the silence timeout.
    capacity: Option<Arc<Summary>>,
    /// Counts summaries. A "full" answer is only believed until the next one.
    generation: u64,
    scope: Option<Scope>,
    keys: HeldKeys,
}

impl Knowledge {
    pub(super) fn new(address: String, timing: Timing, identified: Arc<Notify>) -> Self {
        let now = Instant::now();
        let facts = Facts {
            health: Health::new(timing, now),
            heard_at: now,
            round_trip: None,
            dialect: Dialect::Unknown,
            agent: None,
            capacity: None,
            generation: 0,
            scope: None,
            keys: HeldKeys::default(),
        };
        Self {
            address,
            given_up: Notify::new(),
            first_look: SetOnce::new(),
            identified,
            facts: Mutex::new(facts),
        }
    }

    pub(crate) fn share(&self) -> f64 {
        self.facts.lock().health.share(Instant::now())
    }

    /// `None` until the first look at it has shown something.
    pub(crate) fn is_connected(&self) -> Option<bool> {
        self.first_look.initialized().then(|| self.facts.lock().health.trouble().is_none())
    }

    /// In plain words: an outage, or a silence that may be about to become one.
    pub(crate) fn worry(&self) -> Option<String> {
        let (now, facts) = (Instant::now(), self.facts.lock());
        let quiet = Some(now - facts.heard_at).filter(|quiet| *quiet > BEAT * 3 / 2);
        facts.health.outage(now).or_else(|| {
            Some(format!("it may be going down: it has been silent for {} ms", quiet?.as_millis()))
        })
    }

    /// Since it was last heard from.
    pub(crate) fn age(&self) -> Duration {
        self.heard_at().elapsed()
    }

    pub(crate) fn capacity(&self) -> Option<Arc<Summary>> {
        self.facts.lock().capacity.clone()
    }

    pub(crate) fn status(&self) -> EndpointStatus {
        let (now, facts) = (Instant::now(), self.facts.lock());
        let health = match facts.health.share(now) {
            0.0 => admin_api::Health::Down,
            ..1.0 => admin_api::Health::Recovering,
            _ => admin_api::Health::Up,
        };
        EndpointStatus {
            address: self.address.clone(),
            health,
            trouble: facts.health.outage(now),
            round_trip_ms: facts.round_trip.filter(|_| health != admin_api::Health::Down).map(millis),
            data_age_ms: millis(now - facts.heard_at),
        }
    }

    pub(super) fn note_round_trip(&self, time: Duration) {
        self.facts.lock().round_trip = Some(time);
    }

    pub(crate) fn can_hear_us(&self) -> bool {
        matches!(self.facts.lock().health.trouble(), None | Some(Trouble::Stalled))
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.facts.lock().dialect
    }

    /// Whether it has answered, and not as a Muster agent.
    pub(crate) fn has_no_agent(&self) -> bool {
        match self.dialect() {
            Dialect::Agent => false,
            Dialect::Plain => true,
            Dialect::Unknown => self.is_connected() == Some(true),
        }
    }

    pub(crate) fn agent(&self) -> Option<AgentInfo> {
        self.facts.lock().agent.clone()
    }

    pub(crate) fn generation(&self) -> u64 {
        self.facts.lock().generation
    }

    pub(crate) fn may_match(&self, namespace: &str, selectors: &[Selector]) -> bool {
        self.capacity().is_none_or(|summary| summary.may_match(namespace, selectors))
    }

    /// When the key expires there, if it is known to have it.
    pub(crate) fn key_expiry(&self, key: &Keyed, namespace: &str) -> Option<Instant> {
        let facts = self.facts.lock();
        facts.keys.expiry(key.stored(facts.scope?, namespace), Instant::now())
    }

    /// For a retry that comes sooner than the agent's next report.
    pub(crate) fn note_key(&self, key: &Keyed, namespace: &str) {
        let mut facts = self.facts.lock();
        if let Some(scope) = facts.scope {
            facts.keys.insert(key.stored(scope, namespace), Instant::now() + KEY_LIFETIME);
        }
    }

    pub(crate) fn attempt_began(&self) {
        self.facts.lock().health.attempt_began(Instant::now());
    }

    pub(crate) fn attempt_ended(&self, evidence: Evidence) {
        let (now, mut facts) = (Instant::now(), self.facts.lock());
        if evidence == Evidence::Works {
            facts.heard_at = now;
        }
        if let Some(length) = facts.health.attempt_ended(evidence, now) {
            tracing::warn!(endpoint = self.address, ?length, "attempts keep failing, so it is set aside");
        }
    }

    pub(super) fn heard_at(&self) -> Instant {
        self.facts.lock().heard_at
    }

    pub(super) fn hear(&self) {
        self.facts.lock().heard_at = Instant::now();
    }

    pub(super) fn take_report(&self, report: Report) {
        let (now, mut facts) = (Instant::now(), self.facts.lock());
        (facts.dialect, facts.scope) = (Dialect::Agent, Some(report.scope));
        if report.agent.is_some() {
            self.identify(&mut facts, report.agent);
        }
        if report.capacity.is_some() {
            facts.capacity = report.capacity;
            facts.generation += 1;
        }
        facts.keys.drop_expired(now);
        report.keys.into_iter().for_each(|(key, left)| facts.keys.insert(key, now + left));
        drop(facts);
        self.judge(if report.can_write { Ok(()) } else { Err(Trouble::Stalled) });
        if !report.more_keys {
            self.first_look.set(()).ok();
        }
    }

    pub(super) fn lose_reports(&self) {
        self.facts.lock().capacity = None;
    }

    pub(super) fn mark_plain(&self) {
        let mut facts = self.facts.lock();
        facts.dialect = Dialect::Plain;
        self.identify(&mut facts, None);
    }

    fn identify(&self, facts: &mut Facts, agent: Option<AgentInfo>) {
        if facts.agent != agent {
            facts.agent = agent;
            self.identified.notify_one();
        }
    }

    /// Takes a verdict that came without a report.
    pub(super) fn conclude(&self, verdict: Result<(), Trouble>) {
        self.judge(verdict);
        self.first_look.set(()).ok();
    }

    fn judge(&self, verdict: Result<(), Trouble>) {
        let (now, mut facts) = (Instant::now(), self.facts.lock());
        let before = facts.health.trouble().cloned();
        match &verdict {
            Ok(()) => facts.health.mark_up(now),
            Err(trouble) => facts.health.mark_down(trouble.clone(), now),
        }
        drop(facts);
        match verdict {
            Ok(()) if before.is_some() => {
                tracing::info!(endpoint = self.address, "a cluster's endpoint is back")
            }
            Err(trouble) if before.as_ref() != Some(&trouble) => {
                tracing::warn!(endpoint = self.address, cause = %trouble, "a cluster's endpoint is down");
                // One that refuses new connections may be finishing its calls before it stops.
                if matches!(trouble, Trouble::Silent | Trouble::Stalled) {
                    self.given_up.notify_waiters();
                }
            }
            _ => {}
        }
    }
}
