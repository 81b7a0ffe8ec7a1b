//! From a policy's Secret and `serverCa` to TLS settings.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_net::{ClientIdentity, ClientTls};

use super::configuration::{Name, SecretData, SecretError};

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
pub(super) const SERVER_CA: &str = "ca.crt";
pub(super) const SECRET_KEYS: [&str; 3] = [CERTIFICATE, KEY, SERVER_CA];

/// Parses each pair of Secret and CA once, however many policies share it.
pub(crate) struct Credentials<'a> {
    secrets: &'a BTreeMap<Name, Result<SecretData, SecretError>>,
    parsed: HashMap<(Name, &'a str), Result<ClientTls, String>>,
}

impl<'a> Credentials<'a> {
    pub(crate) fn new(secrets: &'a BTreeMap<Name, Result<SecretData, SecretError>>) -> Self {
        Self { secrets, parsed: HashMap::new() }
    }

    pub(super) fn tls(&mut self, secret: Name, server_ca: &'a str) -> Result<ClientTls, String> {
        let parse = |(secret, _): &(Name, _)| match self.secrets.get(secret) {
            None => Err(format!("Secret {secret} does not exist")),
            Some(Err(cause)) => Err(format!("cannot read Secret {secret}: {cause}")),
            Some(Ok(data)) => client_tls(secret, data, server_ca),
        };
        self.parsed.entry((secret, server_ca)).or_insert_with_key(parse).clone()
    }
}

/// `base64` wraps its output unless told not to.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(String::from_iter(text.split_whitespace())).ok()
}

fn client_tls(secret: &Name, data: &SecretData, server_ca: &str) -> Result<ClientTls, String> {
    let required = |key| data.get(key).ok_or_else(|| format!("Secret {secret} has no {key}"));
    let identity = ClientIdentity { cert: required(CERTIFICATE)?, key: required(KEY)? };
    let server_ca = decode_base64(server_ca)
        .ok_or("spec.connectionInfo.serverCa is not base64; it takes a PEM file encoded with `base64`")?;
    let roots = [Some(&server_ca).filter(|pem| !pem.is_empty()), data.get(SERVER_CA)];
    let roots: Vec<_> = roots.into_iter().flatten().map(Vec::as_slice).collect();
    ClientTls::new(Some(identity), &roots)
        .map_err(|error| format!("Secret {secret} or serverCa is unusable: {error}"))
}
