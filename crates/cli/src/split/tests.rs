use serde_json::{Value, json};

use super::*;
use crate::policies::StoredPolicy;

const CANARY: &str = "build: 41=90, 42=10";
const ROLLED_BACK: &str = "build: 41=100, 42=0";

fn stored(namespace: &str, name: &str, split: Option<&str>) -> StoredPolicy {
    let annotations = json!({ SPLIT_ANNOTATION: split });
    let metadata = json!({ "namespace": namespace, "name": name, "labels": { "region": name }, "annotations": annotations });
    StoredPolicy::of(&json!({ "metadata": metadata }))
}

/// Of the builds 41 and 42: weight, calls served, and Ready servers if they are known.
fn shown(name: &str, agent: &str, builds: [(u32, u64, Option<u64>); 2]) -> Value {
    let builds = ["41", "42"].into_iter().zip(builds).map(|(value, (weight, served, ready))| {
        let servers = ready.map(|ready| json!({ "ready": ready, "unhealthy": 2, "unhealthyInMatch": 1 }));
        json!({ "value": value, "weight": weight, "served": served, "servers": servers })
    });
    let split = json!({ "label": "build", "builds": Vec::from_iter(builds) });
    json!({ "namespace": "hub", "name": name, "cluster": name, "agent": agent, "weight": 1, "split": split })
}

/// `eu` has 10 Ready servers.
fn status(policies: &[Value]) -> Status {
    let clusters = json!([{ "name": "eu", "fleets": [{ "ready": 10 }] }]);
    serde_json::from_value(json!({ "clusters": clusters, "policies": policies })).unwrap()
}

fn figures_of(replies: Vec<Status>) -> Figures {
    warnings::added(Figures::of(&replies, |_| true), &Replies { replies, missing: Vec::new() })
}

#[track_caller]
fn check(got: anyhow::Result<String>, want: Result<&str, &str>) {
    match (got.map_err(|error| error.to_string()), want) {
        (Err(message), Err(part)) => assert!(message.contains(part), "{message}"),
        (got, want) => assert_eq!(got.as_deref().map_err(String::as_str), want),
    }
}

#[test]
fn a_split_is_read_with_or_without_its_punctuation() {
    let cases: [(&[&str], _); 9] = [
        (&[CANARY], Ok(CANARY)),
        (&["build", "41=90", "42=10"], Ok(CANARY)),
        (&["build:", "41=90%,", "42=10%"], Ok(CANARY)),
        (&["build:41=90,42=10"], Ok(CANARY)),
        (&["build: 41 = 90, 42 = 10"], Ok(CANARY)),
        (&[], Err("name a label")),
        (&["41=90", "42=10"], Err("name a label")),
        (&["build", "41=0.9", "42=0.1"], Err("whole number")),
        (&["build", "41=0"], Err("every weight is 0")),
    ];
    for (words, want) in cases {
        let change = Change::set(&Vec::from_iter(words.iter().map(|it| it.to_string())));
        let plan = change.and_then(|it| it.plan(vec![stored("hub", "eu", None)]));
        check(plan.map(|plan| plan[0].text.clone().unwrap()), want);
    }
}

#[test]
fn a_cluster_covers_its_other_names_and_labels_choose_exactly() {
    let all = ["eu", "europe", "us"].map(|name| stored("hub", name, None));
    let agents = [("eu", "a"), ("europe", "a"), ("us", "b")];
    let status = status(&agents.map(|(name, agent)| shown(name, agent, [(1, 0, None); 2])));
    let cases = [
        (None, None, Ok("eu europe us")),
        (Some("eu"), None, Ok("eu europe")),
        (None, Some("eu"), Ok("eu")),
        (Some("mars"), None, Err("no policy leads to")),
        (Some("us"), Some("eu"), Err("no policy has the labels")),
    ];
    for (cluster, region, want) in cases {
        let scope = ScopeArgs {
            cluster: Vec::from_iter(cluster.map(String::from)),
            policy_labels: Vec::from_iter(region.map(|it: &str| ("region".into(), it.into()))),
        };
        let chosen = scope.choose(&all, Some(&status));
        check(chosen.map(|all| Vec::from_iter(all.into_iter().map(|it| it.name)).join(" ")), want);
    }
}

