//! Gives up attempts whose outcome is unknown, and keeps asking until the agent has settled each.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use muster_model::attempt::{AttemptId, Release};
use muster_model::report::BEAT;
use muster_peer::{Code, PeerError};
use prometheus::{IntCounter, IntCounterVec, IntGauge};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::endpoint::{Dialect, Endpoint};
use crate::metrics::Metrics;
use crate::table::Route;

/// How long after its deadline an attempt's write might still commit. Agents remember a release for far
/// longer; asking again covers an agent that restarts meanwhile.
const COMMIT_HORIZON: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const MAX_AGE: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Fate {
    Answered(Release),
    /// The target has no way to take an allocation back.
    Unsupported,
    /// No agent ever heard of it.
    Dropped,
}

#[derive(Clone)]
pub(crate) struct Releases {
    tasks: TaskTracker,
    stopping: CancellationToken,
    pending: IntGauge,
    ended: IntCounterVec,
    leaks: IntCounter,
}

impl Fate {
    fn is_final(self) -> bool {
        !matches!(self, Self::Answered(release) if !release.is_final())
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Answered(release) => release.as_str(),
            Self::Unsupported => "unsupported",
            Self::Dropped => "dropped",
        }
    }
}

impl Releases {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let (pending, ended) = (metrics.releases_pending.clone(), metrics.releases.clone());
        let answers =
            [Release::NotFound, Release::Reclaimed, Release::HandedOn, Release::Kept].map(Fate::Answered);
        for fate in answers.into_iter().chain([Fate::Unsupported, Fate::Dropped]) {
            ended.with_label_values(&[fate.as_str()]);
        }
        Self {
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            pending,
            ended,
            leaks: metrics.possible_leaks.clone(),
        }
    }

    /// For an attempt that went to `endpoint` with `deadline`, and whose answer will reach nobody.
    pub(crate) fn give_up(
        &self,
        attempt: AttemptId,
        deadline: Instant,
        route: &Route,
        endpoint: &Arc<Endpoint>,
    ) {
        let cluster = route.cluster.clone();
        if endpoint.knowledge.dialect() == Dialect::Plain {
            return self.record(&cluster, Fate::Unsupported);
        }
        let Ok(slot) = endpoint.release_slots.clone().try_acquire_owned() else {
            return self.record(&cluster, Fate::Dropped);
        };
        // Any of the cluster's agents can reclaim it, should the first never come back.
        let others = route.endpoints.iter().filter(|other| !Arc::ptr_eq(other, endpoint));
        let endpoints: Vec<_> = [endpoint].into_iter().chain(others).cloned().collect();
        let releases = self.clone();
        self.pending.inc();
        self.tasks.spawn(async move {
            let fate = releases.pursue(attempt, deadline + COMMIT_HORIZON, &endpoints).await;
            releases.record(&cluster, fate);
            releases.pending.dec();
            drop(slot);
        });
    }

    /// Sends each pending release once more, to every endpoint of its cluster.
    /// An agent that hears one does the rest by itself.
    pub(crate) async fn flush(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn pursue(&self, attempt: AttemptId, horizon: Instant, endpoints: &[Arc<Endpoint>]) -> Fate {
        let (mut fate, mut pause) = (Fate::Dropped, BEAT);
        for turn in 0.. {
            if self.stopping.is_cancelled() {
                return tell_all(attempt, endpoints).await.unwrap_or(fate);
            }
            let asked_at = Instant::now();
            let mut agents = endpoints.iter().cycle().skip(turn % endpoints.len()).take(endpoints.len());
            let listening =
                agents.find(|e| e.knowledge.can_hear_us() && e.knowledge.dialect() == Dialect::Agent);
            let first = endpoints.first().filter(|first| first.knowledge.can_hear_us());
            if let Some(endpoint) = listening.or(first) {
                match tell(attempt, endpoint).await {
                    Some(Fate::Answered(Release::NotFound)) if asked_at >= horizon => {
                        return Fate::Answered(Release::NotFound);
                    }
                    Some(answer) if answer.is_final() => return answer,
                    answer => fate = answer.unwrap_or(fate),
                }
                pause = LONGEST_PAUSE.min(2 * pause);
            } else {
                pause = BEAT;
            }
            if asked_at > horizon + MAX_AGE {
                break;
            }
            timeout(pause, self.stopping.cancelled()).await.ok();
        }
        fate
    }

    fn record(&self, cluster: &str, fate: Fate) {
        self.ended.with_label_values(&[fate.as_str()]).inc();
        if matches!(fate, Fate::Unsupported | Fate::Dropped | Fate::Answered(Release::Kept)) {
            self.leaks.inc();
            tracing::warn!(
                cluster,
                outcome = fate.as_str(),
                "an abandoned attempt may have left a server allocated"
            );
        }
    }
}

/// `None` if no answer came.
async fn tell(attempt: AttemptId, endpoint: &Endpoint) -> Option<Fate> {
    match timeout(CALL_TIMEOUT, endpoint.peer.release(attempt)).await.ok()? {
        Ok(release) => Some(Fate::Answered(release)),
        Err(PeerError::Answered { code: Code::Unimplemented, .. }) => Some(Fate::Unsupported),
        Err(_) => None,
    }
}

/// With no second chance, cached health must not choose: one that seems well may have just gone.
async fn tell_all(attempt: AttemptId, endpoints: &[Arc<Endpoint>]) -> Option<Fate> {
    let answers = join_all(endpoints.iter().map(|endpoint| tell(attempt, endpoint))).await;
    let best_first = |fate: &Fate| (matches!(fate, Fate::Unsupported), !fate.is_final());
    answers.into_iter().flatten().min_by_key(best_first)
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use async_trait::async_trait;
    use muster_model::allocation::Allocation;
    use muster_model::attempt::Attempt;
    use muster_model::request::AllocationRequest;
    use muster_peer::{Interest, Peer, Reports};
    use muster_transport::ClientSecurity;
    use prometheus::Registry;

    use super::*;
    use crate::Settings;

    /// Answers nothing but releases, and those only if it has an answer.
    struct Replica(Option<Release>);

    #[async_trait]
    impl Peer for Replica {
        async fn connect(&self) -> Result<(), String> {
            Ok(())
        }

        fn reconnect(&self) {}

        async fn allocate(
            &self,
            _: &AllocationRequest,
            _: &Attempt,
            _: Duration,
        ) -> Result<Allocation, PeerError> {
            pending().await
        }

        async fn probe(&self) -> Result<bool, PeerError> {
            pending().await
        }

        async fn watch(&self, _: Interest) -> Result<Reports, PeerError> {
            pending().await
        }

        async fn release(&self, _: AttemptId) -> Result<Release, PeerError> {
            self.0.ok_or_else(|| PeerError::NotSent("it is gone".into()))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_stopping_gateway_tells_whichever_replica_it_can_reach() {
        let endpoints = [None, Some(Release::Pending)].map(|answer| {
            let settings =
                Settings { dial: Arc::new(move |_, _| Arc::new(Replica(answer))), ..Settings::default() };
            Endpoint::open(&"agent.test:443".parse().unwrap(), &ClientSecurity::Plaintext, &settings)
        });
        let metrics = Metrics::register(&Registry::new(), Arc::default()).unwrap();
        let releases = Releases::new(&metrics);
        releases.flush().await;
        let fate = releases.pursue(AttemptId([1; 16]), Instant::now(), &endpoints).await;
        assert_eq!(fate.as_str(), "pending");
    }
}
