//! The controller role's flags, and its start.

use std::sync::Arc;
use std::time::Duration;

use muster_agent::api::Rules;
use muster_agent::controller::{Controller, PortRange, Settings};
use muster_agent::runtime::{
    AgonesWatch, Handover, KubernetesRuntime, PodSettings, RuntimeError, TokenHiding,
};
use muster_agent::store::KubernetesStore;
use muster_agent::{Architectures, CloudProduct};
use muster_kube::Client;
use muster_model::quantity::Quantity;
use muster_model::resources::{Amounts, ListLimit, Size};
use muster_process::flags::duration;
use muster_process::serving::Lifecycle;
use prometheus::Registry;
use tokio::runtime::{Builder, Handle};

const DEFAULT_IMAGE: &str = concat!("muster:", env!("CARGO_PKG_VERSION"));
const RETRY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Controller")]
pub(super) struct ControllerArgs {
    /// Host ports to give out, as FIRST-LAST or NAME=FIRST-LAST, separated by commas [default: 7000-8000]
    #[arg(long, env = "MUSTER_PORT_RANGE", value_name = "RANGES", value_delimiter = ',')]
    port_range: Vec<PortRange>,
    /// Stand by while Agones is installed, even if it is scaled to 0, until `muster migrate takeover`
    #[arg(long, env = "MUSTER_AWAIT_TAKEOVER", value_parser = clap::builder::BoolishValueParser::new())]
    await_takeover: bool,
    /// The kind of cluster: generic or gke-autopilot
    #[arg(long, env = "MUSTER_CLOUD_PRODUCT", value_name = "NAME", default_value = "generic")]
    cloud_product: CloudProduct,
    /// The greatest capacity that a game may give a list. The definitions must allow it
    #[arg(long, env = "MUSTER_MAX_LIST_CAPACITY", value_name = "N", default_value_t)]
    max_list_capacity: ListLimit,
    /// How long a crash leaves the cluster without a controller
    #[arg(long, env = "MUSTER_CONTROLLER_LEASE", value_name = "TIME", default_value = "15s", value_parser = lease)]
    controller_lease: Duration,
    /// The image of each Pod's SDK server. Its entry point must be muster
    #[arg(long, env = "MUSTER_SIDECAR_IMAGE", value_name = "IMAGE", default_value = DEFAULT_IMAGE)]
    sidecar_image: String,
    /// The architectures that the image has, such as amd64,arm64. Games run only on Linux nodes of these
    /// [default: this program's own]
    #[arg(long, env = "MUSTER_SIDECAR_ARCHITECTURES", value_name = "NAMES")]
    sidecar_architectures: Option<Architectures>,
    /// Secrets in each game's namespace with which to pull it, separated by commas
    #[arg(long, env = "MUSTER_SIDECAR_PULL_SECRET", value_name = "NAMES", value_delimiter = ',')]
    sidecar_pull_secret: Vec<String>,
    /// Pull that image for every Pod
    #[arg(long, env = "MUSTER_SIDECAR_ALWAYS_PULL", value_parser = clap::builder::BoolishValueParser::new())]
    sidecar_always_pull: bool,
    /// The SDK server's resource requests, such as cpu=30m,memory=16Mi
    #[arg(long, env = "MUSTER_SIDECAR_REQUESTS", value_name = "AMOUNTS", default_value = "cpu=30m", value_parser = amounts)]
    sidecar_requests: Amounts,
    /// Its resource limits [default: none]
    #[arg(long, env = "MUSTER_SIDECAR_LIMITS", value_name = "AMOUNTS", value_parser = amounts)]
    sidecar_limits: Option<Amounts>,
    /// The TCP port on which it answers the kubelet's probes. No game can use that port
    #[arg(long, env = "MUSTER_SIDECAR_HEALTH_PORT", value_name = "PORT", default_value_t = 8080, value_parser = clap::value_parser!(u16).range(1..))]
    sidecar_health_port: u16,
    /// The service account of Pods whose template names none
    #[arg(long, env = "MUSTER_SDK_SERVICE_ACCOUNT", value_name = "NAME", default_value = "agones-sdk")]
    sdk_service_account: String,
    /// Give that account's token to the SDK server alone. With false, it is hidden only from the game
    #[arg(
        long,
        env = "MUSTER_HIDE_TOKEN_FROM_ALL",
        value_name = "BOOL",
        action = clap::ArgAction::Set,
        num_args = 0..=1,
        default_value = "true",
        default_missing_value = "true",
        value_parser = clap::builder::BoolishValueParser::new()
    )]
    hide_token_from_all: bool,
}

