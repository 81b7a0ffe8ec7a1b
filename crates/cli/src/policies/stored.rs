//! A policy as it is stored, and which policies lead to a cluster.

use std::collections::BTreeSet;

use anyhow::bail;
use muster_model::admin_api::{DRAIN_ANNOTATION, PolicyStatus, Status};
use muster_model::labels::Labels;
use muster_model::split::SPLIT_ANNOTATION;
use muster_model::validation::quoted;
use serde_json::Value;

use crate::kubernetes::text;
use crate::output::printable;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StoredPolicy {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) cluster: String,
    pub(crate) labels: Labels,
    pub(crate) drain: Option<String>,
    /// As it is written, which may not be readable.
    pub(crate) split: Option<String>,
}

impl StoredPolicy {
    pub(crate) fn of(object: &Value) -> Self {
        let or = |value: &Value, default: &str| {
            Some(text(value)).filter(|it| !it.is_empty()).unwrap_or(default).into()
        };
        let metadata = &object["metadata"];
        let name = text(&metadata["name"]);
        let labels = metadata["labels"].as_object().into_iter().flatten();
        Self {
            namespace: or(&metadata["namespace"], "default"),
            name: name.into(),
            cluster: or(&object["spec"]["connectionInfo"]["clusterName"], name),
            labels: labels.map(|(key, value)| (key.clone(), scalar(value).unwrap_or_default())).collect(),
            drain: muster_model::drain::reason(text(&metadata["annotations"][DRAIN_ANNOTATION]))
                .map(String::from),
            split: scalar(&metadata["annotations"][SPLIT_ANNOTATION]).filter(|it| !it.trim().is_empty()),
        }
    }

    pub(crate) fn is(&self, shown: &PolicyStatus) -> bool {
        (&self.namespace, &self.name) == (&shown.namespace, &shown.name)
    }

    pub(crate) fn shown_in<'a>(&self, status: &'a Status) -> Option<&'a PolicyStatus> {
        status.policies.iter().find(|shown| self.is(shown))
    }

    pub(crate) fn full_name(&self) -> String {
        printable(&format!("{}/{}", self.namespace, self.name))
    }
}

/// A file may have a number where Kubernetes would demand text.
fn scalar(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from))
}

/// Those that name the cluster, and those that `status` shows to lead to the same agent.
pub(crate) fn leading_to(
    cluster: &str,
    all: &[StoredPolicy],
    status: Option<&Status>,
) -> anyhow::Result<Vec<StoredPolicy>> {
    let shown = |policy: &StoredPolicy| policy.shown_in(status?);
    let is_named =
        |it: &StoredPolicy| it.cluster == cluster || shown(it).is_some_and(|shown| shown.cluster == cluster);
    let agents: BTreeSet<_> =
        all.iter().filter(|it| is_named(it)).filter_map(|it| shown(it)?.agent.as_ref()).collect();
    let has_agent =
        |it: &StoredPolicy| shown(it).and_then(|it| it.agent.as_ref()).is_some_and(|it| agents.contains(it));
    let policies: Vec<_> = all.iter().filter(|it| is_named(it) || has_agent(it)).cloned().collect();
    if policies.is_empty() {
        let known: BTreeSet<_> = all.iter().map(|it| quoted(&it.cluster)).collect();
        let known = if known.is_empty() { "no policy".into() } else { Vec::from_iter(known).join(", ") };
        bail!("no policy leads to cluster {}; found {known}", quoted(cluster));
    }
    Ok(policies)
}
