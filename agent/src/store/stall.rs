//! Tells whether the API server is serving, from the calls that are made anyway.
//!
//! A watch can be silent for minutes, so it is no guide.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{Key, Kind, Object, Result, Revision, Store, StoreError, WatchEvent, WatchStatus};

/// How far a consistently slow API server may stretch the stall timeout.
const MAX_STRETCH: u32 = 5;

pub(crate) struct Monitored {
    inner: Arc<dyn Store>,
    detector: Mutex<StallDetector>,
}

#[derive(Default)]
struct StallDetector {
    stall_timeout: Duration,
    in_flight: usize,
    /// Since when calls have been waiting without any answer.
    unanswered_since: Option<Instant>,
    latest_latencies: [Duration; 2],
}

impl StallDetector {
    fn asked(&mut self, now: Instant) {
        self.in_flight += 1;
        self.unanswered_since.get_or_insert(now);
    }

    fn answered(&mut self, latency: Duration, now: Instant) {
        self.unanswered_since = (self.in_flight > 1).then_some(now);
        self.latest_latencies = [self.latest_latencies[1], latency];
    }

    /// A queue that moves is slow, not stalled. So is an API server that has lately taken this long.
    fn is_stalled(&self, now: Instant) -> bool {
        let usual = self.latest_latencies[0].min(self.latest_latencies[1]);
        let limit = (2 * usual).clamp(self.stall_timeout, MAX_STRETCH * self.stall_timeout);
        self.unanswered_since.is_some_and(|since| now - since >= limit)
    }
}

impl Monitored {
    pub(crate) fn new(inner: Arc<dyn Store>, stall_timeout: Duration) -> Self {
        Self { inner, detector: Mutex::new(StallDetector { stall_timeout, ..Default::default() }) }
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.detector.lock().is_stalled(Instant::now())
    }

    async fn timed<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        struct InFlight<'a>(&'a Mutex<StallDetector>);
        impl Drop for InFlight<'_> {
            fn drop(&mut self) {
                self.0.lock().in_flight -= 1;
            }
        }
        let start = Instant::now();
        self.detector.lock().asked(start);
        let _in_flight = InFlight(&self.detector);
        let result = call.await;
        if !matches!(result, Err(StoreError::Unreachable(_) | StoreError::Throttled | StoreError::Unknown(_)))
        {
            self.detector.lock().answered(start.elapsed(), Instant::now());
        }
        result
    }
}

#[async_trait]
impl Store for Monitored {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        self.inner.watch(kind)
    }

    fn watch_closely(&self, kind: Kind) -> (BoxStream<'static, WatchEvent>, WatchStatus) {
        self.inner.watch_closely(kind)
    }

    fn watch_one(&self, kind: Kind, key: &Key) -> BoxStream<'static, WatchEvent> {
        self.inner.watch_one(kind, key)
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object> {
        self.timed(self.inner.get(kind, key)).await
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<Object> {
        self.timed(self.inner.create(kind, namespace, object)).await
    }

    async fn update(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object> {
        self.timed(self.inner.update(kind, key, seen, patch)).await
    }

    async fn update_status(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object> {
        self.timed(self.inner.update_status(kind, key, seen, patch)).await
    }

    async fn dry_run(&self, kind: Kind, key: &Key, patch: Value) -> Result<()> {
        self.timed(self.inner.dry_run(kind, key, patch)).await
    }

    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<()> {
        self.timed(self.inner.delete(kind, key, seen)).await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;
    use crate::store::MemoryStore;

    async fn call(store: &Monitored, millis: u64, result: Result<()>) {
        let answer = async {
            sleep(Duration::from_millis(millis)).await;
            result
        };
        store.timed(answer).await.ok();
    }

    async fn stalled_after(store: &Monitored, millis: u64) -> bool {
        sleep(Duration::from_millis(millis)).await;
        store.is_stalled()
    }

    #[tokio::test(start_paused = true)]
    async fn silence_and_errors_are_a_stall_but_slowness_is_not() {
        let store = &Monitored::new(Arc::new(MemoryStore::default()), Duration::from_secs(1));
        assert!(!stalled_after(store, 5000).await, "idle");

        let queue = futures::future::join_all([500, 1000, 1500, 2000].map(|ms| call(store, ms, Ok(()))));
        assert!(!tokio::join!(queue, stalled_after(store, 1900)).1, "a queue that moves");
        assert!(!tokio::join!(call(store, 1500, Ok(())), stalled_after(store, 1400)).1, "as slow as lately");

        call(store, 5, Ok(())).await;
        assert!(tokio::join!(call(store, 1500, Ok(())), stalled_after(store, 1100)).1, "sudden silence");
        assert!(!store.is_stalled(), "answered");

        for error in [StoreError::Unreachable(String::new()), StoreError::Throttled] {
            call(store, 5, Ok(())).await;
            call(store, 1, Err(error.clone())).await;
            assert!(!store.is_stalled(), "one error");
            call(store, 1000, Err(error)).await;
            assert!(store.is_stalled(), "nothing but errors");
        }
    }
}
