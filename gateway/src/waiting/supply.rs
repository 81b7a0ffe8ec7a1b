//! What the clusters' reports say of the servers that a request could get.

use muster_model::request::WantedState;

use super::queues::Supply;
use crate::routing::{Candidate, Protocol, Request};
use crate::upstream::Clusters;

pub(super) fn supply_for(request: &Request, clusters: &Clusters) -> Supply {
    let mut supply = Supply::default();
    for Candidate { endpoint, namespace, selectors, .. } in clusters_up(request, clusters, |_, _| 0.5) {
        let state = &clusters[endpoint].state;
        supply.version = supply.version.wrapping_add(state.generation() + 1);
        let Some(summary) = state.capacity() else {
            supply.must_poll |= state.protocol() != Protocol::Agent;
            continue;
        };
        supply.is_open_ended |= summary.overflowed;
        for (position, group) in summary.groups.iter().enumerate() {
            match group.state {
                _ if group.namespace != namespace || !selectors.iter().any(|it| group.may_match(it)) => {}
                WantedState::Ready => supply.ready.push(((endpoint, position), group.count)),
                WantedState::Allocated => supply.is_open_ended = true,
            }
        }
    }
    supply.is_open_ended |= supply.must_poll;
    supply
}

/// One endpoint of each cluster that the request may use, since the others lead to the same servers.
pub(super) fn clusters_up<'a>(
    request: &'a Request,
    clusters: &'a Clusters,
    draw: impl Fn(&str, &str) -> f64,
) -> Vec<Candidate<'a>> {
    let mut places = request.places(&clusters.planner, draw);
    places.retain(|it| clusters[it.endpoint].state.snapshot().is_up());
    places.dedup_by(|a, b| std::ptr::eq(a.route, b.route));
    places
}
