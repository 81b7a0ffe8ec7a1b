//! What is wrong, and how to mend it: a function of the status alone.

mod fixes;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use muster_model::admin_api::Severity::{Error, Warning};
use muster_model::admin_api::{
    CertificateStatus, ClusterStatus, Health, PolicyStatus, Problem, Severity, Status,
};

use super::words;

const MAX_PROBLEMS: usize = 100;
/// A refused client that has not tried for this long has been mended, or has gone.
const REFUSAL_MEMORY: SignedDuration = SignedDuration::from_mins(5);
/// Each holds within this time of a certificate's end, and this fraction of its life, since issuers renew even
/// a certificate of one day with a third left.
const EXPIRY_MARGINS: [(Severity, SignedDuration, i32); 2] =
    [(Error, SignedDuration::from_hours(2 * 24), 10), (Warning, SignedDuration::from_hours(14 * 24), 4)];

pub(super) fn find(status: &Status) -> Vec<Problem> {
    let mut problems = of_gateway(status);
    let in_use = || status.policies.iter().filter(|it| takes_matches(it));
    let targets = HashSet::<_>::from_iter(in_use().map(|it| (&*it.cluster, &*it.target_namespace)));
    let open = HashSet::<_>::from_iter(in_use().map(|it| &*it.cluster));
    let named = HashSet::<_>::from_iter(status.policies.iter().map(|it| &*it.cluster));
    for cluster in &status.clusters {
        let name = &*cluster.name;
        // The local agent has no policy, and serves every namespace.
        let is_open_local = !named.contains(name) && cluster.drained.is_none();
        if is_open_local || open.contains(name) {
            problems.extend(of_cluster(cluster));
            problems.extend(of_fleets(cluster, |namespace| {
                is_open_local || targets.contains(&(name, namespace))
            }));
        }
    }
    let served = HashSet::<_>::from_iter(in_use().map(|it| &it.namespace));
    let closed = status.policies.iter().filter(|it| it.problem.is_none() && !served.contains(&it.namespace));
    problems.extend(closed.map(|it| Problem::no_open_policy(&it.namespace)));
    problems.extend(status.policies.iter().filter_map(of_policy));
    problems.extend(status.policies.iter().filter_map(of_policy_warning));
    problems.extend(status.certificates.iter().filter_map(|it| of_certificate(it, status.at)));
    problems.extend(of_refused_clients(status));
    problems.sort();
    problems.dedup();
    if problems.len() > MAX_PROBLEMS {
        let rest = problems.split_off(MAX_PROBLEMS - 1);
        let cause = format!("it has {} more problems", rest.len());
        problems.push(problem(rest[0].severity, "gateway", cause, "Mend those above to see the rest."));
    }
    problems
}

fn problem(
    severity: Severity,
    subject: impl Into<String>,
    cause: impl Into<String>,
    fix: impl Into<String>,
) -> Problem {
    Problem { severity, subject: subject.into(), cause: cause.into(), fix: fix.into() }
}

/// What is drained or has no weight may be down or empty on purpose.
fn takes_matches(policy: &PolicyStatus) -> bool {
    policy.problem.is_none() && policy.drained.is_none() && policy.weight > 0
}

fn of_gateway(status: &Status) -> Vec<Problem> {
    let mut problems = Vec::new();
    if let Some(cause) = &status.source_problem {
        let severity = if status.clusters.is_empty() { Error } else { Warning };
        let cause = format!("its policies may be out of date: {cause}");
        problems.push(problem(severity, "gateway", cause, fixes::POLICY_SOURCE));
    } else if status.clusters.is_empty() && status.policies.is_empty() {
        problems.push(problem(Error, "gateway", "it has no policy, so every call fails", fixes::NO_POLICY));
    }
    if let Some(cause) = &status.callers_problem {
        let cause = format!("it still goes by its earlier list of callers: {cause}");
        problems.push(problem(Warning, "gateway", cause, fixes::CALLERS_FILE));
    }
    if let Some(cause) = &status.tls_problem {
        let cause = format!("it still serves with its earlier TLS files: {cause}");
        problems.push(problem(Warning, "gateway", cause, fixes::TLS_FILES));
    }
    problems
}

