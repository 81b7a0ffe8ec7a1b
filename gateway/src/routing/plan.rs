//! The order in which a request tries its clusters.

use std::borrow::Cow;
use std::sync::Arc;

use muster_model::request::{AllocationRequest, WantedState};
use muster_proto::allocation::{Millis, RoutingOptions};

use super::latency::LatencyRanks;
use super::outcome::CallError;
use super::reason::{Exclusion, Latency};
use super::selection::{Ranked, Selection, SelectionKey, Selections};
use super::table::{Route, RouteTable};

#[derive(Default)]
pub(crate) struct Planner {
    pub(crate) table: RouteTable,
    latency_tolerance: Millis,
    selections: Selections,
}

#[derive(Default)]
pub(super) struct Plan<'a> {
    pub(super) order: Vec<PlannedRoute<'a>>,
    pub(super) selection: Arc<Selection>,
    /// Those that the request's cap on latency rules out.
    pub(super) too_far: Vec<(&'a Route, Exclusion)>,
    /// Set exactly when `order` is empty.
    pub(super) error: Option<CallError>,
}

/// A cluster, and what gave it its place in the order.
#[derive(Clone, Copy)]
pub(super) struct PlannedRoute<'a> {
    pub(super) route: &'a Route,
    pub(super) rank: usize,
    pub(super) weight: u128,
    pub(super) latency: Latency,
}

impl<'a> PlannedRoute<'a> {
    pub(super) fn alone(route: &'a Route) -> Self {
        Self { route, rank: usize::MAX, weight: route.weight.into(), latency: Latency::NotGiven }
    }
}

impl Planner {
    pub(crate) fn new(table: RouteTable, latency_tolerance: Millis) -> Self {
        Self { table, latency_tolerance, selections: Selections::default() }
    }

