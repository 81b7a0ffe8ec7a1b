//! Certificates and keys as people save them.

use std::fs;

use super::pki::{Cert, Site, openssl};
use super::*;
use crate::{ClientIdentity, ClientTls, ServerTls, TlsError};

fn client(pair: &Cert, roots: &[&[u8]]) -> Result<ClientTls, TlsError> {
    ClientTls::new(Some(ClientIdentity { cert: pair.cert.as_bytes(), key: pair.key.as_bytes() }), roots)
}

#[tokio::test]
async fn windows_files_and_joined_bundles_work() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let mut site = Site::new();
    let pair = site.ca.server();
    site.present(&Cert { cert: windows(&pair.cert), key: windows(&pair.key) });
    site.files.client_ca = site.dir.path().join("bundle");
    fs::write(&site.files.client_ca, windows(&pair.cert) + &windows(&site.ca.own.cert)).unwrap();

    let server = site.start().await;
    assert_eq!(fetch(&server.connect(site.member()).await, "/who").await.unwrap(), "CN=member");
}

#[test]
fn every_key_format_loads() {
    let site = Site::new();
    let dir = site.dir.path();
    for (generate, label) in [
        ("genrsa -traditional -out a.key 2048", "BEGIN RSA PRIVATE KEY"),
        ("ecparam -name prime256v1 -genkey -out a.key", "BEGIN EC PRIVATE KEY"),
        ("genpkey -algorithm ed25519 -out a.key", "BEGIN PRIVATE KEY"),
    ] {
        openssl(dir, generate);
        openssl(dir, "req -x509 -key a.key -out a.crt -subj /CN=a");
        let pair = Cert::read(dir, "a");
        assert_says(&pair.key, label);
        client(&pair, &[site.ca.own.cert.as_bytes()]).unwrap();
    }
}

#[test]
fn errors_name_the_file_and_the_cause_and_quote_no_key() {
    let site = Site::new();
    let good = site.ca.server();
    site.present(&good);
    let encrypted = openssl(site.dir.path(), "pkey -in tls.key -aes128 -passout pass:secret").stdout;
    let secret = good.key.lines().nth(2).unwrap();
    let with_key = |key| Cert { key, ..good.clone() };
    let with_cert = |cert| Cert { cert, ..good.clone() };

    for (pair, part, cause) in [
        (with_key(site.ca.server().key), "key", "the key does not match the"),
        (with_key(good.cert.clone()), "key", "no PEM private key"),
        (with_key(good.key.replace('\n', "\\n")), "key", "malformed PEM"),
        (with_key(good.key.replace(secret, "!")), "key", "malformed PEM"),
        (with_key(String::from_utf8(encrypted).unwrap()), "key", "encrypted"),
        (with_cert(String::new()), "certificate", "no PEM certificate"),
        (with_cert(good.cert[..100].into()), "certificate", "END line is missing"),
        (with_cert(good.key.replace("PRIVATE KEY", "CERTIFICATE")), "certificate", "not a valid X.509"),
    ] {
        site.present(&pair);
        let path = if part == "key" { &site.files.key } else { &site.files.cert };
        for (error, name) in [
            (ServerTls::load(site.files.clone()).unwrap_err(), format!("{part} {}: ", path.display())),
            (client(&pair, &[good.cert.as_bytes()]).unwrap_err(), format!("client {part}: ")),
        ] {
            assert_says(&error, &name);
            assert_says(&error, cause);
            assert!(!format!("{error:?}").contains(secret));
        }
    }

    site.present(&good);
    fs::remove_dir_all(&site.files.client_ca).unwrap();
    assert_says(ServerTls::load(site.files.clone()).unwrap_err(), "clients: No such file");
    fs::remove_file(&site.files.key).unwrap();
    assert_says(ServerTls::load(site.files.clone()).unwrap_err(), "tls.key: No such file");
    assert_says(client(&good, &[b"text"]).unwrap_err(), "server CA: no PEM certificate");
}

#[test]
fn client_settings_are_equal_when_their_inputs_are() {
    let site = Site::new();
    let pair = site.ca.client("a");
    let root = &site.ca.own;
    assert_eq!(pair.trusting(root), pair.trusting(root));
    assert_ne!(pair.trusting(root), pair.trusting(&pair));
    assert_ne!(pair.trusting(root), site.ca.client("a").trusting(root));
    assert_eq!(format!("{:?}", pair.trusting(root)), "Tls(ClientTls { .. })");
}
