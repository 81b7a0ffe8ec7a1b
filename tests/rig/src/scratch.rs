//! Temporary folders, and clean-up that does not depend on destructors.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// Runs a shell command if the test process ends, by any means, before this is dropped.
///
/// The shell waits on a pipe that only the test process holds open.
pub(crate) struct LastWill(Child);

impl LastWill {
    pub(crate) fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "sh"]).arg(argument);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // A group of its own keeps it from the Ctrl-C that ends the tests.
        Self(shell.process_group(0).spawn().unwrap())
    }
}

impl Drop for LastWill {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Scratch {
    folder: TempDir,
    _removal: LastWill,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = TempDir::with_prefix("muster-e2e-").unwrap();
        // The second try is for a process that was still writing there.
        let removal = LastWill::new(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, folder.path());
        Self { folder, _removal: removal }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Creates or replaces a file in one step, so that no reader sees half of it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let (draft, path) = (self.path().join(".draft"), self.path().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, contents).unwrap();
        fs::rename(&draft, &path).unwrap();
        path
    }
}
