//! Takes a watch from one request to the next.

use std::collections::VecDeque;
use std::fmt::{Debug, Display};
use std::mem::{replace, take};
use std::time::Duration;

use kube::api::{ObjectList, WatchEvent};
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use rand::random;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::failure::{Failure, WatchError};
use super::outage::{Outage, Remedy, Retry, is_earlier};
use super::pace::Pace;
use super::requests::{Requests, Term};
use super::status::WatchStatus;

/// How often a failure is passed on while a watch keeps failing.
const REPORT_EVERY: Duration = Duration::from_secs(10);
/// A continue token has expired by then, though an API server on a restored etcd would never say so.
const TOKEN_LIFETIME: Duration = Duration::from_secs(600);
/// A watch that ends sooner was turned away, however cleanly.
const SHORTEST_TERM: Duration = Duration::from_millis(500);
/// A watch that was open this long had been working, even if it ends by being cut.
const STEADY: Duration = Duration::from_secs(10);
/// Lets a watch's connection return to the pool, so that the next watch takes the same one.
const BETWEEN_TERMS: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub enum WatchUpdate<K> {
    Event(Event<K>),
    /// The watch goes on trying. While it keeps failing, this comes at most every 10 s.
    Failed(WatchError),
    /// It works again after `Failed`. No listing comes with that unless one was needed.
    Recovered,
}

pub(super) struct Watcher<K> {
    requests: Requests<K>,
    pace: Pace,
    status: WatchStatus,
    /// At most a page.
    unread: VecDeque<WatchUpdate<K>>,
    /// Comes before `step`.
    pause: Duration,
    step: Step,
    /// Where to resume. Empty until the first listing has ended.
    revision: String,
    outage: Option<Outage>,
    /// Whether the watch has lost a standing that it had.
    is_stale: bool,
    reported_at: Option<Instant>,
}

enum Step {
    List(Listing),
    /// The reader has taken the whole of the first listing.
    Begin,
    Check,
    Open,
    Read(Term),
}

#[derive(Default)]
struct Listing {
    started_at: Option<Instant>,
    /// For the next page, and when it was given.
    token: Option<(String, Instant)>,
    /// Of the next page.
    failures: u32,
}

impl From<Remedy> for Step {
    fn from(remedy: Remedy) -> Self {
        match remedy {
            Remedy::Resume => Self::Open,
            Remedy::CheckRevision => Self::Check,
            Remedy::List => Self::List(Listing::default()),
        }
    }
}

impl<K: Resource + Clone + DeserializeOwned + Debug> Watcher<K> {
    pub(super) fn new(requests: Requests<K>, pace: Pace, status: WatchStatus) -> Self {
        Self {
            requests,
            pace,
            status,
            unread: VecDeque::new(),
            pause: Duration::ZERO,
            step: Remedy::List.into(),
            revision: String::new(),
            outage: None,
            is_stale: false,
            reported_at: None,
        }
    }

    pub(super) async fn next(&mut self) -> WatchUpdate<K> {
        loop {
            if let Some(update) = self.unread.pop_front() {
                return update;
            }
            if !self.pause.is_zero() {
                timeout(take(&mut self.pause), self.status.reopened()).await.ok();
            }
            self.step = match replace(&mut self.step, Step::Open) {
                Step::List(listing) => self.list(listing).await,
                Step::Begin => self.begin(),
                Step::Check => self.check().await,
                Step::Open => self.open().await,
                Step::Read(term) => self.read(term).await,
            };
        }
    }

    async fn list(&mut self, mut listing: Listing) -> Step {
        listing.started_at.get_or_insert_with(Instant::now);
        let failure = match self.requests.page(listing.token.clone().map(|(token, _)| token)).await {
            Ok(page) => return self.take_page(listing, page),
            Err(failure) => failure,
        };
        if failure.is_gap() || listing.token.as_ref().is_some_and(|(_, at)| at.elapsed() > TOKEN_LIFETIME) {
            return self.fail(Failure::Expired);
        }
        listing.failures = listing.failures.saturating_add(1);
        self.retry(Retry::after(&failure, listing.failures, self.pace, random()), failure);
        Step::List(listing)
    }

    fn take_page(&mut self, listing: Listing, ObjectList { metadata, items, .. }: ObjectList<K>) -> Step {
        let now = Instant::now();
        let start = listing.token.is_none().then_some(Event::Init);
        let events = start.into_iter().chain(items.into_iter().map(Event::InitApply));
        self.unread.extend(events.map(WatchUpdate::Event));
        if let Some(token) = metadata.continue_.filter(|token| !token.is_empty()) {
            return Step::List(Listing { token: Some((token, now)), failures: 0, ..listing });
        }
        let Some(revision) = metadata.resource_version.filter(|revision| !revision.is_empty()) else {
            return self.fail(Failure::Unreadable("a listing has no resourceVersion".into()));
        };
        if replace(&mut self.revision, revision).is_empty() {
            return Step::Begin;
        }
        self.outage().listed(now - listing.started_at.unwrap_or(now), now, random());
        self.unread.push_back(WatchUpdate::Event(Event::InitDone));
        Step::Open
    }

