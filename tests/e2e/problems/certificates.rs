//! Certificates that expire, are replaced, or are not trusted.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::{log_entry, shows, shows_no_problem};
use crate::admin_api::browse;
use crate::support::{
    Authority, Caller, Cluster, ControlPlane, Identity, Launch, Policy, Protocol, Scratch, Server, TlsFiles,
    client_secret, multi_cluster,
};

const DAY: Duration = Duration::from_hours(24);

/// Of a certificate that began 80 days ago.
fn ending(name: &str, end: SystemTime) -> CertificateParams {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = ((SystemTime::now() - 80 * DAY).into(), end.into());
    params
}

fn gateway_as(identity: &Identity, policy: Policy, folder: &Scratch) -> Launch {
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": [policy.0, client_secret(identity)] });
    Launch::gateway_with_files(&folder.write("policies.json", list.to_string()))
}

#[tokio::test]
async fn every_certificate_that_soon_expires_has_a_metric_and_a_problem() {
    let plane = ControlPlane::shared().await;
    let (games, folder, now) = (plane.namespace("games").await, Scratch::new(), SystemTime::now());
    games.add_servers([Server::ready("a")]).await;
    let [client_end, server_end, api_end, ca_end] = [1, 5, 7, 10].map(|days| now + days * DAY);
    let mut ca = ending("old-ca", ca_end);
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let [client, server, api] =
        [("hub", client_end), ("region", server_end), ("api", api_end)].map(|(name, end)| {
            let key = KeyPair::generate().unwrap();
            Identity {
                certificate: ending(name, end).signed_by(&key, &ca).unwrap().pem(),
                key: key.serialize_pem(),
            }
        });
    // The CA that lasts must not hide the one in use.
    let bundle = Authority::usual().certificate() + &ca.pem();
    let files = TlsFiles {
        certificate: folder.write("tls.crt", server.certificate),
        key: folder.write("tls.key", server.key),
        client_ca: folder.write("ca.crt", &bundle),
    };
    let agent =
        Launch::agent(plane).tls(&files).flag("--roles", "allocator,api").flag("--api-listen", "127.0.0.1:0");
    let agent = agent.flag("--api-tls-cert", folder.write("api.crt", api.certificate));
    let agent = agent.flag("--api-tls-key", folder.write("api.key", api.key)).start().await;
    let policy = Policy::new("east", &[agent.address], &games);
    let policy = policy.with("spec.connectionInfo.serverCa", BASE64_STANDARD.encode(bundle));
    let gateway = gateway_as(&client, policy, &folder).tls(&files).start().await;

    for line in [
        "east up",
        "error: policy default/east: its client certificate \"CN=hub\" expires on",
        "warning: policy default/east: its server CA \"CN=old-ca\" expires on",
        "warning: policy default/east: the cluster's certificate \"CN=region\" expires on",
        "warning: gateway: its serving certificate \"CN=region\" expires on",
        "warning: gateway: its client CA \"CN=old-ca\" expires on",
    ] {
        shows(&gateway, &[line]).await;
    }
    for (server, series, end) in [
        (&agent, "certificate_expiry_timestamp_seconds{certificate=serving}", server_end),
        (&agent, "certificate_expiry_timestamp_seconds{certificate=api}", api_end),
        (&agent, "certificate_expiry_timestamp_seconds{certificate=client_ca,subject=CN=old-ca}", ca_end),
        (&gateway, "certificate_expiry_timestamp_seconds{certificate=client_ca,subject=CN=old-ca}", ca_end),
        (
            &gateway,
            "gateway_certificate_expiry_timestamp_seconds{certificate=client,policy=default/east}",
            client_end,
        ),
        (
            &gateway,
            "gateway_certificate_expiry_timestamp_seconds{certificate=server_ca,cluster=east}",
            ca_end,
        ),
        (&gateway, "gateway_certificate_expiry_timestamp_seconds{certificate=server}", server_end),
    ] {
        let end = end.duration_since(UNIX_EPOCH).unwrap().as_secs().try_into().ok();
        assert_eq!(server.metric(&format!("muster_{series}")).await, end, "{series}");
    }
    folder.write("tls.key", "half a key");
    shows(&gateway, &["warning: gateway: it still serves with its earlier TLS files", "tls.key"]).await;
}

