//! Whether a session has a cluster behind it.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Cluster,
    /// No store and no controller: a call takes its full effect at once.
    Local,
}
