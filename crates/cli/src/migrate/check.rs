//! What would block a takeover, and what would differ after it.

use std::collections::BTreeSet;

use muster_agent::api::Rules;
use muster_model::resources::ListLimit;
use serde_json::Value;

use super::agent::{Agent, Settings};
use super::agones::{Agones, DEFAULT_SDK_ACCOUNT};
use super::values::Values;
use crate::kubernetes::{Cluster, Object, POLICIES, VERSION, items, text};
use crate::output::printable;

const OLDEST_MINOR_VERSION: u32 = 33;
/// Of each list.
const MAX_FINDINGS: usize = 100;

pub(super) struct Report {
    pub(super) blockers: Vec<String>,
    differences: Vec<String>,
    values: Values,
}

impl Report {
    pub(super) async fn of(
        cluster: &Cluster,
        agones: &Agones,
        agent: Option<&Agent>,
    ) -> anyhow::Result<Self> {
        let mut accounts = Vec::new();
        for name in BTreeSet::from([agones.sdk_account(), DEFAULT_SDK_ACCOUNT]) {
            let (all, query) =
                (Object::new("serviceaccounts", "", ""), format!("fieldSelector=metadata.name%3D{name}"));
            cluster.visit(&all, &query, |account| accounts.push(account)).await?;
        }
        let values = Values::of(cluster, agones, &accounts).await?;
        let mut report = Self { blockers: Vec::new(), differences: Vec::new(), values };
        report.check_installation(cluster, agones).await?;
        let product = agent.map_or(&report.values.games.cloud_product, |agent| &agent.settings.cloud_product);
        let architectures = match agent.map(|agent| &agent.settings.architectures[..]) {
            None => "amd64,arm64".into(),
            Some([]) => "amd64".into(),
            Some(listed) => listed.join(","),
        };
        let rules = Rules {
            architectures: architectures.parse().map_err(anyhow::Error::msg)?,
            range_names: report.values.games.port_ranges.keys().cloned().collect(),
            cloud_product: product.parse().unwrap_or_default(),
        };
        let kinds = [
            ("fleets", "Fleet"),
            ("fleetautoscalers", "FleetAutoscaler"),
            ("gameserversets", "GameServerSet"),
            ("gameservers", "GameServer"),
        ];
        for (resource, kind) in kinds {
            let check = |mut object: Value| {
                object["kind"] = kind.into();
                report.check_object(&object, &rules);
            };
            cluster.visit(&Object::new(resource, "", ""), "", check).await?;
        }
        for namespace in report.values.game_namespaces.clone() {
            let is_there = |it: &Value| {
                it["metadata"]["namespace"] == namespace && it["metadata"]["name"] == DEFAULT_SDK_ACCOUNT
            };
            if !accounts.iter().any(is_there) {
                report.block(format!(
                    "namespace {namespace} needs a ServiceAccount named {DEFAULT_SDK_ACCOUNT}: create one"
                ));
            }
        }
        agent.into_iter().for_each(|agent| report.check_agent(&agent.settings));
        Ok(report)
    }

    /// The findings are comments, so that all of it is a file of values.
    pub(super) fn to_yaml(&self) -> anyhow::Result<String> {
        let mut yaml = String::new();
        for (title, findings) in [("blocks a takeover", &self.blockers), ("will differ", &self.differences)] {
            yaml += &format!(
                "# {} {title}{}\n",
                if findings.is_empty() { "Nothing" } else { "What" },
                if findings.is_empty() { '.' } else { ':' }
            );
            yaml.extend(findings.iter().map(|finding| format!("# - {}\n", printable(finding))));
        }
        Ok(yaml + "# Values for the muster-agent chart:\n" + &serde_saphyr::to_string(&self.values)?)
    }

    async fn check_installation(&mut self, cluster: &Cluster, agones: &Agones) -> anyhow::Result<()> {
        let version = cluster.get(&Object::new(VERSION, "", "")).await?;
        let minor = text(&version["minor"]).trim_end_matches('+').parse::<u32>();
        if minor.is_ok_and(|minor| minor < OLDEST_MINOR_VERSION) {
            self.block(format!("the controller needs Kubernetes 1.{OLDEST_MINOR_VERSION} or later"));
        }
        if self.values.games.max_list_capacity > ListLimit::HIGHEST.get() {
            self.block(format!(
                "a list can hold at most {} values: lower Agones' gameservers.lists.maxItems",
                ListLimit::HIGHEST
            ));
        }
        if agones.variable("FEATURE_GATES").contains("SidecarContainers=false") {
            self.differ(
                "in new Pods the SDK server is a native sidecar, and a game that crashes is not restarted"
                    .into(),
            );
        }
        if agones.variable("STACKDRIVER_EXPORTER") == "true" {
            self.differ("metrics are served for Prometheus only, and not sent to Stackdriver".into());
        }
        let policies = cluster.list_if_known(&Object::new(POLICIES, "", "")).await?;
        if !policies.is_empty() {
            self.differ(
                "this cluster has policies: for a multi-cluster GameServerAllocation, set the value gateway"
                    .into(),
            );
        }
        Ok(())
    }

    fn check_object(&mut self, object: &Value, rules: &Rules) {
        let (kind, metadata) = (text(&object["kind"]), &object["metadata"]);
        self.values.game_namespaces.insert(text(&metadata["namespace"]).into());
        // A server that exists runs on as it is, and a Fleet answers for its sets.
        if kind == "GameServer" || kind == "GameServerSet" && !items(&metadata["ownerReferences"]).is_empty()
        {
            return;
        }
        let name = format!("{kind} {}/{}", text(&metadata["namespace"]), text(&metadata["name"]));
        for fault in rules.faults_of(object) {
            self.block(format!("{name}: {fault}"));
        }
        let pod = &object["spec"]["template"]["spec"]["template"]["spec"];
        let containers = items(&pod["containers"]).len() + items(&pod["initContainers"]).len();
        if containers > 1 && text(&pod["serviceAccountName"]).is_empty() {
            self.differ(format!(
                "{name}: its other containers lose the SDK's token, unless games.hideTokenFromAll is false"
            ));
        }
    }

    fn check_agent(&mut self, agent: &Settings) {
        let (namespaces, games) = (&self.values.game_namespaces, &self.values.games);
        let missing = namespaces.difference(&agent.game_namespaces);
        let mut lacks = Vec::from_iter(missing.map(|name| format!("{name} in gameNamespaces")));
        let ranges =
            games.port_ranges.iter().filter(|(name, range)| agent.port_ranges.get(*name) != Some(range));
        lacks.extend(ranges.map(|(name, range)| format!("games.portRanges.{name}={range}")));
        if agent.max_list_capacity < games.max_list_capacity {
            lacks.push(format!("games.maxListCapacity={}", games.max_list_capacity));
        }
        if games.cloud_product != "auto" && games.cloud_product != agent.cloud_product {
            lacks.push(format!("games.cloudProduct={}", games.cloud_product));
        }
        if agent.create_service_account && !games.create_service_account {
            lacks.push("games.createServiceAccount=false".into());
        }
        lacks.into_iter().for_each(|value| self.block(format!("the agent's release needs {value}")));
    }

    fn block(&mut self, finding: String) {
        self.blockers.extend((self.blockers.len() < MAX_FINDINGS).then_some(finding));
    }

    fn differ(&mut self, finding: String) {
        self.differences.extend((self.differences.len() < MAX_FINDINGS).then_some(finding));
    }
}
