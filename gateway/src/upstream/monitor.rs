//! Keeps a connection to one endpoint open, and listens to it: to an agent's reports, or else to the
//! answers to health probes. HTTP/2 pings would not do, since Agones hangs up on frequent ones.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use muster_model::attempt::PendingRelease;
use muster_model::report::BEAT;
use muster_model::validation::quoted;
use muster_proto::peer::{Code, Interest, Peer, PeerError, Reports, unless_silent};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, timeout};

use super::state::EndpointState;
use crate::routing::DownReason;

/// A replica that stops breaks the connection, and the next dial may reach another. So a break only
/// counts when it happens this often in a row.
const BREAKS_BEFORE_DOWN: u32 = 3;
const REDIAL_PAUSE: Duration = Duration::from_millis(20);
/// After this long, another replica behind the same address may do better than a stalled one.
const STALL_BEFORE_REDIAL: Duration = Duration::from_secs(10);
/// How often to ask a plain allocator whether an agent has taken its place.
const PROBES_PER_WATCH: u32 = 40;
/// An offer that finds no room comes again.
const MAX_OFFERS: usize = 256;
const ROUND_TRIP_INTERVAL: Duration = Duration::from_secs(5);

/// Where every endpoint's monitor sends what concerns the whole gateway.
#[derive(Clone)]
pub(super) struct MonitorEvents {
    /// Told when an endpoint names another agent than it had.
    pub(super) identified: Arc<Notify>,
    /// Told of each change in capacity, health or policies.
    pub(super) changed: Arc<Notify>,
    offers: mpsc::Sender<Offer>,
}

/// Releases that an agent keeps for other clusters.
pub(super) struct Offer {
    pub(super) releases: Vec<PendingRelease>,
    pub(super) keeper: Arc<dyn Peer>,
}

impl MonitorEvents {
    pub(super) fn new() -> (Self, mpsc::Receiver<Offer>) {
        let (offers, offered) = mpsc::channel(MAX_OFFERS);
        (Self { identified: Arc::default(), changed: Arc::default(), offers }, offered)
    }
}

pub(super) struct Monitor {
    peer: Arc<dyn Peer>,
    state: Arc<EndpointState>,
    offers: mpsc::Sender<Offer>,
    breaks: u32,
}

impl Monitor {
    pub(super) async fn run(peer: Arc<dyn Peer>, state: Arc<EndpointState>, events: MonitorEvents) {
        state.named().await;
        let mut monitor = Self { peer, state, offers: events.offers, breaks: 0 };
        loop {
            let Err(reason) = monitor.session().await;
            monitor.state.lose_reports();
            monitor.peer.reconnect();
            monitor.breaks = monitor.breaks.saturating_add(1);
            if reason == DownReason::Silent || monitor.breaks >= BREAKS_BEFORE_DOWN {
                monitor.state.checked(Err(reason));
            }
            sleep(if monitor.breaks < BREAKS_BEFORE_DOWN { REDIAL_PAUSE } else { BEAT }).await;
        }
    }

    /// Lasts as long as one connection serves.
    async fn session(&mut self) -> Result<std::convert::Infallible, DownReason> {
        self.connect().await?;
        loop {
            match self.unless_silent(self.peer.watch(Interest::Everything)).await? {
                Ok(reports) => {
                    let timing = time_round_trips(self.peer.clone(), self.state.clone());
                    tokio::select! {
                        biased;
                        ended = self.follow(reports) => ended?,
                        () = timing => {}
                    }
                }
                Err(PeerError::Answered { code: Code::Unimplemented, .. }) => self.state.mark_plain(),
                Err(PeerError::Answered { .. }) => {}
                Err(error) => return Err(DownReason::Unreachable(error.to_string().into())),
            }
            for _ in 0..PROBES_PER_WATCH {
                self.probe().await?;
                sleep(BEAT).await;
            }
        }
    }

    async fn connect(&self) -> Result<(), DownReason> {
        let mut dial = pin!(self.peer.connect());
        let silence = self.state.silence_timeout();
        let dialled = match unless_silent(silence, &mut dial).await {
            Some(dialled) => dialled,
            None => {
                // Callers need not wait for it, but the route may have grown longer.
                self.state.checked(Err(DownReason::Silent));
                timeout(2 * silence, dial).await.map_err(|_| DownReason::Silent)?
            }
        };
        dialled.map_err(|cause| DownReason::Unreachable(cause.into()))?;
        self.state.note_activity();
        Ok(())
    }

    /// `Ok` if the stream ends without a single report, which no agent's does.
    async fn follow(&mut self, mut reports: Reports) -> Result<(), DownReason> {
        let mut ending = Ok(());
        let mut could_write_at = Instant::now();
        while let Some(mut report) = self.unless_silent(reports.next()).await? {
            ending = Err(DownReason::Unreachable("it ended its reports".into()));
            self.breaks = 0;
            match &report.problem {
                None => could_write_at = Instant::now(),
                Some(problem) if could_write_at.elapsed() > STALL_BEFORE_REDIAL => {
                    return Err(DownReason::Agent(problem.clone()));
                }
                Some(_) => {}
            }
            if !report.releases.is_empty() {
                let releases = std::mem::take(&mut report.releases);
                self.offers.try_send(Offer { releases, keeper: self.peer.clone() }).ok();
            }
            self.state.take_report(report);
        }
        ending
    }

    async fn probe(&mut self) -> Result<(), DownReason> {
        match self.unless_silent(timed_probe(&*self.peer, &self.state)).await? {
            Err(PeerError::Answered {
                code: Code::Unavailable | Code::DeadlineExceeded, message, ..
            }) => Err(DownReason::BehindProxy(quoted(&message).into())),
            // Any other answer is a sign of life, even that there is no health service.
            Ok(true) | Err(PeerError::Answered { .. }) => {
                self.breaks = 0;
                self.state.checked(Ok(()));
                Ok(())
            }
            Ok(false) => Err(DownReason::NotServing),
            Err(error) => Err(DownReason::Unreachable(error.to_string().into())),
        }
    }

    /// Waits for `update` as long as the endpoint is not silent. Answers to attempts break silence too.
    async fn unless_silent<T>(&self, update: impl Future<Output = T>) -> Result<T, DownReason> {
        let mut update = pin!(update);
        loop {
            let heard_at = self.state.heard_at();
            let silence = self.state.silence_timeout();
            // In steps, since the first probe shortens the timeout of a nearby endpoint.
            let left = (heard_at + silence - Instant::now()).max(silence / 10);
            let wait = left.min(BEAT * 2);
            match unless_silent(wait, &mut update).await {
                Some(update) => {
                    self.state.note_activity();
                    return Ok(update);
                }
                None if wait == left && self.state.heard_at() == heard_at => return Err(DownReason::Silent),
                None => {}
            }
        }
    }
}

/// Reports flow one way, so they tell nothing of the round trip. These probes say nothing of health.
async fn time_round_trips(peer: Arc<dyn Peer>, state: Arc<EndpointState>) {
    loop {
        timeout(ROUND_TRIP_INTERVAL, timed_probe(&*peer, &state)).await.ok();
        sleep(ROUND_TRIP_INTERVAL).await;
    }
}

async fn timed_probe(peer: &dyn Peer, state: &EndpointState) -> Result<bool, PeerError> {
    let start = Instant::now();
    let answer = peer.probe().await;
    if matches!(answer, Ok(_) | Err(PeerError::Answered { .. })) {
        state.note_round_trip(start.elapsed());
    }
    answer
}
