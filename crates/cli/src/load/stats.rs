//! The latencies and errors of a load's calls, in bounded memory.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;
use tonic::Code;

use super::releases::ReleaseCounts;
use crate::output::printable;

const MAX_NAMES: usize = 5_000_000;

pub(super) enum CallFailure {
    /// Too many calls were already in flight.
    NotSent,
    Failed(Code, String),
}

pub(super) struct LoadStats {
    /// In microseconds. Failures are left out, so that failing fast earns nothing.
    latencies: Histogram<u64>,
    names: HashSet<u64>,
    hasher: RandomState,
    errors: BTreeMap<String, u64>,
    first_messages: BTreeMap<String, String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    sent: u64,
    allocated: u64,
    /// Absent when there were too many to keep.
    distinct: Option<usize>,
    errors: BTreeMap<String, u64>,
    first_messages: BTreeMap<String, String>,
    seconds: f64,
    rate: f64,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
    p999_ms: Option<f64>,
    max_ms: Option<f64>,
    #[serde(flatten)]
    servers: ReleaseCounts,
    /// The command that removes the servers that were left.
    cleanup: Option<String>,
}

impl LoadStats {
    pub(super) fn new() -> Self {
        Self {
            latencies: Histogram::new(3).expect("three significant figures are allowed"),
            names: HashSet::new(),
            hasher: RandomState::new(),
            errors: BTreeMap::new(),
            first_messages: BTreeMap::new(),
        }
    }

    pub(super) fn count(&mut self, outcome: Result<(String, Duration), CallFailure>) {
        let (kind, message) = match outcome {
            Ok((name, took)) => {
                self.latencies += took.as_micros() as u64;
                if self.names.len() < MAX_NAMES {
                    self.names.insert(self.hasher.hash_one(name));
                }
                return;
            }
            Err(CallFailure::NotSent) => ("NOT_SENT".into(), "too many calls were in flight".into()),
            Err(CallFailure::Failed(code, message)) => (name_of(code), message),
        };
        *self.errors.entry(kind.clone()).or_default() += 1;
        self.first_messages.entry(kind).or_insert(message);
    }

    pub(super) fn sent(&self) -> u64 {
        self.latencies.len() + self.errors.values().sum::<u64>()
    }

    /// `selector` finds the servers that the run took.
    pub(super) fn summary(self, took: Duration, servers: ReleaseCounts, selector: Option<&str>) -> Summary {
        // Deleting a shared server would end a real match.
        let cleanup = selector
            .filter(|_| servers.left_allocated + servers.in_doubt > 0 && servers.shared == 0)
            .map(|selector| format!("kubectl delete gameservers --all-namespaces --selector {selector}"));
        let allocated = self.latencies.len();
        let [p50_ms, p99_ms, p999_ms, max_ms] = [0.5, 0.99, 0.999, 1.0]
            .map(|quantile| (allocated > 0).then(|| self.latencies.value_at_quantile(quantile) as f64 / 1e3));
        Summary {
            sent: self.sent(),
            allocated,
            distinct: Some(self.names.len()).filter(|count| *count < MAX_NAMES),
            errors: self.errors,
            first_messages: self.first_messages,
            seconds: took.as_secs_f64(),
            rate: allocated as f64 / took.as_secs_f64(),
            p50_ms,
            p99_ms,
            p999_ms,
            max_ms,
            servers,
            cleanup,
        }
    }
}

/// As gRPC spells it.
fn name_of(code: Code) -> String {
    heck::AsShoutySnakeCase(format!("{code:?}")).to_string()
}

impl Summary {
    pub(super) fn is_clean(&self) -> bool {
        self.errors.is_empty() && self.servers.unconfirmed == 0
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "calls      {} in {:.1} s", self.sent, self.seconds)?;
        write!(f, "allocated  {}, {:.1} a second", self.allocated, self.rate)?;
        self.distinct.map_or(Ok(()), |count| write!(f, ", on {count} servers"))?;
        writeln!(f)?;
        if let [Some(p50), Some(p99), Some(p999), Some(max)] =
            [self.p50_ms, self.p99_ms, self.p999_ms, self.max_ms]
        {
            writeln!(f, "latency    p50 {p50:.1} ms, p99 {p99:.1} ms, p99.9 {p999:.1} ms, max {max:.1} ms")?;
        }
        for ((kind, count), message) in self.errors.iter().zip(self.first_messages.values()) {
            writeln!(f, "failed     {count} {kind}: {}", printable(message))?;
        }
        let ReleaseCounts { given_back, left_allocated, in_doubt, shared, unsupported, unconfirmed } =
            self.servers;
        writeln!(f, "servers    {given_back} given back, {left_allocated} left allocated")?;
        let causes = [
            (in_doubt, "calls had no answer, and may have left a server each"),
            (shared, "are shared with other callers or players, and end with their matches"),
            (unsupported, "could not be released: the endpoint takes no releases"),
            (unconfirmed, "releases were not confirmed"),
        ];
        for (count, cause) in causes.into_iter().filter(|(count, _)| *count > 0) {
            writeln!(f, "           {count} {cause}")?;
        }
        self.cleanup.as_ref().map_or(Ok(()), |command| writeln!(f, "to remove  in each cluster: {command}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_and_the_rate_count_only_successes() {
        let mut stats = LoadStats::new();
        for n in 1..=2000 {
            stats.count(Ok((format!("server-{}", n % 500), Duration::from_micros(n))));
        }
        for message in ["first", "second"] {
            stats.count(Err(CallFailure::Failed(Code::ResourceExhausted, message.into())));
        }
        let summary = stats.summary(
            Duration::from_secs(4),
            ReleaseCounts { given_back: 2000, ..ReleaseCounts::default() },
            Some("a=b"),
        );
        assert_eq!([summary.p50_ms, summary.p99_ms, summary.p999_ms], [1.0, 1.98, 1.998].map(Some));
        assert_eq!(
            summary.to_string(),
            "calls      2002 in 4.0 s\nallocated  2000, 500.0 a second, on 500 servers\n\
             latency    p50 1.0 ms, p99 2.0 ms, p99.9 2.0 ms, max 2.0 ms\nfailed     2 RESOURCE_EXHAUSTED: first\n\
             servers    2000 given back, 0 left allocated\n"
        );
    }

    #[test]
    fn no_command_is_given_that_would_delete_a_shared_server() {
        for (shared, want) in [(0, true), (1, false)] {
            let servers = ReleaseCounts { left_allocated: 2, shared, ..ReleaseCounts::default() };
            let text = LoadStats::new().summary(Duration::from_secs(1), servers, Some("a=b")).to_string();
            assert_eq!(
                text.ends_with("delete gameservers --all-namespaces --selector a=b\n"),
                want,
                "{text}"
            );
        }
    }
}
