//! An installation of Agones, as its controller's Deployment describes it.

use anyhow::bail;
use serde_json::Value;

use crate::kubernetes::{Cluster, Object, items, text};

const CONTROLLER: &str = "agones-controller";
const HELM_RELEASE: [&str; 2] = ["meta.helm.sh/release-name", "meta.helm.sh/release-namespace"];
pub(super) const GAME_BUDGET: &str = "agones-gameserver-safe-to-evict-false";
/// Agones' chart gives these no labels.
const UNLABELLED: [&str; 7] = [
    GAME_BUDGET,
    "agones-controller-pdb",
    "agones-extensions-pdb",
    "agones-allocator-pdb",
    "agones-ping-pdb",
    "agones-controller:system:auth-delegator",
    "agones-controller-auth-reader",
];
pub(super) const DEFAULT_SDK_ACCOUNT: &str = "agones-sdk";

pub(super) struct Agones {
    pub(super) namespace: String,
    /// As it was when the command began.
    pub(super) controller: Value,
}

impl Agones {
    pub(super) async fn find(cluster: &Cluster) -> anyhow::Result<Option<Self>> {
        let (all, mut found) = (Object::new("deployments", "", ""), Vec::new());
        cluster
            .visit(&all, &format!("fieldSelector=metadata.name%3D{CONTROLLER}"), |it| found.push(it))
            .await?;
        if found.len() > 1 {
            bail!("context {} has several Deployments named {CONTROLLER}", cluster.context);
        }
        Ok(found.pop().map(|controller| Self {
            namespace: text(&controller["metadata"]["namespace"]).into(),
            controller,
        }))
    }

    pub(super) fn object(&self, resource: &'static str, name: &str) -> Object {
        Object::new(resource, &self.namespace, name)
    }

    pub(super) fn deployment(&self) -> Object {
        self.object("deployments", CONTROLLER)
    }

    pub(super) fn lease(&self) -> Object {
        self.object("leases", "agones-controller-lock")
    }

    /// One of its controller's. Empty if it is unset.
    pub(super) fn variable(&self, name: &str) -> &str {
        variable_of(&self.controller, name)
    }

    pub(super) fn elects_a_leader(&self) -> bool {
        self.variable("LEADER_ELECTION") == "true"
    }

    pub(super) fn sdk_account(&self) -> &str {
        Some(self.variable("SDK_SERVICE_ACCOUNT"))
            .filter(|name| !name.is_empty())
            .unwrap_or(DEFAULT_SDK_ACCOUNT)
    }

    /// `None` if it was applied from rendered files.
    pub(super) fn helm_release(&self) -> Option<&str> {
        self.controller["metadata"]["annotations"][HELM_RELEASE[0]].as_str()
    }

    /// Whether `object` was installed together with its controller.
    pub(super) fn owns(&self, object: &Value) -> bool {
        let shares = |marks: &str, key: &str| {
            let [own, other] = [&self.controller, object].map(|it| &it["metadata"][marks][key]);
            own.is_string() && own == other
        };
        let name = text(&object["metadata"]["name"]);
        let is_its_kind = shares("labels", "app") || UNLABELLED.contains(&name);
        match self.helm_release() {
            Some(_) => is_its_kind && HELM_RELEASE.iter().all(|key| shares("annotations", key)),
            None => is_its_kind && (shares("labels", "release") || !shares("labels", "app")),
        }
    }

    pub(super) fn serves(&self, webhook: &Value) -> bool {
        let service = &webhook["clientConfig"]["service"];
        service["name"] == "agones-controller-service" && service["namespace"] == self.namespace
    }
}

pub(super) fn variable_of<'a>(deployment: &'a Value, name: &str) -> &'a str {
    let containers = items(&deployment["spec"]["template"]["spec"]["containers"]).iter();
    let variable = containers.flat_map(|it| items(&it["env"])).rfind(|variable| variable["name"] == name);
    variable.map_or("", |variable| text(&variable["value"]))
}
