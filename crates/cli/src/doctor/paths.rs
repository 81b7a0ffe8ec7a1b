//! The path through the gateway to each cluster, by the gateway's `GET /probes`.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use http::StatusCode;
use muster_model::admin_api::{Health, Problem, Severity, Status};
use muster_model::probe::{Probe, ProbeFailureKind, ProbeList};

use super::report::{Report, count, problem};
use crate::client::{Client, GetError};

/// A gateway takes only a few such calls at once, from all its callers.
const NAMESPACES_AT_ONCE: usize = 4;
const DENIED: &str = "Add the namespace to this certificate's entry in the gateway's --callers file";

pub(super) enum Namespaces {
    /// The matchmaker must be able to use it.
    One(String),
    /// Those that have policies. Some may be other teams'.
    All(BTreeSet<String>),
    /// Nothing says which there are.
    Default,
}

impl Namespaces {
    pub(super) fn choose(flag: Option<String>, statuses: &[Status]) -> Self {
        let all =
            BTreeSet::from_iter(statuses.iter().flat_map(|it| &it.policies).map(|it| it.namespace.clone()));
        match flag {
            None if !all.is_empty() => Self::All(all),
            None => Self::Default,
            Some(name) => Self::One(name),
        }
    }
}

pub(super) async fn check(client: &Client, namespaces: Namespaces, statuses: &[Status], report: &mut Report) {
    let is_guess = matches!(namespaces, Namespaces::Default);
    let namespaces = match namespaces {
        Namespaces::Default => vec!["default".into()],
        Namespaces::One(name) => vec![name],
        Namespaces::All(names) => Vec::from_iter(names),
    };
    let calls = namespaces.into_iter().map(|name| async move {
        (client.get::<ProbeList>("/probes", &[("namespace", name.clone())]).await, name)
    });
    let answers: Vec<_> = stream::iter(calls).buffered(NAMESPACES_AT_ONCE).collect().await;
    let clusters = statuses.iter().flat_map(|it| &it.clusters);
    let plain = BTreeSet::from_iter(
        clusters.filter(|it| it.health == Health::Up && it.fleets.is_none()).map(|it| &it.name),
    );
    report.skipped.extend(
        plain.iter().map(|it| format!("the Fleets and target namespace of {it}, which has no Muster agent")),
    );
    let may_use_some = answers.iter().any(|(answer, _)| !answer.as_ref().is_err_and(is_denial));
    for (answer, name) in answers {
        let subject = format!("namespace {name}");
        match answer {
            Ok(list) => record(&name, &list.probes, statuses, report),
            Err(error) if is_denial(&error) && may_use_some => {
                report.skipped.push(format!("{subject}, which this certificate may not use"));
            }
            Err(GetError::Refused { status: StatusCode::NOT_FOUND, .. })
                if is_guess && statuses.is_empty() =>
            {
                report.skipped.push(format!("the paths, since {subject} has no policy; pass -n or --admin"));
            }
            Err(error) => report.problems.push(refusal(subject, &error)),
        }
    }
}

fn is_denial(error: &GetError) -> bool {
    matches!(error, GetError::Refused { status: StatusCode::FORBIDDEN, .. })
}

fn refusal(subject: String, error: &GetError) -> Problem {
    let (severity, fix) = match error {
        _ if is_denial(error) => (Severity::Error, DENIED),
        GetError::NoSuchRoute => {
            (Severity::Warning, "Give --server a gateway, or upgrade it, to check the paths")
        }
        GetError::Refused { status: StatusCode::SERVICE_UNAVAILABLE, .. } | GetError::Failed(_) => {
            (Severity::Error, "Run this again, and read the gateway's log if it lasts")
        }
        GetError::Refused { .. } => {
            (Severity::Error, "Correct the matchmaker's namespace, or give it policies with `muster join`")
        }
    };
    problem(severity, subject, error.to_string(), fix)
}

