//! An agent in the chart's migrate mode, as its ConfigMap describes it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use muster_model::manifest;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kubernetes::{ADMISSION, Cluster, Object, text};

const LABEL: &str = "muster.dev/migration";

pub(super) struct Agent {
    pub(super) namespace: String,
    pub(super) settings: Settings,
    /// The admission policies and webhooks.
    pub(super) admission: Vec<Manifest>,
    pub(super) api_service: Manifest,
    pub(super) definitions: Vec<Manifest>,
    /// What games need, and Agones provides until it is removed.
    pub(super) for_games: Vec<Manifest>,
    /// Of the ConfigMap, and not Helm's. So an undo works even after the agent's release is rolled back or removed.
    pub(super) copy: Manifest,
}

#[derive(Clone, Copy)]
pub(super) enum Source {
    Chart,
    Copy,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    pub(super) release: String,
    pub(super) deployment: String,
    pub(super) game_namespaces: BTreeSet<String>,
    pub(super) port_ranges: BTreeMap<String, String>,
    pub(super) max_list_capacity: i64,
    pub(super) cloud_product: String,
    /// Empty where the image alone knows them.
    #[serde(default)]
    pub(super) architectures: Vec<String>,
    pub(super) create_service_account: bool,
    pub(super) ping_services: Vec<String>,
}

/// An object of the agent's chart, marked so that its Helm release can adopt it.
pub(super) struct Manifest {
    pub(super) id: Object,
    pub(super) body: Value,
}

impl Agent {
    pub(super) async fn find(cluster: &Cluster, source: Source) -> anyhow::Result<Option<Self>> {
        let mark = match source {
            Source::Chart => "true",
            Source::Copy => "copy",
        };
        let maps = cluster.list(&Object::new("configmaps", "", ""), &format!("{LABEL}={mark}")).await?;
        match maps.as_slice() {
            [] => Ok(None),
            [map] => Self::read(map)
                .map(Some)
                .with_context(|| format!("cannot read {}", Object::of("configmaps", map))),
            _ => bail!("context {} has several agents in the migrate mode", cluster.context),
        }
    }

    fn read(map: &Value) -> anyhow::Result<Self> {
        let namespace = text(&map["metadata"]["namespace"]);
        let settings: Settings = serde_json::from_str(text(&map["data"]["settings.json"]))?;
        let manifests = |key: &str| -> anyhow::Result<Vec<Manifest>> {
            let objects = manifest::parse(text(&map["data"][key]))?.into_iter();
            objects.map(|it| Manifest::of(it, namespace, &settings.release)).collect()
        };
        let mut admission = manifests("takeover.yaml")?;
        let api_service = admission.extract_if(.., |it| it.body["kind"] == "APIService").next();
        let name = format!("{}-takeover", settings.deployment);
        let metadata = json!({ "name": name, "namespace": namespace, "labels": { LABEL: "copy" } });
        let body =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": map["data"] });
        Ok(Self {
            copy: Manifest { id: Object::of("configmaps", &body), body },
            namespace: namespace.into(),
            api_service: api_service.context("it has no APIService")?,
            admission,
            definitions: manifests("crds.yaml")?,
            for_games: manifests("finish.yaml")?,
            settings,
        })
    }

    pub(super) fn deployment(&self) -> Object {
        Object::new("deployments", &self.namespace, &self.settings.deployment)
    }
}

impl Manifest {
    fn of(manifest: manifest::Manifest, namespace: &str, release: &str) -> anyhow::Result<Self> {
        let others = ["apiservices", "customresourcedefinitions", "serviceaccounts", "poddisruptionbudgets"];
        let plural = (manifest.kind().to_lowercase() + "s").replace("policys", "policies");
        let resource = ADMISSION.into_iter().chain(others).find(|known| *known == plural);
        let resource =
            resource.with_context(|| format!("this muster does not know a {}", manifest.kind()))?;
        let mut body = manifest.object;
        let is_marked =
            |field: &str| body["metadata"][field].is_null() || body["metadata"][field].is_object();
        anyhow::ensure!(
            body["metadata"].is_object() && is_marked("labels") && is_marked("annotations"),
            "bad metadata"
        );
        let metadata = &mut body["metadata"];
        metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
        metadata["annotations"]["meta.helm.sh/release-name"] = release.into();
        metadata["annotations"]["meta.helm.sh/release-namespace"] = namespace.into();
        if resource == "customresourcedefinitions" {
            metadata["annotations"]["helm.sh/resource-policy"] = "keep".into();
        }
        Ok(Self { id: Object::of(resource, &body), body })
    }
}
