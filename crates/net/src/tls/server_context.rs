//! Which clients a listener admits, under one reading of its files.

use std::sync::Arc;
use std::time::SystemTime;

use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::NoServerSessionStorage;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DistinguishedName, Error, ServerConfig};

use super::certificate::fingerprint;
use super::files::{ClientCas, FileContents};
use super::trust::{TrustStore, verify_exactly};
use super::{CertificateNames, KeyHash, PROVIDER, TlsError, signature};

const MAX_LOGGED: usize = 500;

/// What one reading of the files gave.
pub(super) struct LoadedTls {
    pub(super) certified: Arc<CertifiedKey>,
    clients_only: ServerContext,
    with_replicas: ServerContext,
}

impl LoadedTls {
    pub(super) fn new(contents: &FileContents) -> Result<Self, TlsError> {
        let pair = contents.cert.with_key(&contents.key)?;
        let client_cas = contents.client_cas.as_ref().map(ClientCas::certificates).transpose()?;
        let is_open = client_cas.is_none();
        if let Some(certificates) = &client_cas {
            // `muster join --rotate` reads this line.
            let clients: Vec<_> = certificates.iter().take(MAX_LOGGED).map(|der| fingerprint(der)).collect();
            tracing::info!(clients = clients.join(" "), "trusting");
        }
        let trust = Arc::new(TrustStore::new(client_cas.unwrap_or_default()));
        if pair.expires_at < SystemTime::now() {
            tracing::warn!("the serving certificate has expired; clients will refuse it");
        }
        let certified = Arc::new(pair.certified);
        let context = |replica| {
            ServerContext::new(&certified, ClientVerifier { trust: trust.clone(), replica, is_open })
        };
        let (clients_only, with_replicas) = (context(None), context(certified.cert.first().cloned()));
        Ok(Self { certified, clients_only, with_replicas })
    }

    pub(super) fn context(&self, accepts_replicas: bool) -> &ServerContext {
        if accepts_replicas { &self.with_replicas } else { &self.clients_only }
    }
}

#[derive(Clone)]
pub(super) struct ServerContext {
    pub(super) config: Arc<ServerConfig>,
    pub(super) verifier: Arc<ClientVerifier>,
}

impl ServerContext {
    fn new(certified: &Arc<CertifiedKey>, verifier: ClientVerifier) -> Self {
        let verifier = Arc::new(verifier);
        let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified.clone())));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // A resumed session skips verification, so it would outlive its certificate.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Self { config: Arc::new(config), verifier }
    }
}

#[derive(Debug)]
pub(super) struct ClientVerifier {
    pub(super) trust: Arc<TrustStore>,
    /// The serving certificate, if clients may present it.
    pub(super) replica: Option<CertificateDer<'static>>,
    /// Any certificate will do, or none. A client must still hold the key of one that it shows.
    pub(super) is_open: bool,
}

impl ClientVerifier {
    pub(super) fn is_replica(&self, leaf: &CertificateDer<'_>) -> bool {
        self.replica.as_ref() == Some(leaf)
    }

    /// The key that vouches for the client. An open listener asks for none.
    pub(super) fn admit(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<Option<KeyHash>, Error> {
        match &self.replica {
            _ if self.is_open => Ok(None),
            Some(replica) if replica == leaf => {
                verify_exactly(leaf, replica, now)?;
                Ok(Some(KeyHash::of(&signature::parse(leaf)?)))
            }
            _ => self.trust.verify_client(leaf, intermediates, now).map(Some),
        }
    }
}

impl ClientCertVerifier for ClientVerifier {
    /// With hints, Go and Java withhold a certificate whose issuer is not listed, even one trusted as itself.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn client_auth_mandatory(&self) -> bool {
        !self.is_open
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let admitted = self.admit(leaf, intermediates, now);
        admitted
            .map(|_| ClientCertVerified::assertion())
            .inspect_err(|_| CertificateNames::note_refused(leaf))
    }

    signature::handshake_checks!();
}
