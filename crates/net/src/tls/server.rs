//! A listener's TLS settings, and their reload.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use super::files::{FileContents, ListenerFiles, TlsFiles};
use super::server_context::LoadedTls;
use super::trust::TrustStore;
use super::{ClientTrust, Expiry, Refusals, TlsError};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A half-written CA bundle can be valid PEM, and acting on it would cut trusted clients off.
const SETTLE_TIME: Duration = Duration::from_millis(100);

/// A serving certificate and the clients to trust. They reload while a listener serves with any clone.
#[derive(Clone)]
pub struct ServerTls {
    source: Arc<TlsSource>,
    accepts_replicas: bool,
}

struct TlsSource {
    files: ListenerFiles,
    /// Good or bad, so that each change is acted on and logged once.
    last_read: Mutex<Result<FileContents, TlsError>>,
    settings: watch::Sender<LoadedTls>,
    reload_error: Mutex<Option<TlsError>>,
    refusals: Refusals,
}

impl ServerTls {
    pub fn load(TlsFiles { cert, key, client_ca }: TlsFiles) -> Result<Self, TlsError> {
        Self::from_files(ListenerFiles { cert, key, client_ca: Some(client_ca) })
    }

    pub(super) fn from_files(files: ListenerFiles) -> Result<Self, TlsError> {
        let contents = files.read()?;
        let settings = watch::Sender::new(LoadedTls::new(&contents)?);
        let source = TlsSource {
            files,
            last_read: Mutex::new(Ok(contents)),
            settings,
            reload_error: Mutex::default(),
            refusals: Refusals::default(),
        };
        Ok(Self { source: Arc::new(source), accepts_replicas: false })
    }

    /// Also admits clients that present the serving certificate itself. Earlier clones are unchanged.
    #[must_use]
    pub fn accepting_replicas(self) -> Self {
        Self { accepts_replicas: true, ..self }
    }

    /// Of the chain now being served.
    pub fn expiry(&self) -> Option<Expiry> {
        Expiry::of_chain(&self.certified().cert)
    }

    /// Of the CAs and clients now trusted: the soonest first, and 100 at most.
    pub fn client_ca_expiries(&self) -> Vec<Expiry> {
        Expiry::of_each(self.client_cas().certificates())
    }

    /// Why the files as they are now are not in use.
    pub fn reload_error(&self) -> Option<TlsError> {
        self.source.reload_error.lock().clone()
    }

    pub fn refusals(&self) -> &Refusals {
        &self.source.refusals
    }

    pub(super) fn files(&self) -> &ListenerFiles {
        &self.source.files
    }

    pub(super) fn certified(&self) -> Arc<CertifiedKey> {
        self.source.settings.borrow().certified.clone()
    }

    pub(super) fn client_cas(&self) -> Arc<TrustStore> {
        self.source.settings.borrow().context(false).verifier.trust.clone()
    }

    /// The settings for one new connection.
    pub(crate) fn client_trust(&self) -> ClientTrust {
        ClientTrust::begin(self.source.settings.subscribe(), self.accepts_replicas)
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
        let TlsSource { files, last_read, settings, reload_error, .. } = &*self.source;
        let mut last_read = last_read.lock();
        let read = files.read();
        if read == *last_read {
            return;
        }
        std::thread::sleep(SETTLE_TIME);
        if read != files.read() {
            return;
        }
        let loaded = read.as_ref().map_err(Clone::clone).and_then(LoadedTls::new);
        *reload_error.lock() = loaded.as_ref().err().cloned();
        match loaded {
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
