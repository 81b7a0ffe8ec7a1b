//! Which clusters a request may go to, and in what order.

use std::collections::HashSet;

use muster_model::allocation::{Failure, FailureKind};
use muster_model::labels::LabelSelector;
use muster_model::request::AllocationRequest;
use muster_model::validation::quoted;

use crate::table::{Policies, Route, Table};

/// Never empty. `draw` gives a cluster a number in `0.0..1.0`, evenly spread.
pub(super) fn plan<'a>(
    table: &'a Table,
    request: &AllocationRequest,
    mut draw: impl FnMut(&str) -> f64,
) -> Result<Vec<&'a Route>, Failure> {
    if let (None, Some(local)) = (&request.multi_cluster, &table.local) {
        return Ok(vec![local]);
    }
    let everything = LabelSelector::default();
    let selector = request.multi_cluster.as_ref().unwrap_or(&everything);
    let Some(policies) = table.namespaces.get(&request.namespace) else {
        let message = format!("namespace {} has no GameServerAllocationPolicy", quoted(&request.namespace));
        return Err(Failure::new(FailureKind::NoPolicy, message));
    };
    let selected: Vec<_> = policies.routes.iter().filter(|route| selector.matches(&route.labels)).collect();

    let (mut order, mut placed) = (Vec::new(), HashSet::new());
    for level in selected.chunk_by(|a, b| a.priority == b.priority) {
        let start = order.len();
        for namesakes in level.chunk_by(|a, b| a.cluster == b.cluster) {
            let weight = namesakes.iter().map(|route| u128::from(route.weight)).sum::<u128>()
                / namesakes.len() as u128;
            let route = namesakes.iter().find(|route| weight > 0 && route.weight > 0);
            if let Some(route) = route.filter(|route| placed.insert(&route.cluster)) {
                // Sorting by these exponential waits is a weighted draw without replacement.
                order.push((-(1.0 - draw(&route.cluster)).ln() / weight as f64, *route));
            }
        }
        order[start..].sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    if order.is_empty() {
        return Err(explain_empty(policies, selector, selected.is_empty()));
    }
    Ok(order.into_iter().map(|(_, route)| route).collect())
}

fn explain_empty(policies: &Policies, selector: &LabelSelector, none_selected: bool) -> Failure {
    match policies.broken.iter().find(|broken| selector.matches(&broken.labels)) {
        Some(broken) => Failure::new(FailureKind::NoPolicy, format!("no usable policy: {}", broken.problem)),
        None if none_selected => {
            Failure::new(FailureKind::NoPolicy, "no GameServerAllocationPolicy matches the policySelector")
        }
        None => Failure::new(
            FailureKind::Full,
            format!("{}: every selected policy has weight 0", Failure::full()),
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use prometheus::Registry;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use serde_json::json;

    use super::*;
    use crate::metrics::Metrics;
    use crate::table::Builder;

    /// Each policy is its cluster name, priority and weight. A negative weight makes it broken.
    fn table(policies: &[(&str, i32, i64)]) -> Table {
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
        let configuration =
            json!({ "kind": "List", "items": Vec::from_iter(documents) }).to_string().parse().unwrap();
        let metrics = &Metrics::register(&Registry::new(), Default::default()).unwrap();
        Builder {
            previous: &Table::default(),
            settings: &crate::testing::offline(),
            metrics,
            table: Table::default(),
        }
        .build(&configuration)
    }

    fn order(table: &Table, only: Option<&str>, rng: &mut StdRng) -> Result<String, FailureKind> {
        let match_labels = only.map(|n| ("n".into(), n.into())).into_iter().collect();
        let multi_cluster = Some(LabelSelector { match_labels, ..Default::default() });
        let request = AllocationRequest { multi_cluster, ..AllocationRequest::any_ready("default") };
        let plan = plan(table, &request, |_| rng.random()).map_err(|failure| failure.kind)?;
        Ok(plan.iter().map(|route| route.cluster.as_str()).collect())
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
