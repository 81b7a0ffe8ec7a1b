//! `muster doctor`, and `muster status` with several hubs.

use std::time::{Duration, SystemTime};

use rcgen::{CertificateParams, KeyPair};
use serde_json::{Value, json};

use crate::support::{
    Authority, Cluster, ControlPlane, Identity, Launch, Link, Muster, Policy, Proxy, ReservedPort, Scratch,
    eventually, http_get,
};

/// As a matchmaker with this certificate.
fn doctor_as(gateway: &Muster, identity: &Identity, folder: &Scratch) -> Launch {
    Launch::new(["doctor", "--admin", &gateway.admin.to_string(), "--server", &gateway.address.to_string()])
        .flag("--tls-cert", folder.write("client.crt", &identity.certificate))
        .flag("--tls-key", folder.write("client.key", &identity.key))
        .flag("--server-ca", folder.write("ca.crt", Authority::usual().certificate()))
}

fn doctor(gateway: &Muster, folder: &Scratch) -> Launch {
    doctor_as(gateway, &Authority::usual().client(), folder)
}

/// It must fail, with a problem whose subject, cause and fix hold all these words.
async fn finds(doctor: Launch, words: &[&str]) -> Value {
    let finished = doctor.flag("-o", "json").run().await;
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    let is_it = |problem: &Value| words.iter().all(|word| problem.to_string().contains(word));
    assert!(report["problems"].as_array().unwrap().iter().any(is_it), "{words:?} in {report:#}");
    assert_eq!(finished.status.code(), Some(1), "{report:#}");
    report
}

async fn east(servers: usize) -> Cluster {
    Cluster::start(ControlPlane::shared().await, "east", servers).await
}

#[tokio::test]
async fn a_healthy_federation_passes_and_nothing_is_taken_counted_or_awaited() {
    let (east, west) = Cluster::pair(1, 1).await;
    // A gateway has only the allocation API, as Agones has.
    let plain = Launch::gateway_for(&[west.policy()]).start().await;
    let policies = [east.policy(), Policy::to("west", &[plain.address], "default")];
    let gateway = Launch::gateway_for(&policies).flag("--default-wait", "5m").start().await;
    let folder = Scratch::new();

    let text = doctor(&gateway, &folder).run().await.success();
    assert!(text.contains("namespace default: a request reached 2 of 2 clusters"), "{text}");
    assert!(text.contains("the Fleets and target namespace of west, which has no Muster agent"), "{text}");
    assert!(text.ends_with("No problems found.\n") && text.lines().count() == 6, "{text}");

    east.agent.reports("muster_agent_requests_total{outcome=full}", 1).await;
    plain.reports("muster_gateway_requests_total{outcome=full}", 1).await;
    assert_eq!(gateway.metric("muster_gateway_requests_total").await, Some(0));
    assert_eq!(gateway.attempts("").await, 0);
    assert_eq!(http_get(gateway.admin, "/v1/decisions").await.unwrap().body(), "[]");
    assert_eq!([east.games.allocated().await.len(), west.games.allocated().await.len()], [0, 0]);
}

#[tokio::test]
async fn what_bars_the_matchmakers_way_in_is_named() {
    let east = east(1).await;
    let gateway = Launch::gateway_for(&[east.policy()]).start().await;
    let (folder, other) = (Scratch::new(), Authority::new("other"));

    finds(doctor_as(&gateway, &other.client(), &folder), &["rejected our certificate", "--client-ca"]).await;
    let expired = Authority::usual().client_during("old", 2000..2001);
    finds(doctor_as(&gateway, &expired, &folder), &["client.crt", "expired on 2001-01-01", "Renew"]).await;
    let anonymous = doctor(&gateway, &folder).without("--tls-cert").without("--tls-key");
    finds(anonymous, &["requires a client certificate", "--tls-cert"]).await;
    let wrong_ca = folder.write("other.crt", other.certificate());
    finds(doctor(&gateway, &folder).flag("--server-ca", wrong_ca), &["is not trusted", "--server-ca"]).await;
    let closed = ReservedPort::new();
    finds(doctor(&gateway, &folder).flag("--server", closed.address.to_string()), &["refused"]).await;
    finds(doctor(&gateway, &folder).flag("-n", "gmaes"), &["namespace gmaes", "muster join"]).await;
}

