//! The client certificate that a gateway shows to one region.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use muster_net::Certificate;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::kubernetes::{Object, secret_entry};

/// Agents scope idempotency keys by it, so it is the same for every gateway and after every rotation.
const SUBJECT: &str = "muster-gateway";
const LIFETIME: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(24);

/// A Secret with a new self-signed certificate, made from `existing` if there is one.
pub(super) fn generate(id: &Object, existing: Option<&Value>, now: Timestamp) -> anyhow::Result<Value> {
    let date = |time: Timestamp| {
        let date = time.to_zoned(jiff::tz::TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
    };
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, SUBJECT);
    params.is_ca = IsCa::ExplicitNoCa;
    params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
    (params.not_before, params.not_after) = (date(now - CLOCK_SKEW), date(now + LIFETIME));
    let key = KeyPair::generate()?;
    let mut secret = existing.cloned().unwrap_or_else(|| {
        let metadata = json!({ "name": id.name, "namespace": id.namespace });
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls" })
    });
    secret["data"]["tls.crt"] = BASE64_STANDARD.encode(params.self_signed(&key)?.pem()).into();
    secret["data"]["tls.key"] = BASE64_STANDARD.encode(key.serialize_pem()).into();
    Ok(secret)
}

pub(super) fn certificate_in(id: &Object, secret: &Value) -> anyhow::Result<Certificate> {
    let pem = secret_entry(secret, "tls.crt")?.with_context(|| format!("{id} has no tls.crt"))?;
    Ok(Certificate::from_pem(&format!("tls.crt of {id}"), &pem)?)
}

/// Written afresh, since the file that it came from may also hold its key.
pub(super) fn pem(certificate: &Certificate) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new("CERTIFICATE", certificate.der()), config)
}
