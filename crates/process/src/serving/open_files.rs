//! A shell's usual limit on open files, 256 or 1,024, is far below what a port admits or `muster dev`'s games take.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// macOS grants no more.
const WANTED: u64 = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };

pub(super) fn raise_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|now| now.max(WANTED).min(maximum.unwrap_or(u64::MAX)));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
