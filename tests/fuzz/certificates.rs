//! Certificates and keys, as files hold them and as peers show them.

use muster_net::{Caller, Certificate, ClientIdentity, ClientTls, TrustedClients};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::{fuzz, outcome};

/// Ed25519 signs without chance, so that the seeds are the same in every run.
fn key(secret: u8) -> KeyPair {
    let pkcs8 = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    KeyPair::try_from([&pkcs8[..], &[secret; 32]].concat()).unwrap()
}

/// A CA, and a certificate of it with the key 2.
fn chain() -> [Certificate; 2] {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(params, key(1)).unwrap();
    let leaf = CertificateParams::new(["a.example.com".into(), "2001:db8::1".into()]).unwrap();
    [ca.der(), leaf.signed_by(&key(2), &ca).unwrap().der()].map(|der| Certificate::from_der(der).unwrap())
}

#[test]
fn der() {
    let [ca, leaf] = chain();
    fuzz(&[ca.der(), leaf.der()], |der| {
        let read = Certificate::from_der(der).ok_or("unreadable")?;
        let identity = read.identity().unwrap();
        assert!(identity.chars().all(|it| it == ' ' || it.is_ascii_graphic()), "{identity}");
        read.names(&"a.example.com".parse().unwrap());
        let admits = |trusted: &Certificate, shown: &Certificate| {
            let clients = TrustedClients::from_pem("", trusted.pem().as_bytes()).unwrap();
            clients.name_of(&Caller::showing(std::slice::from_ref(shown))).is_some()
        };
        admits(&read, &leaf);
        assert!(!admits(&ca, &read) || [&ca, &leaf].contains(&&read), "a changed certificate is admitted");
        ClientTls::new(None, &[read.pem().as_bytes()]).unwrap().expiries();
        Ok(())
    });
}

#[test]
fn pem() {
    let ([ca, leaf], key) = (chain(), key(2).serialize_pem());
    let secret = key.lines().nth(1).unwrap();
    fuzz(&[format!("# Ours\r\n{}{key}{}", leaf.pem(), ca.pem())], |text| {
        let read = ClientTls::new(Some(ClientIdentity { cert: text, key: text }), &[text]);
        assert!(!format!("{read:?}").contains(secret), "the key is in the error");
        outcome(read.map(|it| it.expiries()))
    });
}
