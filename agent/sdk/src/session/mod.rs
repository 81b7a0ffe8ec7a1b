//! Serves one game's SDK calls. A call changes the `cache` in memory, and the `writer` stores it.
//! A call that can lose to an allocation is a `claim` instead, and waits for its write.

mod backend;
mod cache;
mod calls;
mod changes;
mod claim;
mod counts;
mod desired_state;
mod draft;
mod health;
mod mode;
mod patch_queue;
mod refusals;
mod retries;
mod sdk_counts;
mod shared;
#[cfg(test)]
mod tests;
mod waiting;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use futures::StreamExt;
use muster_model::resources::{GameServer, ListLimit};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, MissedTickBehavior, interval};

use self::cache::ServerCache;
use self::desired_state::TargetState;
use self::health::HealthCheck;
use self::mode::Mode;
use self::shared::SessionState;
use self::writer::Writer;
use crate::Handle;

/// The back end of one SDK server. Dropping it ends its tasks.
pub struct Session {
    shared: Arc<SessionState>,
    /// `None` when health is not checked.
    health: Option<Arc<Mutex<HealthCheck>>>,
    health_checks: Once,
    tasks: Mutex<JoinSet<()>>,
}

impl Session {
    /// Returns once the GameServer is seen. Writes are `write_interval` apart, except for states and claims.
    pub async fn start(handle: Arc<dyn Handle>, write_interval: Duration) -> Arc<Self> {
        let mut versions = handle.watch();
        let Some(first) = versions.next().await else { return std::future::pending().await };
        let timing = first.spec.health.unwrap_or_default().timing();
        let health = timing.map(|timing| HealthCheck::new(timing, first.state(), Instant::now()));
        let session = Self::new(first, Mode::Cluster, health);
        let shared = session.shared.clone();
        session.spawn(Writer::new(shared.clone(), write_interval).run(handle));
        session.spawn(async move {
            while let Some(server) = versions.next().await {
                shared.change(|cache| cache.observe_watched(server));
                // Lets watchers keep up with a burst.
                yield_now().await;
            }
        });
        session
    }

    /// A session without a cluster. Call it within a Tokio runtime, which times its reservations.
    pub fn local(server: GameServer) -> Arc<Self> {
        let session = Self::new(server, Mode::Local, None);
        let shared = session.shared.clone();
        session.spawn(async move {
            loop {
                let expiry = {
                    let mut cache = shared.cache.lock();
                    cache.expire(Instant::now());
                    cache.store_pending();
                    cache.expiry()
                };
                shared.wait_for_work(expiry).await;
            }
        });
        session
    }

    /// Puts another object in the place of a local session's, and tells the watchers.
    pub fn replace(&self, server: GameServer) {
        self.shared.change(|cache| cache.store(server));
    }

    pub fn limit_lists(&self, limit: ListLimit) {
        self.shared.cache.lock().list_limit = limit;
    }

    /// Only the first call counts.
    pub fn start_health_checks(&self) {
        let Some(health) = self.health.clone() else { return };
        let shared = self.shared.clone();
        self.health_checks.call_once(|| {
            let mut checks = interval(health.lock().period);
            checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            self.spawn(async move {
                loop {
                    let due = checks.tick().await;
                    let state = shared.cache.lock().stored.state();
                    let reason = health.lock().check(state, due, Instant::now());
                    if let Some(reason) = reason {
                        shared.change(|cache| cache.request(TargetState::Unhealthy(reason)));
                    }
                }
            });
        });
    }

    pub fn is_healthy(&self) -> bool {
        self.health.as_ref().is_none_or(|health| health.lock().is_healthy())
    }

    /// Writes at once, and returns when nothing is pending. That may be never, so add a timeout.
    pub async fn flush(&self) {
        loop {
            let drained = self.shared.drained.notified();
            {
                let cache = self.shared.cache.lock();
                if cache.queue.is_empty() {
                    return;
                }
                self.shared.is_flushing.store(true, Relaxed);
            }
            self.shared.work.notify_one();
            drained.await;
        }
    }

    /// Ends the watch streams.
    pub fn close(&self) {
        self.shared.cache.lock().close();
    }

    fn new(server: GameServer, mode: Mode, health: Option<HealthCheck>) -> Arc<Self> {
        let shared = SessionState {
            cache: Mutex::new(ServerCache::new(server, mode)),
            work: Notify::new(),
            drained: Notify::new(),
            claim_ended: Notify::new(),
            is_flushing: AtomicBool::new(false),
        };
        Arc::new(Self {
            shared: Arc::new(shared),
            health: health.map(|health| Arc::new(Mutex::new(health))),
            health_checks: Once::new(),
            tasks: Mutex::default(),
        })
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.lock().spawn(task);
    }
}
