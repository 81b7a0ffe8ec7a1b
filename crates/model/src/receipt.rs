//! Who was given a server, and what each took. The write that allocates stores it on the GameServer, so it
//! costs no second write and outlives the agent.
//!
//! Version 1 only gains fields. A writer that does not know a field drops it, so its absence always means "in doubt".

mod marks;
mod occupancy;
#[cfg(test)]
mod properties;
mod seats;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
pub use marks::{Marks, SDK_COUNTS};
use occupancy::Occupancy;
pub use seats::value_mark;
use seats::{Seats, keep_latest};
use serde::{Deserialize, Serialize};

use crate::attempt::{Delivery, Holder, KEY_LIFETIME, PendingRelease, StoredKey};
use crate::digest::Digest;
use crate::request::{Actions, Skipped};
use crate::resources::{State, is_default};
use crate::server::Server;

pub const ANNOTATION: &str = "muster.dev/receipt";
/// The most requests that one write may serve, so that a receipt always shows its whole write.
pub const MAX_PER_WRITE: usize = 64;
const MAX_JOINS: usize = 2 * MAX_PER_WRITE;
const MAX_GRANTS: usize = 256;
/// Holders besides each grant's first, over all grants.
const MAX_RETRIES: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    v: FormatVersion,
    /// The `last-allocated` stamp of the latest allocation recorded here.
    #[serde(default)]
    stamp: String,
    /// The allocation that took the server when it was Ready, and those that can be replayed by key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    grants: Vec<Grant>,
    /// The latest of the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    joins: Vec<Holder>,
    /// Nobody but the holders of the grants and joins can have been sent to the server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    complete: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    occupancy: Occupancy,
    #[serde(default, skip_serializing_if = "is_default")]
    seats: Seats,
    /// The latest. Each shows that the write for it landed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    deliveries: Vec<(Holder, Delivery)>,
    /// Attempts at other clusters that these allocations replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replaces: Vec<PendingRelease>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Grant {
    holders: Vec<Holder>,
    /// It took a Ready server. While the receipt is current, nobody but the holders can have been sent there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sole: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<KeyRecord>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRecord {
    #[serde(flatten)]
    pub key: StoredKey,
    pub request: Digest,
    /// Unix milliseconds: fine enough to tell which of two clusters had the key last.
    pub expires: i64,
}

/// How a holder's allocation can be undone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Undo {
    /// Nobody else has the address, so the server can be shut down.
    ShutDown,
    /// A keyed retry has it too.
    DropHolder,
    /// The match goes on without it, and its seats are free again.
    GiveBack,
    /// Players may be using what it took.
    Impossible,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct FormatVersion(u32);

impl Default for FormatVersion {
    fn default() -> Self {
        Self(1)
    }
}

impl KeyRecord {
    pub fn new(key: StoredKey, request: Digest, now: Timestamp) -> Self {
        Self { key, request, expires: now.as_millisecond() + KEY_LIFETIME.as_millis() as i64 }
    }

    fn is_live(&self, now: Timestamp) -> bool {
        now.as_millisecond() <= self.expires
    }
}

