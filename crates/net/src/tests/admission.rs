//! Who gets in, and under what name.

use std::process::Stdio;

use rcgen::ExtendedKeyUsagePurpose::ServerAuth;
use rcgen::{KeyPair, PublicKeyData};
use ring::digest::{SHA256, digest};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::pki::{Ca, Cert, Site, authority, expired, openssl, params, version_1};
use super::*;
use crate::ClientTls;

#[tokio::test]
async fn only_trusted_and_current_certificates_get_in() {
    let site = Site::new();
    let listed_but_expired = Ca::self_signed(expired(authority(params("old", &[]))));
    let listed_leaf = Ca::self_signed(params("leaf", &[]));
    site.trust("old.crt", &listed_but_expired.own);
    site.trust("leaf.crt", &listed_leaf.own);
    let stranger = Ca::new("stranger");
    site.trust("stranger.crt.bak", &stranger.own);
    let namesake = Ca::new("site");
    let mut early = params("early", &[]);
    early.not_before = rcgen::date_time_ymd(4000, 1, 1);
    let mut server_only = params("server", &[]);
    server_only.extended_key_usages = vec![ServerAuth];

    Warnings::record();
    for (case, client, logged) in [
        ("expired", site.ca.sign(expired(params("late", &[]))), "has expired"),
        ("not yet valid", site.ca.sign(early), "is not valid yet"),
        ("for servers only", site.ca.sign(server_only), "is not trusted"),
        ("another CA", stranger.client("a"), "no trusted, unexpired CA"),
        ("a CA with our CA's name", namesake.client("a"), "signature does not verify"),
        ("self-signed, unlisted", stranger.own.clone(), "no trusted, unexpired CA"),
        ("listed, expired", listed_but_expired.own.clone(), "has expired"),
        ("from an expired CA", listed_but_expired.client("a"), "no trusted, unexpired CA"),
        ("from a listed leaf", listed_leaf.client("a"), "no trusted, unexpired CA"),
        ("an unlisted intermediate", site.ca.intermediate("a").own, "CA:TRUE"),
        ("version 1, a CA with our CA's name", version_1(&namesake, params("a", &[])), "version 1"),
        ("version 1, from a listed leaf", version_1(&listed_leaf, params("a", &[])), "version 1"),
        ("version 1, expired", version_1(&site.ca, expired(params("a", &[]))), "has expired"),
    ] {
        let server = site.start().await;
        let refusal = server.refusal(client.trusting(&site.ca.own)).await;
        assert!(refusal.contains("rejected our certificate"), "{case}: {refusal}");
        let warning = Warnings::about(format!("address={} ", server.address)).pop().unwrap();
        assert!(warning.contains(logged), "{case}: {warning}");
    }

    let server = site.start().await;
    let anonymous = ClientTls::new(None, &[site.ca.own.cert.as_bytes()]).unwrap();
    assert_says(server.refusal(ClientSecurity::Tls(anonymous)).await, "requires a client certificate");

    let intermediate = site.ca.intermediate("team");
    let mut chained = intermediate.client("chained");
    chained.cert += &intermediate.own.cert;
    for (client, identity) in [
        (site.ca.client("plain"), "CN=plain"),
        (chained, "CN=chained"),
        (listed_leaf.own, "CN=leaf"),
        (version_1(&site.ca, params("old", &[])), "CN=old"),
    ] {
        let connection = server.connect(client.trusting(&site.ca.own)).await;
        assert_eq!(fetch(&connection, "/who").await.unwrap(), identity);
    }
}

#[tokio::test]
async fn identity_survives_renewal_and_cannot_be_spelled_another_way() {
    let site = Site::new();
    let server = site.start().await;
    for (name, names, want) in [
        (
            "mm",
            &["b.example", "192.0.2.1", "a.example"][..],
            "CN=mm,DNS:a.example,DNS:b.example,IP:192.0.2.1",
        ),
        ("mm", &["A.example", "b.example", "192.0.2.1"], "CN=mm,DNS:a.example,DNS:b.example,IP:192.0.2.1"),
        ("mm,DNS:a.example\n", &[], r"CN=mm\,DNS:a.example\n"),
    ] {
        let connection = server.connect(site.ca.sign(params(name, names)).trusting(&site.ca.own)).await;
        assert_eq!(fetch(&connection, "/who").await.unwrap(), want);
    }
}

#[tokio::test]
async fn the_issuer_is_the_key_that_vouched_and_not_its_name() {
    let site = Site::new();
    let namesake = Ca::new("site");
    let listed = Ca::self_signed(params("mm", &[]));
    site.trust("namesake.crt", &namesake.own);
    site.trust("listed.crt", &listed.own);
    let intermediate = site.ca.intermediate("team");
    let mut chained = intermediate.client("mm");
    chained.cert += &intermediate.own.cert;
    let server = site.start().await;
    for (case, client, voucher) in [
        ("signed", site.ca.client("mm"), &site.ca),
        ("renewed with another key", site.ca.client("mm"), &site.ca),
        ("through an intermediate", chained, &site.ca),
        ("version 1", version_1(&site.ca, params("mm", &[])), &site.ca),
        ("from a CA of the same name", namesake.client("mm"), &namesake),
        ("itself listed", listed.own.clone(), &listed),
    ] {
        let key = KeyPair::from_pem(&voucher.own.key).unwrap().subject_public_key_info();
        let want = format!("{:02x?}", digest(&SHA256, &key).as_ref());
        let connection = server.connect(client.trusting(&site.ca.own)).await;
        assert_eq!(fetch(&connection, "/issuer").await.unwrap(), want, "{case}");
    }
}

