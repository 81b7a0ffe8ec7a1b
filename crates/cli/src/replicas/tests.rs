use muster_model::admin_api::{BuildStatus, ClusterStatus, Health, PolicyStatus, SplitStatus};

use super::*;

fn usual() -> Status {
    let builds =
        ["41", "42"].map(|value| BuildStatus { value: value.into(), weight: 1, ..Default::default() });
    let split = Some(SplitStatus { label: "build".into(), builds: builds.into(), ..Default::default() });
    Status {
        policies: vec![PolicyStatus { name: "eu".into(), weight: 70, split, ..Default::default() }],
        clusters: vec![ClusterStatus { name: "eu".into(), health: Health::Up, ..Default::default() }],
        ..Default::default()
    }
}

fn causes(statuses: impl IntoIterator<Item = Status>) -> Vec<String> {
    let statuses = (1..).map(|port| SocketAddr::from(([0; 4], port))).zip(statuses).collect();
    let problems = Survey { statuses, missing: Vec::new() }.problems();
    problems.iter().map(|it| format!("{:?} {}", it.severity, it.cause.replace("0.0.0.0", ""))).collect()
}

#[test]
fn each_difference_is_told_once_with_both_sides() {
    type Change = fn(&mut Status);
    let cases: [(Change, _); 9] = [
        (|it| it.policies.clear(), "Warning whether it is in use: absent at :2; in use at :1"),
        (
            |it| (it.policies[0].problem, it.policies[0].weight) = (Some("x".into()), 0),
            "Warning whether it is in use: broken at :2; in use at :1",
        ),
        (|it| it.policies[0].weight = 30, "Warning its weight: 30 at :2; 70 at :1"),
        (|it| it.policies[0].priority = 2, "Warning its priority: 0 at :1; 2 at :2"),
        (|it| it.policies[0].drained = Some("x".into()), "Error its drain: drained at :2; not drained at :1"),
        (|it| it.policies[0].split = None, "Error its split: build: 41=1, 42=1 at :1; none at :2"),
        (|it| it.clusters[0].health = Health::Down, "Warning its health: down at :2; up at :1"),
        (|it| it.clusters[0].health = Health::Recovering, ""),
        (|it| it.policies[0].split.iter_mut().for_each(|it| it.builds.reverse()), ""),
    ];
    for (change, want) in cases {
        let mut other = usual();
        change(&mut other);
        assert_eq!(causes([usual(), other]).join("|").replace("gateways disagree on ", ""), want);
    }
}

#[test]
fn a_problem_is_told_once_and_names_its_replicas_unless_all_have_it() {
    let with = |problems: &[(&str, &str)]| {
        let problem =
            |it: &(&str, &str)| Problem { subject: it.0.into(), cause: it.1.into(), ..Default::default() };
        Status { problems: problems.iter().map(problem).collect(), ..usual() }
    };
    let others = vec![with(&[("a", "for 2 s"), ("b", "rare")]); 5];
    assert_eq!(
        causes([with(&[("a", "for 1 s")])].into_iter().chain(others)),
        ["Warning for 1 s", "Warning rare (only at :2, :3, :4 and 2 more)"]
    );
}
