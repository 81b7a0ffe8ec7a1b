//! A listener's TLS settings, and their reload.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::NoServerSessionStorage;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::certificate::fingerprint;
use super::files::{ClientCas, Contents, Files, TlsFiles};
use super::identity::identity;
use super::trust::{Trust, verify_exactly};
use super::{ClientSecurity, ClientTls, OpenTls, PROVIDER, TlsError, signature};
use crate::Caller;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A half-written CA bundle can be valid PEM, and acting on it would cut trusted clients off.
const SETTLE_TIME: Duration = Duration::from_millis(100);
const MAX_LOGGED: usize = 500;

/// How a listener protects its connections.
#[derive(Clone, Debug)]
pub enum Security {
    /// TLS, for clients with a trusted certificate only.
    Mutual(ServerTls),
    /// TLS, for anyone. A client may show a certificate, for a handler to judge.
    Open(OpenTls),
    /// Plaintext, for anyone.
    Insecure,
}

impl Security {
    pub(crate) fn tls(&self) -> Option<&ServerTls> {
        match self {
            Self::Mutual(tls) | Self::Open(OpenTls(tls)) => Some(tls),
            Self::Insecure => None,
        }
    }

    /// How to call a replica that serves the same certificate; see [`ServerTls::accepting_replicas`].
    pub fn for_replicas(&self) -> ClientSecurity {
        match self.tls() {
            Some(tls) => ClientSecurity::Tls(ClientTls::for_replicas(tls.clone())),
            None => ClientSecurity::Plaintext,
        }
    }

    /// How to call a server of the same installation: with the serving certificate, trusting the client CAs.
    pub fn for_neighbours(&self) -> ClientSecurity {
        match self.tls() {
            Some(tls) => ClientSecurity::Tls(ClientTls::for_neighbours(tls.clone())),
            None => ClientSecurity::Plaintext,
        }
    }
}

/// A serving certificate and the clients to trust. They reload while a listener serves with any clone.
#[derive(Clone)]
pub struct ServerTls {
    source: Arc<Source>,
    accepts_replicas: bool,
}

struct Source {
    files: Files,
    /// Good or bad, so that each change is acted on and logged once.
    last_read: Mutex<Result<Contents, TlsError>>,
    settings: watch::Sender<Settings>,
}

struct Settings {
    certified: Arc<CertifiedKey>,
    expires_at: SystemTime,
    clients_only: Gate,
    with_replicas: Gate,
}

#[derive(Clone)]
struct Gate {
    config: Arc<ServerConfig>,
    verifier: Arc<Verifier>,
}

impl ServerTls {
    pub fn load(TlsFiles { cert, key, client_ca }: TlsFiles) -> Result<Self, TlsError> {
        Self::from_files(Files { cert, key, client_ca: Some(client_ca) })
    }

    pub(super) fn from_files(files: Files) -> Result<Self, TlsError> {
        let contents = files.read()?;
        let settings = watch::Sender::new(Settings::new(&contents)?);
        let source = Source { files, last_read: Mutex::new(Ok(contents)), settings };
        Ok(Self { source: Arc::new(source), accepts_replicas: false })
    }

    /// Also admits clients that present the serving certificate itself. Earlier clones are unchanged.
    #[must_use]
    pub fn accepting_replicas(self) -> Self {
        Self { accepts_replicas: true, ..self }
    }

    /// When the certificate now being served expires.
    pub fn expires_at(&self) -> SystemTime {
        self.source.settings.borrow().expires_at
    }

    pub(super) fn files(&self) -> &Files {
        &self.source.files
    }

    pub(super) fn certified(&self) -> Arc<CertifiedKey> {
        self.source.settings.borrow().certified.clone()
    }

    pub(super) fn client_cas(&self) -> Arc<Trust> {
        self.source.settings.borrow().clients_only.verifier.trust.clone()
    }

    /// The settings for one new connection.
    pub(crate) fn session(&self) -> Session {
        let mut settings = self.source.settings.subscribe();
        let gate = settings.borrow_and_update().gate(self.accepts_replicas).clone();
        Session { settings, gate, accepts_replicas: self.accepts_replicas, began: UnixTime::now() }
    }

