//! Gives up attempts whose outcome is unknown, and keeps asking until the agent has settled each.

use std::sync::Arc;
use std::time::Duration;

use muster_model::attempt::{AttemptId, Release};
use muster_model::report::BEAT;
use muster_peer::{Code, PeerError};
use prometheus::{IntCounterVec, IntGauge};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::endpoint::{Dialect, Endpoint};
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
}

impl Fate {
    fn as_str(self) -> &'static str {
        match self {
            Self::Answered(release) => release.as_str(),
            Self::Unsupported => "unsupported",
            Self::Dropped => "dropped",
        }
    }
}

impl Releases {
    pub(crate) fn new(pending: IntGauge, ended: IntCounterVec) -> Self {
        let answers =
            [Release::NotFound, Release::Reclaimed, Release::HandedOn, Release::Kept].map(Fate::Answered);
        for fate in answers.into_iter().chain([Fate::Unsupported, Fate::Dropped]) {
            ended.with_label_values(&[fate.as_str()]);
        }
        Self { tasks: TaskTracker::new(), stopping: CancellationToken::new(), pending, ended }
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

    /// Sends each pending release once more. An agent that hears one does the rest by itself.
    pub(crate) async fn flush(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn pursue(&self, attempt: AttemptId, horizon: Instant, endpoints: &[Arc<Endpoint>]) -> Fate {
        let (mut fate, mut pause) = (Fate::Dropped, BEAT);
        for turn in 0.. {
            let (asked_at, is_last_chance) = (Instant::now(), self.stopping.is_cancelled());
            let agents = endpoints.iter().cycle().skip(turn % endpoints.len()).take(endpoints.len());
            let listening =
                agents.clone().find(|e| e.knowledge.can_hear_us() && e.knowledge.dialect() == Dialect::Agent);
            let first = endpoints.first().filter(|first| is_last_chance || first.knowledge.can_hear_us());
            if let Some(endpoint) = listening.or(first) {
                match timeout(CALL_TIMEOUT, endpoint.peer.release(attempt)).await {
                    Ok(Ok(release))
                        if release.is_final() || (release == Release::NotFound && asked_at >= horizon) =>
                    {
                        return Fate::Answered(release);
                    }
                    Ok(Ok(release)) => fate = Fate::Answered(release),
                    Ok(Err(PeerError::Answered { code: Code::Unimplemented, .. })) => {
                        return Fate::Unsupported;
                    }
                    Ok(Err(_)) | Err(_) => {}
                }
                pause = LONGEST_PAUSE.min(2 * pause);
            } else {
                pause = BEAT;
            }
            if is_last_chance || asked_at > horizon + MAX_AGE {
                break;
            }
            timeout(pause, self.stopping.cancelled()).await.ok();
        }
        fate
    }

    fn record(&self, cluster: &str, fate: Fate) {
        self.ended.with_label_values(&[fate.as_str()]).inc();
        if matches!(fate, Fate::Unsupported | Fate::Dropped | Fate::Answered(Release::Kept)) {
            tracing::warn!(
                cluster,
                outcome = fate.as_str(),
                "an abandoned attempt may have left a server allocated"
            );
        }
    }
}
