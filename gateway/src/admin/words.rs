//! The words that the page and the commands share.

use muster_model::admin_api::{
    ClusterStatus, Decision, FleetStock, Health, PolicyStatus, Severity, Status, Verdict, WaitQueue,
};

/// What came of a request, in one line.
pub fn headline(decision: &Decision) -> String {
    match (&decision.cluster, &decision.server) {
        (Some(cluster), Some(server)) => match &decision.build {
            Some(build) => format!("Allocated {server}, of build {build}, in {cluster}"),
            None => format!("Allocated {server} in {cluster}"),
        },
        (Some(cluster), None) if !decision.message.is_empty() => {
            format!("It would try {cluster}, and probably fail: {}", decision.message)
        }
        (Some(cluster), None) => format!("It would go to {cluster}"),
        _ if decision.outcome == "cancelled" => "The caller left before it had an answer".into(),
        _ if decision.dry_run => format!("It would get no server: {}", decision.message),
        _ => format!("No server: {}", decision.message),
    }
}

/// The part of a request's time that it spent in a queue.
pub fn waited(decision: &Decision) -> Option<String> {
    decision.waited_ms.map(|ms| format!("{} of waiting for a server", duration(Some(ms))))
}

pub fn waiters(status: &Status) -> Option<String> {
    match status.waiters {
        0 => None,
        1 => Some("1 call waits for a server".into()),
        count => Some(format!("{count} calls wait for a server")),
    }
}

/// Those whose queues the status has no room for.
pub fn unlisted_waiters(status: &Status) -> Option<String> {
    let rest = status.waiting.iter().map(|it| it.waiters).fold(status.waiters, u64::saturating_sub);
    (rest > 0).then(|| format!("and {rest} more in other queues"))
}

pub fn growing(queue: &WaitQueue) -> String {
    if queue.growing.is_empty() { "-".into() } else { queue.growing.join(", ") }
}

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Chosen => "chosen",
        Verdict::Failed => "failed",
        Verdict::Skipped => "skipped",
        Verdict::RuledOut => "ruled out",
        Verdict::NotNeeded => "not needed",
        Verdict::Unknown => "unknown",
    }
}

pub fn health(health: Health) -> &'static str {
    match health {
        Health::Up => "up",
        Health::Recovering => "recovering",
        Health::Down => "down",
        Health::Unknown => "unknown",
    }
}

/// The shortest among its endpoints.
pub fn round_trip(cluster: &ClusterStatus) -> String {
    duration(cluster.endpoints.iter().filter_map(|it| it.round_trip_ms).reduce(f64::min))
}

/// The freshest among its endpoints.
pub fn data_age(cluster: &ClusterStatus) -> String {
    duration(cluster.endpoints.iter().map(|it| it.data_age_ms).reduce(f64::min))
}

/// Ready and Allocated, over all its fleets.
pub fn totals(cluster: &ClusterStatus) -> [String; 2] {
    let counts: [fn(&FleetStock) -> u64; 2] = [|it| it.ready, |it| it.allocated];
    counts.map(|count| match &cluster.fleets {
        Some(fleets) => fleets.iter().map(count).fold(0, u64::saturating_add).to_string(),
        None => "-".into(),
    })
}

/// Whatever about a cluster needs a sentence.
pub fn notes(cluster: &ClusterStatus) -> Vec<String> {
    let mut notes = Vec::from_iter(cluster.drained.as_deref().map(drained));
    for endpoint in &cluster.endpoints {
        notes.extend(endpoint.trouble.as_ref().map(|trouble| match cluster.endpoints.len() {
            1 => trouble.clone(),
            _ => format!("{}: {trouble}", endpoint.address),
        }));
    }
    if cluster.busy {
        notes.push("it is busy: it gets more calls than it can serve in time".into());
    }
    if cluster.fleets.is_none() && cluster.health == Health::Up {
        notes.push("it does not report its servers".into());
    }
    notes.extend(cluster.same_as.as_ref().map(|other| format!("it has the same servers as {other}")));
    if cluster.fleets_incomplete {
        notes.push("it has too many fleets to report them all".into());
    }
    notes
}

pub fn fleet(fleet: &FleetStock) -> String {
    format!("{}/{}", fleet.namespace, if fleet.name.is_empty() { "(no fleet)" } else { &fleet.name })
}

pub fn severity(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
    }
}

pub(super) fn empty_target(policy: &PolicyStatus) -> Option<String> {
    let PolicyStatus { target_namespace, cluster, .. } = policy;
    let nearest = policy.nearest_namespace.as_ref().map(|it| format!("; the nearest that has is {it}"));
    let nearest = nearest.unwrap_or_default();
    policy
        .target_is_empty
        .then(|| format!("namespace {target_namespace} of {cluster} has no Fleet or server{nearest}"))
}

pub fn policy_state(policy: &PolicyStatus) -> String {
    match (&policy.problem, &policy.drained) {
        (Some(problem), _) => format!("skipped: {problem}"),
        (None, Some(reason)) => drained(reason),
        (None, None) if let Some(warning) = &policy.warning => format!("in use, but for {warning}"),
        (None, None) if policy.weight == 0 => "never chosen: its weight is 0".into(),
        (None, None) if policy.target_is_empty => "in use, but its target namespace is empty".into(),
        (None, None) => match &policy.split {
            Some(split) => {
                let weights =
                    Vec::from_iter(split.builds.iter().map(|it| format!("{}={}", it.value, it.weight)));
                format!("in use, split by {}: {}", split.label, weights.join(", "))
            }
            None => "in use".into(),
        },
    }
}

fn drained(reason: &str) -> String {
    if reason.trim().is_empty() { "drained".into() } else { format!("drained: {reason}") }
}

pub fn duration(millis: Option<f64>) -> String {
    match millis {
        None => "-".into(),
        Some(ms @ ..10.0) => format!("{ms:.1} ms"),
        Some(ms @ ..1e3) => format!("{ms:.0} ms"),
        Some(ms @ ..120e3) => format!("{:.1} s", ms / 1e3),
        Some(ms @ ..7200e3) => format!("{:.0} min", ms / 60e3),
        Some(ms) => format!("{:.0} h", ms / 3600e3),
    }
}
