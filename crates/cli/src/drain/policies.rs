//! Puts the drain annotation on a cluster's policies, or takes it off, wherever they are kept.

use std::path::{Path, PathBuf};

use anyhow::Context;
use muster_gateway::config::PolicyFiles;
use muster_model::admin_api::{DRAIN_ANNOTATION, Status};
use muster_model::manifest;
use serde_json::json;

use super::annotate::annotated;
use super::scope::{DrainChange, DrainScope, StoredPolicy};
use crate::admin_client::AdminArgs;
use crate::client::ConnectionArgs;
use crate::kubernetes::{Cluster, Object, POLICIES};

/// A cluster, and where its policies are. With no flag, that is `muster dev`.
#[derive(clap::Args)]
pub(super) struct TargetArgs {
    #[command(flatten)]
    pub(super) admin: AdminArgs,
    /// The cluster's name, as `muster status` shows it
    pub(super) cluster: String,
    /// The kube context of the gateway's cluster
    #[arg(long, env = "MUSTER_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig that leads there
    #[arg(long, env = "MUSTER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The gateway's policy files, in place of Kubernetes
    #[arg(long, env = "MUSTER_POLICIES", value_name = "FILE_OR_DIR", conflicts_with_all = ["context", "kubeconfig"])]
    policies: Option<PathBuf>,
    /// Only the policies of this namespace [default: all]
    #[arg(long, env = "MUSTER_POLICY_NAMESPACE", value_name = "NAMESPACE", value_parser = muster_process::flags::namespace)]
    pub(super) policy_namespace: Option<String>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn mark(target: &TargetArgs, change: DrainChange<'_>) -> anyhow::Result<DrainScope> {
    let status = target.admin.status().await.ok();
    let mut scope = match (&target.policies, &target.context, &target.kubeconfig) {
        (Some(path), ..) => in_files(target, path, change, status.as_ref()),
        (None, None, None) => crate::dev::drain(&target.connection, &target.cluster, change.reason())
            .await
            .context("without --context, --kubeconfig or --policies, this talks to `muster dev`")
            .map(|()| DrainScope::by_name(&target.cluster)),
        _ => in_kubernetes(target, change, status.as_ref()).await,
    }?;
    scope.is_whole_cluster = target.policy_namespace.is_none();
    Ok(scope)
}

async fn in_kubernetes(
    target: &TargetArgs,
    change: DrainChange<'_>,
    status: Option<&Status>,
) -> anyhow::Result<DrainScope> {
    let cluster = Cluster::connect(target.kubeconfig.as_deref(), target.context.as_deref()).await?;
    let all = Object::new(POLICIES, target.policy_namespace.as_deref().unwrap_or_default(), "");
    let policies: Vec<_> = cluster.list(&all, "").await?.iter().map(StoredPolicy::of).collect();
    let scope = DrainScope::choose(&target.cluster, &policies, change, status)?;
    let patch = json!({ "metadata": { "annotations": { DRAIN_ANNOTATION: change.reason() } } });
    for policy in &scope.changed {
        cluster.patch(&Object::new(POLICIES, &policy.namespace, &policy.name), &patch).await?;
    }
    Ok(scope)
}

/// Nothing is written unless every file can be edited.
fn in_files(
    target: &TargetArgs,
    path: &Path,
    change: DrainChange<'_>,
    status: Option<&Status>,
) -> anyhow::Result<DrainScope> {
    let mut files = Vec::new();
    for (path, text) in PolicyFiles::texts(path)? {
        let objects =
            manifest::parse(&text).with_context(|| path.display().to_string())?.into_iter().enumerate();
        let policies = objects.filter(|(_, found)| found.is("GameServerAllocationPolicy"));
        let policies: Vec<_> =
            policies.map(|(index, found)| (index, found.line, StoredPolicy::of(&found.object))).collect();
        files.push((path, text, policies));
    }
    let all = files.iter().flat_map(|(.., policies)| policies).map(|(.., policy)| policy.clone());
    let all: Vec<_> =
        all.filter(|it| target.policy_namespace.as_ref().is_none_or(|only| *only == it.namespace)).collect();
    let scope = DrainScope::choose(&target.cluster, &all, change, status)?;

    let mut edits = Vec::new();
    for (path, before, policies) in files {
        let mut after = before.clone();
        for (index, line, _) in policies.iter().filter(|(.., policy)| scope.changed.contains(policy)) {
            after = annotated(&after, *index, DRAIN_ANNOTATION, change.reason()).with_context(|| {
                format!(
                    "{}: line {line}: cannot edit this policy; change its {DRAIN_ANNOTATION} by hand",
                    path.display()
                )
            })?;
        }
        edits.extend((after != before).then_some((path, after)));
    }
    // In place, so that the owner, the mode and any link or mount of the file stay.
    for (path, text) in edits {
        std::fs::write(&path, text).with_context(|| path.display().to_string())?;
    }
    Ok(scope)
}
