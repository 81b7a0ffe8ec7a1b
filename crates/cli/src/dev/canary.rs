//! `muster dev --canary`: the demo in two builds.

use muster_model::split::SPLIT_ANNOTATION;
use serde_json::Value;

use super::games::{DEMO, Games};

const NOTE: &str =
    "the Fleet canary has build 2, at weight 0. Give it a tenth with `muster split set build 1=90 2=10`";

pub(super) fn games() -> anyhow::Result<Games> {
    let of_build = |build| {
        let labelled = format!("\n  template:\n    metadata:\n      labels: {{build: \"{build}\"}}\n");
        DEMO.replace("\n  template:\n", &labelled)
    };
    // Both ceilings together fit a region's ports.
    let canary =
        of_build(2).replace(": demo\n", ": canary\n").replace(": 30\n", ": 5\n").replace(": 150\n", ": 90\n");
    let mut games = Games::demo(&format!("{}---\n{canary}", of_build(1)))?;
    games.notes.push(NOTE.into());
    Ok(games)
}

/// Without a split, the canary would get matches from the start.
pub(super) fn hold_back(policy: &mut Value) {
    policy["metadata"]["annotations"][SPLIT_ANNOTATION] = "build: 1=100, 2=0".into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::dev::region_name::RegionName;

    #[test]
    fn each_build_has_a_fleet_and_an_autoscaler() {
        let games = games().unwrap();
        let objects = games.objects_in(RegionName::FIRST).into_iter().map(|(_, key, object)| {
            let spec = &object["spec"];
            match spec["fleetName"].as_str() {
                None => json!([*key.name, spec["template"]["metadata"]["labels"]["build"], spec["replicas"]]),
                Some(fleet) => json!([fleet, spec["policy"]["buffer"]["maxReplicas"]]),
            }
        });
        let want = json!([["demo", "1", 30], ["demo", 150], ["canary", "2", 5], ["canary", 90]]);
        assert_eq!(Value::from_iter(objects), want);
    }
}
