//! The SDK server's logic. A [`Session`] answers one game's calls, and writes them through a [`Handle`].

mod handle;
mod session;

pub use handle::{Handle, PatchError};
pub use session::Session;
