//! Every port that allocates, before one namespace of servers.

use std::net::SocketAddr;

use http::HeaderName;
use muster_net::{Channel, ClientIdentity, ClientSecurity, ClientTls, Connection, DialError};
use serde_json::{Value, json};

use crate::support::{
    Authority, Caller, ControlPlane, Identity, Launch, Muster, Namespace, Policy, Scratch, Server, TlsFiles,
    eventually, multi_cluster, request,
};

pub(crate) struct Ports {
    pub(crate) games: Namespace,
    pub(crate) agent: Muster,
    pub(crate) gateway: Muster,
    /// The agent's aggregated API.
    pub(crate) api: SocketAddr,
    /// The agent's serving certificate, which only its replicas hold.
    pub(crate) replica: Identity,
    /// Agent and gateway trust the files in `clients/`.
    pub(crate) folder: Scratch,
}

impl Ports {
    /// They trust the usual authority, and the `guest` certificate if there is one.
    pub(crate) async fn start(servers: usize, guest: Option<&str>) -> Self {
        let (plane, folder, usual) = (ControlPlane::shared().await, Scratch::new(), Authority::usual());
        let games = plane.namespace("access").await;
        games.add_servers(Server::many("east", servers)).await;
        folder.write("clients/usual.crt", usual.certificate());
        folder.write("clients/guest.crt", guest.unwrap_or_default());
        let files = |name: &str, identity: &Identity| TlsFiles {
            certificate: folder.write(&format!("{name}.crt"), &identity.certificate),
            key: folder.write(&format!("{name}.key"), &identity.key),
            client_ca: folder.path().join("clients"),
        };
        let replica = usual.server();
        let agent = Launch::agent(plane).flag("--roles", "allocator,api").flag("--api-listen", "127.0.0.1:0");
        let agent = agent.flag("--watch-namespace", &games.name).tls(&files("agent", &replica)).start().await;
        let api_in = |line: &str| serde_json::from_str::<Value>(line).ok()?["api"].as_str()?.parse().ok();
        let api = agent.log().lines().find_map(api_in).unwrap();
        let gateway = Launch::gateway_for(&[Policy::new("east", &[agent.address], &games)]);
        let gateway = gateway.tls(&files("gateway", &usual.server())).start().await;

        let ports = Self { games, agent, gateway, api, replica, folder };
        let create = async || ports.create(&ports.api_server(), &json!({ "selectors": 0 })).await;
        eventually("the agent to know the API server", create, |status| *status != Some(503)).await;
        ports
    }

    /// The agent's port and the gateway's, each with a request for any server.
    pub(crate) fn entrances(&self) -> [(SocketAddr, Value); 2] {
        [(self.agent.address, request(&self.games.name)), (self.gateway.address, multi_cluster("default"))]
    }

    pub(crate) fn api_server(&self) -> Caller {
        as_admin(caller(self.api, Some(&ControlPlane::proxy_authority().client_named("front-proxy"))))
    }

    /// The HTTP status for a GameServerAllocation with this spec, if the call gets that far.
    pub(crate) async fn create(&self, caller: &Caller, spec: &Value) -> Option<u16> {
        let path =
            format!("/apis/allocation.agones.dev/v1/namespaces/{}/gameserverallocations", self.games.name);
        let reply = caller.post_to(&path, json!({ "spec": spec }).to_string()).await;
        reply.ok().map(|reply| reply.status().as_u16())
    }
}

pub(crate) fn caller(address: SocketAddr, identity: Option<&Identity>) -> Caller {
    Caller::tls(address, Authority::usual(), identity)
}

/// With the headers in which an API server names its user.
pub(crate) fn as_admin(caller: Caller) -> Caller {
    let headers = [("x-remote-user", "admin"), ("x-remote-group", "system:masters")];
    let headers = headers.map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
    headers.into_iter().fold(caller, Caller::with_header)
}

/// One HTTP/2 connection, as a gateway opens it. It is never dialled again.
pub(crate) async fn dial(address: SocketAddr, identity: Option<&Identity>) -> Result<Connection, DialError> {
    let identity =
        identity.map(|it| ClientIdentity { cert: it.certificate.as_bytes(), key: it.key.as_bytes() });
    let tls = ClientTls::new(identity, &[Authority::usual().certificate().as_bytes()]).unwrap();
    Channel::new(address.into(), ClientSecurity::Tls(tls)).connect().await
}
