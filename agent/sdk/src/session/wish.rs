//! A state that was asked for, and whether it may still be written.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use muster_model::labels::LAST_ALLOCATED;
use muster_model::resources::{GameServer, State};

use super::Mode;

/// Keeps `reservedUntil` a date that every client can read.
const LONGEST_RESERVATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Target {
    Ready,
    /// Ready, if the reservation that ends at this time still stands.
    Expiry(Timestamp),
    Reserved(Option<Duration>),
    Allocated,
    Shutdown,
    Unhealthy(String),
}

impl Target {
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::Shutdown | Self::Unhealthy(_))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Wish {
    pub(super) target: Target,
    /// The `last-allocated` stamp of the game's own Allocate: this call, or one that it replaced.
    pub(super) stamp: Option<String>,
    /// The stamps of the allocations that were known when it was made. It may end no other.
    pub(super) known: Vec<Option<String>>,
}

impl Wish {
    pub(super) fn then(self, later: Self) -> Self {
        Self { stamp: later.stamp.or(self.stamp), ..later }
    }

    /// An allocation made by hand leaves the stamp as it was, so a stamp counts only until its allocation ends.
    pub(super) fn observe(&mut self, server: &GameServer) {
        if server.state() != Some(State::Allocated) {
            self.known.retain(|known| known.as_ref() != stamp_of(server));
        }
    }

    pub(super) fn apply(&self, server: &mut GameServer, mode: Mode, now: Timestamp) {
        let is_overtaken = server.state() == Some(State::Allocated)
            && !self.known.iter().any(|known| known.as_ref() == stamp_of(server));
        let has_ended = server.metadata.deletion_timestamp.is_some()
            || matches!(server.state(), Some(State::Shutdown | State::Unhealthy));
        if mode == Mode::Cluster && (has_ended || is_overtaken && !self.target.is_final()) {
            return;
        }
        let (state, until) = match self.target {
            Target::Expiry(until) if reserved_until(server) != Some(until) => return,
            Target::Ready if server.state() == Some(State::Ready) => (State::Ready, None),
            Target::Ready | Target::Expiry(_) if mode == Mode::Local => (State::Ready, None),
            Target::Ready | Target::Expiry(_) => (State::RequestReady, None),
            Target::Reserved(duration) => (State::Reserved, duration.and_then(|it| end_of(it, now))),
            Target::Allocated => (State::Allocated, None),
            Target::Shutdown => (State::Shutdown, None),
            Target::Unhealthy(_) => (State::Unhealthy, None),
        };
        let status = server.status.get_or_insert_default();
        (status.state, status.reserved_until) = (Some(state), until.map(Time));
        if let Target::Unhealthy(reason) = &self.target {
            status.message.clone_from(reason);
        }
        if let Some(stamp) = self.stamp.clone().filter(|_| !is_overtaken) {
            server.metadata.annotations.get_or_insert_default().insert(LAST_ALLOCATED.into(), stamp);
        }
    }
}

pub(super) fn stamp_of(server: &GameServer) -> Option<&String> {
    server.metadata.annotations.as_ref()?.get(LAST_ALLOCATED)
}

pub(super) fn reserved_until(server: &GameServer) -> Option<Timestamp> {
    let status = server.status.as_ref().filter(|status| status.state == Some(State::Reserved))?;
    status.reserved_until.as_ref().map(|time| time.0)
}

/// Kubernetes stores whole seconds. Rounding up means that no reservation ends early.
fn end_of(duration: Duration, now: Timestamp) -> Option<Timestamp> {
    let end = now.checked_add(duration.min(LONGEST_RESERVATION)).ok().filter(|_| !duration.is_zero())?;
    Timestamp::from_second(end.as_second() + i64::from(end.subsec_nanosecond() > 0)).ok()
}
