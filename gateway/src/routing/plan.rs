//! The order in which a request tries its clusters.

use std::sync::Arc;

use muster_model::allocation::{Failure, FailureKind};
use muster_model::request::{AllocationRequest, WantedState};
use muster_model::validation::quoted;

use super::RoutingOptions;
use super::selection::{Entrant, Selection, SelectionKey};
use crate::routing::table::{Route, RouteTable};

pub(crate) struct Plan<'a> {
    pub(crate) order: Vec<Place<'a>>,
    pub(crate) selection: Arc<Selection>,
}

impl Plan<'_> {
    fn nowhere(failure: Failure, ruled_out: Vec<(String, String)>) -> Self {
        let selection = Selection { levels: Vec::new(), ruled_out, failure: Some(failure) };
        Self { order: Vec::new(), selection: Arc::new(selection) }
    }

    /// Set exactly when `order` is empty.
    pub(crate) fn failure(&self) -> Option<Failure> {
        self.selection.failure.clone()
    }
}

/// A cluster, and what gave it its place in the order.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) route: &'a Route,
    rank: usize,
    weight: u128,
}

impl<'a> Place<'a> {
    pub(crate) fn alone(route: &'a Route) -> Self {
        Self { route, rank: usize::MAX, weight: route.weight.into() }
    }

    pub(crate) fn lost_to(self, winner: Place<'_>) -> String {
        let (other, own, theirs) = (&winner.route.cluster, self.route.priority, winner.route.priority);
        if self.rank != winner.rank {
            format!("it comes after {other} in the request's preference")
        } else if own != theirs {
            format!("it has priority {own}, behind {other}'s {theirs}")
        } else {
            format!("it lost the {}:{} draw to {other}", winner.weight, self.weight)
        }
    }
}

