//! Whether a watch is keeping up, shared between it and its reader.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

const REOPEN_EVERY: Duration = Duration::from_secs(5);

/// The default is always current, for a store that has no real watch.
#[derive(Debug, Clone, Default)]
pub struct WatchStatus(Option<Arc<Shared>>);

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    reopened: Notify,
}

#[derive(Debug)]
struct State {
    standing: Standing,
    /// When it was last current, if it is not now.
    behind_since: Option<Instant>,
    reopened_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Standing {
    Current,
    /// The reader has asked to reopen it, so nothing that the open watch still gives is proof.
    Suspect,
    Stale,
}

impl State {
    fn set(&mut self, standing: Standing) {
        self.standing = standing;
        self.behind_since =
            (standing != Standing::Current).then(|| self.behind_since.unwrap_or_else(Instant::now));
    }
}

impl WatchStatus {
    /// How long it has not been current.
    pub fn behind_for(&self) -> Duration {
        let since = self.0.as_ref().and_then(|shared| shared.state.lock().behind_since);
        since.map(|it| it.elapsed()).unwrap_or_default()
    }

    /// True from the end of the first listing. False from a failure until a watch has proved itself again.
    pub fn is_current(&self) -> bool {
        self.0.as_ref().is_none_or(|shared| shared.state.lock().standing == Standing::Current)
    }

    /// For a reader with evidence that the watch is behind: drops it, or ends its pause, and resumes now.
    /// Only one call in 5 s counts.
    pub fn reopen(&self) {
        let Some(shared) = &self.0 else { return };
        let mut state = shared.state.lock();
        if state.reopened_at.is_some_and(|at| at.elapsed() < REOPEN_EVERY) {
            return;
        }
        state.reopened_at = Some(Instant::now());
        if state.standing == Standing::Current {
            state.set(Standing::Suspect);
        }
        shared.reopened.notify_waiters();
    }

    pub(super) fn starting() -> Self {
        let state = Mutex::new(State {
            standing: Standing::Stale,
            behind_since: Some(Instant::now()),
            reopened_at: None,
        });
        Self(Some(Arc::new(Shared { state, reopened: Notify::new() })))
    }

    pub(super) fn set_current(&self) {
        self.change(|standing| if standing == Standing::Suspect { standing } else { Standing::Current });
    }

    pub(super) fn set_stale(&self) {
        self.change(|_| Standing::Stale);
    }

    /// Returns at the next `reopen` that counts.
    pub(super) async fn reopened(&self) {
        match &self.0 {
            Some(shared) => shared.reopened.notified().await,
            None => std::future::pending().await,
        }
    }

    /// Returns once the open watch is to be dropped.
    pub(super) async fn suspected(&self) {
        let Some(shared) = &self.0 else { return std::future::pending().await };
        loop {
            let reopened = shared.reopened.notified();
            if shared.state.lock().standing == Standing::Suspect {
                return;
            }
            reopened.await;
        }
    }

    fn change(&self, change: impl FnOnce(Standing) -> Standing) {
        if let Some(shared) = &self.0 {
            let mut state = shared.state.lock();
            let standing = change(state.standing);
            state.set(standing);
        }
    }
}
