//! Who was given a server. The write that allocates stores it on the GameServer, so it costs no second
//! write and outlives the agent.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::attempt::{Holder, KEY_LIFETIME, StoredKey};
use crate::digest::Digest;

pub const ANNOTATION: &str = "muster.dev/receipt";
const VERSION: u32 = 1;
/// The most requests that one write may serve, so that a receipt always shows its whole write.
pub const MAX_PER_WRITE: usize = 64;
const MAX_JOINS: usize = 2 * MAX_PER_WRITE;
const MAX_GRANTS: usize = 256;
const MAX_HOLDERS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    v: u32,
    /// The `last-allocated` stamp of the latest allocation recorded here.
    #[serde(default)]
    stamp: String,
    /// Allocations that can be undone, or replayed by key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    grants: Vec<Grant>,
    /// The latest of the others. They only show that a write landed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    joins: Vec<Holder>,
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
    #[serde(rename = "hash")]
    pub key: StoredKey,
    pub request: Digest,
    /// Unix milliseconds: fine enough to tell which of two clusters had the key last.
    pub expires: i64,
}

/// What giving up a holder takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Undo {
    /// Nobody else has the address, so the server can be shut down.
    ShutDown,
    /// A keyed retry has it too.
    DropHolder,
    /// Players may be on it.
    Impossible,
}

impl Default for Receipt {
    fn default() -> Self {
        Self { v: VERSION, stamp: String::new(), grants: Vec::new(), joins: Vec::new() }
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
        serde_json::from_str(text).ok().filter(|receipt: &Self| receipt.v == VERSION)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("a receipt has only string keys")
    }

    pub fn holders(&self) -> impl Iterator<Item = Holder> {
        self.grants.iter().flat_map(|grant| &grant.holders).chain(&self.joins).copied()
    }

    pub fn holds(&self, holder: Holder) -> bool {
        self.holders().any(|held| held == holder)
    }

    pub fn keys(&self) -> impl Iterator<Item = &KeyRecord> {
        self.grants.iter().filter_map(|grant| grant.key.as_ref())
    }

    pub fn find_key(&self, key: StoredKey, now: Timestamp) -> Option<&KeyRecord> {
        self.keys().find(|record| record.key == key && record.is_live(now))
    }

    /// False once another allocator has stamped the server. It may have been Ready in between, and so
    /// hold a different match than the one recorded here.
    pub fn is_current(&self, stamp: Option<&str>) -> bool {
        stamp == Some(&self.stamp)
    }

    pub fn forget_keys(&mut self) {
        self.grants.iter_mut().for_each(|grant| grant.key = None);
    }

    /// For a server that was Ready. It starts a new life, so nothing earlier is kept.
    pub fn first(holder: Holder, key: Option<KeyRecord>, stamp: &str) -> Self {
        Self {
            stamp: stamp.into(),
            grants: vec![Grant { holders: vec![holder], sole: true, key }],
            ..Self::default()
        }
    }

    /// For a server that was already Allocated. From now on, nothing on it can be undone.
    pub fn join(&mut self, holder: Holder, key: Option<KeyRecord>, stamp: &str, now: Timestamp) {
        self.stamp = stamp.into();
        self.grants.retain_mut(|grant| {
            grant.sole = false;
            let is_live = grant.key.is_some_and(|record| record.is_live(now));
            if !is_live {
                self.joins.append(&mut grant.holders);
            }
            is_live
        });
        match key {
            Some(_) => self.grants.push(Grant { holders: vec![holder], sole: false, key }),
            None => self.joins.push(holder),
        }
        keep_latest(&mut self.grants, MAX_GRANTS);
        keep_latest(&mut self.joins, MAX_JOINS);
    }

    /// Adds a retry to the allocation that has its key.
    pub fn replay(&mut self, holder: Holder, key: StoredKey) {
        if let Some(grant) =
            self.grants.iter_mut().rfind(|grant| grant.key.is_some_and(|record| record.key == key))
        {
            grant.holders.push(holder);
            // A holder that is forgotten could have the address.
            if keep_latest(&mut grant.holders, MAX_HOLDERS) {
                grant.sole = false;
            }
        }
    }