/// Self-signed, for one name, and in its last day of ninety.
fn ending(name: &str) -> Identity {
    const DAY: Duration = Duration::from_hours(24);
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.not_before = (SystemTime::now() - 89 * DAY).into();
    params.not_after = (SystemTime::now() + DAY).into();
    let key = KeyPair::generate().unwrap();
    Identity { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
}

#[tokio::test]
async fn a_wrong_name_and_certificates_near_their_end_are_named() {
    let (east, folder) = (east(1).await, Scratch::new());
    let (server, client) = (ending("gateway.example.com"), ending("matchmaker.example.com"));
    let certificate = folder.write("server.crt", &server.certificate);
    let gateway = Launch::gateway_for(&[east.policy()]).flag("--tls-cert", &certificate);
    let gateway = gateway.flag("--tls-key", folder.write("server.key", &server.key)).start().await;
    for words in
        [["wrong name", "Dial a name"], ["client certificate", "expires soon"], ["server CA", "expires soon"]]
    {
        finds(doctor_as(&gateway, &client, &folder).flag("--server-ca", &certificate), &words).await;
    }
}

#[tokio::test]
async fn a_denied_namespace_is_named_at_the_gateway_and_at_an_agent() {
    let (plane, folder) = (ControlPlane::shared().await, Scratch::new());
    let callers = |name, namespace| {
        let rules = json!({ "callers": [{ "name": "localhost", "namespaces": [namespace] }] });
        folder.write(name, rules.to_string())
    };
    let games = plane.namespace("east").await;
    let agent = Launch::agent(plane).flag("--callers", callers("agent.json", "racing")).start().await;
    let gateway = Launch::gateway_for(&[Policy::new("east", &[agent.address], &games)]);
    let gateway = gateway.flag("--callers", callers("gateway.json", "default")).start().await;

    finds(doctor(&gateway, &folder).flag("-n", "racing"), &["may not use", "gateway's --callers"]).await;
    finds(doctor(&gateway, &folder), &["cluster east", "may not use", "agent's --callers"]).await;
}

#[tokio::test]
async fn a_path_that_looks_up_but_fails_requests_is_found() {
    let (east, folder) = (east(1).await, Scratch::new());
    let plain = Launch::gateway_for(&[east.policy()]).start().await;
    let gateway = Launch::gateway_for(&[Policy::to("west", &[plain.address], "gmaes")]).start().await;
    assert_eq!(gateway.metric("muster_gateway_cluster_up").await, Some(1));
    finds(doctor(&gateway, &folder), &["cluster west", "for namespace gmaes failed"]).await;
}

#[tokio::test]
async fn the_gateways_own_problems_are_told_and_an_outage_only_once() {
    let (east, folder, closed) = (east(1).await, Scratch::new(), ReservedPort::new());
    let policies = [
        Policy::to("east", &[east.agent.address], "gmaes"),
        Policy::to("west", &[closed.address], "default"),
        Policy::to("broken", &[], "default"),
    ];
    let gateway = Launch::gateway_for(&policies).start().await;
    gateway.reports("muster_gateway_cluster_up{cluster=west}", 0).await;

    finds(doctor(&gateway, &folder), &["policy default/east", "gmaes"]).await;
    finds(doctor(&gateway, &folder), &["policy default/broken", "skipped"]).await;
    let report = finds(doctor(&gateway, &folder), &["cluster west", "refused"]).await;
    let problems = report["problems"].as_array().unwrap();
    assert_eq!(problems.iter().filter(|it| it["subject"] == "cluster west").count(), 1, "{report:#}");
    // Without the admin port, the probe alone finds the outage.
    finds(doctor(&gateway, &folder).without("--admin"), &["cluster west", "a request to", "refused"]).await;
}

#[tokio::test]
async fn hubs_that_disagree_or_do_not_answer_are_named_by_status_and_doctor() {
    let east = east(1).await;
    let mut network = Proxy::start(east.agent.address).await;
    let annotations = json!({ "muster.dev/drain": "upgrade", "muster.dev/split": "build: 41=1, 42=1" });
    let changed = Policy::new("east", &[network.address()], &east.games).with("spec.weight", 30);
    let second = [changed.with("metadata.annotations", annotations), Policy::to("west", &[], "default")];
    let hubs =
        [Launch::gateway_for(&[east.policy()]).start().await, Launch::gateway_for(&second).start().await];
    network.set(Link::Refuse).await;
    let [a, b] = hubs.each_ref().map(|hub| hub.admin);
    let both = |command| Launch::new([command, "--admin", &format!("{a},{b}")]);

    let status = async || both("status").run().await.success();
    let text = eventually("the outage", status, |text| text.contains("disagree on its health")).await;
    for difference in [
        format!("its health: down at {b}; up at {a}"),
        format!("its drain: drained at {b}; not drained at {a}"),
        format!("its weight: 100 at {a}; 30 at {b}"),
        format!("its split: build: 41=1, 42=1 at {b}; none at {a}"),
        format!("whether it is in use: absent at {a}; broken at {b}"),
    ] {
        assert!(text.contains(&difference), "{difference} in {text}");
    }
    let report = finds(both("doctor"), &["policy default/east", "its drain", "muster undrain"]).await;
    assert!(report["skipped"][0].as_str().unwrap().contains("pass --server"), "{report}");

    let gone = ReservedPort::new();
    let doctor = Launch::new(["doctor", "--admin", &format!("{a},{}", gone.address)]);
    finds(doctor, &["did not answer", &gone.address.to_string()]).await;
    Launch::new(["doctor", "--admin", &format!("localhost:{}", a.port())]).run().await.success();
}
