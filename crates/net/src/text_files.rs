//! Reads the text files that users name, up to a size.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_PEM_MIB: u64 = 4;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct FileError {
    name: String,
    cause: String,
}

/// Some editors put a byte-order mark in front of UTF-8.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

impl FileError {
    pub fn new(path: &Path, cause: impl Display) -> Self {
        Self::named(path.display(), cause)
    }

    pub(crate) fn named(name: impl Display, cause: impl Display) -> Self {
        Self { name: name.to_string(), cause: cause.to_string() }
    }
}

/// A file, or the `.yaml`, `.yml` and `.json` files of a directory, each with its text.
pub fn read_manifests(path: &Path, max_mib: u64) -> Result<Vec<(PathBuf, String)>, FileError> {
    let paths = if path.is_dir() { list(path) } else { Ok(vec![path.into()]) };
    let paths = paths.map_err(|error| FileError::new(path, error))?;
    paths.into_iter().map(|path| read(&path, max_mib).map(|text| (path, text))).collect()
}

pub fn read(path: &Path, max_mib: u64) -> Result<String, FileError> {
    File::open(path).and_then(|file| read_from(file, max_mib)).map_err(|error| FileError::new(path, error))
}

pub fn read_from(source: impl Read, max_mib: u64) -> io::Result<String> {
    String::from_utf8(read_bytes(source, max_mib)?)
        .map_err(|_| io::Error::other("is not UTF-8 text; save it as UTF-8"))
}

/// A certificate or key. An error reads `ROLE PATH: CAUSE`, unless the path is itself PEM or its base64.
///
/// A flag for a key also needs `allow_hyphen_values` and `hide_env_values`, or clap prints it.
pub fn read_pem(role: &str, path: &Path) -> Result<Vec<u8>, FileError> {
    if ["-----BEGIN", "LS0tLS1CRUdJT"].iter().any(|start| path.to_string_lossy().contains(start)) {
        return Err(FileError::named(role, "expected the path of a file, not its PEM text"));
    }
    let bytes = File::open(path).and_then(|file| read_bytes(file, MAX_PEM_MIB));
    bytes.map_err(|error| FileError::named(format_args!("{role} {}", path.display()), error))
}

fn read_bytes(source: impl Read, max_mib: u64) -> io::Result<Vec<u8>> {
    let limit = max_mib << 20;
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("is larger than {max_mib} MiB")));
    }
    Ok(bytes)
}

/// Leaves out hidden entries: editors' swap files, and the `..data` of a mounted ConfigMap. A broken link
/// stays in, so that it is reported and does not pass for a file that was removed.
fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.')
            && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
            && (path.is_file() || !path.exists())
    });
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_read_is_named_with_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.YAML");
        let refusal = || read_manifests(folder.path(), 1).unwrap_err().to_string();

        fs::write(&path, "#".repeat(1 << 20)).unwrap();
        assert_eq!(read_manifests(folder.path(), 1).unwrap()[0].1.len(), 1 << 20);
        fs::write(&path, "é".repeat(1 << 20)).unwrap();
        assert!(refusal().ends_with("a.YAML: is larger than 1 MiB"), "{}", refusal());
        fs::write(&path, b"\xff\xfek\0").unwrap();
        assert!(refusal().contains("a.YAML: is not UTF-8"), "{}", refusal());
        fs::remove_file(&path).unwrap();
        std::os::unix::fs::symlink("absent", &path).unwrap();
        assert!(refusal().contains("a.YAML: No such file"), "{}", refusal());
    }
}
