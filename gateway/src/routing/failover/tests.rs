use std::cell::Cell;
use std::time::Duration;

use muster_model::attempt::Keyed;
use muster_model::digest::Digest;
use muster_model::request::{AllocationRequest, Selector, WantedState};
use muster_proto::allocation::RoutingOptions;
use serde_json::json;

use super::*;
use crate::routing::view::{EndpointId, EndpointSnapshot};
use crate::testing;

/// Clusters `a`, `b`, `c` and so on, in order of priority. Each is a few words: how it looks, and how it answers.
struct Clusters<'a> {
    words: Vec<&'a str>,
    retries: Cell<usize>,
    start: Instant,
}

impl Clusters<'_> {
    fn is(&self, id: EndpointId, word: &str) -> bool {
        self.words[id.0].split(' ').any(|it| it == word)
    }

    fn planner(&self) -> Planner {
        let policies = ('a'..).take(self.words.len()).enumerate().map(|(n, name)| {
            let drain = if self.is(EndpointId(n), "drained") { "why" } else { "" };
            json!({
                "kind": "GameServerAllocationPolicy",
                "metadata": {
                    "name": name, "labels": { "region": name },
                    "annotations": { "muster.dev/plaintext": "true", "muster.dev/drain": drain },
                },
                "spec": { "priority": n, "weight": 1, "connectionInfo": {
                    "namespace": "games", "allocationEndpoints": [format!("{name}.test")],
                } },
            })
        });
        testing::planner(&json!({ "kind": "List", "items": Vec::from_iter(policies) }).to_string(), false)
    }

    fn answer(&self, attempt: &NextAttempt<'_>) -> Option<AttemptError> {
        use {AttemptOutcome as Outcome, FailureKind as Kind};
        let id = attempt.candidate.endpoint;
        if self.is(id, "queues") && attempt.max_queue.is_some() {
            return Some(AttemptError::new(Outcome::Busy, Kind::Overloaded, "queues"));
        }
        let answers = [
            ("busy", Outcome::Busy, Kind::Overloaded),
            ("full", Outcome::Full, Kind::Full),
            ("refuses", Outcome::Refused, Kind::WriteRefused),
            ("invalid", Outcome::Refused, Kind::Invalid),
            ("unreachable", Outcome::NotSent, Kind::Unavailable),
            ("breaks", Outcome::Unknown, Kind::Unavailable),
            ("hangs", Outcome::Unknown, Kind::TimedOut),
        ];
        answers
            .into_iter()
            .find(|it| self.is(id, it.0))
            .map(|(word, outcome, kind)| AttemptError::new(outcome, kind, word))
    }
}

impl View for Clusters<'_> {
    fn endpoint(&self, id: EndpointId) -> EndpointSnapshot {
        let shares = [("down", 0.0), ("just-back", 0.1), ("nearly-back", 0.9)];
        EndpointSnapshot {
            traffic_share: shares.into_iter().find(|it| self.is(id, it.0)).map_or(1.0, |it| it.1),
            protocol: if self.is(id, "plain") { Protocol::Plain } else { Protocol::Agent },
            silence: Duration::ZERO,
            round_trip: Some(Duration::ZERO),
            problem: None,
        }
    }

    fn may_match(&self, id: EndpointId, _: &str, _: &[Selector]) -> bool {
        !self.is(id, "empty")
    }

    fn is_worth_asking(&self, id: EndpointId, _: &str, _: &[Selector]) -> bool {
        !self.is(id, "empty") && !self.is(id, "down")
    }

    fn has_room(&self, id: EndpointId, patience: Patience) -> bool {
        !(self.is(id, "at-limit") || self.is(id, "long-queue") && patience.max_queue.is_some())
    }

    fn key_expiry(&self, id: EndpointId, _: &Keyed, _: &str) -> Option<Instant> {
        self.is(id, "has-key").then(|| self.start + Duration::from_secs(id.0 as u64))
    }

    fn random(&self) -> f64 {
        0.5
    }

    fn take_retry(&self) -> bool {
        self.retries.replace(self.retries.get().saturating_sub(1)) > 0
    }
}