/// `draw` gives a cluster a number in `0.0..1.0`, evenly spread.
pub(crate) fn plan<'a>(
    table: &'a RouteTable,
    request: &AllocationRequest,
    options: &RoutingOptions,
    mut draw: impl FnMut(&str) -> f64,
) -> Plan<'a> {
    let policies = table.namespaces.get(&request.namespace);
    let wants_policies =
        request.multi_cluster.is_some() || options.requires() || options.prefers() && policies.is_some();
    let can_join = request.selectors.iter().any(|it| it.state == WantedState::Allocated);
    if let Some(local) = table.local.as_ref().filter(|_| !wants_policies) {
        let Some(reason) = local.drain.as_ref().filter(|_| !can_join) else {
            return Plan { order: vec![Place::alone(local)], selection: Arc::default() };
        };
        let failure =
            Failure::new(FailureKind::Full, format!("{}: the local cluster is drained", Failure::full()));
        return Plan::nowhere(failure, vec![(local.cluster.clone(), format!("it is drained: {reason}"))]);
    }
    let Some(policies) = policies else {
        let message = format!("namespace {} has no GameServerAllocationPolicy", quoted(&request.namespace));
        return Plan::nowhere(Failure::new(FailureKind::NoPolicy, message), Vec::new());
    };
    let question = SelectionKey {
        namespace: request.namespace.clone(),
        selector: request.multi_cluster.clone().unwrap_or_default(),
        options: options.clone(),
        can_join,
    };
    let selection = table.selections.get(policies, question);

    let mut order = Vec::new();
    for level in &selection.levels {
        let start = order.len();
        order.extend(level.iter().map(|&Entrant { route, rank, weight }| {
            let route = &policies.routes[route];
            (-(1.0 - draw(&route.cluster)).ln() / weight as f64, Place { route, rank, weight })
        }));
        // Sorting by these exponential waits is a weighted draw without replacement.
        order[start..].sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    Plan { order: order.into_iter().map(|(_, place)| place).collect(), selection }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use muster_model::labels::LabelSelector;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use serde_json::json;

    use super::*;
    use crate::testing;

    /// Each policy is its cluster name, priority and weight. A negative weight makes it broken.
    fn table(policies: &[(&str, i32, i64)]) -> RouteTable {
        let documents = policies.iter().enumerate().map(|(n, (cluster, priority, weight))| {
            json!({
                "kind": "GameServerAllocationPolicy",
                "metadata": {
                    "name": format!("p{n}"), "labels": { "n": n.to_string() },
                    "annotations": { "muster.dev/plaintext": "true" },
                },
                "spec": { "priority": priority, "weight": weight, "connectionInfo": {
                    "clusterName": cluster, "namespace": "games", "allocationEndpoints": ["127.0.0.1:1"],
                } },
            })
        });
        let list = json!({ "kind": "List", "items": Vec::from_iter(documents) });
        testing::table(&testing::offline(), &list.to_string())
    }

    fn order(table: &RouteTable, only: Option<&str>, rng: &mut StdRng) -> Result<String, FailureKind> {
        let match_labels = only.map(|n| ("n".into(), n.into())).into_iter().collect();
        let multi_cluster = Some(LabelSelector { match_labels, ..Default::default() });
        let request = AllocationRequest { multi_cluster, ..AllocationRequest::any_ready("default") };
        let plan = plan(table, &request, &RoutingOptions::default(), |_| rng.random());
        plan.failure()
            .map_or(Ok(plan.order.iter().map(|it| it.route.cluster.as_str()).collect()), |it| Err(it.kind))
    }

    #[tokio::test]
    async fn priority_weight_and_name_decide_who_is_tried() {
        use FailureKind::{Full, NoPolicy};
        let cases: &[(&str, &[_], _, _)] = &[
            ("lower priority first", &[("b", 2, 900), ("a", 1, 1)], None, Ok("ab")),
            ("weight 0 is never tried", &[("a", 1, 0), ("b", 2, 1)], None, Ok("b")),
            ("a cluster is tried once", &[("a", 1, 1), ("b", 2, 1), ("a", 3, 1)], None, Ok("ab")),
            ("weight 0 does not use a cluster up", &[("a", 1, 0), ("b", 2, 1), ("a", 3, 1)], None, Ok("ba")),
            ("namesakes share their mean weight", &[("a", 1, 1), ("a", 1, 0), ("b", 2, 1)], None, Ok("b")),
            ("huge weights do not overflow", &[("a", 1, i64::MAX); 3], None, Ok("a")),
            ("a nameless cluster goes by its policy", &[("", 1, 1), ("", 2, 1)], None, Ok("p0p1")),
            ("a broken policy is skipped", &[("a", 1, -1), ("b", 2, 1)], None, Ok("b")),
            ("the selector narrows", &[("a", 1, 1), ("b", 2, 1)], Some("1"), Ok("b")),
            ("nothing selected", &[("a", 1, 1)], Some("9"), Err(NoPolicy)),
            ("only a broken policy selected", &[("a", 1, -1), ("b", 2, 1)], Some("0"), Err(NoPolicy)),
            ("all weights 0", &[("a", 1, 0)], None, Err(Full)),
        ];
        for (name, policies, only, want) in cases {
            let got = order(&table(policies), *only, &mut StdRng::seed_from_u64(1));
            assert_eq!(got, want.map(String::from), "{name}");
        }
    }

    #[tokio::test]
    async fn a_preference_outranks_priority_and_a_requirement_is_never_left() {
        let table = table(&[("a", 1, 1), ("b", 2, 1), ("c", 3, 1), ("a", 4, 1), ("d", 1, 0)]);
        let cases = [
            ("muster-prefer", "n=2,1", "cba"),
            ("muster-prefer", "n=3,2", "acb"),
            ("muster-prefer", "n=4,9", "abc"),
            ("muster-require", "n in (1,2)", "bc"),
            ("muster-require", "n=9", ""),
        ];
        for (name, value, want) in cases {
            let headers = [(name.parse().unwrap(), value.parse().unwrap())].into_iter().collect();
            let options = RoutingOptions::read(&headers, &[], None).unwrap();
            let plan = plan(&table, &AllocationRequest::any_ready("default"), &options, |_| 0.5);
            assert_eq!(
                String::from_iter(plan.order.iter().map(|it| it.route.cluster.as_str())),
                want,
                "{value}"
            );
            assert_eq!(plan.failure().is_some(), want.is_empty());
        }
    }

    #[tokio::test]
    async fn a_drain_of_the_local_cluster_holds_for_requests_that_name_no_policy() {
        let policy = json!({
            "kind": "GameServerAllocationPolicy",
            "metadata": { "name": "here", "annotations": { "muster.dev/drain": "why" } },
            "spec": { "priority": 1, "weight": 1, "connectionInfo": { "namespace": "games" } },
        });
        let mut settings = crate::testing::offline();
        let (address, security) = ("127.0.0.1:1".parse().unwrap(), muster_net::ClientSecurity::Plaintext);
        settings.local_agent = Some(crate::LocalAgent { address, security });
        let table = testing::table(&settings, &policy.to_string());

        let mut request = AllocationRequest::any_ready("games");
        for (state, want) in [(WantedState::Ready, 0), (WantedState::Allocated, 1)] {
            request.selectors[0].state = state;
            assert_eq!(plan(&table, &request, &RoutingOptions::default(), |_| 0.5).order.len(), want);
        }
    }

    #[tokio::test]
    async fn a_level_is_drawn_by_weight_without_replacement() {
        let (table, mut rng) = (table(&[("a", 1, 70), ("b", 1, 20), ("c", 1, 10)]), StdRng::seed_from_u64(1));
        let mut shares = BTreeMap::<String, f64>::new();
        for _ in 0..20_000 {
            *shares.entry(order(&table, None, &mut rng).unwrap()).or_default() += 1.0 / 20_000.0;
        }
        let expected = [
            ("abc", 0.7 * 2.0 / 3.0),
            ("acb", 0.7 / 3.0),
            ("bac", 0.2 * 7.0 / 8.0),
            ("cba", 0.1 * 2.0 / 9.0),
        ];
        for (order, share) in expected {
            assert!((shares[order] - share).abs() < 0.01, "{order}: {shares:?}");
        }
    }
}
