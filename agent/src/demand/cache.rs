//! Follows the record, and paces the writes to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::record::{Changes, Record};
use crate::Environment;
use crate::store::{Key, Kind, Object, Revision, Store, StoreError, WatchEvent};

/// Changes within this time of a write go together in the next.
pub(super) const WRITE_INTERVAL: Duration = Duration::from_millis(200);
const CONFLICT_PAUSE: Duration = Duration::from_millis(50);
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) enum Seen {
    #[default]
    Unlisted,
    /// With the last revision that it had.
    Absent(Revision),
    Present(Record),
}

pub(super) struct Cache {
    store: Arc<dyn Store>,
    key: Key,
    pub(super) environment: Environment,
    pub(super) seen: watch::Sender<Seen>,
    is_failing: AtomicBool,
}

impl Seen {
    pub(super) fn record(&self) -> Option<&Record> {
        if let Self::Present(record) = self { Some(record) } else { None }
    }

    fn revision(&self) -> Revision {
        match self {
            Self::Unlisted => Revision::default(),
            Self::Absent(revision) => *revision,
            Self::Present(record) => record.revision,
        }
    }

    fn observe(&mut self, object: &Object) {
        let mut record =
            if let Self::Present(record) = std::mem::take(self) { record } else { Record::default() };
        record.observe(object, Instant::now());
        *self = Self::Present(record);
    }
}

impl Cache {
    /// `lease` is the allocator's or the controller's, which differ in their last word.
    pub(super) fn new(store: Arc<dyn Store>, lease: &Key, environment: Environment) -> Self {
        let stem = lease.name.rsplit_once('-').map_or(&*lease.name, |(stem, _)| stem);
        let key = Key::new(&lease.namespace, &format!("{stem}-demand"));
        Self { store, key, environment, seen: watch::Sender::default(), is_failing: AtomicBool::new(false) }
    }

    pub(super) async fn follow(&self) {
        let mut events = self.store.watch_one(Kind::Lease, &self.key);
        let mut awaits_listing = false;
        while let Some(event) = events.next().await {
            let is_listing = std::mem::take(&mut awaits_listing);
            match event {
                WatchEvent::ListStarted => awaits_listing = true,
                // A listing counts whatever its revision, since etcd may have been restored.
                WatchEvent::Applied(object) if is_listing => {
                    self.seen.send_modify(|seen| seen.observe(&object))
                }
                WatchEvent::ListEnded if is_listing => {
                    _ = self.seen.send_replace(Seen::Absent(Revision::default()))
                }
                WatchEvent::ListEnded => {}
                WatchEvent::Applied(object) => self.observe_if_newer(&object),
                WatchEvent::Deleted(object) => self.forget_up_to(object.revision()),
            }
        }
    }

    /// The answer to a call can arrive before or after the watch's word of it.
    fn observe_if_newer(&self, object: &Object) {
        self.seen.send_if_modified(|seen| {
            let is_newer = object.revision() > seen.revision();
            if is_newer {
                seen.observe(object);
            }
            is_newer
        });
    }

    fn forget_up_to(&self, revision: Revision) {
        self.seen.send_modify(|seen| {
            if revision >= seen.revision() {
                *seen = Seen::Absent(revision);
            }
        });
    }

    /// Changes the record at revision `seen`, or without one creates it. Returns when the next write is due.
    pub(super) async fn write(&self, seen: Option<Revision>, changes: &Changes) -> Result<(), StoreError> {
        let start = Instant::now();
        let patch = json!({ "metadata": { "name": &*self.key.name, "annotations": changes } });
        let written = match seen {
            Some(seen) => self.store.update(Kind::Lease, &self.key, seen, patch).await,
            None => self.store.create(Kind::Lease, &self.key.namespace, patch).await,
        };
        match (&written, seen) {
            (Ok(object), _) => {
                self.is_failing.store(false, Ordering::Relaxed);
                self.observe_if_newer(object);
                sleep_until(start + WRITE_INTERVAL).await;
            }
            (Err(StoreError::Conflict), _) => {
                sleep(self.environment.jitter(CONFLICT_PAUSE)).await;
                // The watch may be behind.
                match self.store.get(Kind::Lease, &self.key).await {
                    Ok(object) => self.observe_if_newer(&object),
                    Err(error) => self.back_off(&error).await,
                }
            }
            (Err(StoreError::NotFound), Some(seen)) => {
                self.forget_up_to(seen);
                sleep_until(start + WRITE_INTERVAL).await;
            }
            (Err(error), _) => self.back_off(error).await,
        }
        written.map(drop)
    }

    async fn back_off(&self, error: &StoreError) {
        if !self.is_failing.swap(true, Ordering::Relaxed) {
            tracing::warn!(lease = %self.key, %error, "cannot write the Lease that carries demand to the autoscalers");
        }
        sleep(self.environment.jitter(FAILURE_PAUSE)).await;
    }
}