fn request(require: &str, key: Option<Keyed>) -> Request {
    let headers = [("muster-require".parse().unwrap(), require.parse().unwrap())].into_iter().collect();
    Request {
        body: AllocationRequest {
            multi_cluster: Some(Default::default()),
            ..AllocationRequest::any_ready("default")
        },
        options: RoutingOptions::read(&headers, &Default::default()).unwrap(),
        key,
        flow: Default::default(),
    }
}

/// The attempts, with `*` for a replay, and then the error if there is one. The retry budget holds one retry.
fn run(words: &str, require: &str) -> (String, Option<FailoverReason>) {
    let mut now = Instant::now();
    let clusters = Clusters { words: words.split(", ").collect(), retries: 1.into(), start: now };
    let key = words.contains("key").then(|| Keyed::new("", "default", b"key", Digest::of(&[])));
    let planner = clusters.planner();
    let mut request = request(require, key);
    if words.contains("lobby") {
        request.body.selectors[0].state = WantedState::Allocated;
    }
    let mut failover =
        Failover::new(&planner, &request, Timing::default(), now + Duration::from_secs(10), Reach::All);
    let mut attempts = String::new();
    let mut drive = || loop {
        let attempt = failover.next(now, &clusters)?;
        attempts += &attempt.candidate.route.cluster;
        attempts += if attempt.is_replay { "*" } else { "" };
        let Some(error) = clusters.answer(&attempt) else {
            return Ok::<_, CallError>(());
        };
        if error.failure.kind == FailureKind::TimedOut {
            now += attempt.timeouts.total;
        }
        failover.failed(attempt, error, now, &clusters)?;
    };
    let end = drive().err().map(|error| format!(" {:?}", error.kind())).unwrap_or_default();
    ((attempts + &end).trim().into(), failover.log.failover)
}

