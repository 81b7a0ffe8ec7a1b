//! Certificates.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    date_time_ymd,
};

use crate::Scratch;

const ALWAYS: Range<i32> = 1975..4096;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its private key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    /// The one that servers and callers use unless a test says otherwise.
    pub fn usual() -> &'static Self {
        static USUAL: LazyLock<Authority> = LazyLock::new(|| Authority::new("usual"));
        &USUAL
    }

    pub fn new(name: &str) -> Self {
        Self(CertifiedIssuer::self_signed(authority_params(name), KeyPair::generate().unwrap()).unwrap())
    }

    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    pub fn server(&self) -> Identity {
        self.issue("server", ExtendedKeyUsagePurpose::ServerAuth, ALWAYS)
    }

    /// For that DNS name alone.
    pub fn server_named(&self, name: &str) -> Identity {
        let (params, key) =
            (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        Identity { certificate: params.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }

    pub fn client(&self) -> Identity {
        self.client_named("client")
    }

    pub fn client_named(&self, name: &str) -> Identity {
        self.client_during(name, ALWAYS)
    }

    pub fn client_during(&self, name: &str, years: Range<i32>) -> Identity {
        self.issue(name, ExtendedKeyUsagePurpose::ClientAuth, years)
    }

    fn issue(&self, name: &str, usage: ExtendedKeyUsagePurpose, years: Range<i32>) -> Identity {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages.push(usage);
        [params.not_before, params.not_after] =
            [years.start, years.end].map(|year| date_time_ymd(year, 1, 1));
        let key = KeyPair::generate().unwrap();
        Identity { certificate: params.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }
}

impl Identity {
    /// What `openssl req -x509` makes: a certificate that is its own authority.
    pub fn self_signed() -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = authority_params("self-signed").self_signed(&key).unwrap().pem();
        Self { certificate, key: key.serialize_pem() }
    }
}

fn authority_params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

/// A server's files.
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_ca: PathBuf,
}

impl TlsFiles {
    /// A second call on one folder replaces the files.
    pub fn write(folder: &Scratch, authority: &Authority) -> Self {
        let server = authority.server();
        Self {
            certificate: folder.write("tls.crt", server.certificate),
            key: folder.write("tls.key", server.key),
            client_ca: folder.write("ca.crt", authority.certificate()),
        }
    }
}
