//! A listener's TLS settings, and their reload.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use super::certificate::fingerprint;
use super::files::{ClientCas, Contents, Files, TlsFiles};
use super::gate::{Gate, Verifier};
use super::trust::Trust;
use super::{ClientSecurity, ClientTls, OpenTls, Session, TlsError};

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

pub(super) struct Settings {
    certified: Arc<CertifiedKey>,
    expires_at: SystemTime,
    clients_only: Gate,
    with_replicas: Gate,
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
        Session::begin(self.source.settings.subscribe(), self.accepts_replicas)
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

    pub(super) fn gate(&self, accepts_replicas: bool) -> &Gate {
        if accepts_replicas { &self.with_replicas } else { &self.clients_only }
    }
}
