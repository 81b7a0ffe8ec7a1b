//! A region's CA and a gateway's client certificate are replaced while calls flow, and the policy never changes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::{
    Authority, Caller, ControlPlane, Launch, Muster, Namespace, Network, Scratch, Server, Transport,
    client_secret, dialled_and_linked, eventually, request, reusing, unique_name,
};

dialled_and_linked!(a_new_ca_outlasts_a_restart_of_both_sides_and_fails_no_call);

/// One region with a server, and a hub with a CA store.
struct Site {
    plane: &'static ControlPlane,
    home: Namespace,
    network: Network,
    files: Scratch,
    store: String,
}

impl Site {
    async fn start(transport: Transport, ca: &Authority) -> Self {
        let plane = ControlPlane::shared().await;
        let (home, network) = (plane.namespace("trust").await, Network::start(transport).await);
        let site = Self { plane, home, network, files: Scratch::new(), store: unique_name() };
        site.home.add_servers(Server::many("east", 1)).await;
        site.files.write("clients.crt", Authority::usual().certificate());
        site.serve(ca, &[ca]);
        let policy = site.network.policy("east", &site.home);
        let policy = policy
            .with("metadata.annotations", json!({ "muster.dev/server-name": site.network.cluster }))
            .with("spec.connectionInfo.serverCa", BASE64_STANDARD.encode(ca.certificate()));
        site.home.add_policy(policy).await;
        site
    }

    /// Replaces the agents' files.
    fn serve(&self, signer: &Authority, advertised: &[&Authority]) {
        let identity = signer.server_named(&self.network.cluster);
        self.files.write("ca.crt", String::from_iter(advertised.iter().map(|it| it.certificate())));
        self.files.write("tls.pem", identity.certificate + &identity.key);
    }

    async fn agent(&self) -> Muster {
        let file = |name| self.files.path().join(name);
        let agent =
            Launch::agent(self.plane).flag("--tls-cert", file("tls.pem")).flag("--tls-key", file("tls.pem"));
        let agent = agent.flag("--client-ca", file("clients.crt")).flag("--advertise-ca", file("ca.crt"));
        self.network.start_agent(agent.flag("--shutdown-delay", "1s")).await
    }

    async fn gateway(&self) -> Muster {
        let gateway = Launch::gateway(self.plane).flag("--watch-namespace", &self.home.name);
        self.network.gateway(gateway.flag("--ca-store", &self.store)).start().await
    }

    async fn create_store(&self) {
        self.home
            .api
            .create("/api/v1/namespaces/default/configmaps", &json!({ "metadata": { "name": self.store } }))
            .await;
    }

    async fn stores(&self, ca: &Authority) {
        let path = format!("/api/v1/namespaces/default/configmaps/{}", self.store);
        let line = ca.certificate().lines().nth(3).unwrap().to_owned();
        let stored = async || self.home.api.get(&path).await["data"].to_string();
        eventually("the new CA in the store", stored, |data| data.contains(&line)).await;
    }

    /// Calls the gateway that `caller` leads to at each moment, until a little after `change`. What that gives outlasts the calls.
    async fn under_load<T>(&self, caller: &RefCell<Rc<Caller>>, change: impl Future<Output = T>) {
        let (mut calls_since, is_done) = (0, Cell::new(false));
        let load = async {
            while calls_since < 10 {
                let caller = caller.borrow().clone();
                assert_eq!(caller.grpc(&reusing(&self.home.name)).await.server(), "east-0");
                calls_since += usize::from(is_done.get());
            }
        };
        tokio::join!(load, async {
            let kept = change.await;
            is_done.set(true);
            kept
        });
    }
}

async fn stop(mut server: Muster) {
    server.terminate().await;
    assert!(server.exited().await.success());
}

