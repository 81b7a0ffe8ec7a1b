//! Gives up attempts whose outcome is unknown, and keeps asking until the agent has settled each.
//!
//! A release that cannot be delivered at once is also left with another cluster's agent, whose reports offer it to
//! every gateway. So it outlives this one.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use muster_model::allocation::MAX_TIMEOUT;
use muster_model::attempt::{AttemptId, Backup, ClusterRef, PendingRelease, Release};
use muster_model::report::BEAT;
use muster_proto::peer::{Code, Peer, PeerError};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::clusters::Clusters;
use super::endpoint::{Endpoint, MAX_PENDING_RELEASES};
use super::manager::ClusterManager;
use super::monitor::Offer;
use crate::metrics::Metrics;
use crate::routing::{Protocol, Route};

/// How long after its deadline an attempt's write might still commit. Agents remember a release for far
/// longer; asking again covers an agent that restarts meanwhile.
const COMMIT_HORIZON: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const BACKUP_PAUSE: Duration = Duration::from_secs(2);
/// The agent that has a copy may restart.
const BACKUP_RENEWAL: Duration = Duration::from_secs(30);
const MAX_KEEPERS: usize = 8;
const MAX_AGE: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Copy)]
pub(crate) enum ReleaseOutcome {
    Answered(Release),
    /// The target has no way to take an allocation back.
    Unsupported,
    /// The gateway stopped, and another cluster's agent has it for the other gateways.
    BackedUp,
    /// No agent ever heard of it.
    Dropped,
}

pub(crate) struct Releases {
    clusters: Arc<ClusterManager>,
    /// For each pending release, the agents that have a copy of it.
    keepers: Mutex<HashMap<AttemptId, Vec<Arc<dyn Peer>>>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
    metrics: Metrics,
}

struct Pending {
    release: PendingRelease,
    origin: Origin,
    /// From then on its write is taken never to commit.
    horizon: Instant,
    _slot: OwnedSemaphorePermit,
}

enum Origin {
    /// This gateway made the attempt, at the first of these endpoints.
    Own {
        cluster: Arc<str>,
        endpoints: Vec<Arc<Endpoint>>,
    },
    Adopted,
}

struct Delivery {
    outcome: ReleaseOutcome,
    /// Whether no gateway need ask again.
    is_settled: bool,
}

impl Origin {
    fn endpoints(&self) -> &[Arc<Endpoint>] {
        match self {
            Self::Own { endpoints, .. } => endpoints,
            Self::Adopted => &[],
        }
    }
}

impl ReleaseOutcome {
    fn is_final(self) -> bool {
        !matches!(self, Self::Answered(release) if !release.is_final())
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Answered(release) => release.as_str(),
            Self::Unsupported => "unsupported",
            Self::BackedUp => "backed_up",
            Self::Dropped => "dropped",
        }
    }
}

impl Releases {
    pub(super) fn new(clusters: Arc<ClusterManager>, metrics: &Metrics) -> Arc<Self> {
        let answers = [Release::NotFound, Release::Reclaimed, Release::HandedOn, Release::Kept]
            .map(ReleaseOutcome::Answered);
        for outcome in answers.into_iter().chain([
            ReleaseOutcome::Unsupported,
            ReleaseOutcome::BackedUp,
            ReleaseOutcome::Dropped,
        ]) {
            metrics.releases.with_label_values(&[outcome.as_str()]);
        }
        Arc::new(Self {
            clusters,
            keepers: Mutex::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            metrics: metrics.clone(),
        })
    }

    /// For an attempt that went to `endpoint` with `deadline`, and whose answer will reach nobody.
    pub(crate) fn give_up(
        self: &Arc<Self>,
        attempt: AttemptId,
        deadline: Instant,
        clusters: &Clusters,
        route: &Route,
        endpoint: &Arc<Endpoint>,
    ) {
        let Some(release) = release_of(attempt, route, endpoint) else {
            return self.record(&route.cluster, ReleaseOutcome::Unsupported);
        };
        let Ok(_slot) = endpoint.release_slots.clone().try_acquire_owned() else {
            return self.record(&route.cluster, ReleaseOutcome::Dropped);
        };
        // Any of the cluster's agents can reclaim it, should the first never come back.
        let endpoints = [endpoint].into_iter().chain(clusters.endpoints_of(route)).cloned().collect();
        let origin = Origin::Own { cluster: route.cluster.clone(), endpoints };
        self.metrics.releases_pending.inc();
        self.keepers.lock().insert(attempt, Vec::new());
        self.start(Pending { release, origin, horizon: deadline + COMMIT_HORIZON, _slot });
    }

