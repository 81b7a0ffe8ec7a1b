//! Certificates for tests.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use tempfile::TempDir;

use super::Server;
use crate::{ClientIdentity, ClientSecurity, ClientTls, Security, ServerTls, TlsFiles};

#[derive(Clone)]
pub(super) struct Cert {
    pub(super) cert: String,
    pub(super) key: String,
}

pub(super) struct Ca {
    pub(super) own: Cert,
    issuer: Issuer<'static, KeyPair>,
}

pub(super) fn params(common_name: &str, names: &[&str]) -> CertificateParams {
    let mut params =
        CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

pub(super) fn authority(mut params: CertificateParams) -> CertificateParams {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

pub(super) fn expired(mut params: CertificateParams) -> CertificateParams {
    params.not_after = date_time_ymd(2001, 1, 1);
    params
}

impl Ca {
    pub(super) fn new(name: &str) -> Self {
        Self::self_signed(authority(params(name, &[])))
    }

    pub(super) fn self_signed(params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let own = Cert { cert: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() };
        Self { own, issuer: Issuer::new(params, key) }
    }

    pub(super) fn intermediate(&self, name: &str) -> Self {
        self.delegate(authority(params(name, &[])))
    }

    pub(super) fn delegate(&self, params: CertificateParams) -> Self {
        let own = self.sign(params.clone());
        Self { issuer: Issuer::new(params, KeyPair::from_pem(&own.key).unwrap()), own }
    }

    pub(super) fn sign(&self, params: CertificateParams) -> Cert {
        let key = KeyPair::generate().unwrap();
        Cert { cert: params.signed_by(&key, &self.issuer).unwrap().pem(), key: key.serialize_pem() }
    }

    pub(super) fn client(&self, name: &str) -> Cert {
        self.sign(params(name, &[]))
    }

    pub(super) fn server(&self) -> Cert {
        self.sign(params("server", &["localhost", "127.0.0.1"]))
    }
}

impl Cert {
    /// Reads `NAME.crt` and `NAME.key`.
    pub(super) fn read(dir: &Path, name: &str) -> Self {
        let read = |extension| fs::read_to_string(dir.join(name).with_extension(extension)).unwrap();
        Self { cert: read("crt"), key: read("key") }
    }

    pub(super) fn trusting(&self, root: &Cert) -> ClientSecurity {
        let identity = ClientIdentity { cert: self.cert.as_bytes(), key: self.key.as_bytes() };
        ClientSecurity::Tls(ClientTls::new(Some(identity), &[root.cert.as_bytes()]).unwrap())
    }
}

/// A listener's files: a certificate from `ca`, and a client CA directory that holds `ca`.
pub(super) struct Site {
    pub(super) dir: TempDir,
    pub(super) files: TlsFiles,
    pub(super) ca: Ca,
}

impl Site {
    pub(super) fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let [cert, key, client_ca] = ["tls.crt", "tls.key", "clients"].map(|name| dir.path().join(name));
        fs::create_dir(&client_ca).unwrap();
        let site = Self { dir, files: TlsFiles { cert, key, client_ca }, ca: Ca::new("site") };
        site.present(&site.ca.server());
        site.trust("site.crt", &site.ca.own);
        site
    }

    pub(super) fn present(&self, pair: &Cert) {
        fs::write(&self.files.cert, &pair.cert).unwrap();
        fs::write(&self.files.key, &pair.key).unwrap();
    }

    pub(super) fn trust(&self, file: &str, client: &Cert) {
        fs::write(self.files.client_ca.join(file), &client.cert).unwrap();
    }

    pub(super) fn distrust(&self, file: &str) {
        fs::remove_file(self.files.client_ca.join(file)).unwrap();
    }

    pub(super) fn load(&self) -> ServerTls {
        ServerTls::load(self.files.clone()).unwrap()
    }

    pub(super) async fn start(&self) -> Server {
        Server::start(Security::Mutual(self.load())).await
    }

    pub(super) fn member(&self) -> ClientSecurity {
        self.ca.client("member").trusting(&self.ca.own)
    }
}

pub(super) fn openssl(dir: &Path, arguments: &str) -> Output {
    let mut command = Command::new("openssl");
    let output = command.current_dir(dir).args(arguments.split(' ')).output().expect("openssl is installed");
    assert!(output.status.success(), "openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    output
}

/// A version 1 certificate, as `openssl x509 -req` wrote before 3.2. Newer ones cannot be relied on to.
pub(super) fn version_1(ca: &Ca, params: CertificateParams) -> Cert {
    use rcgen::SigningKey;
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;
    use x509_parser::asn1_rs::{Any, BitString, FromDer, Sequence, ToDer};

    let sequence = |parts: &[&[u8]]| Sequence::new(parts.concat().into()).to_der_vec().unwrap();
    let modern = ca.sign(params);
    let der = CertificateDer::from_pem_slice(modern.cert.as_bytes()).unwrap();
    let mut rest = Any::from_der(Any::from_der(&der).unwrap().1.data).unwrap().1.data;
    let fields: Vec<_> = std::iter::from_fn(|| {
        let after = Any::from_der(rest).ok()?.0;
        rest.split_off(..rest.len() - after.len())
    })
    .collect();
    // Everything between the version and the extensions.
    let signed = sequence(&fields[1..7]);
    let signature = ca.issuer.key().sign(&signed).unwrap();
    let der = sequence(&[&signed, fields[2], &BitString::new(0, &signature).to_der_vec().unwrap()]);

    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("der"), der).unwrap();
    Cert {
        cert: String::from_utf8(openssl(dir.path(), "x509 -inform der -in der").stdout).unwrap(),
        ..modern
    }
}