#[test]
fn a_change_stays_in_one_namespace_and_an_end_keeps_the_others_at_0() {
    let end = |build: &str| Change::End(build.into());
    let cases = [
        (Change::Set(CANARY.parse().unwrap()), None, Err("several namespaces")),
        (end("41"), None, Ok(ROLLED_BACK)),
        (end("42"), Some("nonsense"), Ok("build: 41=0, 42=100")),
        (end("43"), None, Err("is no build of these")),
        (end("41"), Some(CANARY), Err("several namespaces")),
        (Change::Remove, None, Ok("")),
    ];
    for (change, of_chess, want) in cases {
        let plan = change.plan(vec![stored("racing", "eu", Some(CANARY)), stored("chess", "eu", of_chess)]);
        check(plan.map(|plan| plan.into_iter().filter_map(|it| it.text).collect()), want);
    }
}

#[test]
fn an_end_names_the_policies_where_the_canary_goes_on() {
    let splits = [("eu", Some(CANARY)), ("us", Some(CANARY)), ("ap", Some(ROLLED_BACK)), ("sa", None)];
    let (all, end) = (splits.map(|(name, split)| stored("hub", name, split)), Change::End("41".into()));
    let warnings = end.left_out(&all, &end.plan(all[..1].to_vec()).unwrap());
    assert_eq!(warnings, [format!("hub/us still has the split \"{CANARY}\"")]);
}

#[test]
fn a_split_is_removed_only_when_one_build_is_known_to_be_left() {
    let cases = [
        (ROLLED_BACK, Some(0), Ok("")),
        (ROLLED_BACK, Some(3), Err("build=42 has 3 Ready")),
        (ROLLED_BACK, None, Err("cannot be counted")),
        (CANARY, Some(0), Err("muster split end")),
        ("build: 41=0, 42=100", Some(0), Err("does not show")),
        ("nonsense", Some(0), Err("cannot be read")),
    ];
    for (split, ready, want) in cases {
        let plan = Change::Remove.plan(vec![stored("hub", "eu", Some(split))]).unwrap();
        let status = status(&[shown("eu", "a", [(100, 0, Some(10)), (0, 0, ready)])]);
        check(removal::check(&plan, &status).map(|()| String::new()), want);
    }
    let plan = Change::Remove.plan(vec![stored("hub", "eu", Some(ROLLED_BACK))]).unwrap();
    let with_strays = status(&[shown("eu", "a", [(100, 0, Some(6)), (0, 0, Some(0))])]);
    check(removal::check(&plan, &with_strays).map(|()| String::new()), Err("4 in all"));
}

#[test]
fn calls_add_up_over_replicas_and_policies_but_servers_count_once() {
    let builds = [(90, 8, Some(7)), (10, 2, Some(3))];
    let replica = status(&[shown("eu", "a", builds), shown("europe", "a", builds), shown("us", "b", builds)]);
    let figures = figures_of(vec![replica.clone(), replica]);
    let text = table::describe(&figures);
    let rows = Vec::from_iter(text.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")));
    assert_eq!(rows[2], "hub/eu eu build=42 10% 4 20% 3 0 2 1");
    assert_eq!(rows[8], "hub/* total build=42 10% 12 20% 6 0 4 2");
    assert_eq!(figures.warnings, [""; 0]);
}

#[test]
fn what_keeps_a_split_from_working_is_a_warning() {
    let eu = |old, new| shown("eu", "a", [(90, 0, old), (10, 0, new)]);
    let unsplit = json!({ "namespace": "chess", "name": "europe", "agent": "a", "weight": 1 });
    let broken = json!({ "namespace": "hub", "name": "us", "problem": "no Secret" });
    let cases = [
        (vec![eu(Some(10), Some(0))], "build=42 has weight, but no Ready server in eu", false),
        (vec![eu(Some(0), Some(0))], "no server in eu has the label build=41 or build=42", true),
        (vec![eu(Some(5), Some(1))], "unless a request names build: 4 in eu", false),
        (vec![eu(None, None)], "cannot be counted", false),
        (vec![eu(Some(9), Some(1)), unsplit], "chess/europe also leads to the servers of eu", false),
        (vec![eu(Some(9), Some(1)), broken], "skips hub/us: no Secret", false),
    ];
    for (policies, want, stops_all_matches) in cases {
        let figures = figures_of(vec![status(&policies)]);
        assert!(matches!(&figures.warnings[..], [only] if only.contains(want)), "{:?}", figures.warnings);
        assert_eq!(figures.policies[0].stops_all_matches(), stops_all_matches, "{want}");
    }
}
