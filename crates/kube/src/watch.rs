//! kube's watcher, with what it leaves to its user: pauses, a time limit on listings, and when to start over.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout};

use crate::error::root_cause;

const RETRY: Duration = Duration::from_millis(250);
/// This long without a failure ends a run of them.
const RECOVERY: Duration = Duration::from_secs(10);
/// A longer run is no longer routine.
const ROUTINE_FAILURES: u32 = 2;
/// A silent server is only noticed when its watch is due to end, so keep that short.
const WATCH_SECONDS: u32 = 60;
/// A page is held in memory twice over while it is read.
const PAGE_SIZE: u32 = 250;
/// The API server itself gives up on a request after a minute.
const PAGE_TIMEOUT: Duration = Duration::from_secs(65);
/// How often a failure is passed on while a watch keeps failing.
const REPORT_EVERY: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WatchError(String);

/// A listing and then every change, without end. It lists again after a gap, and after each error that it gives.
pub fn watch<K>(api: Api<K>, config: watcher::Config) -> BoxStream<'static, Result<Event<K>, WatchError>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
    let start = Box::new(move || watcher(api.clone(), config.clone()).boxed());
    let failures = Failures { count: 0, retry_at: Instant::now(), reported_at: None };
    let watch = Watch { events: start(), start, is_listing: false, failures };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) }).boxed()
}

type Events<K> = BoxStream<'static, watcher::Result<Event<K>>>;

struct Watch<K> {
    events: Events<K>,
    start: Box<dyn Fn() -> Events<K> + Send>,
    is_listing: bool,
    failures: Failures,
}

impl<K> Watch<K> {
    async fn next(&mut self) -> Option<Result<Event<K>, WatchError>> {
        loop {
            if Instant::now() < self.failures.retry_at {
                sleep_until(self.failures.retry_at).await;
            }
            let error = match self.next_in_time().await? {
                Ok(event) => return Some(Ok(event)),
                Err(error) => error,
            };
            self.failures.add();
            let persists = self.failures.count > ROUTINE_FAILURES;
            if is_throttled(&error) {
                // A listing is the last thing that a busy API server needs.
                if persists && self.failures.take_turn_to_report() {
                    tracing::warn!("the API server is throttling a watch");
                }
            } else if persists || !is_routine(&error) {
                // The API server may come back on a restored etcd. It would accept a watch from a revision
                // that it has not reached, and send nothing.
                self.events = (self.start)();
                if self.failures.take_turn_to_report() {
                    return Some(Err(WatchError(describe(&error))));
                }
            }
        }
    }

    /// kube limits a watch's silence, but not a listing's.
    async fn next_in_time(&mut self) -> Option<watcher::Result<Event<K>>> {
        let event = if self.is_listing {
            timeout(PAGE_TIMEOUT, self.events.next()).await.unwrap_or_else(|_| {
                let silence = format!("no answer to a listing in {PAGE_TIMEOUT:?}");
                Some(Err(watcher::Error::InitialListFailed(kube::Error::Service(silence.into()))))
            })
        } else {
            self.events.next().await
        };
        self.is_listing = matches!(event, Some(Ok(Event::Init | Event::InitApply(_))));
        event
    }
}

/// A run of failures, each soon after the last.
struct Failures {
    count: u32,
    retry_at: Instant,
    reported_at: Option<Instant>,
}

impl Failures {
    fn add(&mut self) {
        self.count = if self.retry_at.elapsed() > RECOVERY { 1 } else { self.count.saturating_add(1) };
        self.retry_at = Instant::now() + RETRY * self.count.min(8);
    }

    fn take_turn_to_report(&mut self) -> bool {
        let is_due = self.reported_at.is_none_or(|at| at.elapsed() > REPORT_EVERY);
        if is_due {
            self.reported_at = Some(Instant::now());
        }
        is_due
    }
}

fn is_throttled(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::WatchStartFailed(kube::Error::Api(status)) if status.code == 429)
}

/// kube recovers from these by itself: an expired revision, and a connection that broke mid-stream.
/// An event that it cannot read is not among them, since it would go on without it.
fn is_routine(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchError(status) => status.code == 410,
        error => matches!(error, watcher::Error::WatchFailed(kube::Error::ReadEvents(_))),
    }
}

fn describe(error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
            "the API server does not know this resource; install the CRDs that `muster crds` prints".into()
        }
        _ => root_cause(error),
    }
}
