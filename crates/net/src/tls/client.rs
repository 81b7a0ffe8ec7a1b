//! TLS settings for dialling.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use ring::digest::{Context, SHA256};
use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, Error, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{Connect, TlsConnector};

use super::certificate::fingerprint;
use super::pem::Pem;
use super::trust::{TrustStore, verify_exactly};
use super::{Certificate, ClientExpiries, Expiry, PROVIDER, ServerTls, TlsError, signature};
use crate::Address;

static SYSTEM_ROOTS: LazyLock<Result<Arc<TrustStore>, TlsError>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() {
        let cause = found.errors.first().map_or_else(|| "none are installed".into(), ToString::to_string);
        return Err(TlsError::named(
            "no CA was given, and the system's CA certificates cannot be used",
            cause,
        ));
    }
    Ok(Arc::new(TrustStore::new(found.certs)))
});

/// How a [`Channel`](crate::Channel) protects its connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClientSecurity {
    Tls(ClientTls),
    Plaintext,
}

impl ClientSecurity {
    /// An equal value for dialling one server, whose certificate [`ClientTls::expiries`] then tells of.
    #[must_use]
    pub fn for_one_server(&self) -> Self {
        let Self::Tls(tls) = self else { return Self::Plaintext };
        let verifier = Arc::new(Recorder::new(tls.verifier.given.clone()));
        let mut config = ClientConfig::clone(&tls.config);
        config.dangerous().set_certificate_verifier(verifier.clone());
        Self::Tls(ClientTls { config: Arc::new(config), verifier, ..tls.clone() })
    }
}

/// A client certificate chain and its PKCS#1, PKCS#8 or SEC1 key, as PEM.
#[derive(Clone, Copy)]
pub struct ClientIdentity<'a> {
    pub cert: &'a [u8],
    pub key: &'a [u8],
}

/// The servers to trust and the certificate to show them. Values built from the same inputs are equal.
#[derive(Clone)]
pub struct ClientTls {
    config: Arc<ClientConfig>,
    verifier: Arc<Recorder>,
    server_name: Option<ServerName<'static>>,
    digest: Arc<[u8]>,
    pinned: Arc<[String]>,
}

impl ClientTls {
    /// Each of `roots` is a PEM bundle. With none, the system's CAs are trusted.
    pub fn new(identity: Option<ClientIdentity<'_>>, roots: &[&[u8]]) -> Result<Self, TlsError> {
        let mut inputs: Vec<&[u8]> = vec![b"anonymous"];
        let mut certificate: Option<Arc<dyn ResolvesClientCert>> = None;
        if let Some(ClientIdentity { cert, key }) = identity {
            let pair = Pem::new("client certificate", cert).with_key(&Pem::new("client key", key))?;
            certificate = Some(Arc::new(SingleCertAndKey::from(pair.certified)));
            inputs = vec![b"identified", cert, key];
        }
        inputs.extend(roots);
        let pinned = roots.first().map(|pem| Certificate::keys_in(pem)).unwrap_or_default().into();
        Ok(Self { pinned, ..Self::build(trust(roots)?, certificate, &inputs) })
    }

    /// Verifies `name` in the server's certificate, and sends it as SNI, in place of the host dialled.
    pub fn with_server_name(self, name: &str) -> Result<Self, TlsError> {
        let name = name.trim().to_ascii_lowercase();
        let digest = [&self.digest, name.as_bytes()].concat().into();
        let name = ServerName::try_from(name).map_err(|_| {
            TlsError::named("server name", "it must be a DNS name or an IP address, with no port")
        })?;
        Ok(Self { server_name: Some(name), digest, ..self })
    }

