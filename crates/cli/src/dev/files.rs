//! The files that `-f` names.

use std::path::PathBuf;

use muster_net::text_files;

const MAX_FILE_MIB: u64 = 16;

/// The name and text of each file, and of the YAML and JSON files of each directory.
pub(super) fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<(String, String)>> {
    let mut texts = Vec::new();
    for path in paths {
        let files = text_files::read_manifests(path, MAX_FILE_MIB)?;
        texts.extend(files.into_iter().map(|(file, text)| (file.display().to_string(), text)));
    }
    Ok(texts)
}
