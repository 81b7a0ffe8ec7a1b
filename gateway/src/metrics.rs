//! The gateway's metrics. Label values come from closed sets or from policies, never from a request.

use std::time::Duration;

use muster_proto::allocation::RequestMetrics;
use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, Registry};

use crate::routing::{AttemptOutcome, DecisionLog, FailoverReason, Readiness};

/// In the order of [`AttemptOutcome`].
const OUTCOMES: [&str; 6] = ["allocated", "full", "refused", "not_sent", "unknown", "busy"];
const SKIPS: [&str; 3] = ["recovering", "no_capacity", "down"];

#[derive(Clone)]
pub(crate) struct Metrics {
    pub(crate) requests: RequestMetrics,
    attempts: IntCounterVec,
    attempt_duration: HistogramVec,
    pub(crate) split_allocations: IntCounterVec,
    first_choices: IntCounter,
    policy_failures: IntCounter,
    failovers: IntCounterVec,
    pub(crate) shed_unread: IntCounter,
    pub(crate) shed_routed: IntCounter,
    pub(crate) possible_leaks: IntCounter,
    pub(crate) releases: IntCounterVec,
    pub(crate) releases_pending: IntGauge,
    pub(crate) releases_adopted: IntCounter,
    pub(crate) policies: IntGauge,
    pub(crate) policy_errors: IntGauge,
    pub(crate) policy_source_ok: IntGauge,
}

/// Holds its series, so that a call which outlives its cluster cannot bring them back.
pub(crate) struct ClusterMetrics {
    attempts: [IntCounter; OUTCOMES.len()],
    duration: Histogram,
}

impl Metrics {
    pub(crate) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let counters = |name, help, labels| {
            prometheus::register_int_counter_vec_with_registry!(name, help, labels, registry)
        };
        let counter = |name, help| prometheus::register_int_counter_with_registry!(name, help, registry);
        let gauge = |name, help| prometheus::register_int_gauge_with_registry!(name, help, registry);
        let shed = counters(
            "muster_gateway_shed_total",
            "Requests refused as overloaded, while their body was unread or after they were routed.",
            &["stage"][..],
        )?;
        let metrics = Self {
            shed_unread: shed.with_label_values(&["unread"]),
            shed_routed: shed.with_label_values(&["routed"]),
            requests: RequestMetrics::register("muster_gateway", registry)?,
            attempts: counters(
                "muster_gateway_attempts_total",
                "Attempts at a cluster: allocated, full, busy, refused, not_sent or unknown.",
                &["cluster", "outcome"][..],
            )?,
            attempt_duration: prometheus::register_histogram_vec_with_registry!(
                "muster_gateway_attempt_duration_seconds",
                "Time spent on an attempt at a cluster.",
                &["cluster"],
                RequestMetrics::LATENCY_BUCKETS.to_vec(),
                registry
            )?,
            split_allocations: counters(
                "muster_gateway_split_allocations_total",
                "Allocations under a policy with a split, by the server's build, or (other).",
                &["namespace", "policy", "build"][..],
            )?,
            first_choices: counter(
                "muster_gateway_first_choice_total",
                "Allocations by the cluster that the policies put first.",
            )?,
            policy_failures: counter(
                "muster_gateway_policy_failures_total",
                "Requests that failed because their policies are broken, or because the gateway has none at all.",
            )?,
            failovers: counters(
                "muster_gateway_failovers_total",
                "Requests that turned from their first choice to another cluster.",
                &["reason"],
            )?,
            possible_leaks: counter(
                "muster_gateway_possible_leaks_total",
                "Abandoned attempts that may have left a server allocated.",
            )?,
            releases: counters(
                "muster_gateway_releases_total",
                "Abandoned attempts: reclaimed, not_found (it took nothing), handed_on (a retry has the server), kept, \
                 unsupported, dropped, or at a stop pending (left to the agent) and backed_up (left to other gateways).",
                &["outcome"],
            )?,
            releases_pending: gauge(
                "muster_gateway_releases_pending",
                "Abandoned attempts not yet settled.",
            )?,
            releases_adopted: counter(
                "muster_gateway_releases_adopted_total",
                "Releases that another gateway left with an agent, and that this one took up. Only the agent counts their outcomes.",
            )?,
            policies: gauge("muster_policies", "Policies in use.")?,
            policy_errors: gauge(
                "muster_policy_errors",
                "Policies that are skipped because they are broken.",
            )?,
            policy_source_ok: gauge(
                "muster_policy_source_ok",
                "0 while policies cannot be read or watched.",
            )?,
        };
        metrics.policy_source_ok.set(1);
        SKIPS.iter().chain(&OUTCOMES[1..]).for_each(|it| _ = metrics.failovers.with_label_values(&[it]));
        Ok(metrics)
    }

    pub(crate) fn count_routing(&self, log: &DecisionLog<'_>) {
        self.first_choices.inc_by(log.got_first_choice().into());
        self.policy_failures.inc_by(log.lacks_policies.into());
        let reason = match log.failover {
            None => return,
            Some(FailoverReason::Skipped(Readiness::Ready | Readiness::SlowStart)) => SKIPS[0],
            Some(FailoverReason::Skipped(Readiness::NoCapacity)) => SKIPS[1],
            Some(FailoverReason::Skipped(Readiness::Down)) => SKIPS[2],
            Some(FailoverReason::Failed(outcome)) => OUTCOMES[outcome as usize],
        };
        self.failovers.with_label_values(&[reason]).inc();
    }

    pub(crate) fn cluster(&self, name: &str) -> ClusterMetrics {
        ClusterMetrics {
            attempts: OUTCOMES.map(|outcome| self.attempts.with_label_values(&[name, outcome])),
            duration: self.attempt_duration.with_label_values(&[name]),
        }
    }

    pub(crate) fn forget_cluster(&self, name: &str) {
        self.attempt_duration.remove_label_values(&[name]).ok();
        for outcome in OUTCOMES {
            self.attempts.remove_label_values(&[name, outcome]).ok();
        }
    }
}

impl ClusterMetrics {
    pub(crate) fn count_attempt(&self, outcome: AttemptOutcome, took: Duration) {
        self.duration.observe(took.as_secs_f64());
        self.attempts[outcome as usize].inc();
    }
}
