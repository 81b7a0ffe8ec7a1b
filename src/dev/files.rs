//! The files that `-f` names.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

const MAX_FILE_MIB: u64 = 16;

/// The name and text of each file, and of the YAML and JSON files of each directory.
pub(super) fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<(String, String)>> {
    let mut texts = Vec::new();
    for path in paths {
        let files = if path.is_dir() { list(path) } else { Ok(vec![path.clone()]) };
        for file in files.with_context(|| path.display().to_string())? {
            let name = file.display().to_string();
            texts.push((name.clone(), text_of(&file).context(name)?));
        }
    }
    Ok(texts)
}

fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(directory)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_manifest = [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
        is_manifest && !name.starts_with('.') && path.is_file()
    });
    paths.sort();
    Ok(paths)
}

fn text_of(path: &Path) -> anyhow::Result<String> {
    let (mut bytes, limit) = (Vec::new(), MAX_FILE_MIB << 20);
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "is larger than {MAX_FILE_MIB} MiB");
    String::from_utf8(bytes).ok().context("is not UTF-8 text; save it as UTF-8")
}