impl Receipt {
    /// A receipt that this version cannot read is as good as none: its server is never reclaimed.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|receipt: &Self| is_default(&receipt.v))
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("a receipt has only string keys")
    }

    /// A holder can come more than once.
    pub fn holders(&self) -> impl Iterator<Item = Holder> {
        let listed = self.grants.iter().flat_map(|grant| &grant.holders).chain(&self.joins).copied();
        listed.chain(self.seats.holders())
    }

    pub fn holds(&self, holder: Holder) -> bool {
        self.holders().any(|held| held == holder)
    }

    /// The arrival of that attempt for which a write landed, even if it has been given up since.
    pub fn delivery_of(&self, holder: Holder) -> Option<Delivery> {
        self.deliveries.iter().rfind(|(by, _)| *by == holder).map(|(_, delivery)| *delivery)
    }

    /// Whether some of what it took stays when it is given up.
    pub fn keeps_seat_of(&self, holder: Holder) -> bool {
        self.seats.is_permanent(holder)
    }

    pub fn replaced(&self) -> &[PendingRelease] {
        &self.replaces
    }

    pub fn keys(&self) -> impl Iterator<Item = &KeyRecord> {
        self.grants.iter().filter_map(|grant| grant.key.as_ref())
    }

    pub fn find_key(&self, key: StoredKey, now: Timestamp) -> Option<&KeyRecord> {
        self.keys().find(|record| record.key.matches(key) && record.is_live(now))
    }

    /// False once another allocator has stamped the server. It may have been Ready in between, and so
    /// hold a different match than the one recorded here.
    pub fn is_current(&self, marks: &Marks) -> bool {
        marks.stamp.as_deref() == Some(&self.stamp)
    }

    /// Drops what no longer holds, given what others have written to the server since. Call it after reading.
    pub fn check(&mut self, server: &Server, marks: &Marks) {
        if !self.is_current(marks) {
            // A retry must never be sent to someone else's match.
            self.grants.iter_mut().for_each(|grant| grant.key = None);
            self.seats = Seats::default();
            self.admit_others();
        } else if self.is_complete() && self.occupancy.shows_players(server, marks) {
            // With nobody else sent there, the players are this allocation's own.
            if self.grants.iter().any(|grant| grant.sole) {
                self.seats = Seats::default();
            }
            self.admit_others();
        }
        self.seats.check(server, marks);
    }

    /// Records the server as the write that stores this receipt leaves it. Call it before writing.
    pub fn seal(&mut self, before: &Server, after: &Server, marks: &Marks) {
        self.seats.seal(before, after, marks);
        self.occupancy =
            if self.is_complete() { self.occupancy.left(after, marks) } else { Occupancy::default() };
    }

    /// Allocates `server`, be it Ready or Allocated, and records that.
    pub fn allocate(
        &mut self,
        server: &mut Server,
        actions: &Actions,
        holder: Holder,
        key: Option<KeyRecord>,
        now: Timestamp,
    ) -> Vec<Skipped> {
        if server.state == State::Ready {
            // A Ready server has no players, so the earlier record is dropped.
            let grants = vec![Grant { holders: vec![holder], sole: true, key }];
            *self = Self { grants, occupancy: Occupancy::when_ready(server), ..Self::default() };
        } else {
            self.join(holder, key, now);
        }
        self.stamp = format!("{now:.9}");
        self.seats.take(server, actions, holder)
    }

    /// For the `last-allocated` annotation.
    pub fn stamp(&self) -> &str {
        &self.stamp
    }

    fn join(&mut self, holder: Holder, key: Option<KeyRecord>, now: Timestamp) {
        self.complete = self.is_complete();
        self.grants.iter_mut().for_each(|grant| grant.sole = false);
        self.grants.push(Grant { holders: vec![holder], sole: false, key });
        let is_spent = |grant: &mut Grant| grant.key.is_none_or(|record| !record.is_live(now));
        let mut retired: Vec<_> = self.grants.extract_if(.., is_spent).collect();
        retired.extend(self.grants.drain(..self.grants.len().saturating_sub(MAX_GRANTS)));
        for Grant { holders, .. } in retired {
            // As joins they would no longer be seen to share one seat.
            if holders.len() > 1 {
                self.seats.make_permanent(&holders);
            }
            self.joins.extend(holders);
        }
        if keep_latest(&mut self.joins, MAX_JOINS) {
            self.admit_others();
        }
    }

    /// Adds a retry to the allocation that has this very key.
    pub fn replay(&mut self, holder: Holder, key: StoredKey) {
        let has_key = |grant: &&mut Grant| grant.key.is_some_and(|record| record.key == key);
        self.grants.iter_mut().rfind(has_key).into_iter().for_each(|grant| grant.holders.push(holder));
        let retries: usize = self.grants.iter().map(|grant| grant.holders.len().saturating_sub(1)).sum();
        if retries > MAX_RETRIES
            && let Some(busiest) = self.grants.iter_mut().max_by_key(|grant| grant.holders.len())
        {
            // The holder that is forgotten could have the address.
            self.seats.make_permanent(&busiest.holders);
            busiest.holders.remove(0);
            self.admit_others();
        }
    }

    /// Records which arrival of an attempt this write is for, and the attempts that it replaces.
    pub fn note(&mut self, holder: Holder, delivery: Delivery, replaces: &[PendingRelease]) {
        self.deliveries.push((holder, delivery));
        self.replaces.extend(replaces);
        keep_latest(&mut self.deliveries, MAX_JOINS);
        keep_latest(&mut self.replaces, MAX_PER_WRITE);
    }

    /// Drops what is kept only for giving these holders up, which nobody can do any more. On a busy server that is
    /// most of the receipt, and so most of the cost of each write.
    pub fn forget(&mut self, holders: &[Holder]) {
        self.deliveries.retain(|(by, _)| !holders.contains(by));
        self.seats.forget_counts(holders);
        // A complete receipt must go on showing that the server has these players.
        if !self.is_complete() {
            self.joins.retain(|holder| !holders.contains(holder));
        }
    }

    /// What [`give_up`](Self::give_up) would do, for a holder of an Allocated server.
    pub fn undo(&self, holder: Holder) -> Undo {
        if self.retry_of(holder).is_some() {
            Undo::DropHolder
        } else if self.is_complete() && self.holds(holder) {
            if self.holders().all(|held| held == holder) { Undo::ShutDown } else { Undo::GiveBack }
        } else if self.seats.holders().any(|held| held == holder) {
            Undo::GiveBack
        } else {
            Undo::Impossible
        }
    }

    pub fn give_up(&mut self, holder: Holder, server: &mut Server) {
        match self.undo(holder) {
            // Never back to Ready: the game may have seen Allocated, and be waiting for that match.
            Undo::ShutDown => server.state = State::Shutdown,
            Undo::DropHolder => {
                self.retry_of(holder).into_iter().for_each(|retry| self.seats.hand_on(holder, retry));
                self.grants.iter_mut().for_each(|grant| grant.holders.retain(|other| *other != holder));
            }
            Undo::GiveBack => {
                self.seats.give_back(holder, server);
                // Its key goes too, so that a retry takes a seat anew.
                self.grants.retain(|grant| !grant.holders.contains(&holder));
                self.joins.retain(|other| *other != holder);
            }
            Undo::Impossible => {}
        }
    }

    /// Another holder of the same grant.
    fn retry_of(&self, holder: Holder) -> Option<Holder> {
        let grant = self.grants.iter().find(|grant| grant.holders.contains(&holder))?;
        grant.holders.iter().copied().find(|other| *other != holder)
    }

    /// Whether nobody but its holders can be on the server.
    fn is_complete(&self) -> bool {
        self.complete || self.grants.iter().any(|grant| grant.sole)
    }

    fn admit_others(&mut self) {
        self.complete = false;
        self.grants.iter_mut().for_each(|grant| grant.sole = false);
    }
}