fn of_cluster(cluster: &ClusterStatus) -> Vec<Problem> {
    let subject = format!("cluster {}", cluster.name);
    let severity = if cluster.health == Health::Down { Error } else { Warning };
    let mut problems = Vec::new();
    for endpoint in &cluster.endpoints {
        let address = &endpoint.address;
        if let Some((cause, trouble)) = endpoint.cause.zip(endpoint.trouble.as_ref()) {
            problems.push(problem(
                severity,
                &subject,
                format!("at {address}, {trouble}"),
                fixes::of_outage(cause, address),
            ));
        } else if let Some(words) = &endpoint.handshake_problem {
            let cause = format!("at {address}, the open connection works, but a new one fails: {words}");
            problems.push(problem(Error, &subject, cause, fixes::HANDSHAKE));
        }
        if endpoint.callers_file_broken {
            let cause = "its agent cannot use its --callers file, and still goes by the earlier one";
            problems.push(problem(Warning, &subject, cause, fixes::AGENT_CALLERS_FILE));
        }
    }
    if cluster.busy {
        problems.push(problem(Warning, subject, "it gets more calls than it can serve in time", fixes::BUSY));
    }
    problems
}

fn of_fleets(cluster: &ClusterStatus, is_target: impl Fn(&str) -> bool) -> impl Iterator<Item = Problem> {
    cluster.fleets.iter().flatten().filter(move |it| is_target(&it.namespace)).filter_map(|fleet| {
        let shortage = fleet.shortage.as_ref().filter(|it| it.cause.is_fault())?;
        let (severity, effect) = match fleet.ready {
            0 => (Error, "it has no Ready server"),
            _ => (Warning, "it gets no new servers"),
        };
        let subject = format!("Fleet {} in cluster {}", words::fleet(fleet), cluster.name);
        let cause = format!("{effect}: {}", shortage.cause.describe(&shortage.detail));
        Some(problem(severity, subject, cause, fixes::of_shortage(shortage.cause, fleet)))
    })
}

fn of_policy(policy: &PolicyStatus) -> Option<Problem> {
    let subject = || format!("policy {}/{}", policy.namespace, policy.name);
    match &policy.problem {
        Some(words) => {
            let rest = words.strip_prefix(&subject()).map_or_else(|| format!(": {words}"), String::from);
            Some(problem(Error, subject(), format!("it is skipped{rest}"), fixes::BROKEN_POLICY))
        }
        None if takes_matches(policy) => {
            words::empty_target(policy).map(|cause| problem(Error, subject(), cause, fixes::EMPTY_TARGET))
        }
        None => None,
    }
}

fn of_policy_warning(policy: &PolicyStatus) -> Option<Problem> {
    let subject = format!("policy {}/{}", policy.namespace, policy.name);
    Some(problem(Warning, subject, policy.warning.clone()?, fixes::POLICY_WARNING))
}

fn of_certificate(certificate: &CertificateStatus, now: Timestamp) -> Option<Problem> {
    let CertificateStatus { role, subject: name, not_before, not_after, .. } = certificate;
    let (left, life) = (not_after.duration_since(now), not_after.duration_since(*not_before));
    let (severity, ..) =
        EXPIRY_MARGINS.into_iter().find(|(_, time, part)| left <= (*time).min(life / *part))?;
    let subject = match (&certificate.policy, &certificate.cluster) {
        (Some(policy), _) => format!("policy {policy}"),
        (None, Some(cluster)) => format!("cluster {cluster}"),
        (None, None) => "gateway".into(),
    };
    let (what, fix) = fixes::of_certificate(*role);
    let verb = if left.is_negative() { "expired" } else { "expires" };
    Some(problem(
        severity,
        subject,
        format!("{what} \"{name}\" {verb} on {}", not_after.strftime("%F at %R UTC")),
        fix,
    ))
}

/// Never an error, since any stranger can cause one.
fn of_refused_clients(status: &Status) -> impl Iterator<Item = Problem> {
    let recent = status.refused_clients.iter().filter(|it| status.at.duration_since(it.at) < REFUSAL_MEMORY);
    recent.map(|client| {
        let times = if client.count == 1 { "once".into() } else { format!("{} times", client.count) };
        let cause = format!(
            "it was refused {times}, last at {} from {}: {}; its issuer is \"{}\"",
            client.at.strftime("%T UTC"),
            client.address,
            client.cause,
            client.issuer
        );
        problem(Warning, format!("client \"{}\"", client.subject), cause, fixes::REFUSED_CLIENT)
    })
}