    /// `draw` gives a cluster a number in `0.0..1.0`, evenly spread.
    pub(super) fn plan(
        &self,
        request: &AllocationRequest,
        options: &RoutingOptions,
        mut draw: impl FnMut(&str) -> f64,
    ) -> Plan<'_> {
        let policies = self.table.namespaces.get(&request.namespace);
        let wants_policies =
            request.multi_cluster.is_some() || options.requires() || options.prefers() && policies.is_some();
        let can_join = request.selectors.iter().any(|it| it.state == WantedState::Allocated);
        if let Some(local) = self.table.local.as_ref().filter(|_| !wants_policies) {
            let Some(why) = self.table.drain_for(local, &request.namespace).cloned().filter(|_| !can_join)
            else {
                return Plan { order: vec![PlannedRoute::alone(local)], ..Plan::default() };
            };
            let mut selection = Selection::default();
            selection.excluded.push((local.cluster.clone(), Exclusion::Drained(why)));
            return Plan {
                selection: selection.into(),
                error: Some(CallError::LocalClusterDrained),
                ..Plan::default()
            };
        }
        let Some(policies) = policies else {
            return Plan {
                error: Some(CallError::NoPolicyInNamespace(request.namespace.clone())),
                ..Plan::default()
            };
        };
        let key = SelectionKey {
            namespace: request.namespace.clone(),
            selector: request.multi_cluster.clone().unwrap_or_default(),
            required: options.required.clone(),
            can_join,
        };
        let selection = self.selections.get(policies, key);
        let (routes, cap) = (&policies.routes, options.max_latency());
        let latency = |route: &Route| options.latencies()?.to(route.region()?);
        let is_near = |route: &Route| cap.is_none_or(|cap| latency(route).is_some_and(|it| it <= cap));
        let ranked = if options.latencies().is_some() {
            let ranks =
                LatencyRanks::new(selection.with_weight(routes).filter_map(latency), self.latency_tolerance);
            Cow::Owned(selection.ranked(routes, |route| is_near(route).then(|| ranks.of(latency(route)))))
        } else if options.prefers() {
            Cow::Owned(selection.ranked(routes, |route| Some(options.rank(&route.labels))))
        } else {
            Cow::Borrowed(&selection.unranked)
        };
        let mut order = Vec::from_iter(ranked.iter().map(|&Ranked { position, rank, weight }| {
            let route = &routes[position];
            let latency = options.latencies().map_or(Latency::NotGiven, |_| latency(route).into());
            (
                -(1.0 - draw(&route.cluster)).ln() / weight as f64,
                PlannedRoute { route, rank, weight, latency },
            )
        }));
        for level in
            order.chunk_by_mut(|(_, a), (_, b)| (a.rank, a.route.priority) == (b.rank, b.route.priority))
        {
            // Sorting by these exponential waits is a weighted draw without replacement.
            level.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let order = Vec::from_iter(order.into_iter().map(|(_, planned)| planned));
        let mut too_far = Vec::new();
        if let Some(cap) = cap {
            let all = selection.unranked.iter().map(|it| &routes[it.position]);
            let left_out = all
                .filter(|route| !is_near(route) && order.iter().all(|it| it.route.cluster != route.cluster));
            too_far.extend(left_out.map(|route| (route, Exclusion::TooFar { latency: latency(route), cap })));
        }
        let error = selection.error.clone().or(cap.map(CallError::AllTooFar)).filter(|_| order.is_empty());
        Plan { order, selection, too_far, error }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use muster_model::allocation::FailureKind;
    use muster_model::labels::LabelSelector;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use serde_json::json;

    use super::*;
    use crate::testing;

    /// Each policy is its cluster name, priority and weight. A negative weight makes it broken.
    fn table(policies: &[(&str, i32, i64)]) -> Planner {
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
        testing::planner(&list.to_string(), false)
    }

    fn order(table: &Planner, only: Option<&str>, rng: &mut StdRng) -> Result<String, FailureKind> {
        let match_labels = only.map(|n| ("n".into(), n.into())).into_iter().collect();
        let multi_cluster = Some(LabelSelector { match_labels, ..Default::default() });
        let request = AllocationRequest { multi_cluster, ..AllocationRequest::any_ready("default") };
        let plan = table.plan(&request, &RoutingOptions::default(), |_| rng.random());
        plan.error.map_or(Ok(plan.order.iter().map(|it| &*it.route.cluster).collect()), |it| Err(it.kind()))
    }

    #[test]
    fn priority_weight_and_name_decide_who_is_tried() {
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

    #[test]
    fn a_preference_outranks_priority_and_a_requirement_is_never_left() {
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
            let options = RoutingOptions::read(&headers, &Default::default()).unwrap();
            let plan = table.plan(&AllocationRequest::any_ready("default"), &options, |_| 0.5);
            assert_eq!(String::from_iter(plan.order.iter().map(|it| &*it.route.cluster)), want, "{value}");
            assert_eq!(plan.error.is_some(), want.is_empty());
        }
    }

    #[test]
    fn latencies_add_nothing_to_the_cache() {
        let table = table(&[("a", 1, 1)]);
        for n in 0..100 {
            let headers =
                [("muster-latency", format!("a={n},r{n}=1")), ("muster-max-latency", n.to_string())];
            let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let options = RoutingOptions::read(&headers.into_iter().collect(), &Default::default()).unwrap();
            table.plan(&AllocationRequest::any_ready("default"), &options, |_| 0.5);
        }
        assert_eq!(table.selections.len(), 1);
    }

    #[test]
    fn a_drain_of_the_local_cluster_holds_for_requests_that_name_no_policy() {
        let policy = json!({
            "kind": "GameServerAllocationPolicy",
            "metadata": { "name": "here", "annotations": { "muster.dev/drain": "why" } },
            "spec": { "priority": 1, "weight": 1, "connectionInfo": { "namespace": "games" } },
        });
        let table = testing::planner(&policy.to_string(), true);

        let mut request = AllocationRequest::any_ready("games");
        for (state, want) in [(WantedState::Ready, 0), (WantedState::Allocated, 1)] {
            request.selectors[0].state = state;
            assert_eq!(table.plan(&request, &RoutingOptions::default(), |_| 0.5).order.len(), want);
        }
    }

    #[test]
    fn one_teams_drain_of_the_local_cluster_leaves_other_namespaces_open() {
        let policy = |team, drain| {
            json!({
                "kind": "GameServerAllocationPolicy",
                "metadata": { "name": "here", "namespace": team, "annotations": { "muster.dev/drain": drain } },
                "spec": { "priority": 1, "weight": 1, "connectionInfo": { "namespace": team } },
            })
        };
        for (racing, want) in [("", [0, 1, 1]), ("why", [0, 0, 0])] {
            let list = json!({ "kind": "List", "items": [policy("chess", "why"), policy("racing", racing)] });
            let table = testing::planner(&list.to_string(), true);
            let open = |team| {
                table
                    .plan(&AllocationRequest::any_ready(team), &RoutingOptions::default(), |_| 0.5)
                    .order
                    .len()
            };
            assert_eq!(["chess", "racing", "other"].map(open), want);
        }
    }

    #[test]
    fn a_level_is_drawn_by_weight_without_replacement() {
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
