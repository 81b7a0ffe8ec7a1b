//! Holds the stored servers to docs/guarantees.md.

use std::collections::BTreeMap;

use crate::record::{Call, CallId, Calls, Exit, GatewayEnd, Kind, Outcome, ServerId, Servers, Stored, Try};

/// The rows of "When a server stays allocated for nobody" that the soak's faults can bring about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Limit {
    /// The gateway stopped while it could reach no agent at all.
    ReleaseDropped,
    /// The gateway crashed before it had answered the call.
    GatewayCrashed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wrong {
    /// A caller has it, and it is gone or no longer Allocated.
    TakenBack,
    /// A caller has it, and that call was never written to it.
    NeverWritten,
    GivenTwice,
    BackToReady,
    /// It is Allocated for nobody, and no limit applies.
    Leaked,
}

#[derive(Debug)]
#[allow(dead_code, reason = "a failure prints it")]
pub(crate) struct Violation {
    wrong: Wrong,
    server: ServerId,
    calls: Vec<(CallId, Option<Call>)>,
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) violations: Vec<Violation>,
    pub(crate) reclaimed: usize,
    pub(crate) left: BTreeMap<Limit, usize>,
}

pub(crate) fn audit(calls: &Calls, servers: &Servers, ends: &[GatewayEnd]) -> Findings {
    let mut auditor = Auditor { calls, ends, findings: Findings::default() };
    for (&number, call) in calls {
        if let Some(id) = call.given() {
            auditor.check_given(number, id, servers.get(id));
        }
    }
    servers.iter().for_each(|(id, server)| auditor.check_stored(id, server));
    auditor.findings
}

struct Auditor<'a> {
    calls: &'a Calls,
    ends: &'a [GatewayEnd],
    findings: Findings,
}

impl Auditor<'_> {
    fn check_given(&mut self, call: CallId, id: &ServerId, server: Option<&Stored>) {
        match server.filter(|server| server.state == "Allocated") {
            None => self.blame(Wrong::TakenBack, id, &[call]),
            Some(server) if !server.marks.contains(&call) => self.blame(Wrong::NeverWritten, id, &[call]),
            Some(_) => {}
        }
    }

    fn check_stored(&mut self, id: &ServerId, server: &Stored) {
        let marks = Vec::from_iter(server.marks.iter().copied());
        let is_join = |call: &&CallId| self.calls.get(call).is_some_and(|call| call.kind == Kind::Join);
        if marks.len() - marks.iter().filter(is_join).count() > 1 {
            return self.blame(Wrong::GivenTwice, id, &marks);
        }
        match (server.state.as_str(), marks.is_empty()) {
            ("Allocated", true) => self.blame(Wrong::Leaked, id, &[]),
            ("Allocated", false) => marks.iter().for_each(|call| self.check_held(id, *call)),
            ("Shutdown", false) => self.findings.reclaimed += 1,
            (_, false) => self.blame(Wrong::BackToReady, id, &marks),
            (_, true) => {}
        }
    }

    fn check_held(&mut self, id: &ServerId, number: CallId) {
        let call = self.calls.get(&number);
        if call.and_then(Call::given) == Some(id) {
            return;
        }
        match call.and_then(|call| self.limit_for(call, id)) {
            Some(limit) => *self.findings.left.entry(limit).or_default() += 1,
            None => self.blame(Wrong::Leaked, id, &[number]),
        }
    }

    fn limit_for(&self, call: &Call, server: &ServerId) -> Option<Limit> {
        let pairs = self.ends.iter().flat_map(|end| call.tries.iter().map(move |it| (it, end)));
        pairs.filter(|(it, end)| was_cut_short(it, end)).find_map(|(it, end)| match &end.exit {
            Exit::Killed => matches!(it.outcome, Outcome::NoAnswer).then_some(Limit::GatewayCrashed),
            Exit::Stopped { unreached } => {
                unreached.contains(&server.region).then_some(Limit::ReleaseDropped)
            }
        })
    }

    fn blame(&mut self, wrong: Wrong, server: &ServerId, calls: &[CallId]) {
        let calls = calls.iter().map(|call| (*call, self.calls.get(call).cloned())).collect();
        self.findings.violations.push(Violation { wrong, server: server.clone(), calls });
    }
}

