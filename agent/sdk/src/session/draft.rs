//! The GameServer that a write is to store, and what each claim does to it.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use muster_model::labels::LAST_ALLOCATED;
use muster_model::merge_patch::difference;
use muster_model::resources::{Counter, GameServer, List, ListLimit, State};
use muster_proto::sdk::{CounterChange, ListChange};
use serde_json::{Value, json};

use super::changes::Changes;
use super::counts::{self, Contention};
use super::desired_state::has_ended;
use super::mode::Mode;
use super::refusals::{Result, aborted, failed_precondition, missing, not_found};
use super::sdk_counts::{CountKey, JoinedPlayer};

/// Keeps `reservedUntil` a date that every client can read.
const LONGEST_RESERVATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(super) struct ServerDraft {
    pub(super) server: GameServer,
    pub(super) touched: BTreeSet<CountKey>,
    pub(super) arrivals: BTreeSet<JoinedPlayer>,
    /// That of the claim being applied.
    pub(super) contention: Contention,
    /// A claim has set the state. That is written even if it is the same, to prove that it still holds.
    sets_state: bool,
    mode: Mode,
    now: Timestamp,
}

impl ServerDraft {
    pub(super) fn new<'a>(
        stored: &GameServer,
        changes: impl IntoIterator<Item = &'a Changes>,
        mode: Mode,
        now: Timestamp,
    ) -> Self {
        let mut server = stored.clone();
        let mut touched = BTreeSet::new();
        let mut arrivals = BTreeSet::new();
        for changes in changes {
            arrivals.extend(changes.arrivals.iter().cloned());
            changes.apply(&mut server, mode);
            touched.extend(changes.touched());
        }
        Self { server, touched, arrivals, contention: Contention::Uncontested, sets_state: false, mode, now }
    }

    /// Whether it must be written, once, even if it differs in nothing.
    pub(super) fn needs_id(&self) -> bool {
        self.sets_state || !self.touched.is_empty()
    }

    /// A merge patch that names only what differs, so that fields unknown to Muster survive.
    pub(super) fn patch(&self, stored: &GameServer) -> Option<Value> {
        let outline = |it: &GameServer| json!({ "metadata": it.metadata, "status": it.status.clone().unwrap_or_default() });
        difference(&outline(stored), &outline(&self.server))
    }

    pub(super) fn allocate(&mut self) -> Result<()> {
        self.set_state(State::Allocated, None)?;
        let stamp = format!("{:.9}", self.now);
        self.server.metadata.annotations.get_or_insert_default().insert(LAST_ALLOCATED.into(), stamp);
        Ok(())
    }

    pub(super) fn reserve(&mut self, duration: Option<Duration>) -> Result<()> {
        self.set_state(State::Reserved, duration.and_then(|it| end_of(it, self.now)))
    }

    fn set_state(&mut self, state: State, until: Option<Timestamp>) -> Result<()> {
        if self.mode == Mode::Cluster && has_ended(&self.server) {
            return Err(failed_precondition("the server is Shutdown, Unhealthy or being deleted"));
        }
        if self.contention == Contention::Overtaken {
            return Err(aborted("an allocation took the server first"));
        }
        let status = self.server.status.get_or_insert_default();
        (status.state, status.reserved_until) = (Some(state), until.map(Time));
        self.sets_state = true;
        Ok(())
    }

    pub(super) fn update_counter(&mut self, name: &str, change: CounterChange) -> Result<Counter> {
        let counter = self.server.status.as_mut().and_then(|status| status.counters.get_mut(name));
        let counter = counter.ok_or_else(|| missing("counter", name, self.mode))?;
        *counter = counts::update_counter(*counter, change, self.contention)?;
        self.touched.insert(CountKey::Counter(name.into()));
        Ok(*counter)
    }

    pub(super) fn update_list(&mut self, name: &str, change: &ListChange, limit: ListLimit) -> Result<List> {
        let list = list_in(&mut self.server, name).ok_or_else(|| not_found("list", name))?;
        *list = counts::update_list(list, change, self.contention, (self.mode, limit))?;
        self.touched.insert(CountKey::List(name.into()));
        let values = change.values.iter().flatten();
        self.arrivals.extend(values.map(|value| JoinedPlayer { list: name.into(), value: value.clone() }));
        Ok(list.clone())
    }

    pub(super) fn add_list_value(&mut self, name: &str, value: &str) -> Result<List> {
        let list = list_in(&mut self.server, name).ok_or_else(|| missing("list", name, self.mode))?;
        let added = counts::add_list_value(list, value).inspect(|after| list.clone_from(after));
        // Also if an allocation added it before: the game now confirms that this player has joined.
        if counts::holds(&list.values, value) {
            self.touched.insert(CountKey::List(name.into()));
            self.arrivals.insert(JoinedPlayer { list: name.into(), value: value.into() });
        }
        added
    }

    pub(super) fn connect_player(&mut self, id: &str) -> Result<bool> {
        let status = self.server.status.get_or_insert_default();
        let mut players = status.players.clone().unwrap_or_default();
        let is_new = counts::connect_player(&mut players, id)?;
        if is_new {
            status.players = Some(players);
            self.touched.insert(CountKey::Players);
        }
        Ok(is_new)
    }
}

fn list_in<'a>(server: &'a mut GameServer, name: &str) -> Option<&'a mut List> {
    server.status.as_mut()?.lists.get_mut(name)
}

/// Kubernetes stores whole seconds. Rounding up means that no reservation ends early.
fn end_of(duration: Duration, now: Timestamp) -> Option<Timestamp> {
    let end = now.checked_add(duration.min(LONGEST_RESERVATION)).ok().filter(|_| !duration.is_zero())?;
    Timestamp::from_second(end.as_second() + i64::from(end.subsec_nanosecond() > 0)).ok()
}
