//! Tells apart calls that may use the same clusters, but would go to them in another order.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::routing::{Request, Route};

/// Of one queue. Any further ones count as the last.
const MAX_GROUPS: usize = 64;
/// Enough for a cluster that served as a second choice, and the one after it.
const CHOICES: usize = 3;

/// A hash of a call's first choices.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Preference(u64);

impl Preference {
    /// Choices that none of `routes` meets say nothing of where the call goes.
    pub(super) fn among<'a>(routes: impl Iterator<Item = &'a Route> + Clone, request: &Request) -> Self {
        let is_met = |(key, value): &(&str, &str)| {
            routes
                .clone()
                .any(|route| route.labels.get(*key).is_some_and(|it| it.eq_ignore_ascii_case(value)))
        };
        let mut hasher = DefaultHasher::new();
        request.options.choices().filter(is_met).take(CHOICES).for_each(|it| it.hash(&mut hasher));
        Self(hasher.finish())
    }
}

/// One call for each preference among `routes`, and how many share it.
pub(super) fn group(requests: Vec<Arc<Request>>, routes: &[&Route]) -> Vec<(Arc<Request>, usize)> {
    let (mut groups, mut positions) = (Vec::<(Arc<Request>, usize)>::new(), HashMap::new());
    for request in requests {
        let position =
            *positions.entry(Preference::among(routes.iter().copied(), &request)).or_insert_with(|| {
                groups.extend((groups.len() < MAX_GROUPS).then_some((request, 0)));
                groups.len() - 1
            });
        groups[position].1 += 1;
    }
    groups
}

#[cfg(test)]
mod tests {
    use muster_model::request::AllocationRequest;
    use muster_proto::allocation::{LATENCY, RoutingOptions};

    use super::*;
    use crate::testing;

    #[test]
    fn waiters_are_grouped_by_the_regions_that_they_can_use() {
        let policy = |region| {
            format!(
                "---\nkind: GameServerAllocationPolicy\nmetadata: {{name: {region}, labels: {{region: {region}}}}}\n\
             spec: {{priority: 1, weight: 1, connectionInfo: {{namespace: games}}}}\n"
            )
        };
        let planner = testing::planner(&(policy("eu") + &policy("us")), true);
        let requests = ["x=1,y=2,z=3,eu=10,us=90", "x=1,y=2,z=3,eu=80,us=20", "eu=15,us=70"].map(|latency| {
            let headers = [(LATENCY.parse().unwrap(), latency.parse().unwrap())].into_iter().collect();
            let options = RoutingOptions::read(&headers, &Default::default()).unwrap();
            Arc::new(Request::anonymous(AllocationRequest::any_ready("default"), options))
        });
        let groups = group(requests.to_vec(), &Vec::from_iter(planner.table.routes()));
        assert_eq!(Vec::from_iter(groups.iter().map(|(_, count)| *count)), [2, 1]);
        assert!(Arc::ptr_eq(&groups[1].0, &requests[1]));
    }
}
