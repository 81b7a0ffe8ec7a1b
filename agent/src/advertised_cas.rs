//! Follows the file of the CAs that an agent tells its gateways of.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muster_model::report::{AdvertisedCa, MAX_ADVERTISED_CAS};
use muster_net::Certificate;
use muster_net::text_files::{FileError, read_pem};
use tokio::sync::watch;

/// Shorter than that of the TLS files, so that a CA is seldom told later than its first certificate is served.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const ROLE: &str = "--advertise-ca";

type Cas = Arc<[AdvertisedCa]>;

/// It ends with its last receiver. A file that cannot be used leaves the last CAs in place.
pub fn follow_advertised_cas(path: PathBuf) -> watch::Receiver<Cas> {
    let (sender, receiver) = watch::channel(Cas::default());
    tokio::spawn(async move {
        let mut last = None;
        while !sender.is_closed() {
            let path = path.clone();
            let Ok(read) = tokio::task::spawn_blocking(move || read(&path)).await else { return };
            if last.replace(read.clone()).as_ref() != Some(&read) {
                match read {
                    Ok(cas) => _ = sender.send_replace(cas),
                    Err(error) => tracing::warn!(%error, "cannot tell gateways of this agent's CAs"),
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    });
    receiver
}

/// The Secret of a public CA's certificate has no `ca.crt`, or an empty one.
fn read(path: &Path) -> Result<Cas, FileError> {
    let pem = if path.exists() { read_pem(ROLE, path)? } else { Vec::new() };
    if pem.trim_ascii().is_empty() {
        return Ok(Cas::default());
    }
    let certificates = Certificate::all_in(&format!("{ROLE} {}", path.display()), &pem)?;
    let cas: Option<Cas> = certificates.iter().map(|it| AdvertisedCa::new(it.der().into())).collect();
    cas.filter(|cas| cas.len() <= MAX_ADVERTISED_CAS).ok_or_else(|| {
        let bytes = AdvertisedCa::MAX_BYTES;
        FileError::new(
            path,
            format!("it may hold {MAX_ADVERTISED_CAS} certificates of {bytes} bytes at most"),
        )
    })
}
