//! Files that change under a serving listener.

use std::fs;

use super::pki::{Ca, Cert, Site, params};
use super::*;

#[tokio::test]
async fn a_new_pair_is_served_and_open_connections_stay() {
    let site = Site::new();
    let tls = site.load();
    let server = Server::start(Security::Mutual(tls.clone())).await;
    let before = server.connect(site.member()).await;

    let next_ca = Ca::new("next");
    let mut next = params("server", &["127.0.0.1"]);
    next.not_after = rcgen::date_time_ymd(3000, 1, 1);
    site.present(&next_ca.sign(next.clone()));
    eventually(async || tls.expiry().unwrap().not_after == next.not_after).await;

    let after = server.connect(site.ca.client("a").trusting(&next_ca.own)).await;
    assert_eq!(fetch(&after, "/who").await.unwrap(), "CN=a");
    assert_eq!(fetch(&before, "/who").await.unwrap(), "CN=member");
    assert_says(server.refusal(site.member()).await, "the server's certificate is not trusted");
}

#[tokio::test]
async fn bad_files_keep_the_old_settings_and_are_logged_once() {
    Warnings::record();
    let site = Site::new();
    let tls = site.load();
    let server = Server::start(Security::Mutual(tls.clone())).await;
    let still_serves_after = async |causes: &[&str]| {
        tls.reload();
        tls.reload();
        let warnings = Warnings::about(site.dir.path().display());
        assert_eq!(warnings.len(), causes.len(), "{warnings:?}");
        warnings.iter().zip(causes).for_each(|(warning, cause)| assert_says(warning, cause));
        assert_eq!(fetch(&server.connect(site.member()).await, "/who").await.unwrap(), "CN=member");
    };

    site.present(&Cert { key: site.ca.server().key, ..site.ca.server() });
    still_serves_after(&["does not match"]).await;
    site.present(&site.ca.server());
    fs::write(site.files.client_ca.join("site.crt"), "").unwrap();
    still_serves_after(&["does not match", "no PEM certificate"]).await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_ca_removed_from_a_mounted_secret_loses_its_connections() {
    use std::os::unix::fs::symlink;

    let site = Site::new();
    let guest_ca = Ca::new("guest");
    let mount = &site.files.client_ca;
    let publish = |version: &str, entries: &[(&str, &Ca)]| {
        fs::create_dir(mount.join(version)).unwrap();
        for (name, ca) in entries {
            site.trust(&format!("{version}/{name}"), &ca.own);
        }
        symlink(version, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
    };
    site.distrust("site.crt");
    publish("..1", &[("site.crt", &site.ca), ("guest.PEM", &guest_ca)]);
    for name in ["site.crt", "guest.PEM"] {
        symlink(format!("..data/{name}"), mount.join(name)).unwrap();
    }
    let server = site.start().await;
    let guest = guest_ca.client("guest").trusting(&site.ca.own);
    let guest_call = call(&server.connect(guest.clone()).await, "/hold");
    let member_call = call(&server.connect(site.member()).await, "/hold");
    server.holding(2).await;

    publish("..2", &[("site.crt", &site.ca)]);
    assert!(soon(guest_call).await.unwrap().is_err());
    server.holding(1).await;
    assert_says(server.refusal(guest).await, "rejected our certificate");
    server.held.release.cancel();
    assert_eq!(soon(member_call).await.unwrap().unwrap(), "released");
}

#[tokio::test]
async fn replicas_follow_a_renewal_and_finish_their_calls() {
    let site = Site::new();
    let security = Security::Mutual(site.load().accepting_replicas());
    let server = Server::start(security.clone()).await;
    let channel = server.channel(security.for_replicas());
    let old = channel.connect().await.unwrap();
    let in_flight = call(&old, "/hold");
    server.holding(1).await;

    site.present(&site.ca.client("renewed"));
    eventually(async || !old.is_open()).await;
    assert_eq!(fetch(&channel.connect().await.unwrap(), "/who").await.unwrap(), "CN=renewed");
    server.held.release.cancel();
    assert_eq!(soon(in_flight).await.unwrap().unwrap(), "released");
}

#[tokio::test]
async fn an_empty_directory_trusts_only_replicas() {
    Warnings::record();
    let site = Site::new();
    site.distrust("site.crt");
    let tls = site.load().accepting_replicas();
    let security = Security::Mutual(tls.clone());
    let server = Server::start(security.clone()).await;
    let admits_only_replicas = async |warnings| {
        tls.reload();
        tls.reload();
        assert_eq!(Warnings::about(site.dir.path().display()).len(), warnings);
        assert_says(server.refusal(site.member()).await, "rejected our certificate");
        server.connect(security.for_replicas()).await;
    };
    admits_only_replicas(1).await;

    site.trust("site.crt", &site.ca.own);
    tls.reload();
    server.connect(site.member()).await;
    site.distrust("site.crt");
    admits_only_replicas(2).await;
}
