//! What replicas or hubs disagree on.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use muster_model::admin_api::{ClusterStatus, Health, PolicyStatus, Problem, Severity, Status};

/// Of one group of replicas, in a message.
const MAX_NAMED: usize = 3;
const SAME_POLICIES: &str = "Give every hub the same policies, unless they are meant to differ";

/// Something about a policy that every replica should see alike.
struct Aspect {
    name: &'static str,
    severity: Severity,
    fix: &'static str,
    value: fn(&PolicyStatus) -> String,
}

/// A drain or a split that holds at only one hub lets matches start where they were meant not to.
const ASPECTS: [Aspect; 6] = [
    Aspect {
        name: "its drain",
        severity: Severity::Error,
        fix: "Run `muster drain` or `muster undrain` against every hub",
        value: |it| if it.drained.is_some() { "drained" } else { "not drained" }.into(),
    },
    Aspect {
        name: "its split",
        severity: Severity::Error,
        fix: "Run `muster split` against every hub",
        value: split,
    },
    Aspect {
        name: "its target",
        severity: Severity::Warning,
        fix: SAME_POLICIES,
        value: |it| format!("namespace {} of {}", it.target_namespace, it.cluster),
    },
    Aspect {
        name: "its priority",
        severity: Severity::Warning,
        fix: SAME_POLICIES,
        value: |it| it.priority.to_string(),
    },
    Aspect {
        name: "its weight",
        severity: Severity::Warning,
        fix: SAME_POLICIES,
        value: |it| it.weight.to_string(),
    },
    Aspect { name: "its labels", severity: Severity::Warning, fix: SAME_POLICIES, value: labels },
];

pub(super) fn between(statuses: &[(SocketAddr, Status)]) -> Vec<Problem> {
    let mut policies = BTreeMap::<_, BTreeMap<_, &PolicyStatus>>::new();
    let mut clusters = BTreeMap::<_, BTreeMap<_, &ClusterStatus>>::new();
    for (replica, status) in statuses {
        for it in &status.policies {
            policies.entry((&it.namespace, &it.name)).or_default().insert(*replica, it);
        }
        for it in &status.clusters {
            clusters.entry(&it.name).or_default().insert(*replica, it);
        }
    }
    let mut problems = Vec::new();
    let mut report = |subject: &str, name: &str, severity, fix: &str, sides: Option<String>| {
        let cause = sides.map(|sides| format!("gateways disagree on {name}: {sides}"));
        problems.extend(cause.map(|cause| Problem {
            severity,
            subject: subject.into(),
            cause,
            fix: fix.into(),
        }));
    };
    for ((namespace, name), seen) in policies {
        let subject = format!("policy {namespace}/{name}");
        let presence =
            statuses.iter().map(|(replica, _)| (*replica, presence(seen.get(replica).copied()).into()));
        report(&subject, "whether it is in use", Severity::Warning, SAME_POLICIES, sides(presence));
        for Aspect { name, severity, fix, value } in ASPECTS {
            let usable = seen.iter().filter(|(_, it)| it.problem.is_none());
            report(&subject, name, severity, fix, sides(usable.map(|(replica, it)| (*replica, value(it)))));
        }
    }
    for (name, seen) in clusters {
        // One that is recovering is on its way up, at each replica's own pace.
        let health = |it: &ClusterStatus| if it.health == Health::Down { "down" } else { "up" }.into();
        let sides = sides(seen.iter().map(|(replica, it)| (*replica, health(it))));
        let fix = "Check the network and the credentials of the gateways that see it down";
        report(&format!("cluster {name}"), "its health", Severity::Warning, fix, sides);
    }
    problems
}

/// `None` if all have the same value.
fn sides(values: impl Iterator<Item = (SocketAddr, String)>) -> Option<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    values.for_each(|(replica, value)| groups.entry(value).or_default().push(replica));
    let sides = groups.iter().map(|(value, replicas)| format!("{value} at {}", named(replicas)));
    (groups.len() > 1).then(|| Vec::from_iter(sides).join("; "))
}

fn presence(policy: Option<&PolicyStatus>) -> &'static str {
    match policy {
        None => "absent",
        Some(policy) if policy.problem.is_some() => "broken",
        Some(_) => "in use",
    }
}

fn split(policy: &PolicyStatus) -> String {
    let Some(split) = &policy.split else { return "none".into() };
    let builds = BTreeSet::from_iter(split.builds.iter().map(|it| format!("{}={}", it.value, it.weight)));
    format!("{}: {}", split.label, Vec::from_iter(builds).join(", "))
}

fn labels(policy: &PolicyStatus) -> String {
    let pairs = Vec::from_iter(policy.labels.iter().map(|(key, value)| format!("{key}={value}")));
    if pairs.is_empty() { "none".into() } else { pairs.join(",") }
}

pub(super) fn named(replicas: &[SocketAddr]) -> String {
    let some = Vec::from_iter(replicas.iter().take(MAX_NAMED).map(ToString::to_string)).join(", ");
    match replicas.len().saturating_sub(MAX_NAMED) {
        0 => some,
        more => format!("{some} and {more} more"),
    }
}