    fn begin(&mut self) -> Step {
        self.unread.push_back(WatchUpdate::Event(Event::InitDone));
        self.prove();
        Step::Open
    }

    async fn check(&mut self) -> Step {
        let limit = self.outage().check_limit();
        match self.requests.revision(limit).await {
            Ok(present) if is_earlier(&present, &self.revision) => self.fail(Failure::Restored),
            Ok(_) => self.outage().check_passed(Instant::now()).into(),
            Err(failure) => {
                let retry = self.outage().check_failed(&failure, random());
                self.retry(retry, failure);
                Step::Check
            }
        }
    }

    async fn open(&mut self) -> Step {
        let seconds = self.pace.term(self.outage.is_none() && !self.is_stale, random());
        let opened = tokio::select! {
            biased;
            () = self.status.suspected() => None,
            opened = self.requests.open(&self.revision, seconds, self.pace.grace()) => Some(opened),
        };
        match opened {
            None => self.reopen(),
            Some(Err(failure)) => self.fail(failure),
            Some(Ok(term)) => {
                // Proof could be minutes away, and asking for it sooner would cost every such watch a request.
                if self.pace == Pace::Patient {
                    self.set_current();
                }
                Step::Read(term)
            }
        }
    }

    async fn read(&mut self, mut term: Term) -> Step {
        let read = tokio::select! {
            biased;
            () = self.status.suspected() => None,
            read = term.next::<K>() => Some(read),
        };
        let (revision, event) = match read {
            None => return self.reopen(),
            Some(Ok(None)) => return self.end(&term),
            Some(Err(failure)) => return self.fail_in(&term, failure),
            Some(Ok(Some(event))) => match event {
                WatchEvent::Error(status) => {
                    return self.fail_in(&term, Failure::from(&*status));
                }
                WatchEvent::Bookmark(bookmark) => (Some(bookmark.metadata.resource_version), None),
                WatchEvent::Added(it) | WatchEvent::Modified(it) => {
                    (it.resource_version(), Some(Event::Apply(it)))
                }
                WatchEvent::Deleted(it) => (it.resource_version(), Some(Event::Delete(it))),
            },
        };
        let Some(revision) = revision.filter(|revision| !revision.is_empty()) else {
            return self.fail(Failure::Unreadable("it has no resourceVersion".into()));
        };
        self.revision = revision;
        self.unread.extend(event.map(WatchUpdate::Event));
        self.prove();
        Step::Read(term)
    }

    fn end(&mut self, term: &Term) -> Step {
        if term.age() < SHORTEST_TERM {
            return self.fail(Failure::Cut("it ended as soon as it began".into()));
        }
        self.prove();
        // An API server that stops ends all of its watches at once.
        self.pause = if term.is_due() { BETWEEN_TERMS } else { self.pace.retries().pause(1, random()) };
        Step::Open
    }

    fn reopen(&mut self) -> Step {
        self.set_stale(&"its reader has seen a later change");
        Step::Open
    }

    fn fail_in(&mut self, term: &Term, failure: Failure) -> Step {
        if term.age() >= STEADY && !matches!(failure, Failure::Silent(_)) {
            self.outage = None;
        }
        self.fail(failure)
    }

    fn fail(&mut self, failure: Failure) -> Step {
        self.set_stale(&failure);
        let (remedy, retry) = self.outage().watch_failed(&failure, Instant::now(), random());
        self.retry(retry, failure);
        remedy.into()
    }

    fn retry(&mut self, retry: Retry, failure: Failure) {
        self.pause = retry.pause;
        if retry.is_worth_reporting && self.reported_at.is_none_or(|at| at.elapsed() > REPORT_EVERY) {
            self.reported_at = Some(Instant::now());
            self.unread.push_back(WatchUpdate::Failed(WatchError(failure)));
        }
    }

    fn outage(&mut self) -> &mut Outage {
        self.outage.get_or_insert_with(|| Outage::new(self.pace, Instant::now()))
    }

    fn prove(&mut self) {
        self.outage = None;
        self.set_current();
    }

    fn set_current(&mut self) {
        self.status.set_current();
        if take(&mut self.is_stale) && self.pace == Pace::Close {
            tracing::info!(resource = self.requests.path(), "the watch is current again");
        }
        self.unread.extend(self.reported_at.take().map(|_| WatchUpdate::Recovered));
    }

    fn set_stale(&mut self, cause: &dyn Display) {
        self.status.set_stale();
        if !replace(&mut self.is_stale, true) && self.pace == Pace::Close {
            tracing::warn!(resource = self.requests.path(), %cause, "the watch is stale");
        }
    }
}
