//! Takes a retry to the cluster that has its idempotency key, before any plan is followed.

use std::cmp::Reverse;

use muster_model::allocation::{Failure, FailureKind};
use muster_model::attempt::Keyed;
use tokio::time::Instant;

use super::{Failover, Served, targets_of};
use crate::routing::outcome::AttemptOutcome;
use crate::routing::table::{Policies, RouteTable, Site};
use crate::routing::timeouts::{Fallback, Readiness, timeouts};
use crate::upstream::attempt::{AttemptTimeouts, Target};
use crate::upstream::endpoint::Protocol;

impl<'a> Failover<'a, '_> {
    /// Where the key has been seen, selected or not. After a failover it can be two clusters, and the later
    /// one is where the caller was sent.
    pub(crate) fn holders(&self, table: &'a RouteTable) -> Result<Vec<Target<'a>>, Failure> {
        let Some(key) = &self.key else {
            return Ok(Vec::new());
        };
        let expiry = |t: Target<'a>| t.endpoint.state.key_expiry(key, self.namespace_in(t.route));
        let mut holders = Vec::new();
        if let Some(Policies { routes, sites, .. }) = table.namespaces.get(&self.request.namespace) {
            for Site { endpoint, routes: positions } in sites {
                let mut targets =
                    positions.iter().map(|position| Target { route: &routes[*position], endpoint });
                let Some((first, expiry)) = targets.clone().next().and_then(|t| Some((t, expiry(t)?))) else {
                    continue;
                };
                let allowed = targets.find(|target| self.options.required.matches(&target.route.labels));
                holders.push((expiry, allowed.unwrap_or(first)));
            }
        }
        holders.extend(table.local.iter().flat_map(targets_of).filter_map(|t| Some((expiry(t)?, t))));
        holders.sort_by_key(|(expiry, target)| (!target.endpoint.state.is_reachable(), Reverse(*expiry)));
        let is_held = !holders.is_empty();
        holders.retain(|(_, target)| self.options.required.matches(&target.route.labels));
        if is_held && holders.is_empty() {
            let message = "this idempotency-key already has a server, outside where the request must go";
            return Err(Failure::new(FailureKind::Invalid, message));
        }
        Ok(holders.into_iter().map(|(_, target)| target).collect())
    }

    pub(crate) async fn replay(&mut self, holders: Vec<Target<'a>>) -> Result<Option<Served<'a>>, Failure> {
        let key = self.key.map(|key| Keyed { replay_only: true, ..key });
        // A plain allocator that has taken an agent's place would allocate instead.
        for target in holders.into_iter().filter(|target| target.endpoint.state.protocol() == Protocol::Agent)
        {
            let (left, timing) = (self.deadline - Instant::now(), &self.router.timing);
            let timeouts = match target.endpoint.state.share() {
                0.0 => timeouts(timing, left, Readiness::Down, Fallback::Healthy, false),
                // Slowness is no reason to take a second server.
                _ => AttemptTimeouts { connect: left, total: left, ends_when_down: true },
            };
            match self.attempt(target, key, timeouts).await {
                Ok(served) => return Ok(Some(served)),
                // The cluster is there and may well have the server, so a second one would be a mistake.
                Err(error)
                    if error.ending == AttemptOutcome::Refused
                        && error.failure.kind != FailureKind::Unavailable =>
                {
                    return Err(error.failure);
                }
                Err(_) => {}
            }
        }
        Ok(None)
    }
}
