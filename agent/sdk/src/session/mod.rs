//! One game's dealings with its GameServer. A call changes the `view` in memory, and the `writer` stores it.
//! A call that can lose to an allocation is a `claim` instead, and waits for its write.

mod backend;
mod calls;
mod changes;
mod claim;
mod counts;
mod draft;
mod health;
mod mode;
mod outbox;
mod refusals;
mod shared;
#[cfg(test)]
mod tests;
mod touched;
mod view;
mod waiting;
mod wish;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use futures::StreamExt;
use muster_model::resources::GameServer;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, MissedTickBehavior, interval};

use self::health::Pulse;
use self::mode::Mode;
use self::shared::Shared;
use self::view::View;
use self::wish::Target;
use self::writer::Writer;
use crate::Handle;

/// The back end of one SDK server. Dropping it ends its tasks.
pub struct Session {
    shared: Arc<Shared>,
    /// `None` when health is not checked.
    pulse: Option<Arc<Mutex<Pulse>>>,
    health_checks: Once,
    tasks: Mutex<JoinSet<()>>,
}

impl Session {
    /// Returns once the GameServer is seen. Writes are `write_interval` apart, except for states and claims.
    pub async fn start(handle: Arc<dyn Handle>, write_interval: Duration) -> Arc<Self> {
        let mut versions = handle.watch();
        let Some(first) = versions.next().await else { return std::future::pending().await };
        let timing = first.spec.health.unwrap_or_default().timing();
        let pulse = timing.map(|timing| Pulse::new(timing, first.state(), Instant::now()));
        let session = Self::new(first, Mode::Cluster, pulse);
        let shared = session.shared.clone();
        session.spawn(Writer::new(shared.clone(), write_interval).run(handle));
        session.spawn(async move {
            while let Some(server) = versions.next().await {
                shared.change(|view| view.observe_watched(server));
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
                    let mut view = shared.view.lock();
                    view.expire(Instant::now());
                    view.store_pending();
                    view.expiry()
                };
                shared.wait_for_work(expiry).await;
            }
        });
        session
    }

    /// Puts another object in the place of a local session's, and tells the watchers.
    pub fn replace(&self, server: GameServer) {
        self.shared.change(|view| view.store(server));
    }

    /// Only the first call counts.
    pub fn start_health_checks(&self) {
        let Some(pulse) = self.pulse.clone() else { return };
        let shared = self.shared.clone();
        self.health_checks.call_once(|| {
            let mut checks = interval(pulse.lock().period);
            checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            self.spawn(async move {
                loop {
                    let due = checks.tick().await;
                    let state = shared.view.lock().stored.state();
                    let reason = pulse.lock().check(state, due, Instant::now());
                    if let Some(reason) = reason {
                        shared.change(|view| view.request(Target::Unhealthy(reason)));
                    }
                }
            });
        });
    }

    pub fn is_healthy(&self) -> bool {
        self.pulse.as_ref().is_none_or(|pulse| pulse.lock().is_healthy())
    }

    /// Writes at once, and returns when nothing is pending. That may be never, so add a timeout.
    pub async fn flush(&self) {
        loop {
            let drained = self.shared.drained.notified();
            {
                let view = self.shared.view.lock();
                if view.outbox.is_empty() {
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
        self.shared.view.lock().close();
    }

    fn new(server: GameServer, mode: Mode, pulse: Option<Pulse>) -> Arc<Self> {
        let shared = Shared {
            view: Mutex::new(View::new(server, mode)),
            work: Notify::new(),
            drained: Notify::new(),
            claim_ended: Notify::new(),
            is_flushing: AtomicBool::new(false),
        };
        Arc::new(Self {
            shared: Arc::new(shared),
            pulse: pulse.map(|pulse| Arc::new(Mutex::new(pulse))),
            health_checks: Once::new(),
            tasks: Mutex::default(),
        })
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.lock().spawn(task);
    }
}
