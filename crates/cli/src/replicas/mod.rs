//! One status from those of all the replicas and hubs, with what they disagree on among its problems.

mod differences;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::SocketAddr;

use muster_model::admin_api::{Problem, Severity, Status};

use self::differences::named;
use crate::admin_client::{AdminArgs, Replies};

pub(crate) struct Survey {
    /// By address, and never empty.
    pub(crate) statuses: Vec<(SocketAddr, Status)>,
    /// Each replica that gave none, and why.
    pub(crate) missing: Vec<String>,
}

/// The tables are those of the first replica by address.
pub(crate) async fn status(admin: &AdminArgs) -> anyhow::Result<Status> {
    let mut survey = Survey::take(admin).await?;
    let problems = survey.problems();
    Ok(Status { problems, ..survey.statuses.swap_remove(0).1 })
}

impl Survey {
    /// Fails only if no replica answers.
    pub(crate) async fn take(admin: &AdminArgs) -> anyhow::Result<Self> {
        let Replies { replies, missing } = admin.ask_each("/v1/status").await?;
        Ok(Self { statuses: replies, missing })
    }

    pub(crate) fn disagreements(&self) -> Vec<Problem> {
        differences::between(&self.statuses)
    }

    /// The gravest first.
    pub(crate) fn problems(&self) -> Vec<Problem> {
        let silent = self.missing.iter().map(|why| Problem {
            severity: Severity::Error,
            subject: "gateway".into(),
            cause: format!("a replica did not answer: {why}"),
            fix: "Check its Pod and the way to its admin port, or leave it out of --admin".into(),
        });
        let mut all = Vec::from_iter(self.reported().into_iter().chain(silent).chain(self.disagreements()));
        all.sort_by_key(|it| it.severity);
        all
    }

    /// Each once, in the words of the first replica that has it. Causes hold times, so they are not compared.
    fn reported(&self) -> Vec<Problem> {
        fn key(it: &Problem) -> (Severity, &str, &str) {
            (it.severity, &it.subject, &it.fix)
        }
        let keys = self.statuses.iter().map(|(at, status)| (*at, status.problems.iter().map(key).collect()));
        let keys: Vec<(_, BTreeSet<_>)> = keys.collect();
        let mut all = Vec::new();
        for (replica, status) in &self.statuses {
            for problem in &status.problems {
                let seen_by =
                    Vec::from_iter(keys.iter().filter(|it| it.1.contains(&key(problem))).map(|it| it.0));
                if seen_by.first() != Some(replica) {
                    continue;
                }
                let mut problem = problem.clone();
                if seen_by.len() < self.statuses.len() {
                    problem.cause += &format!(" (only at {})", named(&seen_by));
                }
                all.push(problem);
            }
        }
        all
    }
}
