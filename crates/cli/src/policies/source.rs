//! Reads and annotates policies in Kubernetes, in files, or in `muster dev`.

use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;

use super::files::Files;
use super::stored::StoredPolicy;
use crate::client::ConnectionArgs;
use crate::kubernetes::{Cluster, Object, POLICIES};

/// Where the policies are. With no flag, that is `muster dev`.
#[derive(Debug, clap::Args)]
pub(crate) struct SourceArgs {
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
    pub(crate) policy_namespace: Option<String>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

/// The policies as they were read.
pub(crate) struct Policies<'a> {
    pub(crate) all: Vec<StoredPolicy>,
    source: Source<'a>,
}

enum Source<'a> {
    Kubernetes(Cluster),
    Files(Files),
    Dev(&'a ConnectionArgs),
}

/// A policy, and an annotation's new value. `None` removes it.
pub(crate) type Edit<'a> = (&'a StoredPolicy, Option<&'a str>);

impl SourceArgs {
    pub(crate) async fn read(&self) -> anyhow::Result<Policies<'_>> {
        let (mut all, source) = match (&self.policies, &self.context, &self.kubeconfig) {
            (Some(path), ..) => {
                let files = Files::read(path)?;
                (files.policies(), Source::Files(files))
            }
            (None, None, None) => {
                let all = crate::dev::list_policies(&self.connection)
                    .await
                    .context("without --context, --kubeconfig or --policies, this talks to `muster dev`")?;
                (all.iter().map(StoredPolicy::of).collect(), Source::Dev(&self.connection))
            }
            _ => {
                let cluster = Cluster::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
                let all = Object::new(POLICIES, self.policy_namespace.as_deref().unwrap_or_default(), "");
                let all = cluster.list(&all, "").await?;
                (all.iter().map(StoredPolicy::of).collect(), Source::Kubernetes(cluster))
            }
        };
        all.retain(|it| self.policy_namespace.as_ref().is_none_or(|only| *only == it.namespace));
        Ok(Policies { all, source })
    }
}

impl Policies<'_> {
    /// Calls `written` for each edit that has been made, since a later one may fail.
    pub(crate) async fn annotate(
        &self,
        key: &str,
        edits: &[Edit<'_>],
        written: impl Fn(Edit<'_>),
    ) -> anyhow::Result<()> {
        if let Source::Files(files) = &self.source {
            files.annotate(key, edits)?;
        }
        for &(policy, value) in edits {
            let StoredPolicy { namespace, name, .. } = policy;
            match &self.source {
                Source::Files(_) => {}
                Source::Dev(server) => {
                    crate::dev::annotate_policy(server, namespace, name, key, value).await?
                }
                Source::Kubernetes(cluster) => {
                    let patch = json!({ "metadata": { "annotations": { key: value } } });
                    cluster.patch(&Object::new(POLICIES, namespace, name), &patch).await?;
                }
            }
            written((policy, value));
        }
        Ok(())
    }
}