#[tokio::test]
async fn self_signed_openssl_certificates_work_at_both_ends() {
    let site = Site::new();
    let dir = site.dir.path();
    let request = "req -x509 -nodes -days 1 -newkey rsa:2048";
    openssl(dir, &format!("{request} -keyout client.key -out client.crt -subj /O=Studio/CN=mm"));
    openssl(
        dir,
        &format!("{request} -keyout tls.key -out tls.crt -subj /CN=a -addext subjectAltName=IP:127.0.0.1"),
    );
    let client = Cert::read(dir, "client");
    let serving = Cert::read(dir, "tls");
    site.trust("client.crt", &client);
    let server = site.start().await;

    let connection = server.connect(client.trusting(&serving)).await;
    assert_eq!(fetch(&connection, "/who").await.unwrap(), "O=Studio,CN=mm");

    let by_name = format!("localhost:{}", server.address.port()).parse().unwrap();
    assert_says(Channel::new(by_name, client.trusting(&serving)).connect().await.unwrap_err(), "wrong name");
}

#[tokio::test]
async fn the_manuals_command_makes_a_client_that_can_vouch_for_no_other() {
    let manual = include_str!("../../../../docs/tls.md");
    let script = manual.split("```sh").nth(1).unwrap().split("```").next().unwrap();
    let site = Site::new();
    let dir = site.dir.path();
    assert!(
        std::process::Command::new("sh")
            .args(["-ec", script])
            .current_dir(dir)
            .output()
            .unwrap()
            .status
            .success()
    );
    openssl(dir, "req -new -nodes -newkey rsa:2048 -subj /CN=other -keyout other.key -out other.csr");
    openssl(dir, "x509 -req -in other.csr -CA client.crt -CAkey client.key -set_serial 1 -out other.crt");
    let client = Cert::read(dir, "client");
    site.trust("client.crt", &client);
    let server = site.start().await;

    let connection = server.connect(client.trusting(&site.ca.own)).await;
    assert_eq!(fetch(&connection, "/who").await.unwrap(), "CN=chess-matchmaker");
    assert_says(
        server.refusal(Cert::read(dir, "other").trusting(&site.ca.own)).await,
        "rejected our certificate",
    );
}

#[tokio::test]
async fn an_openssl_client_is_served_http1_on_both_tls_versions() {
    let site = Site::new();
    let dir = site.dir.path();
    let server = site.start().await;
    for client in [site.ca.client("mm"), version_1(&site.ca, params("mm", &[]))] {
        std::fs::write(dir.join("client.pem"), client.cert + &client.key).unwrap();
        for version in ["-tls1_2", "-tls1_3"] {
            let mut openssl = tokio::process::Command::new("openssl")
                .args(["s_client", "-quiet", version, "-alpn", "http/1.1", "-cert", "client.pem", "-connect"])
                .arg(server.address.to_string())
                .current_dir(dir)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .kill_on_drop(true)
                .spawn()
                .unwrap();
            let request = b"GET /who HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";
            openssl.stdin.as_mut().unwrap().write_all(request).await.unwrap();
            assert_says(read_to_close(openssl.stdout.take().unwrap()).await, "\r\n\r\nCN=mm");
        }
    }
}

#[tokio::test]
async fn probes_are_not_logged_and_refusals_only_so_often() {
    Warnings::record();
    let site = Site::new();
    let server = site.start().await;
    let warnings = || Warnings::about(format!("address={} ", server.address));
    let earlier = warnings().len();

    let mut probe = TcpStream::connect(server.address).await.unwrap();
    probe.shutdown().await.unwrap();
    read_to_close(probe).await;
    assert_eq!(warnings().len(), earlier);

    for _ in 0..50 {
        assert_says(server.refusal(ClientSecurity::Plaintext).await, "expects TLS");
    }
    assert!((1..50).contains(&(warnings().len() - earlier)));
    assert_says(&warnings()[earlier], "the client does not speak TLS");
}

#[tokio::test]
async fn replicas_are_known_by_the_certificate_that_they_share() {
    let site = Site::new();
    let mut params = params("agent", &["agent.example"]);
    params.extended_key_usages = vec![ServerAuth];
    site.present(&site.ca.sign(params));
    let tls = site.load();
    let replica = Security::Mutual(site.load()).for_replicas();
    let open = Server::start(Security::Mutual(tls.clone().accepting_replicas())).await;
    let closed = Server::start(Security::Mutual(tls)).await;

    assert_eq!(fetch(&open.connect(replica.clone()).await, "/replica").await.unwrap(), "true");
    assert_says(closed.refusal(replica.clone()).await, "rejected our certificate");

    site.present(&site.ca.server());
    let other = Server::start(Security::Mutual(site.load().accepting_replicas())).await;
    assert_says(other.refusal(replica).await, "not the one that this replica serves");
    assert_eq!(fetch(&other.connect(site.member()).await, "/replica").await.unwrap(), "false");
}

#[tokio::test]
async fn an_insecure_listener_takes_everyone_for_a_nameless_replica() {
    let server = Server::start(Security::Insecure).await;
    let connection = server.connect(Security::Insecure.for_replicas()).await;
    assert_eq!(fetch(&connection, "/who").await.unwrap(), "");
    assert_eq!(fetch(&connection, "/issuer").await.unwrap(), "[]");
    assert_eq!(fetch(&connection, "/replica").await.unwrap(), "true");
}