async fn a_new_ca_outlasts_a_restart_of_both_sides_and_fails_no_call(transport: Transport) {
    let [first, second, third] = ["first", "second", "third"].map(Authority::new);
    let site = Site::start(transport, &first).await;
    site.create_store().await;
    let (agent, gateway) = (site.agent().await, site.gateway().await);
    assert!(gateway.caller().grpc(&request(&site.home.name)).await.is_allocated());
    let caller = RefCell::new(gateway.caller().into());

    site.under_load(&caller, async {
        // In two steps, and then all at once, as cert-manager does it.
        site.serve(&first, &[&first, &second]);
        site.stores(&second).await;
        site.serve(&second, &[&second]);
        site.serve(&third, &[&third]);
        site.stores(&third).await;

        let new_agent = site.agent().await;
        if transport == Transport::Linked {
            gateway.reports("muster_gateway_links", 2).await;
        }
        stop(agent).await;
        let new_gateway = site.gateway().await;
        caller.replace(new_gateway.caller().into());
        new_gateway.reports("muster_gateway_cluster_up{cluster=east}", 1).await;
        let served = async || new_gateway.metric("muster_gateway_requests_total{outcome=allocated}").await;
        eventually("calls at the new gateway", served, |calls| *calls > Some(10)).await;
        stop(gateway).await;
        (new_agent, new_gateway)
    })
    .await;
}

#[tokio::test]
async fn a_stranger_is_not_followed_and_other_cas_in_the_policy_end_trust_in_those_that_were() {
    let [first, second, stranger] = ["first", "second", "stranger"].map(Authority::new);
    let site = Site::start(Transport::Dialled, &first).await;
    let (_agent, gateway) = (site.agent().await, site.gateway().await);
    site.serve(&second, &[&second]);
    gateway.reports("muster_gateway_unstored_cas", 1).await;
    site.create_store().await;
    site.stores(&second).await;
    gateway.reports("muster_gateway_unstored_cas", 0).await;

    let pin = async |cas: &[&Authority]| {
        let info = json!({ "serverCa": BASE64_STANDARD.encode(String::from_iter(cas.iter().map(|it| it.certificate()))) });
        site.home
            .api
            .patch(&site.home.policy_path("east"), &json!({ "spec": { "connectionInfo": info } }))
            .await;
    };
    let _renewed = site.agent().await;
    pin(&[&first, &stranger]).await;
    gateway.reports("muster_gateway_cluster_up{cluster=east}", 0).await;
    pin(&[&first]).await;
    gateway.reports("muster_gateway_cluster_up{cluster=east}", 1).await;

    // It advertises the policy's own CA, but cannot prove it.
    site.serve(&stranger, &[&first]);
    let _impostor = site.agent().await;
    site.gateway().await.reports("muster_gateway_cluster_up{cluster=east}", 0).await;
}

#[tokio::test]
async fn a_gateways_new_certificate_from_a_trusted_ca_fails_no_call_and_keeps_keys() {
    let site = Site::start(Transport::Dialled, &Authority::new("region")).await;
    let (_agent, gateway) = (site.agent().await, site.gateway().await);
    let keyed = gateway.caller().with_key("match-1");
    assert_eq!(keyed.grpc(&request(&site.home.name)).await.server(), "east-0");
    let connected = async || {
        let page = gateway.metrics_page().await;
        page.lines()
            .find(|it| it.starts_with("muster_gateway_endpoint_connected{") && it.ends_with(" 1"))
            .map(String::from)
    };
    let before = connected().await;
    site.under_load(&RefCell::new(gateway.caller().into()), async {
        let renewed = client_secret(&Authority::usual().client());
        site.home
            .api
            .patch(&site.home.secret_path(renewed["metadata"]["name"].as_str().unwrap()), &renewed)
            .await;
        eventually("a connection with the new certificate", connected, |now| now.is_some() && *now != before)
            .await;
    })
    .await;
    assert_eq!(keyed.grpc(&request(&site.home.name)).await.server(), "east-0");
}