    /// Takes up those for clusters that this gateway knows. Their own gateway may be alive, and both may deliver.
    pub(super) fn adopt(self: &Arc<Self>, Offer { releases, keeper }: Offer) {
        for release in releases {
            match self.keepers.lock().entry(release.attempt) {
                Entry::Occupied(keepers) => add_keeper(keepers.into_mut(), &keeper),
                Entry::Vacant(keepers) => {
                    let endpoints = self.endpoints(&release, &Origin::Adopted);
                    // Half the room stays for this gateway's own, which may have no other copy.
                    let slots = endpoints.first().map(|endpoint| endpoint.release_slots.clone());
                    let slots = slots.filter(|slots| slots.available_permits() > MAX_PENDING_RELEASES / 2);
                    let Some(_slot) = slots.and_then(|slots| slots.try_acquire_owned().ok()) else {
                        continue;
                    };
                    keepers.insert(vec![keeper.clone()]);
                    self.metrics.releases_adopted.inc();
                    let horizon = Instant::now() + MAX_TIMEOUT + COMMIT_HORIZON;
                    self.start(Pending { release, origin: Origin::Adopted, horizon, _slot });
                }
            }
        }
    }

    /// Sends each pending release once more, to every endpoint of its cluster, and backs up what that does not settle.
    pub(crate) async fn flush(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn start(self: &Arc<Self>, pending: Pending) {
        let shared = self.clone();
        self.tasks.spawn(async move {
            let delivery = shared.deliver(&pending).await;
            let keepers = shared.keepers.lock().remove(&pending.release.attempt).unwrap_or_default();
            if let Origin::Own { cluster, .. } = &pending.origin {
                shared.record(cluster, delivery.outcome);
                shared.metrics.releases_pending.dec();
            }
            if delivery.is_settled {
                let forget = Backup::Forget(pending.release.attempt);
                join_all(keepers.iter().map(|keeper| timeout(CALL_TIMEOUT, keeper.backup(forget)))).await;
            }
        });
    }

    async fn deliver(&self, pending: &Pending) -> Delivery {
        let Pending { release, origin, horizon, .. } = pending;
        let mut outcome = ReleaseOutcome::Dropped;
        let mut pause = BEAT;
        let mut backup_at = Instant::now();
        for turn in 0.. {
            let endpoints = self.endpoints(release, origin);
            if self.stopping.is_cancelled() {
                return self.hand_over(pending, &endpoints, outcome).await;
            }
            let asked_at = Instant::now();
            let answer = match next_endpoint(&endpoints, turn) {
                Some(endpoint) => {
                    pause = LONGEST_PAUSE.min(2 * pause);
                    pending.send(endpoint).await
                }
                None => {
                    pause = BEAT;
                    None
                }
            };
            outcome = answer.unwrap_or(outcome);
            let is_past_doubt =
                matches!(answer, Some(ReleaseOutcome::Answered(Release::NotFound))) && asked_at >= *horizon;
            if is_past_doubt || answer.is_some_and(ReleaseOutcome::is_final) {
                return Delivery { outcome, is_settled: true };
            }
            if answer.is_none() && Instant::now() >= backup_at {
                let is_kept = self.back_up(release, &endpoints).await;
                backup_at = Instant::now() + if is_kept { BACKUP_RENEWAL } else { BACKUP_PAUSE };
            }
            if asked_at > *horizon + MAX_AGE || endpoints.is_empty() {
                break;
            }
            timeout(pause, self.stopping.cancelled()).await.ok();
        }
        Delivery { outcome, is_settled: false }
    }

    /// With no second chance, cached health must not choose: one that seems well may have just gone.
    async fn hand_over(
        &self,
        pending: &Pending,
        endpoints: &[Arc<Endpoint>],
        so_far: ReleaseOutcome,
    ) -> Delivery {
        if matches!(pending.origin, Origin::Adopted) {
            return Delivery { outcome: so_far, is_settled: false };
        }
        let answers = join_all(endpoints.iter().map(|endpoint| pending.send(endpoint))).await;
        let best_first =
            |outcome: &ReleaseOutcome| (matches!(outcome, ReleaseOutcome::Unsupported), !outcome.is_final());
        let answer = answers.into_iter().flatten().min_by_key(best_first);
        let is_settled = answer.is_some_and(ReleaseOutcome::is_final);
        let is_backed_up = !is_settled && self.back_up(&pending.release, endpoints).await;
        Delivery {
            outcome: answer.unwrap_or(if is_backed_up { ReleaseOutcome::BackedUp } else { so_far }),
            is_settled,
        }
    }

    /// Those that the attempt's policy had, and those that lead to its cluster now.
    fn endpoints(&self, release: &PendingRelease, origin: &Origin) -> Vec<Arc<Endpoint>> {
        let clusters = self.clusters.current.load();
        let current =
            release.agent.into_iter().chain([release.cluster]).flat_map(|it| clusters.destination(it));
        let mut endpoints = Vec::new();
        for endpoint in origin.endpoints().iter().chain(current) {
            if !endpoints.iter().any(|known| Arc::ptr_eq(known, endpoint)) {
                endpoints.push(endpoint.clone());
            }
        }
        endpoints
    }

    /// Whether an agent has taken a copy. `own` are the endpoints of the release's cluster.
    async fn back_up(&self, release: &PendingRelease, own: &[Arc<Endpoint>]) -> bool {
        let clusters = self.clusters.current.load_full();
        let others = clusters
            .endpoints()
            .filter(|it| is_listening_agent(it) && !own.iter().any(|own| Arc::ptr_eq(own, it)));
        let first_to_accept = async {
            for Endpoint { peer, .. } in others.map(Arc::as_ref) {
                if let Ok(Ok(())) = timeout(CALL_TIMEOUT, peer.backup(Backup::Keep(*release))).await {
                    self.keepers
                        .lock()
                        .entry(release.attempt)
                        .and_modify(|keepers| add_keeper(keepers, peer));
                    return true;
                }
            }
            false
        };
        timeout(2 * CALL_TIMEOUT, first_to_accept).await.unwrap_or_default()
    }

    fn record(&self, cluster: &str, outcome: ReleaseOutcome) {
        self.metrics.releases.with_label_values(&[outcome.as_str()]).inc();
        if matches!(
            outcome,
            ReleaseOutcome::Unsupported | ReleaseOutcome::Dropped | ReleaseOutcome::Answered(Release::Kept)
        ) {
            self.metrics.possible_leaks.inc();
            tracing::warn!(
                cluster,
                outcome = outcome.as_str(),
                "an abandoned attempt may have left a server allocated"
            );
        }
    }
}

impl Pending {
    /// The cluster's name may lead to another agent by now, whose "not found" says nothing.
    async fn send(&self, endpoint: &Arc<Endpoint>) -> Option<ReleaseOutcome> {
        let answer = send(self.release.attempt, endpoint).await?;
        let is_original = self.origin.endpoints().iter().any(|it| Arc::ptr_eq(it, endpoint));
        let agent = endpoint.state.agent().map(|agent| ClusterRef::by_agent(agent.id));
        let is_stranger = !is_original && agent.zip(self.release.agent).is_some_and(|(a, b)| a != b);
        Some(answer)
            .filter(|answer| !is_stranger || !matches!(answer, ReleaseOutcome::Answered(Release::NotFound)))
    }
}

/// `None` if `endpoint` has no way to take an allocation back.
pub(crate) fn release_of(attempt: AttemptId, route: &Route, endpoint: &Endpoint) -> Option<PendingRelease> {
    let agent = endpoint.state.agent().map(|agent| ClusterRef::by_agent(agent.id));
    (endpoint.state.protocol() != Protocol::Plain).then_some(PendingRelease {
        attempt,
        cluster: route.reference,
        agent,
    })
}

/// The agents take turns. Failing those, the first endpoint may turn out to be one.
fn next_endpoint(endpoints: &[Arc<Endpoint>], turn: usize) -> Option<&Arc<Endpoint>> {
    let mut in_turn = endpoints.iter().cycle().skip(turn.checked_rem(endpoints.len())?).take(endpoints.len());
    in_turn
        .find(|it| is_listening_agent(it))
        .or(endpoints.first().filter(|first| first.state.snapshot().is_reachable()))
}

fn is_listening_agent(endpoint: &Endpoint) -> bool {
    let now = endpoint.state.snapshot();
    now.is_reachable() && now.protocol == Protocol::Agent
}

fn add_keeper(keepers: &mut Vec<Arc<dyn Peer>>, keeper: &Arc<dyn Peer>) {
    if keepers.len() < MAX_KEEPERS && !keepers.iter().any(|known| Arc::ptr_eq(known, keeper)) {
        keepers.push(keeper.clone());
    }
}

/// `None` if no answer came.
pub(crate) async fn send(attempt: AttemptId, endpoint: &Endpoint) -> Option<ReleaseOutcome> {
    match timeout(CALL_TIMEOUT, endpoint.peer.release(attempt)).await.ok()? {
        Ok(release) => Some(ReleaseOutcome::Answered(release)),
        Err(PeerError::Answered { code: Code::Unimplemented, .. }) => Some(ReleaseOutcome::Unsupported),
        Err(_) => None,
    }
}