fn was_cut_short(it: &Try, end: &GatewayEnd) -> bool {
    it.gateway == end.gateway && it.during.start <= end.unsettled.end && it.during.end >= end.unsettled.start
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::Limit::{GatewayCrashed, ReleaseDropped};
    use super::Wrong::{BackToReady, GivenTwice, Leaked, NeverWritten, TakenBack};
    use super::*;

    /// Gateway 0 is killed at 11 s. It stops at 21 s and at 31 s, the second time unable to reach `east`.
    #[test]
    fn the_audit_finds_each_violation_and_grants_only_the_limit_that_fits() {
        let start = Instant::now();
        let second = |at: u64| start + Duration::from_secs(at)..start + Duration::from_secs(at + 1);
        let stopped = |region: &str| Exit::Stopped { unreached: vec![region.into()] };
        let ends = [(10, Exit::Killed), (20, stopped("west")), (30, stopped("east"))]
            .map(|(at, exit)| GatewayEnd { gateway: 0, unsettled: second(at), exit });
        let id = ServerId { region: "east".into(), name: "server".into() };
        let call = |kind, gateway, at, outcome| Call {
            kind,
            home: "east",
            tries: vec![Try { gateway, during: second(at), outcome }],
        };
        let given = |kind| call(kind, 0, 0, Outcome::Given(id.clone()));
        let lost = |gateway, at| call(Kind::Plain, gateway, at, Outcome::NoAnswer);
        let (taker, joiner) = (given(Kind::Plain), given(Kind::Join));
        let refused_before_the_kill = call(Kind::Plain, 0, 10, Outcome::Refused(tonic::Code::Unavailable));
        let lost_join = call(Kind::Join, 0, 0, Outcome::NoAnswer);

        let cases = [
            (vec![taker.clone()], Some(("Allocated", vec![1])), None, None),
            (vec![joiner.clone(), joiner.clone()], Some(("Allocated", vec![1, 2])), None, None),
            (vec![lost(0, 0)], Some(("Shutdown", vec![1])), None, None),
            (vec![taker.clone()], None, Some(TakenBack), None),
            (vec![taker.clone()], Some(("Shutdown", vec![1])), Some(TakenBack), None),
            (vec![taker.clone(), taker.clone()], Some(("Allocated", vec![1])), Some(NeverWritten), None),
            (vec![taker.clone(), taker], Some(("Allocated", vec![1, 2])), Some(GivenTwice), None),
            (vec![lost(0, 0)], Some(("Ready", vec![1])), Some(BackToReady), None),
            (vec![], Some(("Allocated", vec![])), Some(Leaked), None),
            (vec![], Some(("Allocated", vec![1])), Some(Leaked), None),
            (vec![lost(0, 8)], Some(("Allocated", vec![1])), Some(Leaked), None),
            (vec![lost(0, 12)], Some(("Allocated", vec![1])), Some(Leaked), None),
            (vec![lost(1, 10)], Some(("Allocated", vec![1])), Some(Leaked), None),
            (vec![lost(0, 20)], Some(("Allocated", vec![1])), Some(Leaked), None),
            (vec![lost(0, 10)], Some(("Allocated", vec![1])), None, Some(GatewayCrashed)),
            (vec![lost(0, 30)], Some(("Allocated", vec![1])), None, Some(ReleaseDropped)),
            (vec![joiner, lost_join], Some(("Allocated", vec![1, 2])), Some(Leaked), None),
            (vec![refused_before_the_kill], Some(("Allocated", vec![1])), Some(Leaked), None),
        ];
        for (row, (calls, server, wrong, limit)) in cases.into_iter().enumerate() {
            let stored = |(state, marks): (&str, Vec<CallId>)| {
                (id.clone(), Stored { state: state.into(), marks: marks.into_iter().collect() })
            };
            let found = audit(&(1..).zip(calls).collect(), &server.map(stored).into_iter().collect(), &ends);
            let wrongs: Vec<_> = found.violations.iter().map(|violation| violation.wrong).collect();
            assert_eq!(wrongs, wrong.as_slice(), "row {row}");
            assert_eq!(Vec::from_iter(found.left.into_keys()), limit.as_slice(), "row {row}");
        }
    }
}
