//! The traces that other writers leave on a GameServer.

/// A JSON object that Muster's SDK server keeps. `c:NAME`, `l:NAME` and `players` change with each of the game's writes
/// to that counter or list, or to the players. `v:NAME` has the [`value_mark`] of each value that the game put in that list.
pub const SDK_COUNTS: &str = "muster.dev/sdk-counts";

/// What shows whether others have written to a server, apart from its status.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Marks {
    /// The `last-allocated` annotation.
    pub stamp: Option<Box<str>>,
    /// Kubernetes raises it with each change of the spec or the status.
    pub generation: Option<i64>,
    /// The annotation [`SDK_COUNTS`].
    pub sdk_counts: Option<Box<str>>,
}