fn record(namespace: &str, probes: &[Probe], statuses: &[Status], report: &mut Report) {
    let clusters = BTreeSet::from_iter(probes.iter().map(|it| &it.cluster));
    let working = BTreeSet::from_iter(probes.iter().filter(|it| it.failure.is_none()).map(|it| &it.cluster));
    if !working.is_empty() {
        let all = count(clusters.len(), "cluster");
        report.checked.push(format!("namespace {namespace}: a request reached {} of {all}", working.len()));
    }
    let closed = Problem::no_open_policy(namespace);
    if !probes.iter().any(|it| it.takes_matches) && !report.problems.contains(&closed) {
        report.problems.push(closed);
    }
    for probe in probes {
        let Some(problem) = failed_path(probe, working.contains(&probe.cluster)) else { continue };
        let is_down = |status: &Status| {
            status.clusters.iter().any(|it| it.name == probe.cluster && it.health == Health::Down)
        };
        // A gateway that knows the cluster to be down has said why.
        let is_told = statuses.iter().any(is_down)
            && report
                .problems
                .iter()
                .any(|it| it.subject == problem.subject && it.severity <= problem.severity);
        if !is_told && !report.problems.contains(&problem) {
            report.problems.push(problem);
        }
    }
}

/// It is no error while calls would not go there, or have another endpoint.
fn failed_path(probe: &Probe, has_other_endpoint: bool) -> Option<Problem> {
    let failure = probe.failure.as_ref()?;
    let (is_grave, fix) = match failure.kind {
        ProbeFailureKind::Unreachable => (
            !has_other_endpoint,
            "Check the cluster's allocator, the network to it, and the policy's endpoint, Secret and serverCa",
        ),
        ProbeFailureKind::Denied => {
            (true, "Let the gateway's certificate use that namespace, in the agent's --callers file")
        }
        ProbeFailureKind::Busy => {
            (false, "Give the cluster less weight, a faster API server, or a higher rate for the gateway")
        }
        ProbeFailureKind::Allocated => {
            (true, "Delete that server, and upgrade the allocator: it ignores a request's selectors")
        }
        ProbeFailureKind::Refused => (
            true,
            "Read that allocator's log. If this is its word for \"full\", set the policy's muster.dev/full-code",
        ),
    };
    let severity = if is_grave && probe.takes_matches { Severity::Error } else { Severity::Warning };
    let Probe { cluster, endpoint, namespace, .. } = probe;
    let cause = format!("a request to {endpoint} for namespace {namespace} failed: {}", failure.message);
    Some(problem(severity, format!("cluster {cluster}"), cause, fix))
}

#[cfg(test)]
mod tests {
    use ProbeFailureKind::*;
    use Severity::{Error, Warning};
    use muster_model::probe::ProbeFailure;

    use super::*;

    #[test]
    fn a_failed_path_is_an_error_when_calls_would_fail_on_it() {
        let probe = |cluster: &str, takes_matches, kind: Option<_>| Probe {
            cluster: cluster.into(),
            takes_matches,
            failure: kind.map(|kind| ProbeFailure { kind, message: String::new() }),
            ..Probe::default()
        };
        let cases = [
            (vec![probe("a", true, None)], vec![]),
            (vec![probe("a", true, None), probe("b", true, Some(Unreachable))], vec![Error]),
            (vec![probe("a", true, None), probe("a", true, Some(Unreachable))], vec![Warning]),
            (vec![probe("a", true, None), probe("a", true, Some(Denied))], vec![Error]),
            (vec![probe("a", true, None), probe("b", false, Some(Unreachable))], vec![Warning]),
            (vec![probe("a", true, Some(Busy))], vec![Warning]),
            (vec![probe("a", false, None)], vec![Error]),
            (vec![], vec![Error]),
        ];
        for (probes, want) in cases {
            let mut report = Report::default();
            record("a", &probes, &[], &mut report);
            assert_eq!(Vec::from_iter(report.problems.iter().map(|it| it.severity)), want, "{probes:?}");
        }
    }
}