#[test]
fn attempts_follow_health_capacity_and_answers() {
    use AttemptOutcome::{Busy, Full, NotSent, Refused, Unknown};
    use FailoverReason::{Failed, Skipped};
    use Readiness::{Down, NoCapacity, SlowStart};
    let cases = [
        ("the first choice serves", "ok, ok", "a", None),
        ("a cluster that is down is passed over", "down, ok", "b", Some(Skipped(Down))),
        ("so is one with no capacity", "empty, ok", "b", Some(Skipped(NoCapacity))),
        ("slow start takes part of the calls", "nearly-back, ok", "a", None),
        ("and leaves the rest", "just-back, ok", "b", Some(Skipped(SlowStart))),
        ("unless nothing is better", "down, empty, just-back", "c", Some(Skipped(Down))),
        ("cached state never fails a call", "down, empty full, full", "cba", Some(Skipped(Down))),
        ("full moves on", "full, ok", "ab", Some(Failed(Full))),
        ("all are full", "full, full", "ab Full", Some(Failed(Full))),
        ("full outranks an outage", "unreachable, full", "ab Full", Some(Failed(NotSent))),
        ("an invalid request goes no further", "invalid, ok", "a Invalid", None),
        ("a hang leaves time for the next", "hangs, ok", "ab", Some(Failed(Unknown))),
        ("a lone agent gets a second try", "breaks", "aa Unavailable", None),
        ("a plain allocator does not", "plain breaks", "a Unavailable", None),
        ("nor does an agent while another is up", "breaks, full", "ab Full", Some(Failed(Unknown))),
        (
            "one failover is free and one is in the budget",
            "refuses, down refuses, down",
            "abc",
            Some(Failed(Refused)),
        ),
        (
            "the budget ends",
            "refuses, down refuses, down refuses, down",
            "abc WriteRefused",
            Some(Failed(Refused)),
        ),
        (
            "but never for a healthy cluster",
            "refuses, refuses, refuses, refuses, ok",
            "abcde",
            Some(Failed(Refused)),
        ),
        ("what Agones calls invalid may suit another", "plain invalid, ok", "ab", Some(Failed(Refused))),
        ("or none", "plain invalid, plain invalid", "ab Invalid", Some(Failed(Refused))),
        ("or one that is away", "plain invalid, unreachable", "ab Unavailable", Some(Failed(Refused))),
        ("cheap failures need none", "full, unreachable, full, unreachable, ok", "abcde", Some(Failed(Full))),
        ("time ends", "hangs", "a TimedOut", None),
        (
            "full is not said with a cluster unasked",
            "full, hangs, hangs, hangs, hangs, ok",
            "abcde TimedOut",
            Some(Failed(Full)),
        ),
        ("a long queue spills", "queues, ok", "ab", Some(Failed(Busy))),
        ("but not with nowhere to go", "queues, down", "a", None),
        ("and is joined if the others are full", "queues, full", "aba", Some(Failed(Busy))),
        ("nor to a cluster with no capacity", "queues, empty", "a", None),
        ("a keyed call does not spill", "queues, plain has-key", "a", None),
        ("a later answer replaces busy", "queues full, full", "aba Full", Some(Failed(Busy))),
        ("busy is not full", "full, busy", "ab Overloaded", Some(Failed(Full))),
        ("busy costs no budget", "busy, busy, busy", "abcab Overloaded", Some(Failed(Busy))),
        ("a refusal does not wait for long shots", "busy, down, empty", "a Overloaded", Some(Failed(Busy))),
        ("a cluster at its limit is not asked", "at-limit, ok", "b", Some(Failed(Busy))),
        ("nor is one with a long queue", "long-queue, ok", "b", Some(Failed(Busy))),
        ("unless the others are full", "long-queue, full", "ba", Some(Failed(Busy))),
        (
            "with all at their limits nothing is sent",
            "at-limit, plain at-limit",
            "Overloaded",
            Some(Failed(Busy)),
        ),
        ("a new key needs the agent's word to move on", "key at-limit, ok", "a", None),
        ("and so does a join", "lobby at-limit, ok", "a", None),
        ("but not to be refused", "key at-limit, at-limit, down", "Overloaded", None),
        ("a join waits in Agones' queue", "lobby plain long-queue, ok", "a", None),
        ("a retry passes every limit", "at-limit, has-key at-limit", "b*", None),
        ("a busy holder keeps its key", "ok, has-key busy", "b* Overloaded", None),
        ("a drained cluster starts no match", "drained, ok", "b", None),
        ("nothing but a drained cluster", "drained", "Full", None),
        ("a key goes to its holder", "ok, has-key", "b*", None),
        ("even a drained one", "ok, drained has-key", "b*", None),
        ("the later of two holders first", "has-key, has-key full", "b*a*", None),
        ("a holder that is gone yields to the plan", "ok, down has-key unreachable", "b*a", None),
        ("a holder that refuses does not", "ok, has-key refuses", "b* WriteRefused", None),
        ("a plain allocator cannot replay", "ok, plain has-key", "a", None),
    ];
    for (name, clusters, attempts, failover) in cases {
        assert_eq!(run(clusters, ""), (attempts.into(), failover), "{name}");
    }
}

#[test]
fn a_requirement_holds_through_failover_and_replay() {
    assert_eq!(run("ok, full, full, ok", "region in (b,c)").0, "bc Full");
    assert_eq!(run("has-key, ok", "region=b").0, "Invalid");
    assert_eq!(run("has-key, has-key", "region=a").0, "a*");
}

#[test]
fn a_drained_cluster_is_asked_only_for_joins_and_a_call_can_be_run_again() {
    let now = Instant::now();
    let clusters = Clusters { words: vec!["drained"], retries: 0.into(), start: now };
    let planner = clusters.planner();
    let mut request = request("", None);
    let join = Selector { state: WantedState::Allocated, ..request.body.selectors[0].clone() };
    request.body.selectors.push(join.clone());
    for _ in 0..2 {
        let attempt =
            Failover::new(&planner, &request, Timing::default(), now + Duration::from_secs(10), Reach::All)
                .next(now, &clusters)
                .unwrap();
        assert_eq!(attempt.candidate.namespace, "games");
        assert_eq!(&*attempt.candidate.selectors, std::slice::from_ref(&join));
    }
}
