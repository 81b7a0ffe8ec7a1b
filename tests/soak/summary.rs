//! The table that a run ends with.

use std::collections::BTreeMap;
use std::fmt;

use crate::audit::Findings;
use crate::faults::Fault;
use crate::record::{Calls, Outcome};

pub(crate) struct Summary<'a> {
    calls: usize,
    pub(crate) succeeded: usize,
    pub(crate) failed_over: usize,
    pub(crate) saved_by_retry: usize,
    failures: BTreeMap<String, usize>,
    faults: &'a [Fault],
    findings: &'a Findings,
}

impl<'a> Summary<'a> {
    pub(crate) fn new(calls: &Calls, faults: &'a [Fault], findings: &'a Findings) -> Self {
        let (succeeded, failed_over, saved_by_retry, failures) = Default::default();
        let mut summary =
            Self { calls: calls.len(), succeeded, failed_over, saved_by_retry, failures, faults, findings };
        for call in calls.values() {
            match &call.tries.last().unwrap().outcome {
                Outcome::Given(server) => {
                    summary.succeeded += 1;
                    summary.failed_over += usize::from(server.region != call.home);
                    summary.saved_by_retry += usize::from(call.tries.len() > 1);
                }
                Outcome::Refused(code) => *summary.failures.entry(format!("{code:?}")).or_default() += 1,
                Outcome::NoAnswer => *summary.failures.entry("no answer".into()).or_default() += 1,
            }
        }
        summary
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut row = |name: &str, count: usize| writeln!(f, "{name:<32}{count:>6}");
        row("Faults", self.faults.len())?;
        row("Calls", self.calls)?;
        row("Succeeded", self.succeeded)?;
        row("  in the other region", self.failed_over)?;
        row("  on the other gateway", self.saved_by_retry)?;
        row("Failed", self.calls - self.succeeded)?;
        self.failures.iter().try_for_each(|(cause, count)| row(&format!("  {cause}"), *count))?;
        row("Servers reclaimed", self.findings.reclaimed)?;
        row("Left for nobody, by limit", self.findings.left.values().sum())?;
        self.findings.left.iter().try_for_each(|(limit, count)| row(&format!("  {limit:?}"), *count))
    }
}
