//! Reads a listener's TLS files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustls::pki_types::CertificateDer;

use super::TlsError;
use super::pem::Pem;

/// Where a listener's certificate, key and trusted clients are kept, all as PEM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// A file, or a directory of `.crt` and `.pem` files.
    pub client_ca: PathBuf,
}

/// [`TlsFiles`], with no client CA for a listener that is open to anyone.
#[derive(Debug)]
pub(super) struct ListenerFiles {
    pub(super) cert: PathBuf,
    pub(super) key: PathBuf,
    pub(super) client_ca: Option<PathBuf>,
}

/// What the files held at one moment.
#[derive(PartialEq, Eq)]
pub(super) struct FileContents {
    pub(super) cert: Pem,
    pub(super) key: Pem,
    pub(super) client_cas: Option<ClientCas>,
}

#[derive(PartialEq, Eq)]
pub(super) struct ClientCas {
    name: String,
    files: Vec<Pem>,
}

impl ListenerFiles {
    pub(super) fn read(&self) -> Result<FileContents, TlsError> {
        Ok(FileContents {
            cert: read("certificate", &self.cert)?,
            key: read("key", &self.key)?,
            client_cas: self.client_ca.as_deref().map(ClientCas::read).transpose()?,
        })
    }
}

impl ClientCas {
    fn read(path: &Path) -> Result<Self, TlsError> {
        let name = format!("client CA {}", path.display());
        let paths = ca_paths(path).map_err(|error| TlsError::named(&name, error))?;
        Ok(Self { name, files: paths.iter().map(|path| read("client CA", path)).collect::<Result<_, _>>()? })
    }

    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        if self.files.is_empty() {
            tracing::warn!("{} has no .crt or .pem file, so no client is trusted yet", self.name);
            return Ok(Vec::new());
        }
        let mut certificates = Vec::new();
        for file in &self.files {
            certificates.extend(file.any_certificates()?);
        }
        if certificates.is_empty() {
            return Err(TlsError::named(&self.name, "no PEM certificate found"));
        }
        Ok(certificates)
    }
}

fn ca_paths(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    // The extension keeps a backup such as `old.crt.bak` from being trusted. `is_file` follows the symlinks
    // of a mounted Secret, and leaves out both its `..data` directories and links to removed entries.
    paths.retain(|path| {
        let extension = path.extension().unwrap_or_default();
        (extension.eq_ignore_ascii_case("crt") || extension.eq_ignore_ascii_case("pem")) && path.is_file()
    });
    paths.sort();
    Ok(paths)
}

fn read(role: &str, path: &Path) -> Result<Pem, TlsError> {
    let raw = crate::text_files::read_pem(role, path)?;
    Ok(Pem::new(format!("{role} {}", path.display()), &raw))
}