#[tokio::test]
async fn a_replaced_ca_is_named_while_the_old_connection_still_works() {
    let plane = ControlPlane::shared().await;
    let (games, folder) = (plane.namespace("games").await, Scratch::new());
    games.add_servers([Server::ready("a")]).await;
    let agent = Launch::agent(plane).tls(&TlsFiles::write(&folder, Authority::usual())).start().await;
    let gateway = Launch::gateway_for(&[Policy::new("east", &[agent.address], &games)]).start().await;
    shows_no_problem(&gateway).await;

    let renewed = Authority::new("next").server();
    folder.write("tls.crt", renewed.certificate);
    folder.write("tls.key", renewed.key);
    let fix =
        shows(&gateway, &["error: cluster east", "a new one fails", "certificate is not trusted"]).await;
    assert!(fix.contains("muster join"), "{fix}");
    gateway.reports("muster_gateway_cluster_handshake_ok{cluster=east}", 0).await;
    assert!(gateway.caller().rest(&multi_cluster("default")).await.is_allocated());
}

#[tokio::test]
async fn a_cluster_that_is_down_has_the_fix_for_its_cause_and_its_name_in_the_log() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 1).await;
    let usual = Authority::usual();
    let stranger = BASE64_STANDARD.encode(Authority::new("other").certificate());
    let annotated = |key: &str, value| east.policy().with("metadata.annotations", json!({ key: value }));
    let cases = [
        (usual.client_during("old", 2000..2001), east.policy(), "as expired", "--rotate"),
        (
            usual.client(),
            east.policy().with("spec.connectionInfo.serverCa", stranger),
            "not trusted",
            "serverCa",
        ),
        (
            usual.client(),
            annotated("muster.dev/server-name", "west.example.com"),
            "wrong name",
            "server-name",
        ),
        (usual.client(), annotated("muster.dev/plaintext", "true"), "expects TLS", "muster.dev/plaintext"),
    ];
    for (identity, policy, cause, fix) in cases {
        let folder = Scratch::new();
        let gateway = gateway_as(&identity, policy, &folder).start().await;
        assert!(shows(&gateway, &["error: cluster east", cause]).await.contains(fix), "{cause}");
        assert_eq!(log_entry(&gateway, "endpoint is down").await["cluster"], "east");
        if cause == "as expired" {
            shows(&gateway, &["error: policy default/east", "\"CN=old\" expired on 2001-01-01"]).await;
        }
    }
}

#[tokio::test]
async fn an_untrusted_client_is_counted_logged_and_shown_as_text() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 1).await;
    let gateway = Launch::gateway_for(&[east.policy()]).start().await;
    let name = format!("<img src=x>\u{1b}[2J{}", "x".repeat(5000));
    let stranger = Authority::new("studio-ca").client_named(&name);
    let expired = Authority::usual().client_during("late", 2000..2001);
    for identity in [Some(&stranger), Some(&stranger), Some(&expired), None] {
        let caller = Caller::tls(gateway.address, Authority::usual(), identity);
        assert!(caller.try_call(Protocol::Rest, &multi_cluster("default")).await.is_err());
    }
    for (reason, count) in [("untrusted", 2), ("expired", 1), ("no_certificate", 1)] {
        gateway.reports(&format!("muster_refused_connections_total{{reason={reason}}}"), count).await;
    }
    let entry = log_entry(&gateway, "CN=studio-ca").await;
    let subject = entry["subject"].as_str().unwrap();
    assert!(subject.starts_with("CN=<img src=x>\\x1b[2J") && subject.len() == 200, "{entry}");
    let fix = shows(&gateway, &["warning: client", subject, "2 times", "127.0.0.1", "CN=studio-ca"]).await;
    assert!(fix.contains("--client-ca"), "{fix}");
    shows(&gateway, &["warning: client \"CN=late\"", "has expired"]).await;
    let (page, _) = browse(&gateway).await;
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"), "{page}");
}
