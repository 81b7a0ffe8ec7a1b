//! Puts the drain annotation on a cluster's policies, or takes it off, wherever they are kept.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, ensure};
use muster_gateway::config::PolicyFiles;
use muster_model::insight::DRAIN_ANNOTATION;
use muster_model::manifest;
use muster_model::validation::quoted;
use serde_json::{Value, json};

use super::Target;
use super::annotate::annotated;
use crate::kubernetes::{Cluster, Object, POLICIES, text};

/// No `reason` undrains.
pub(super) async fn mark(target: &Target, reason: Option<&str>) -> anyhow::Result<()> {
    match (&target.policies, &target.context, &target.kubeconfig) {
        (Some(path), ..) => in_files(target, path, reason),
        (None, None, None) => crate::dev::drain(&target.connection, &target.cluster, reason)
            .await
            .context("without --context, --kubeconfig or --policies, this talks to `muster dev`"),
        _ => in_kubernetes(target, reason).await,
    }
}

async fn in_kubernetes(target: &Target, reason: Option<&str>) -> anyhow::Result<()> {
    let cluster = Cluster::connect(target.kubeconfig.as_deref(), target.context.as_deref()).await?;
    let all = Object::new(POLICIES, target.policy_namespace.as_deref().unwrap_or_default(), "");
    let policies = cluster.list(&all, "").await?;
    ensure_known(target, policies.iter())?;
    for policy in policies.iter().filter(|policy| leads_to(target, policy)) {
        let object = Object::new(POLICIES, namespace_of(policy), text(&policy["metadata"]["name"]));
        cluster
            .patch(&object, &json!({ "metadata": { "annotations": { DRAIN_ANNOTATION: reason } } }))
            .await?;
    }
    Ok(())
}

/// Nothing is written unless every file can be edited.
fn in_files(target: &Target, path: &Path, reason: Option<&str>) -> anyhow::Result<()> {
    let (mut policies, mut edits) = (Vec::new(), Vec::new());
    for (path, before) in PolicyFiles::texts(path)? {
        let (name, mut after) = (|| path.display().to_string(), before.clone());
        for (index, found) in manifest::parse(&before).with_context(name)?.into_iter().enumerate() {
            if !found.is("GameServerAllocationPolicy") {
                continue;
            }
            if leads_to(target, &found.object) {
                after = annotated(&after, index, DRAIN_ANNOTATION, reason).with_context(|| {
                    format!(
                        "{}: line {}: cannot edit this policy; change its {DRAIN_ANNOTATION} by hand",
                        name(),
                        found.line
                    )
                })?;
            }
            policies.push(found.object);
        }
        edits.extend((after != before).then_some((path, after)));
    }
    ensure_known(target, policies.iter())?;
    // In place, so that the owner, the mode and any link or mount of the file stay.
    edits
        .into_iter()
        .try_for_each(|(path, text)| std::fs::write(&path, text).with_context(|| path.display().to_string()))
}

fn ensure_known<'a>(
    target: &Target,
    mut policies: impl Iterator<Item = &'a Value> + Clone,
) -> anyhow::Result<()> {
    let known: BTreeSet<_> = policies.clone().map(cluster_of).map(quoted).collect();
    let known = if known.is_empty() { "no policy".into() } else { Vec::from_iter(known).join(", ") };
    ensure!(
        policies.any(|it| leads_to(target, it)),
        "no policy leads to cluster {}; found {known}",
        quoted(&target.cluster)
    );
    Ok(())
}

fn leads_to(target: &Target, policy: &Value) -> bool {
    cluster_of(policy) == target.cluster
        && target.policy_namespace.as_ref().is_none_or(|only| only == namespace_of(policy))
}

fn cluster_of(policy: &Value) -> &str {
    match text(&policy["spec"]["connectionInfo"]["clusterName"]) {
        "" => text(&policy["metadata"]["name"]),
        name => name,
    }
}

fn namespace_of(policy: &Value) -> &str {
    Some(text(&policy["metadata"]["namespace"])).filter(|name| !name.is_empty()).unwrap_or("default")
}
