//! The limit on open files. A shell's usual 256 or 1,024 is far below what a port admits or `muster dev`'s games take.

#[cfg(unix)]
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Windows has no such limit.
pub fn raise_limit() {
    #[cfg(unix)]
    {
        // macOS grants no more.
        let wanted = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let current = current.map(|now| now.max(wanted).min(maximum.unwrap_or(u64::MAX)));
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
    }
}

pub(crate) fn limit() -> u64 {
    cfg_select! {
        unix => getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
        _ => u64::MAX,
    }
}
