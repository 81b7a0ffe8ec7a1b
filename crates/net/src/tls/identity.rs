//! Names a client in a way that stays the same when its certificate is renewed.

use std::net::IpAddr;

use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::{GeneralName, X509Certificate, X509Name};

const MAX_NAME_BYTES: usize = 200;

/// The SHA-256 of a certificate's `SubjectPublicKeyInfo`. Unlike a name, nobody else can take it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyHash([u8; SHA256_OUTPUT_LEN]);

impl KeyHash {
    pub(super) fn of(certificate: &X509Certificate<'_>) -> Self {
        let mut hash = [0; SHA256_OUTPUT_LEN];
        hash.copy_from_slice(digest(&SHA256, certificate.public_key().raw).as_ref());
        Self(hash)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The subject, then the sorted alternative names: `O=Studio,CN=matchmaker,DNS:mm.example.com`.
pub(super) fn identity(certificate: &X509Certificate<'_>) -> String {
    let subject = attributes(certificate.subject());
    let extension = certificate.subject_alternative_name().ok().flatten();
    let mut names: Vec<_> =
        extension.iter().flat_map(|names| &names.value.general_names).map(alternative_name).collect();
    names.sort();
    names.dedup();
    subject.chain(names).collect::<Vec<_>>().join(",")
}

/// A subject or an issuer for people to read: `O=Studio,CN=matchmaker`.
pub(super) fn short_name(name: &X509Name<'_>) -> String {
    let mut text = Vec::from_iter(attributes(name)).join(",");
    text.truncate(text.floor_char_boundary(MAX_NAME_BYTES));
    text
}

fn attributes(name: &X509Name<'_>) -> impl Iterator<Item = String> {
    name.iter_attributes().map(|attribute| {
        let oid = attribute.attr_type();
        let kind = oid2abbrev(oid, oid_registry()).map_or_else(|_| oid.to_id_string(), str::to_owned);
        format!("{kind}={}", escape(attribute.as_slice()))
    })
}

fn alternative_name(name: &GeneralName<'_>) -> String {
    let (kind, value) = match name {
        GeneralName::DNSName(name) => ("DNS", name.to_ascii_lowercase()),
        GeneralName::URI(uri) => ("URI", (*uri).to_owned()),
        GeneralName::RFC822Name(email) => ("email", (*email).to_owned()),
        GeneralName::IPAddress(octets) if let Some(ip) = ip_address(octets) => ("IP", ip.to_string()),
        GeneralName::OtherName(oid, value) => ("other", format!("{}={value:02x?}", oid.to_id_string())),
        other => ("other", other.to_string()),
    };
    format!("{kind}:{}", escape(value.as_bytes()))
}

fn ip_address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// Printable ASCII, with commas escaped so that one value cannot be read as two.
fn escape(value: &[u8]) -> String {
    value.escape_ascii().to_string().replace(',', "\\,")
}
