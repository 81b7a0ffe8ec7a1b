//! The SDK server's logic. A [`Session`] answers one game's calls, and writes them through a [`Handle`].

mod handle;
mod kubernetes;
mod recorder;
mod session;

pub use handle::{Handle, PatchError};
pub use kubernetes::KubernetesHandle;
pub use recorder::Recorder;
pub use session::Session;
