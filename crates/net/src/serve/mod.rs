//! Serving: [`Listener`] accepts, `handshake` admits, and `http` speaks to one client.

mod caller;
mod handshake;
mod http;
mod limits;
mod linger;
mod listener;
mod socket;
mod throttle;

pub use caller::Caller;
#[cfg(test)]
pub(crate) use limits::Limits;
pub use listener::{BindError, Listener};
