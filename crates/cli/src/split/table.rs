//! The figures as text.

use super::figures::{BuildFigures, Figures};
use crate::output::table;

const TITLES: [&str; 10] = [
    "POLICY",
    "CLUSTER",
    "BUILD",
    "WEIGHT",
    "SERVED",
    "SHARE",
    "READY",
    "ALLOCATED",
    "UNHEALTHY",
    "IN MATCH",
];
const UNKNOWN: &str = "-";

pub(super) fn describe(figures: &Figures) -> String {
    let Some(since) = figures.policies.iter().map(|it| it.since).min() else {
        return "None of these policies has a split. Start one with `muster split set`.\n".into();
    };
    let policies = figures.policies.iter().flat_map(|it| {
        rows(format!("{}/{}", it.namespace, it.name), &it.cluster, &it.label, &it.builds, it.served_other)
    });
    let totals = figures
        .totals
        .iter()
        .flat_map(|it| rows(format!("{}/*", it.namespace), "total", &it.label, &it.builds, it.served_other));
    format!(
        "{}\nSERVED counts calls since the weights were loaded, from {}. UNHEALTHY covers the last hour.\n",
        table(TITLES, policies.chain(totals)),
        since.strftime("%F %T UTC")
    )
}

fn rows(
    policy: String,
    cluster: &str,
    label: &str,
    builds: &[BuildFigures],
    other: u64,
) -> Vec<[String; 10]> {
    let row = |name: String, build: &BuildFigures| {
        let servers = build.servers.as_ref();
        [
            policy.clone(),
            cluster.into(),
            name,
            percent(build.weight_share),
            build.served.to_string(),
            percent(build.served_share),
            count(servers.map(|it| it.ready)),
            count(servers.map(|it| it.allocated)),
            count(servers.and_then(|it| it.unhealthy)),
            count(servers.and_then(|it| it.unhealthy_in_match)),
        ]
    };
    let other = BuildFigures {
        value: String::new(),
        weight_share: None,
        served: other,
        served_share: None,
        servers: None,
    };
    let other = (other.served > 0).then(|| row("other".into(), &other));
    builds.iter().map(|it| row(format!("{label}={}", it.value), it)).chain(other).collect()
}

fn count(count: Option<u64>) -> String {
    count.map_or(UNKNOWN.into(), |it| it.to_string())
}

/// Only nothing shows as 0%, and only everything as 100%.
fn percent(share: Option<f64>) -> String {
    match share.map(|it| it * 100.0) {
        None => UNKNOWN.into(),
        Some(it) if it > 0.0 && it < 0.1 => "<0.1%".into(),
        Some(it) if it > 99.9 && it < 100.0 => ">99.9%".into(),
        Some(it) => format!("{}%", (it * 10.0).round() / 10.0),
    }
}
