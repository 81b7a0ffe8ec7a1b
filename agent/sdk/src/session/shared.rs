//! What a session's calls share with its tasks, and how they wake each other.

use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::cache::ServerCache;
use super::mode::Mode;

pub(super) struct SessionState {
    pub(super) cache: Mutex<ServerCache>,
    pub(super) work: Notify,
    pub(super) drained: Notify,
    pub(super) claim_ended: Notify,
    pub(super) is_flushing: AtomicBool,
}

impl SessionState {
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut ServerCache) -> T) -> T {
        let mut cache = self.cache.lock();
        let result = change(&mut cache);
        if cache.mode == Mode::Local {
            cache.store_pending();
        }
        self.work.notify_one();
        result
    }

    pub(super) async fn wait_for_work(&self, deadline: Option<Instant>) {
        match deadline {
            Some(deadline) => timeout_at(deadline, self.work.notified()).await.unwrap_or_default(),
            None => self.work.notified().await,
        }
    }
}
