//! Who gets in, and that private keys stay private.

mod forgery;
pub(crate) mod support;

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use muster_model::attempt::{AttemptId, Release};
use muster_proto::agent::{Interest, release, watch};
use muster_proto::allocation::check_health;
use serde_json::{Value, json};

use crate::access::support::{Ports, as_admin, caller, dial};
use crate::support::{
    Authority, Caller, ControlPlane, Identity, Launch, Muster, PATIENCE, Policy, Protocol, ReservedPort,
    Scratch, TlsFiles, client_secret, eventually, http_get, multi_cluster,
};

/// What falls just short of a current certificate from `authority`, whose own name is `authority_name`.
fn near_misses(
    authority: &Authority,
    authority_name: &str,
    name: &str,
) -> [(&'static str, Option<Identity>); 6] {
    [
        ("no certificate", None),
        ("expired", Some(authority.client_during(name, 2000..2001))),
        ("not yet valid", Some(authority.client_during(name, 4000..4001))),
        ("from another authority", Some(Authority::new("stranger").client_named(name))),
        ("from an authority of the same name", Some(Authority::new(authority_name).client_named(name))),
        ("self-signed and not listed", Some(Identity::self_signed())),
    ]
}

#[tokio::test]
async fn only_trusted_client_certificates_are_served() {
    let (usual, self_signed) = (Authority::usual(), Identity::self_signed());
    let ports = Ports::start(8, Some(&self_signed.certificate)).await;
    let api_server = ControlPlane::proxy_authority().client_named("front-proxy");
    let strangers =
        near_misses(usual, "usual", "client").into_iter().chain([("the API server", Some(api_server))]);
    for (case, identity) in strangers {
        for (address, request) in ports.entrances() {
            assert_refused(&caller(address, identity.as_ref()), &request, case).await;
        }
        // Watch and Release share the connection, so this refuses them too.
        let refusal = dial(ports.agent.address, identity.as_ref()).await.expect_err(case).to_string();
        assert!(refusal.contains("certificate"), "{case}: {refusal}");
    }
    for (address, request) in ports.entrances() {
        assert_refused(&Caller::plaintext(address), &request, "no TLS").await;
    }
    assert!(ports.games.allocated().await.is_empty());

    for identity in [usual.client(), self_signed] {
        for (address, request) in ports.entrances() {
            for protocol in Protocol::BOTH {
                caller(address, Some(&identity)).call(protocol, &request).await.server();
            }
        }
        let connection = dial(ports.agent.address, Some(&identity)).await.unwrap();
        assert_eq!(release(connection, AttemptId([1; 16])).await.unwrap(), Release::NotFound);
    }
    assert_eq!(ports.games.allocated().await.len(), 8);
}

async fn assert_refused(caller: &Caller, request: &Value, case: &str) {
    for protocol in Protocol::BOTH {
        let reply = caller.try_call(protocol, request).await;
        assert!(reply.is_err(), "{case}, {protocol:?}: {reply:?}");
    }
}

#[tokio::test]
async fn only_the_api_server_allocates_on_the_api_port_whatever_user_is_named() {
    let (ports, proxies) = (Ports::start(1, None).await, ControlPlane::proxy_authority());
    let unknown =
        near_misses(proxies, "proxies", "front-proxy").map(|(case, identity)| (case, identity, 401));
    let others = [
        ("a matchmaker", Some(Authority::usual().client_named("front-proxy")), 401),
        ("a replica", Some(ports.replica.clone()), 401),
        ("the right authority, another name", Some(proxies.client_named("someone")), 403),
    ];
    for (case, identity, want) in unknown.into_iter().chain(others) {
        let caller = as_admin(caller(ports.api, identity.as_ref()));
        assert_eq!(ports.create(&caller, &json!({})).await, Some(want), "{case}");
        for path in
            ["/gameserverallocation", "/muster.agent.v1.Agent/Release", "/muster.agent.v1.Agent/Watch"]
        {
            assert_eq!(caller.post_to(path, "{}".into()).await.unwrap().status(), want, "{case}, {path}");
        }
    }
    assert_eq!(ports.create(&as_admin(Caller::plaintext(ports.api)), &json!({})).await, None);
    assert!(ports.games.allocated().await.is_empty());

    assert_eq!(ports.create(&ports.api_server(), &json!({})).await, Some(201));
    assert_eq!(ports.games.allocated().await, ["east-0"]);
}

#[tokio::test]
async fn a_removed_authority_loses_its_open_connections_and_no_other_does() {
    let authority = Authority::new("guests");
    let ports = Ports::start(1, Some(&authority.certificate())).await;
    let (guest, member) = (authority.client(), Authority::usual().client());
    let mut connections = Vec::new();
    for (address, _) in ports.entrances() {
        let pair = [dial(address, Some(&guest)).await.unwrap(), dial(address, Some(&member)).await.unwrap()];
        check_health(pair[0].clone()).await.unwrap();
        connections.push(pair);
    }
    let mut reports = watch(connections[0][0].clone(), Interest::Everything).await.unwrap();
    reports.next().await.unwrap().unwrap();

    std::fs::remove_file(ports.folder.path().join("clients/guest.crt")).unwrap();
    tokio::time::timeout(PATIENCE, reports.any(async |report| report.is_err())).await.unwrap();
    for [guests, members] in connections {
        eventually("the connection to end", async || check_health(guests.clone()).await, Result::is_err)
            .await
            .unwrap_err();
        check_health(members).await.unwrap();
    }
    for (address, request) in ports.entrances() {
        assert_refused(&caller(address, Some(&guest)), &request, "a new connection").await;
    }
    assert!(ports.games.allocated().await.is_empty());
}

/// Each with a policy that names it. Only the first is sound.
fn secrets_and_policies(identity: &Identity, endpoint: SocketAddr) -> Vec<(Value, Policy)> {
    let Identity { certificate, key } = identity;
    let encoded = BASE64_STANDARD.encode(key);
    let entries = [
        json!({ "tls.crt": certificate, "tls.key": key }),
        json!({ "tls.crt": key, "tls.key": certificate }),
        json!({ "tls.crt": certificate, "tls.key": key.replace('\n', " ") }),
        json!({ "tls.crt": certificate, "tls.key": key.replace("-----END", "!") }),
        json!({ "tls.crt": certificate, "tls.key": encoded }),
        json!({ "tls.crt": Authority::usual().client().certificate, "tls.key": key }),
        json!({ "tls.crt": certificate, "tls.key": key, "ca.crt": key }),
    ];
    let pair = |(number, entries): (usize, Value)| {
        let name = format!("s{number}");
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": entries });
        (secret, Policy::to(&name, &[endpoint], "games").with("spec.connectionInfo.secretName", name))
    };
    entries.into_iter().enumerate().map(pair).collect()
}

/// All that it shows, after a call that goes by its policies.
async fn output(gateway: &Muster, namespace: &str) -> String {
    let mut output = format!("{:?}", gateway.caller().rest(&multi_cluster(namespace)).await);
    for path in ["/", "/metrics", "/v1/status", "/v1/decisions"] {
        let page = http_get(gateway.admin, path).await.unwrap();
        assert_eq!(page.status(), 200);
        output += &String::from_utf8_lossy(page.body());
    }
    output + &gateway.log() + &gateway.stdout()
}

#[tokio::test]
async fn a_private_key_is_in_no_log_metric_or_page_however_it_is_broken() {
    let (plane, folder, closed) = (ControlPlane::shared().await, Scratch::new(), ReservedPort::new());
    let (hub, identity) = (plane.namespace("hub").await, Authority::usual().client());
    let (key, encoded) = (&identity.key, BASE64_STANDARD.encode(&identity.key));
    let mut items = Vec::new();
    for (secret, policy) in secrets_and_policies(&identity, closed.address) {
        hub.api.create(&hub.secret_path(""), &secret).await;
        items.extend([secret, policy.0.clone()]);
        hub.add_policy(policy).await;
    }
    // What an API server would not store: a key that is not base64, and one that a slip made a field's name.
    let mut secret = client_secret(&identity);
    secret["data"] = json!({ "tls.key": key, format!("ca.crt:{encoded}"): 1 });
    items.extend([secret, Policy::to("unstorable", &[closed.address], "games").0]);
    let list = json!({ "kind": "List", "items": items }).to_string();

    let tls = TlsFiles::write(&folder, Authority::usual());
    let from_files = Launch::gateway_with_files(&folder.write("policies.yaml", &list)).tls(&tls);
    let from_kubernetes = Launch::gateway(plane).flag("--watch-namespace", &hub.name);
    let start = async |gateway: Launch| gateway.flag("--log-level", "trace").start().await;
    let (from_files, from_kubernetes) = tokio::join!(start(from_files), start(from_kubernetes));
    from_files.reports("muster_policy_errors", 7).await;
    from_kubernetes.reports("muster_policy_errors", 6).await;
    let mut shown = output(&from_files, "default").await + &output(&from_kubernetes, &hub.name).await;

    folder.write("tls.key", key.replace('\n', " "));
    folder.write("policies.yaml", format!("kind: Secret\nstringData:\n  tls.key: |\n{key}"));
    from_files.logged("cannot reload the TLS files").await;
    from_files.reports("muster_policy_source_ok", 0).await;
    shown += &output(&from_files, "default").await;
    // Neither starts: with that key file, and with a key where its path belongs.
    let agent = || Launch::agent(plane).flag("--log-level", "trace").tls(&tls);
    shown += &agent().run().await.failure();
    shown += &agent().without("--tls-key").variable("MUSTER_TLS_KEY", key).run().await.failure();

    let lines = key.lines().filter(|line| !line.starts_with('-'));
    for part in lines.chain([&encoded[100..140]]) {
        assert!(!shown.contains(part), "{shown}");
    }
}