    /// Follows the files for ever. Polling works on every kind of mount, which notifications do not.
    pub(crate) async fn follow_files(self) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let tls = self.clone();
            if tokio::task::spawn_blocking(move || tls.reload()).await.is_err() {
                return;
            }
        }
    }

    /// Reads the files and applies any change. Blocks.
    pub(crate) fn reload(&self) {
        let Source { files, last_read, settings } = &*self.source;
        let mut last_read = last_read.lock();
        let read = files.read();
        if read == *last_read {
            return;
        }
        std::thread::sleep(SETTLE_TIME);
        if read != files.read() {
            return;
        }
        match read.as_ref().map_err(Clone::clone).and_then(Settings::new) {
            Ok(new) => {
                settings.send_replace(new);
                tracing::info!(certificate = %files.cert.display(), "reloaded the TLS files");
            }
            Err(error) => tracing::warn!(%error, "cannot reload the TLS files; keeping the previous ones"),
        }
        *last_read = read;
    }
}

impl fmt::Debug for ServerTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerTls").field("files", self.files()).finish_non_exhaustive()
    }
}

impl Settings {
    fn new(contents: &Contents) -> Result<Self, TlsError> {
        let pair = contents.pair()?;
        let client_cas = contents.client_cas.as_ref().map(ClientCas::certificates).transpose()?;
        let is_open = client_cas.is_none();
        if let Some(certificates) = &client_cas {
            // `muster join --rotate` reads this line.
            let clients: Vec<_> = certificates.iter().take(MAX_LOGGED).map(|der| fingerprint(der)).collect();
            tracing::info!(clients = clients.join(" "), "trusting");
        }
        let trust = Arc::new(Trust::new(client_cas.unwrap_or_default()));
        if pair.expires_at < SystemTime::now() {
            tracing::warn!("the serving certificate has expired; clients will refuse it");
        }
        let certified = Arc::new(pair.certified);
        let gate = |replica| Gate::new(&certified, Verifier { trust: trust.clone(), replica, is_open });
        let (clients_only, with_replicas) = (gate(None), gate(certified.cert.first().cloned()));
        Ok(Self { certified, expires_at: pair.expires_at, clients_only, with_replicas })
    }

    fn gate(&self, accepts_replicas: bool) -> &Gate {
        if accepts_replicas { &self.with_replicas } else { &self.clients_only }
    }
}

impl Gate {
    fn new(certified: &Arc<CertifiedKey>, verifier: Verifier) -> Self {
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

/// One connection's view of the settings: those it began under, and every later change.
pub(crate) struct Session {
    settings: watch::Receiver<Settings>,
    gate: Gate,
    accepts_replicas: bool,
    began: UnixTime,
}

/// Why an open connection's client would not be admitted now.
pub(crate) enum Withdrawal {
    /// Its certificate has expired or, for a replica, been renewed. Calls in flight may finish.
    Lapsed,
    /// Trust in it was taken away.
    Revoked,
}

impl Session {
    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        self.gate.config.clone().into()
    }

    /// The caller behind the certificates of a finished handshake.
    pub(crate) fn caller(&self, chain: &[CertificateDer<'static>]) -> Option<Caller> {
        if self.gate.verifier.is_open {
            return Some(Caller::unverified(chain));
        }
        let leaf = chain.first()?;
        Some(Caller::new(identity(&signature::parse(leaf).ok()?), self.gate.verifier.is_replica(leaf)))
    }

    /// Waits for a reload that no longer admits this client.
    pub(crate) async fn withdrawn(mut self, chain: &[CertificateDer<'_>]) -> Withdrawal {
        let [leaf, rest @ ..] = chain else { return std::future::pending().await };
        let was_replica = self.gate.verifier.is_replica(leaf);
        while self.settings.changed().await.is_ok() {
            let verifier = self.settings.borrow_and_update().gate(self.accepts_replicas).verifier.clone();
            let trusted_at = |time| verifier.verify_client_cert(leaf, rest, time).is_ok();
            if trusted_at(UnixTime::now()) && verifier.is_replica(leaf) == was_replica {
                continue;
            }
            return if was_replica || trusted_at(self.began) {
                Withdrawal::Lapsed
            } else {
                Withdrawal::Revoked
            };
        }
        std::future::pending().await
    }
}

#[derive(Debug)]
struct Verifier {
    trust: Arc<Trust>,
    /// The serving certificate, if clients may present it.
    replica: Option<CertificateDer<'static>>,
    /// Any certificate will do, or none. A client must still hold the key of one that it shows.
    is_open: bool,
}

impl Verifier {
    fn is_replica(&self, leaf: &CertificateDer<'_>) -> bool {
        self.replica.as_ref() == Some(leaf)
    }
}

impl ClientCertVerifier for Verifier {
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
        match &self.replica {
            _ if self.is_open => {}
            Some(replica) if replica == leaf => verify_exactly(leaf, replica, now)?,
            _ => self.trust.verify_client(leaf, intermediates, now)?,
        }
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        signature::verify_tls12(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        signature::verify_tls13(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        signature::schemes()
    }
}
