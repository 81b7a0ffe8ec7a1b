//! Makes certificates.

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use muster_net::Certificate;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData, SignatureAlgorithm, SigningKey,
};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::Signer;

const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(24);
const SCHEMES: [(SignatureScheme, &SignatureAlgorithm); 3] = [
    (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
    (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
    (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
];

/// As PEM.
pub(crate) struct KeyAndCertificate {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

/// Self-signed.
pub(crate) fn client(subject: &str, days: u16, now: Timestamp) -> anyhow::Result<KeyAndCertificate> {
    let mut params = params(subject, &[], days, now)?;
    params.extended_key_usages.push(ClientAuth);
    self_signed(&params)
}

pub(crate) fn ca(subject: &str, days: u16, now: Timestamp) -> anyhow::Result<KeyAndCertificate> {
    let mut params = params(subject, &[], days, now)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    self_signed(&params)
}

/// A server also shows it when it calls its replicas and neighbours.
pub(crate) fn server(
    ca: &KeyAndCertificate,
    subject: &str,
    hosts: &[String],
    days: u16,
    now: Timestamp,
) -> anyhow::Result<KeyAndCertificate> {
    let mut params = params(subject, hosts, days, now)?;
    params.extended_key_usages = vec![ServerAuth, ClientAuth];
    params.use_authority_key_identifier_extension = true;
    let (key, issuer) = (KeyPair::generate()?, Issuer::from_ca_cert_pem(&ca.certificate, CaKey::read(ca)?)?);
    Ok(KeyAndCertificate { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn self_signed(params: &CertificateParams) -> anyhow::Result<KeyAndCertificate> {
    let key = KeyPair::generate()?;
    Ok(KeyAndCertificate { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

fn params(subject: &str, hosts: &[String], days: u16, now: Timestamp) -> anyhow::Result<CertificateParams> {
    let date = |time: Timestamp| {
        let date = time.to_zoned(jiff::tz::TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
    };
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    params.is_ca = IsCa::ExplicitNoCa;
    params.not_before = date(now - CLOCK_SKEW);
    params.not_after = date(now + SignedDuration::from_hours(24 * i64::from(days)));
    Ok(params)
}

/// Helm writes its CAs' keys as PKCS#1, which rcgen cannot read.
struct CaKey {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

impl CaKey {
    fn read(ca: &KeyAndCertificate) -> anyhow::Result<Self> {
        let unusable = "the CA's key is not an RSA, P-256 or P-384 key in PEM";
        let der = PrivateKeyDer::from_pem_slice(ca.key.as_bytes()).ok().context(unusable)?;
        let key = rustls::crypto::ring::sign::any_supported_type(&der).context(unusable)?;
        let chosen = SCHEMES.iter().find_map(|(scheme, it)| Some((key.choose_scheme(&[*scheme])?, *it)));
        let (signer, algorithm) = chosen.context(unusable)?;
        let certificate = Certificate::from_pem("the CA's certificate", ca.certificate.as_bytes())?;
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate.der())?;
        Ok(Self { signer, algorithm, public: parsed.public_key().subject_public_key.data.to_vec() })
    }
}

impl PublicKeyData for CaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for CaKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
