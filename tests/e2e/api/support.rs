//! An agent with the `api` role, installed in a private control plane.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, Request};
use muster_model::manifest;
use serde_json::{Value, json};

use crate::support::{ControlPlane, Identity, Launch, Muster, Namespace, Scratch, eventually};

pub(crate) struct Installed {
    pub(crate) games: Namespace,
    address: SocketAddr,
    certificate: Vec<u8>,
    _agent: Muster,
    _plane: ControlPlane,
    folder: Scratch,
}

impl Installed {
    pub(crate) async fn start() -> Self {
        let plane = ControlPlane::start().await;
        let folder = Scratch::new();
        let names = ["muster-api.muster.svc".to_owned(), "127.0.0.1".to_owned()];
        let served = rcgen::generate_simple_self_signed(names).unwrap();
        let agent = Launch::agent(&plane)
            .flag("--roles", "allocator,api")
            .flag("--port-range", "voice=9000-9100")
            .flag("--api-listen", "127.0.0.1:0")
            .flag("--api-tls-cert", folder.write("api.crt", served.cert.pem()))
            .flag("--api-tls-key", folder.write("api.key", served.signing_key.serialize_pem()));
        let agent = agent.start().await;
        let api_in = |line: &str| serde_json::from_str::<Value>(line).ok()?["api"].as_str()?.parse().ok();
        let address = agent.log().lines().find_map(api_in).unwrap();
        let games = plane.namespace("api").await;
        let certificate = served.cert.der().to_vec();
        register(&games, address, &BASE64_STANDARD.encode(served.cert.pem())).await;
        Self { games, address, certificate, _agent: agent, _plane: plane, folder }
    }

    /// A client of the agent's own port, as opposed to the API server's.
    pub(crate) fn direct(&self, identity: Option<Identity>) -> kube::Client {
        let mut config = kube::Config::new(format!("https://{}", self.address).parse().unwrap());
        config.root_cert = Some(vec![self.certificate.clone()]);
        config.default_retry = false;
        if let Some(Identity { certificate, key }) = identity {
            let file = |name, text| Some(self.folder.write(name, text).display().to_string());
            config.auth_info.client_certificate = file("client.crt", certificate);
            config.auth_info.client_key = file("client.key", key);
        }
        config.try_into().unwrap()
    }
}

pub(crate) async fn post_status(client: &kube::Client, path: &str, body: &Value) -> u16 {
    let request = Request::post(path).header("content-type", "application/json");
    let request = request.body(body.to_string().into_bytes().into()).unwrap();
    client.send(request).await.unwrap().status().as_u16()
}

/// Nothing routes to a Service here, so the webhooks go by URL and the Service is an ExternalName.
async fn register(Namespace { api, .. }: &Namespace, address: SocketAddr, ca: &str) {
    api.create("/api/v1/namespaces", &json!({ "metadata": { "name": "muster" } })).await;
    let spec = json!({ "type": "ExternalName", "externalName": address.ip() });
    let service = json!({ "metadata": { "name": "muster-api" }, "spec": spec });
    api.create("/api/v1/namespaces/muster/services", &service).await;

    let yaml = include_str!("registration.yaml").replace("caBundle: CA", &format!("caBundle: {ca}"));
    for manifest in manifest::parse(&yaml.replace("port: 443", &format!("port: {}", address.port()))).unwrap()
    {
        let scope = manifest.namespace().map(|name| format!("namespaces/{name}/")).unwrap_or_default();
        let plural = manifest.kind().to_lowercase() + "s";
        let mut object = manifest.object;
        if let Some(client) = object.pointer_mut("/webhooks/0/clientConfig") {
            let path = client["service"].take()["path"].take();
            client["url"] = format!("https://{address}{}", path.as_str().unwrap()).into();
        }
        api.create(&format!("/apis/{}/{scope}{plural}", object["apiVersion"].as_str().unwrap()), &object)
            .await;
    }
    let discover =
        async || api.call(Method::GET, "/apis/allocation.agones.dev/v1", &Value::Null).await.unwrap();
    eventually("the aggregated API", discover, |answer| answer.status == 200).await;
}