fn lease(text: &str) -> Result<Duration, String> {
    // A Lease counts in whole seconds.
    let seconds = Some(duration(text)?.as_secs()).filter(|seconds| *seconds >= 2);
    seconds.map(Duration::from_secs).ok_or_else(|| "the least allowed is 2s".into())
}

/// A zero leaves the amount out, as in Agones' settings.
fn amounts(text: &str) -> Result<Amounts, String> {
    let mut amounts = Amounts::default();
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (name, amount) = pair.split_once('=').unwrap_or_default();
        let slot = match name.trim().to_ascii_lowercase().as_str() {
            "cpu" => &mut amounts.cpu,
            "memory" => &mut amounts.memory,
            _ => return Err("expected cpu=AMOUNT, memory=AMOUNT or both, such as cpu=30m,memory=16Mi".into()),
        };
        match amount.parse::<Quantity>().map_err(|error| error.to_string())? {
            amount if amount.is_negative() => return Err("an amount must not be negative".into()),
            amount => *slot = Some(amount).filter(Quantity::is_positive),
        }
    }
    Ok(amounts)
}

impl ControllerArgs {
    pub(super) fn rules(&self) -> Rules {
        let range_names = self.port_range.iter().map(|range| range.name.clone()).collect();
        let architectures = self.sidecar_architectures.clone().unwrap_or_default();
        Rules { range_names, cloud_product: self.cloud_product, architectures }
    }

    pub(super) async fn start(
        self,
        cluster_name: &str,
        watch_namespace: Option<String>,
        client: Client,
        registry: &Registry,
    ) -> anyhow::Result<Controller> {
        let mut settings = Settings::new(cluster_name, client.default_namespace());
        settings.lease_duration = self.controller_lease;
        settings.port_ranges.extend(self.port_range);
        settings.cloud_product = self.cloud_product;

        let mut pods = PodSettings::new(self.sidecar_image);
        pods.sidecar_architectures = self.sidecar_architectures.unwrap_or_default();
        pods.sidecar_pull_secrets = self.sidecar_pull_secret;
        pods.always_pull_sidecar = self.sidecar_always_pull;
        pods.sidecar_size =
            Size { requests: self.sidecar_requests, limits: self.sidecar_limits.unwrap_or_default() };
        pods.health_port = self.sidecar_health_port;
        pods.service_account = self.sdk_service_account;
        pods.list_limit = self.max_list_capacity;
        pods.autopilot_ports =
            (self.cloud_product == CloudProduct::GkeAutopilot).then(|| settings.port_ranges.default_range());
        if !self.hide_token_from_all {
            pods.token_hiding = TokenHiding::FromGame;
        }
        let store = Arc::new(KubernetesStore::new(client.clone(), watch_namespace.clone()));
        let runtime = KubernetesRuntime::new(client.clone(), watch_namespace, pods);
        let handover = if self.await_takeover { Handover::Takeover } else { Handover::AnyScaleDown };
        let agones = look_for_agones(client, handover).await?;
        settings.rival = agones.reasons();
        let threads = own_threads()?;
        threads.spawn(agones.run());
        let _entered = threads.enter();
        Ok(Controller::start(store, Arc::new(runtime), registry, settings)?)
    }
}

/// A set's job reads all of its servers, and no allocation may wait for a thread meanwhile.
fn own_threads() -> std::io::Result<Handle> {
    let runtime =
        Builder::new_multi_thread().worker_threads(2).thread_name("controller").enable_all().build()?;
    // It lasts as long as the process.
    Ok(Box::leak(Box::new(runtime)).handle().clone())
}

async fn look_for_agones(client: Client, handover: Handover) -> anyhow::Result<AgonesWatch> {
    loop {
        match AgonesWatch::start(client.clone(), handover).await {
            Ok(watch) => return Ok(watch),
            Err(RuntimeError::Refused(why)) => anyhow::bail!("cannot look for an Agones controller: {why}"),
            Err(error) => tracing::warn!(%error, "cannot look for an Agones controller yet"),
        }
        tokio::time::sleep(RETRY).await;
    }
}

pub(super) struct ControllerRole(pub(super) Controller);

#[async_trait::async_trait]
impl Lifecycle for ControllerRole {
    fn stopping(&self) {
        self.0.resign();
    }

    async fn finish(&self) {
        self.0.finish().await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn amounts_are_read_as_people_type_them() {
        assert_eq!(
            json!(amounts("CPU=0.5, memory=16Mi").unwrap()),
            json!({ "cpu": "0.5", "memory": "16Mi" })
        );
        assert!(amounts("").unwrap().is_empty() && amounts("cpu=0").unwrap().is_empty());
        for text in ["30m", "gpu=1", "cpu=", "memory=1GB", "cpu=-1"] {
            assert!(amounts(text).is_err(), "{text}");
        }
    }
}
