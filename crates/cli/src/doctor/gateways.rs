//! What the gateways' admin ports tell.

use std::time::Duration;

use muster_model::admin_api::{Severity, Status};

use super::report::{Report, count, problem};
use crate::admin_client::AdminArgs;
use crate::replicas::Survey;

/// Replicas hear of a change at slightly different times.
const SETTLING: Duration = Duration::from_secs(1);

/// Gives the status of each replica that answered.
pub(super) async fn check(admin: &AdminArgs, report: &mut Report) -> Vec<Status> {
    let mut survey = Survey::take(admin).await;
    if survey.as_ref().is_ok_and(|it| !it.disagreements().is_empty()) {
        tokio::time::sleep(SETTLING).await;
        survey = Survey::take(admin).await;
    }
    let survey = match survey {
        Ok(survey) => survey,
        Err(error) => {
            let fix = "Check that the gateway runs. From outside its cluster, use `kubectl port-forward`";
            report.problems.push(problem(Severity::Error, "gateway", format!("{error:#}"), fix));
            return Vec::new();
        }
    };
    let agree = survey.statuses.len() > 1 && survey.disagreements().is_empty();
    let replicas = count(survey.statuses.len(), "gateway replica");
    report.checked.push(format!("{replicas} answered{}", if agree { ", and they agree" } else { "" }));
    report.problems.extend(survey.problems());
    survey.statuses.into_iter().map(|(_, status)| status).collect()
}
