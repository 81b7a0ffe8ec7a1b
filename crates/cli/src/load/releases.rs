//! Gives back what a load's calls took, by the id of each call's attempt.

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use muster_model::attempt::{AttemptId, Release};
use serde::Serialize;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::Code;

use crate::client::Client;

const MAX_HELD: usize = 1_000_000;
const MAX_IN_FLIGHT: usize = 256;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What is known of a call that may have taken a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Taken {
    Certainly,
    /// No answer came.
    Perhaps,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ReleaseOutcome {
    GivenBack,
    NothingTaken,
    /// Others have the server too.
    Shared,
    /// The endpoint takes no releases.
    Unsupported,
    Unconfirmed,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReleaseCounts {
    pub(super) given_back: u64,
    pub(super) left_allocated: u64,
    /// Calls without an answer, which may have left a server each.
    pub(super) in_doubt: u64,
    #[serde(skip)]
    pub(super) shared: u64,
    #[serde(skip)]
    pub(super) unsupported: u64,
    #[serde(skip)]
    pub(super) unconfirmed: u64,
}

pub(super) struct Releases<'a> {
    client: &'a Client,
    /// `None` keeps the servers.
    hold: Option<Duration>,
    /// How long a release may go unconfirmed.
    timeout: Duration,
    /// With when each is due.
    held: VecDeque<(Instant, AttemptId, Taken)>,
    in_flight: FuturesUnordered<LocalBoxFuture<'a, (Taken, ReleaseOutcome)>>,
    /// Each call counts as left and unconfirmed until its release says otherwise.
    pub(super) counts: ReleaseCounts,
}

impl<'a> Releases<'a> {
    pub(super) fn new(client: &'a Client, hold: Option<Duration>, timeout: Duration) -> Self {
        Self {
            client,
            hold,
            timeout,
            held: VecDeque::new(),
            in_flight: FuturesUnordered::new(),
            counts: ReleaseCounts::default(),
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.held.len() < MAX_HELD
    }

    pub(super) fn add(&mut self, attempt: AttemptId, taken: Taken) {
        *self.counts.left(taken) += 1;
        if let Some(hold) = self.hold {
            self.counts.unconfirmed += 1;
            self.held.push_back((Instant::now() + hold, attempt, taken));
        }
    }

    /// Sends the releases that are due, and returns when one has ended: whether the endpoint settled it. Nothing is
    /// lost if the future is dropped.
    pub(super) async fn advance(&mut self) -> bool {
        loop {
            let next = self.held.front().copied().filter(|_| self.in_flight.len() < MAX_IN_FLIGHT);
            let due = next.map_or_else(Instant::now, |(due, ..)| due);
            if let Some((_, attempt, taken)) = next.filter(|_| due <= Instant::now()) {
                self.held.pop_front();
                let release = timeout(self.timeout, release(self.client, attempt, taken));
                self.in_flight.push(
                    release.map(move |it| (taken, it.unwrap_or(ReleaseOutcome::Unconfirmed))).boxed_local(),
                );
                continue;
            }
            tokio::select! {
                Some((taken, outcome)) = self.in_flight.next() => {
                    self.counts.settle(taken, outcome);
                    return outcome != ReleaseOutcome::Unconfirmed;
                }
                () = sleep_until(due), if next.is_some() => {}
                else => std::future::pending().await,
            }
        }
    }

    /// Releases the rest at once, and gives up when the endpoint has stopped settling them.
    pub(super) async fn finish(&mut self) {
        let mut last_settled = Instant::now();
        self.held.iter_mut().for_each(|(due, ..)| *due = last_settled);
        while !(self.held.is_empty() && self.in_flight.is_empty()) {
            match timeout(self.timeout.saturating_sub(last_settled.elapsed()), self.advance()).await {
                Ok(true) => last_settled = Instant::now(),
                Ok(false) => {}
                Err(_) => return,
            }
        }
    }
}

impl ReleaseCounts {
    fn left(&mut self, taken: Taken) -> &mut u64 {
        match taken {
            Taken::Certainly => &mut self.left_allocated,
            Taken::Perhaps => &mut self.in_doubt,
        }
    }

    fn settle(&mut self, taken: Taken, outcome: ReleaseOutcome) {
        match outcome {
            ReleaseOutcome::Unconfirmed => return,
            ReleaseOutcome::Unsupported => self.unsupported += 1,
            ReleaseOutcome::NothingTaken => *self.left(taken) -= 1,
            ReleaseOutcome::GivenBack => {
                *self.left(taken) -= 1;
                self.given_back += 1;
            }
            ReleaseOutcome::Shared => {
                *self.left(taken) -= 1;
                self.left_allocated += 1;
                self.shared += 1;
            }
        }
        self.unconfirmed -= 1;
    }
}

/// Asks until the answer settles it.
async fn release(client: &Client, attempt: AttemptId, taken: Taken) -> ReleaseOutcome {
    let mut pause = FIRST_PAUSE;
    loop {
        if let Ok(connection) = client.connect().await {
            let answer = muster_proto::agent::release(connection, attempt).await;
            if let Some(outcome) = settled(answer.map_err(|status| status.code()), taken) {
                return outcome;
            }
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn settled(answer: Result<Release, Code>, taken: Taken) -> Option<ReleaseOutcome> {
    match (answer, taken) {
        (Ok(Release::Reclaimed), _) => Some(ReleaseOutcome::GivenBack),
        (Ok(Release::Kept | Release::HandedOn), _) => Some(ReleaseOutcome::Shared),
        // The agent remembers the release, and reclaims a write that lands later.
        (Ok(Release::NotFound), Taken::Perhaps) => Some(ReleaseOutcome::NothingTaken),
        (Err(Code::Unimplemented), _) => Some(ReleaseOutcome::Unsupported),
        // A replica may not have seen the allocation yet.
        (Ok(Release::NotFound | Release::Pending) | Err(_), _) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_counts_as_given_back_only_when_that_is_confirmed() {
        let cases = [
            (Ok(Release::Reclaimed), Taken::Certainly, [1, 0, 0, 0]),
            (Ok(Release::Reclaimed), Taken::Perhaps, [1, 0, 0, 0]),
            (Ok(Release::Kept), Taken::Perhaps, [0, 1, 0, 0]),
            (Ok(Release::NotFound), Taken::Perhaps, [0, 0, 0, 0]),
            (Ok(Release::NotFound), Taken::Certainly, [0, 1, 0, 1]),
            (Ok(Release::Pending), Taken::Certainly, [0, 1, 0, 1]),
            (Err(Code::Unavailable), Taken::Perhaps, [0, 0, 1, 1]),
            (Err(Code::Unimplemented), Taken::Certainly, [0, 1, 0, 0]),
        ];
        for (answer, taken, want) in cases {
            let mut counts = ReleaseCounts { unconfirmed: 1, ..ReleaseCounts::default() };
            *counts.left(taken) += 1;
            counts.settle(taken, settled(answer, taken).unwrap_or(ReleaseOutcome::Unconfirmed));
            let got = [counts.given_back, counts.left_allocated, counts.in_doubt, counts.unconfirmed];
            assert_eq!(got, want, "{answer:?} {taken:?}");
        }
    }
}
