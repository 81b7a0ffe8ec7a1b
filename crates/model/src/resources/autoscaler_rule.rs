//! The autoscaling policies that hold no other policy.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Share, null_as_default};
use crate::validation::{Cause, Invalid};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScalingKind {
    Buffer,
    Counter,
    List,
    Webhook,
    Schedule,
    Chain,
    Wasm,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ScalingRule {
    /// Which of the blocks beside it applies. The others are ignored.
    #[serde(rename = "type")]
    pub kind: ScalingKind,
    /// Keeps spare servers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buffer: Option<BufferRule>,
    /// Keeps spare room in a counter, summed over the Fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counter: Option<RoomRule>,
    /// Keeps spare room in a list, summed over the Fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<RoomRule>,
    /// Asks an HTTP server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookRule>,
    /// Asks a WebAssembly module.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wasm: Option<WasmRule>,
}

/// An Extism plug-in, whose function takes and returns what a webhook does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct WasmRule {
    /// Where to get the module.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<WasmSource>,
    /// The function to call. `scale` unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// Settings for the module to read.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub config: BTreeMap<String, String>,
    /// The module's SHA-256, as 64 hexadecimal digits. Any other module is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WasmSource {
    /// An HTTP server that gives the module to a GET.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<WebhookRule>,
}

impl WasmRule {
    pub fn source(&self) -> Result<&WebhookRule, Invalid> {
        let url = self.from.as_ref().and_then(|from| from.url.as_ref());
        url.ok_or_else(|| Invalid::new("from", "must have a url").because(Cause::Required))
    }

    pub fn function(&self) -> &str {
        self.function.as_deref().filter(|name| !name.is_empty()).unwrap_or("scale")
    }

    pub fn hash(&self) -> Option<&str> {
        self.hash.as_deref().filter(|hash| !hash.is_empty())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BufferRule {
    /// How many servers to have beyond the Allocated ones: a number, or a percentage of all servers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Share")]
    pub buffer_size: Option<Share>,
    /// The fewest servers.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub min_replicas: i32,
    /// The most servers.
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoomRule {
    /// The name of the counter or list in the Fleet's template.
    pub key: String,
    /// How much room to keep: a number, or a percentage of that room plus the Allocated servers' count.
    pub buffer_size: Share,
    /// The least capacity, over all servers.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub min_capacity: i64,
    /// The most capacity, over all servers.
    #[schemars(range(min = 1))]
    pub max_capacity: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebhookRule {
    /// An http or https URL. Give this or `service`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A Service in the cluster. It is called over https if there is a `caBundle`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<WebhookService>,
    /// The CAs to trust in place of the system's, as PEM in base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "byte"))]
    pub ca_bundle: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WebhookService {
    /// The Service's name.
    pub name: String,
    /// Its namespace. `default` unless given.
    #[serde(default)]
    pub namespace: String,
    /// The path to call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// 8000 unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

impl WebhookRule {
    pub fn uri(&self) -> Result<Uri, Invalid> {
        match (&self.url, &self.service) {
            (Some(url), None) => {
                web_uri(url).ok_or_else(|| Invalid::new("url", "must be an http or https URL"))
            }
            (None, Some(WebhookService { name, namespace, path, port })) => {
                let scheme = if self.bundle().is_some() { "https" } else { "http" };
                let namespace = if namespace.is_empty() { "default" } else { namespace };
                let path = path.as_deref().unwrap_or_default().trim_start_matches('/');
                let host = format!("{name}.{namespace}.svc");
                web_uri(&format!("{scheme}://{host}:{}/{path}", port.unwrap_or(8000)))
                    .filter(|uri| !name.is_empty() && uri.host() == Some(&host))
                    .ok_or_else(|| Invalid::new("service", "its name, namespace and path must form a URL"))
            }
            (url, _) => {
                let cause = if url.is_some() { Cause::Duplicate } else { Cause::Required };
                Err(Invalid::new("url", "exactly one of url and service must be given").because(cause))
            }
        }
    }

    /// The PEM of `caBundle`.
    pub fn roots(&self) -> Result<Option<Vec<u8>>, Invalid> {
        let read = |text: &str| {
            let pem = STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).ok();
            pem.filter(|pem| String::from_utf8_lossy(pem).contains("-----BEGIN CERTIFICATE-----"))
                .ok_or_else(|| Invalid::new("caBundle", "must be PEM certificates in base64"))
        };
        self.bundle().map(read).transpose()
    }

    fn bundle(&self) -> Option<&str> {
        self.ca_bundle.as_deref().filter(|text| !text.is_empty())
    }
}

fn web_uri(text: &str) -> Option<Uri> {
    let uri: Uri = text.parse().ok()?;
    (matches!(uri.scheme_str()?, "http" | "https") && !uri.host()?.is_empty()).then_some(uri)
}
