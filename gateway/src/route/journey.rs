//! Tries the planned clusters one at a time, within one deadline.

use std::time::Duration;

use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::request::AllocationRequest;
use tokio::time::{Instant, timeout_at};

use super::outcome::{Ending, Miss, classify, sum_up};
use crate::endpoint::Endpoint;
use crate::table::Route;

pub(crate) struct Journey {
    pub(crate) request: AllocationRequest,
    pub(crate) deadline: Instant,
    pub(crate) attempt_timeout: Duration,
}

impl Journey {
    pub(crate) async fn follow<'a>(mut self, plan: &[&'a Route]) -> Result<(&'a Route, Allocation), Failure> {
        // The target must serve it by itself, not pass it on.
        self.request.multi_cluster = None;
        let mut misses = Vec::new();
        let mut left: usize = plan.iter().map(|route| route.endpoints.len()).sum();
        for &route in plan {
            if let Some(namespace) = &route.namespace {
                self.request.namespace.clone_from(namespace);
            }
            for (n, endpoint) in route.endpoints.iter().enumerate() {
                if Instant::now() >= self.deadline {
                    return Err(sum_up(&misses, true));
                }
                let outcome = self.attempt(route, endpoint, left - n == 1).await;
                route
                    .metrics
                    .count_attempt(outcome.as_ref().map_or_else(|miss| miss.ending, |_| Ending::Allocated));
                let miss = match outcome {
                    Ok(allocation) => {
                        let source =
                            if route.is_local { Allocation::LOCAL } else { &endpoint.address }.to_owned();
                        return Ok((route, Allocation { source, ..allocation }));
                    }
                    Err(miss) if miss.failure.kind == FailureKind::Invalid => return Err(miss.failure),
                    Err(miss) => miss,
                };
                let ending = miss.ending;
                misses.push((route.cluster.as_str(), miss));
                // A cluster's other endpoints lead to the same servers.
                if ending == Ending::Full {
                    break;
                }
            }
            left -= route.endpoints.len();
        }
        Err(sum_up(&misses, false))
    }

    async fn attempt(&self, route: &Route, endpoint: &Endpoint, is_last: bool) -> Result<Allocation, Miss> {
        let start = Instant::now();
        let fair_share = ((self.deadline - start) / 2).max(Duration::from_secs(1));
        let limit = if is_last {
            self.deadline
        } else {
            self.deadline.min(start + self.attempt_timeout.min(fair_share))
        };
        let late = |ending, what| {
            Miss::new(ending, FailureKind::TimedOut, &format!("no {what} in {:.1?}", limit - start))
        };
        timeout_at(limit, endpoint.peer.connect())
            .await
            .map_err(|_| late(Ending::NotSent, "connection"))?
            .map_err(|cause| Miss::new(Ending::NotSent, FailureKind::Unavailable, &cause))?;
        let call = endpoint.peer.allocate(&self.request, limit - Instant::now());
        classify(timeout_at(limit, call).await.map_err(|_| late(Ending::Unknown, "answer"))?, route.full_code)
    }
}
