//! What `muster doctor` found.

use muster_model::admin_api::{Problem, Severity};
use serde::Serialize;

use crate::output::printable;

#[derive(Default, Serialize)]
pub(super) struct Report {
    /// What was found to work.
    pub(super) checked: Vec<String>,
    /// What was not looked at, and why.
    pub(super) skipped: Vec<String>,
    pub(super) problems: Vec<Problem>,
}

impl Report {
    pub(super) fn errors(&self) -> usize {
        self.problems.iter().filter(|it| it.severity == Severity::Error).count()
    }

    pub(super) fn describe(&self) -> String {
        let line = |title: &str, text: &str| format!("{title:9}{}\n", printable(text));
        let mut text = String::from_iter(self.checked.iter().map(|it| line("ok", it)));
        text.extend(self.skipped.iter().map(|it| line("skipped", it)));
        let mut parts = vec![text];
        for Problem { severity, subject, cause, fix } in &self.problems {
            let title = if *severity == Severity::Error { "error" } else { "warning" };
            parts.push(line(title, &format!("{subject}: {cause}")) + &line("  fix", fix));
        }
        parts.push(match (self.errors(), self.problems.len()) {
            (_, 0) => "No problems found.\n".into(),
            (errors, all) => format!("{}, {}.\n", count(errors, "error"), count(all - errors, "warning")),
        });
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

pub(super) fn problem(
    severity: Severity,
    subject: impl Into<String>,
    cause: impl Into<String>,
    fix: &str,
) -> Problem {
    Problem { severity, subject: subject.into(), cause: cause.into(), fix: fix.into() }
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
