//! Makes the manual's page of metrics from what real processes serve.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::support::{Muster, assert_generated, eventually, table};

const INTRODUCTION: &str = "# Metrics

Gateways and agents serve Prometheus metrics at `/metrics` on their admin port. An agent's series also carry `cluster`.
[Agones' dashboards](compatibility.md#not-supported) work with the names that begin with `agones_`.

Series of servers, Fleets and nodes come from the active controller, and their counts start again when another replica takes over.
They go with their Fleet. `fleet_name` is `none` for a server whose label names no existing Fleet.
";
const SECTIONS: [(&str, &[&str]); 4] = [
    ("Gateway", &["muster_gateway_", "muster_polic"]),
    ("Agent", &["muster_agent_", "muster_controller_", "muster_ping_"]),
    ("Both", &["muster_"]),
    ("Agones' names", &["agones_"]),
];
const SOURCES: [&str; 4] = ["agent/src", "gateway/src", "proto/src", "crates"];

#[derive(Debug, Default)]
struct Family {
    help: String,
    kind: String,
    labels: BTreeSet<String>,
}

fn families(pages: &str) -> BTreeMap<String, Family> {
    let (mut all, mut current) = (BTreeMap::<String, Family>::new(), "");
    for line in pages.lines() {
        match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["#", "HELP", name, help] => {
                current = name;
                all.entry(name.into()).or_default().help = help.into();
            }
            ["#", "TYPE", name, kind] => all.get_mut(name).unwrap().kind = kind.into(),
            _ => {
                let names = line
                    .split('"')
                    .step_by(2)
                    .filter_map(|it| it.strip_suffix('=')?.rsplit(['{', ',']).next());
                let is_own = |name: &&str| {
                    *name != "le" && (*name != "cluster" || current.starts_with("muster_gateway_"))
                };
                all.get_mut(current).unwrap().labels.extend(names.filter(is_own).map(String::from));
            }
        }
    }
    all
}

/// The quoted names, or beginnings of names, outside tests.
fn names_in(path: &Path, found: &mut BTreeSet<String>) {
    if path.is_dir() && !path.ends_with("tests") {
        fs::read_dir(path).unwrap().for_each(|it| names_in(&it.unwrap().path(), found));
    } else if path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs") {
        let text = fs::read_to_string(path).unwrap();
        let quoted = text.split("mod tests {").next().unwrap().split('"');
        let is_name =
            |it: &&str| it.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_');
        found.extend(
            quoted
                .filter(is_name)
                .filter(|it| it.starts_with("muster_") || it.starts_with("agones_"))
                .map(String::from),
        );
    }
}

/// Between them, `servers` must show every metric.
pub(crate) async fn check(servers: &[&Muster]) {
    let mut named = BTreeSet::new();
    SOURCES.iter().for_each(|it| names_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(it), &mut named));
    let scrape = async || {
        families(&futures::future::join_all(servers.iter().map(|it| it.metrics_page())).await.concat())
    };
    let missing = async || {
        let served = scrape().await;
        Vec::from_iter(named.iter().filter(|name| !served.keys().any(|it| it.starts_with(*name))))
    };
    eventually("a series of each metric in the source", missing, Vec::is_empty).await;

    let (mut page, mut left) = (INTRODUCTION.to_owned(), scrape().await);
    for (title, starts) in SECTIONS {
        let own = left.extract_if(.., |name, _| starts.iter().any(|start| name.starts_with(start)));
        let rows = own.map(|(name, Family { help, kind, labels })| {
            [
                format!("`{name}`"),
                kind,
                Vec::from_iter(labels.iter().map(|it| format!("`{it}`"))).join(", "),
                help,
            ]
        });
        page += &format!("\n## {title}\n\n{}", table(["Metric", "Type", "Labels", "Meaning"], rows));
    }
    assert!(left.is_empty(), "{left:?}");
    assert_generated("metrics.md", "the metrics' help", &page);
}