    /// For a holder of an Allocated server whose `last-allocated` annotation is `stamp`.
    pub fn undo(&self, holder: Holder, stamp: Option<&str>) -> Undo {
        match self.grants.iter().find(|grant| grant.holders.contains(&holder)) {
            Some(grant) if grant.holders.iter().any(|other| *other != holder) => Undo::DropHolder,
            Some(grant) if grant.sole && self.is_current(stamp) => Undo::ShutDown,
            _ => Undo::Impossible,
        }
    }

    pub fn drop_holder(&mut self, holder: Holder) {
        self.grants.iter_mut().for_each(|grant| grant.holders.retain(|other| *other != holder));
    }
}

/// Whether any were dropped.
fn keep_latest<T>(items: &mut Vec<T>, most: usize) -> bool {
    items.drain(..items.len().saturating_sub(most)).len() > 0
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::attempt::{AttemptId, Keyed, Scope};

    pub(super) const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    pub(super) fn holder(n: u16) -> Holder {
        AttemptId(u128::from(n).to_be_bytes()).holder()
    }

    pub(super) fn record(key: &str) -> KeyRecord {
        let keyed = Keyed::new("CN=matchmaker", "default", key.as_bytes(), Digest::of(&[b"request"]));
        KeyRecord::new(keyed.stored(Scope::of("CN=gateway"), "games"), keyed.request, NOW)
    }

    pub(super) fn keyed() -> Receipt {
        Receipt::first(holder(1), Some(record("k")), "t1")
    }

    /// Receipts outlive the release that wrote them.
    #[test]
    fn version_1_reads_and_writes_as_it_always_has() {
        let text = r#"{"v":1,"stamp":"t1","grants":[{"holders":["Vw66ESjK0UFgtPOX"],"sole":true,"key":{"hash":"o8KQ4hrrKqBoORFk","request":"qeadeX_2mqMqZO_j","expires":600000}}]}"#;
        assert_eq!(keyed().to_text(), text);
        assert_eq!(Receipt::parse(text), Some(keyed()));
        assert_eq!(Receipt::parse(&text.replace(r#""v":1"#, r#""v":1,"later":[]"#)), Some(keyed()));
        assert_eq!(Receipt::parse(&text.replace(r#""v":1"#, r#""v":2"#)), None);
    }

    #[test]
    fn only_the_last_holder_of_an_unshared_server_shuts_it_down() {
        let mut receipt = keyed();
        assert_eq!(receipt.undo(holder(1), Some("t1")), Undo::ShutDown);
        assert_eq!(receipt.undo(holder(1), Some("t2")), Undo::Impossible, "allocated again by someone else");
        assert_eq!(receipt.undo(holder(1), None), Undo::Impossible);
        assert_eq!(receipt.undo(holder(9), Some("t1")), Undo::Impossible, "a stranger");

        receipt.replay(holder(2), record("k").key);
        assert_eq!(receipt.undo(holder(1), Some("t1")), Undo::DropHolder);
        receipt.drop_holder(holder(1));
        assert_eq!(receipt.undo(holder(2), Some("t1")), Undo::ShutDown);

        receipt.join(holder(3), None, "t1", NOW);
        assert_eq!([2, 3].map(|n| receipt.undo(holder(n), Some("t1"))), [Undo::Impossible; 2]);
    }

    #[test]
    fn a_forgotten_holder_keeps_the_server_for_good() {
        let mut receipt = keyed();
        (2..=5).for_each(|n| receipt.replay(holder(n), record("k").key));
        (2..=4).for_each(|n| receipt.drop_holder(holder(n)));
        assert_eq!(receipt.undo(holder(5), Some("t1")), Undo::Impossible);
    }

    #[test]
    fn keys_expire_and_a_busy_receipt_stays_bounded() {
        let mut receipt = keyed();
        assert!(receipt.find_key(record("k").key, NOW + KEY_LIFETIME).is_some());
        assert!(receipt.find_key(record("k").key, NOW + 2 * KEY_LIFETIME).is_none());
        for n in 0..2000 {
            receipt.join(holder(n), (n % 2 == 0).then(|| record(&n.to_string())), "t2", NOW);
        }
        assert!((1900..2000).all(|n| receipt.holds(holder(n))));
        assert!(receipt.to_text().len() < 40_000, "{}", receipt.to_text().len());
    }
}