    /// A short hash that is the same, in any process, for equal values.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.digest)
    }

    /// The name that the server must prove, if it is not the host dialled.
    pub fn server_name(&self) -> Option<String> {
        self.server_name.as_ref().map(|name| name.to_str().into_owned())
    }

    /// The [keys](Certificate::keys_in) of the first bundle of roots.
    pub fn pinned_keys(&self) -> &[String] {
        &self.pinned
    }

    /// Those that it was made with. None if it trusts the system's.
    pub fn roots(&self) -> Vec<Certificate> {
        let ServerVerifier::Trusting(trust) = &self.verifier.given else { return Vec::new() };
        trust.certificates().iter().cloned().map(Certificate).collect()
    }

    /// From now on, handshakes trust `more` beside its roots. It holds for this value's clones, and they stay equal.
    pub fn also_trust(&self, more: impl IntoIterator<Item = Certificate>) {
        let roots = self.roots();
        if !roots.is_empty() {
            let all = roots.into_iter().chain(more).map(|it| it.0).collect();
            *self.verifier.in_force.lock() = ServerVerifier::Trusting(Arc::new(TrustStore::new(all)));
        }
    }

    pub fn expiries(&self) -> ClientExpiries {
        let own = self.config.client_auth_cert_resolver.resolve(&[], &[]);
        let chain = self.verifier.chain.lock().clone();
        let server_ca = match &*self.verifier.in_force.lock() {
            ServerVerifier::Trusting(trust) => Expiry::of_issuer(trust.certificates(), &chain),
            ServerVerifier::System(_) | ServerVerifier::Replica(_) | ServerVerifier::Neighbour(_) => None,
        };
        let client = own.and_then(|it| Expiry::of_chain(&it.cert));
        ClientExpiries { client, server_ca, server: Expiry::of_chain(&chain) }
    }

    pub(crate) fn connect<Io: AsyncRead + AsyncWrite + Unpin>(
        &self,
        address: &Address,
        io: Io,
    ) -> Connect<Io> {
        let name = self.server_name.clone().unwrap_or_else(|| address.server_name());
        TlsConnector::from(self.config.clone()).connect(name, io)
    }

    pub(super) fn presenting(tls: &ServerTls, purpose: &[u8], verifier: ServerVerifier) -> Self {
        let inputs = [purpose, tls.files().cert.as_os_str().as_encoded_bytes()];
        Self::build(verifier, Some(Arc::new(tls.clone())), &inputs)
    }

    fn build(
        verifier: ServerVerifier,
        certificate: Option<Arc<dyn ResolvesClientCert>>,
        inputs: &[&[u8]],
    ) -> Self {
        let verifier = Arc::new(Recorder::new(verifier));
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone());
        let mut config = match certificate {
            Some(certificate) => builder.with_client_cert_resolver(certificate),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        config.resumption = Resumption::disabled();

        let mut digest = Context::new(&SHA256);
        for input in inputs {
            digest.update(&(input.len() as u64).to_be_bytes());
            digest.update(input);
        }
        Self {
            config: Arc::new(config),
            verifier,
            server_name: None,
            pinned: Arc::default(),
            digest: digest.finish().as_ref().into(),
        }
    }
}

fn trust(roots: &[&[u8]]) -> Result<ServerVerifier, TlsError> {
    if roots.is_empty() {
        return SYSTEM_ROOTS.clone().map(ServerVerifier::System);
    }
    let mut certificates = Vec::new();
    for bundle in roots {
        certificates.extend(Pem::new("server CA", bundle).certificates()?);
    }
    Ok(ServerVerifier::Trusting(Arc::new(TrustStore::new(certificates))))
}

impl PartialEq for ClientTls {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for ClientTls {}

impl Hash for ClientTls {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl fmt::Debug for ClientTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientTls").finish_non_exhaustive()
    }
}

/// Presents whichever certificate is being served at the time of the handshake.
impl ResolvesClientCert for ServerTls {
    fn resolve(&self, _hints: &[&[u8]], _schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.certified())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug)]
pub(super) enum ServerVerifier {
    System(Arc<TrustStore>),
    Trusting(Arc<TrustStore>),
    Replica(ServerTls),
    Neighbour(ServerTls),
}

/// Keeps the last chain that it trusted.
#[derive(Debug)]
struct Recorder {
    given: ServerVerifier,
    in_force: Mutex<ServerVerifier>,
    chain: Mutex<Vec<CertificateDer<'static>>>,
}

impl Recorder {
    fn new(given: ServerVerifier) -> Self {
        Self { in_force: Mutex::new(given.clone()), given, chain: Mutex::default() }
    }
}

impl ServerCertVerifier for Recorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use ServerVerifier::*;
        let verifier = self.in_force.lock().clone();
        match &verifier {
            System(trust) | Trusting(trust) => trust.verify_server(leaf, intermediates, name, now)?,
            Neighbour(tls) => tls.client_cas().verify_server(leaf, intermediates, name, now)?,
            Replica(tls) => verify_exactly(leaf, tls.certified().end_entity_cert()?, now)?,
        }
        *self.chain.lock() =
            [leaf].into_iter().chain(intermediates).map(|it| it.clone().into_owned()).collect();
        Ok(ServerCertVerified::assertion())
    }

    signature::handshake_checks!();
}
