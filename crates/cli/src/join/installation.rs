//! An agent or a gateway, as its Service describes it.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use muster_net::Address;
use serde_json::{Value, json};

use crate::kubernetes::{Cluster, Object, items, text};
use crate::progress::Poller;

const ADMIN_PORT: u16 = 8080;

/// A chart's other Services have the component's label too, but not the annotation `mark`.
pub(super) struct Component {
    kind: &'static str,
    mark: &'static str,
}

pub(super) const AGENT: Component = Component { kind: "agent", mark: "muster.dev/clients" };
pub(super) const GATEWAY: Component = Component { kind: "gateway", mark: "muster.dev/policy-namespaces" };

pub(super) struct Installation {
    pub(super) cluster: Cluster,
    pub(super) id: Object,
    pub(super) service: Value,
}

pub(super) struct Pod {
    pub(super) name: String,
    container: String,
}

impl Installation {
    pub(super) async fn find(
        cluster: Cluster,
        Component { kind, mark }: Component,
        named: Option<&(String, String)>,
    ) -> anyhow::Result<Self> {
        let mut services = match named {
            Some((namespace, name)) => vec![cluster.get(&Object::new("services", namespace, name)).await?],
            None => {
                cluster
                    .list(&Object::new("services", "", ""), &format!("muster.dev/component={kind}"))
                    .await?
            }
        };
        services.retain(|service| !text(&service["metadata"]["annotations"][mark]).is_empty());
        let id = |service: &Value| {
            let metadata = &service["metadata"];
            Object::new("services", text(&metadata["namespace"]), text(&metadata["name"]))
        };
        let context = &cluster.context;
        match (services.as_slice(), named) {
            ([service], _) => Ok(Self { id: id(service), service: service.clone(), cluster }),
            ([], Some((namespace, name))) => {
                bail!(
                    "context {context}: Service {namespace}/{name} is no {kind}'s: it lacks the annotation {mark}"
                )
            }
            ([], None) => bail!("context {context} has no {kind}; install the muster-{kind} chart there"),
            _ => {
                let names: Vec<_> =
                    services.iter().map(id).map(|id| format!("{}/{}", id.namespace, id.name)).collect();
                bail!("context {context} has several {kind}s; choose with --{kind}: {}", names.join(", "))
            }
        }
    }

    /// The annotation `muster.dev/KEY`.
    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        Some(text(&self.service["metadata"]["annotations"][format!("muster.dev/{key}")]))
            .filter(|v| !v.is_empty())
    }

    pub(super) fn beside(&self, resource: &'static str, name: &str) -> Object {
        Object::new(resource, &self.id.namespace, name)
    }

    /// Waits until the Service `name` has an address. Errors call it `whose`, and say that `flag` gives one.
    pub(super) async fn service_addresses(
        &self,
        name: &str,
        (whose, flag): (&str, &str),
        limit: Duration,
    ) -> anyhow::Result<Vec<Address>> {
        let failure = |cause: String| anyhow!("{whose} {cause}; give one with {flag}");
        let mut wait = Poller::new(limit);
        loop {
            let service = self.cluster.get(&self.beside("services", name)).await?;
            if let Some(addresses) = addresses(&service).map_err(|error| failure(format!("{error:#}")))? {
                return Ok(addresses);
            }
            let blocker = format!("{whose} load balancer has no address yet");
            wait.again(blocker).await.map_err(|blocker| anyhow!("{blocker}; give one with {flag}"))?;
        }
    }

    /// Tells this installation from any other.
    pub(super) fn short_uid(&self) -> String {
        text(&self.service["metadata"]["uid"]).chars().take(8).collect()
    }

    /// Those that run and are not stopping.
    pub(super) async fn pods(&self) -> anyhow::Result<Vec<Pod>> {
        let Some(selector) = self.service["spec"]["selector"].as_object() else { return Ok(Vec::new()) };
        let selector: Vec<_> = selector.iter().map(|(key, value)| format!("{key}={}", text(value))).collect();
        let mut pods = self.cluster.list(&self.beside("pods", ""), &selector.join(",")).await?;
        pods.retain(|pod| {
            pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
        });
        let read = |pod: &Value| {
            let containers = &pod["spec"]["containers"];
            let own = items(containers).iter().find(|container| container["name"] == "muster");
            Pod {
                name: text(&pod["metadata"]["name"]).into(),
                container: text(&own.unwrap_or(&containers[0])["name"]).into(),
            }
        };
        Ok(pods.iter().map(read).collect())
    }

    pub(super) async fn metrics(&self, pod: &Pod) -> anyhow::Result<String> {
        self.cluster
            .read(&self.beside("pods/proxy", &pod.name), &format!(":{ADMIN_PORT}/proxy/metrics"))
            .await
    }

    /// The last entries of its JSON log, newest first.
    pub(super) async fn log(&self, pod: &Pod) -> anyhow::Result<Vec<Value>> {
        let query = format!("/log?container={}&tailLines=5000", pod.container);
        let log = self.cluster.read(&self.beside("pods/log", &pod.name), &query).await?;
        Ok(log.lines().rev().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    /// A kubelet refreshes a Pod's mounted ConfigMaps at once when the Pod changes, and otherwise in a minute or so.
    pub(super) async fn refresh_mounts(&self) {
        let patch =
            json!({ "metadata": { "annotations": { "muster.dev/refreshed": jiff::Timestamp::now() } } });
        for pod in self.pods().await.unwrap_or_default() {
            self.cluster.patch(&self.beside("pods", &pod.name), &patch).await.ok();
        }
    }
}

/// Where others reach `service`. `None` while its load balancer has no address.
fn addresses(service: &Value) -> anyhow::Result<Option<Vec<Address>>> {
    let spec = &service["spec"];
    let hosts: Vec<_> = match (text(&spec["type"]), text(&spec["clusterIP"])) {
        ("LoadBalancer", _) => {
            let ingress = items(&service["status"]["loadBalancer"]["ingress"]).iter();
            ingress.filter_map(|entry| entry["hostname"].as_str().or(entry["ip"].as_str())).take(16).collect()
        }
        ("ClusterIP", ip) if ip != "None" => vec![ip],
        (kind, _) => bail!("{kind} Service has no address of its own"),
    };
    let ports = &spec["ports"];
    let port = &items(ports).iter().find(|port| port["name"] == "allocate").unwrap_or(&ports[0])["port"];
    let address = |host: &&str| {
        let text = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        text.parse().context("Service has an address that cannot be read")
    };
    (!hosts.is_empty()).then(|| hosts.iter().map(address).collect()).transpose()
}
