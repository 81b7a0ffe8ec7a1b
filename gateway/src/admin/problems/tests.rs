use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use muster_model::admin_api::*;
use muster_model::shortage::ShortageCause;

use super::{MAX_PROBLEMS, find};

fn hours(count: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_hours(count)
}

fn healthy() -> Status {
    let fleet =
        FleetStock { namespace: "games".into(), name: "arena".into(), ready: 1, ..Default::default() };
    let cluster = ClusterStatus {
        name: "east".into(),
        health: Health::Up,
        endpoints: vec![EndpointStatus::default()],
        fleets: Some(vec![fleet]),
        ..Default::default()
    };
    let policy = PolicyStatus {
        namespace: "default".into(),
        name: "east".into(),
        cluster: "east".into(),
        target_namespace: "games".into(),
        weight: 1,
        ..Default::default()
    };
    Status { at: hours(0), clusters: vec![cluster], policies: vec![policy], ..Default::default() }
}

fn go_down(status: &mut Status) {
    let cluster = &mut status.clusters[0];
    cluster.health = Health::Down;
    (cluster.endpoints[0].cause, cluster.endpoints[0].trouble) =
        (Some(DownCause::Silent), Some("silent".into()));
}

fn run_short(status: &mut Status, cause: ShortageCause, ready: u64) {
    let fleet = &mut status.clusters[0].fleets.as_mut().unwrap()[0];
    (fleet.ready, fleet.shortage) = (ready, Some(FleetShortage { cause, detail: String::new() }));
}

fn add_certificate(status: &mut Status, from: i64, until: i64) {
    let (not_before, not_after) = (hours(from), hours(until));
    status.certificates.push(CertificateStatus { not_before, not_after, ..Default::default() });
}

fn refuse(status: &mut Status, at: i64) {
    status.refused_clients.push(RefusedClient {
        subject: "CN=a".into(),
        at: hours(at),
        ..Default::default()
    });
}

fn summary(status: &Status) -> String {
    Vec::from_iter(find(status).iter().map(|it| format!("{:?} {}", it.severity, it.subject))).join(", ")
}

#[test]
fn each_fault_is_one_problem_and_a_drain_excuses_only_the_clusters_own() {
    type Case = (fn(&mut Status), &'static str, bool);
    let cases: [Case; 20] = [
        (|_| {}, "", true),
        (go_down, "Error cluster east", true),
        (|it| it.clusters[0].endpoints[0].handshake_problem = Some("no".into()), "Error cluster east", true),
        (|it| it.clusters[0].busy = true, "Warning cluster east", true),
        (|it| run_short(it, ShortageCause::Crashing, 0), "Error Fleet games/arena in cluster east", true),
        (|it| run_short(it, ShortageCause::ImagePull, 2), "Warning Fleet games/arena in cluster east", true),
        (|it| run_short(it, ShortageCause::ScaledToZero, 0), "", true),
        (|it| run_short(it, ShortageCause::AllInUse, 0), "", true),
        (|it| it.policies[0].target_is_empty = true, "Error policy default/east", true),
        (|it| it.policies[0].problem = Some("bad".into()), "Error policy default/east", false),
        (|it| it.source_problem = Some("bad".into()), "Warning gateway", false),
        (|it| it.callers_problem = Some("bad".into()), "Warning gateway", false),
        (|it| it.policies[0].warning = Some("bad".into()), "Warning policy default/east", false),
        (|it| it.tls_problem = Some("bad".into()), "Warning gateway", false),
        (|it| add_certificate(it, -2000, -1), "Error gateway", false),
        (|it| add_certificate(it, -2000, 300), "Warning gateway", false),
        (|it| add_certificate(it, -2000, 400), "", false),
        (|it| add_certificate(it, -16, 8), "", false),
        (|it| refuse(it, 0), "Warning client \"CN=a\"", false),
        (|it| refuse(it, -1), "", false),
    ];
    for (n, (cause, want, is_excused)) in cases.into_iter().enumerate() {
        let mut status = healthy();
        cause(&mut status);
        assert_eq!(summary(&status), want, "case {n}");
        status.policies[0].drained = Some("upgrade".into());
        // The only policy is drained, which closes the namespace. A broken policy is reported as itself.
        let closed = if status.policies[0].problem.is_none() { "Error namespace default" } else { "" };
        let want = [closed, if is_excused { "" } else { want }].join(", ");
        let items =
            |list: &str| BTreeSet::from_iter(list.split(", ").filter(|it| !it.is_empty()).map(String::from));
        assert_eq!(items(&summary(&status)), items(&want), "case {n}, drained");
    }
}

#[test]
fn a_cluster_that_one_team_has_drained_is_still_watched_for_another() {
    let mut status = healthy();
    status.policies.push(PolicyStatus { drained: Some("why".into()), ..status.policies[0].clone() });
    status.clusters[0].drained = Some("why".into());
    go_down(&mut status);
    assert_eq!(summary(&status), "Error cluster east");
}

#[test]
fn the_list_is_bounded_and_keeps_the_gravest() {
    let mut status = healthy();
    (100..300).for_each(|until| add_certificate(&mut status, -2000, until));
    go_down(&mut status);
    let problems = find(&status);
    assert_eq!((problems.len(), &*problems[0].subject), (MAX_PROBLEMS, "cluster east"));
    assert_eq!(problems[MAX_PROBLEMS - 1].cause, "it has 102 more problems");
}
