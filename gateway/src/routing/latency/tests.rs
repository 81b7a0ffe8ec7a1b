use muster_model::allocation::FailureKind;
use muster_model::request::AllocationRequest;
use muster_model::strategies::seeded;
use muster_proto::allocation::{LATENCY, MAX_LATENCY, RoutingOptions};
use proptest::prelude::*;
use serde_json::json;

use crate::testing;

/// Of regions `a`, `b`, `c` and so on, each with a priority and a weight. The tolerance is 10 ms.
fn order(regions: &[(u8, u8)], latency: &str, cap: &str, chance: f64) -> Result<String, FailureKind> {
    let policies = ('a'..).zip(regions).map(|(name, (priority, weight))| {
        json!({
            "kind": "GameServerAllocationPolicy",
            "metadata": { "name": name, "labels": { "region": name }, "annotations": { "muster.dev/plaintext": "true" } },
            "spec": { "priority": priority, "weight": weight, "connectionInfo": {
                "namespace": "games", "allocationEndpoints": [format!("{name}.test")],
            } },
        })
    });
    let planner =
        testing::planner(&json!({ "kind": "List", "items": Vec::from_iter(policies) }).to_string(), false);
    let headers = [(LATENCY, latency), (MAX_LATENCY, cap)]
        .map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap()));
    let options = RoutingOptions::read(&headers.into_iter().collect(), &Default::default()).unwrap();
    let draw = |cluster: &str| (chance * f64::from(cluster.as_bytes()[0])).fract();
    let plan = planner.plan(&AllocationRequest::any_ready("default"), &options, draw);
    plan.error.map_or(Ok(plan.order.iter().map(|it| &*it.route.cluster).collect()), |it| Err(it.kind()))
}

#[test]
fn latency_outranks_priority_beyond_the_tolerance() {
    let cases = [
        ("a=120, b=30, c=70", "", Ok("bca")),
        ("a=40, b=30", "", Ok("abc")),
        ("a=41, b=30", "", Ok("bac")),
        ("a=46, b=38, c=30", "", Ok("bca")),
        ("a=40, b=30, d=25, elsewhere=24", "", Ok("abc")),
        ("a=10,b=70; a=150,b=80", "", Ok("bac")),
        ("a=10,C=70; c=80", "", Ok("cab")),
        ("elsewhere=5", "", Ok("abc")),
        ("a=51, b=50", "50ms", Ok("b")),
        ("a=51, d=5", "50ms for 1s, 100ms", Err(FailureKind::Full)),
    ];
    for (latency, cap, want) in cases {
        let got = order(&[(1, 1), (2, 1), (3, 1), (0, 0)], latency, cap, 0.5);
        assert_eq!(got, want.map(String::from), "{latency}");
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_region_goes_before_one_that_is_clearly_nearer_and_the_cap_is_never_passed(
        regions in prop::collection::vec(((0..3u8, 0..3u8), prop::option::weighted(0.8, 0..60u16)), 1..8),
        cap in prop::option::of(0..60u16),
        chance in 0.0..1.0,
    ) {
        let (policies, latencies): (Vec<_>, Vec<_>) = regions.iter().copied().unzip();
        let header = String::from_iter(('a'..).zip(&latencies).filter_map(|(name, it)| Some(format!("{name}={},", (*it)?))));
        let names = order(&policies, &(header + "x=1"), &cap.map(|it| it.to_string()).unwrap_or_default(), chance);
        let tried = Vec::from_iter(names.unwrap_or_default().bytes().map(|name| regions[usize::from(name - b'a')]));

        let mut allowed = regions.clone();
        allowed.retain(|((_, weight), latency)| *weight > 0 && cap.is_none_or(|cap| latency.is_some_and(|it| it <= cap)));
        prop_assert!(tried.len() == allowed.len() && tried.iter().all(|it| allowed.contains(it)));
        let far = |latency: Option<u16>| latency.unwrap_or(1000);
        for (n, ((priority, _), latency)) in tried.iter().enumerate() {
            for ((later_priority, _), later) in &tried[n + 1..] {
                prop_assert!(far(*latency) <= far(*later) + 10, "{tried:?}");
                prop_assert!(priority <= later_priority || far(*latency) < far(*later), "{tried:?}");
            }
        }
        let best = allowed.iter().map(|it| far(it.1)).min().unwrap_or(0);
        let equals = allowed.iter().filter(|it| far(it.1) <= best + 10);
        prop_assert_eq!(tried.first().map(|it| it.0.0), equals.map(|it| it.0.0).min());
    }
}
