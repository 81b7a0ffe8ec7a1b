//! A listener's TLS settings, and their reload.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use super::files::{Contents, Files, TlsFiles};
use super::gate::Settings;
use super::trust::Trust;
use super::{Session, TlsError};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A half-written CA bundle can be valid PEM, and acting on it would cut trusted clients off.
const SETTLE_TIME: Duration = Duration::from_millis(100);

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
        self.source.settings.borrow().gate(false).verifier.trust.clone()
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
