//! Which policies the flags choose.

use anyhow::ensure;
use muster_model::admin_api::Status;
use muster_model::validation::{check_label_key, check_label_value};

use crate::policies::{StoredPolicy, leading_to};

#[derive(Debug, Default, clap::Args)]
pub(super) struct ScopeArgs {
    /// Only this cluster, as `muster status` names it. Repeatable [default: all]
    #[arg(long, env = "MUSTER_CLUSTER", value_name = "NAME", value_delimiter = ',')]
    pub(super) cluster: Vec<String>,
    /// Only the policies with all of these labels
    #[arg(long, env = "MUSTER_POLICY_LABELS", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    pub(super) policy_labels: Vec<(String, String)>,
}

impl ScopeArgs {
    /// `status` tells which of `all` lead to one agent.
    pub(super) fn choose(
        &self,
        all: &[StoredPolicy],
        status: Option<&Status>,
    ) -> anyhow::Result<Vec<StoredPolicy>> {
        ensure!(!all.is_empty(), "found no policy");
        let mut in_clusters = Vec::new();
        for cluster in &self.cluster {
            in_clusters.extend(leading_to(cluster.trim(), all, status)?);
        }
        let is_chosen = |it: &&StoredPolicy| {
            (self.cluster.is_empty() || in_clusters.contains(it))
                && self.policy_labels.iter().all(|(key, value)| it.labels.get(key) == Some(value))
        };
        let chosen = Vec::from_iter(all.iter().filter(is_chosen).cloned());
        ensure!(
            !chosen.is_empty(),
            "no policy has the labels of --policy-labels; `muster status` lists them"
        );
        Ok(chosen)
    }

    /// Among those that gateways show, so that looking needs no access to Kubernetes.
    pub(super) fn choose_shown(
        &self,
        statuses: &[Status],
        namespace: Option<&str>,
    ) -> anyhow::Result<Vec<StoredPolicy>> {
        let shown = statuses.iter().flat_map(|it| &it.policies);
        let all =
            shown.filter(|it| namespace.is_none_or(|only| only == it.namespace)).map(|it| StoredPolicy {
                namespace: it.namespace.clone(),
                name: it.name.clone(),
                cluster: if it.cluster.is_empty() { it.name.clone() } else { it.cluster.clone() },
                labels: it.labels.clone(),
                drain: None,
                split: None,
            });
        self.choose(&Vec::from_iter(all), statuses.first())
    }
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as region=eu-west")?;
    let (key, value) = (key.trim(), value.trim());
    check_label_key(key)?;
    check_label_value(value)?;
    Ok((key.into(), value.into()))
}
