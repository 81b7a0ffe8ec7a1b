//! Puts the drain annotation on a cluster's policies, or takes it off.

use muster_model::admin_api::DRAIN_ANNOTATION;

use super::scope::{DrainChange, DrainScope};
use crate::admin_client::AdminArgs;
use crate::policies::SourceArgs;

/// A cluster, and where its policies are.
#[derive(clap::Args)]
pub(super) struct TargetArgs {
    #[command(flatten)]
    pub(super) admin: AdminArgs,
    /// The cluster's name, as `muster status` shows it
    pub(super) cluster: String,
    #[command(flatten)]
    pub(super) source: SourceArgs,
}

pub(super) async fn mark(target: &TargetArgs, change: DrainChange<'_>) -> anyhow::Result<DrainScope> {
    let status = target.admin.status().await.ok();
    let policies = target.source.read().await?;
    let mut scope = DrainScope::choose(&target.cluster, &policies.all, change, status.as_ref())?;
    let edits = Vec::from_iter(scope.changed.iter().map(|policy| (policy, change.reason())));
    policies.annotate(DRAIN_ANNOTATION, &edits, |_| ()).await?;
    scope.is_whole_cluster = target.source.policy_namespace.is_none();
    Ok(scope)
}
