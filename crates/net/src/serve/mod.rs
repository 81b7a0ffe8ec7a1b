//! Serving: [`Listener`] accepts, `handshake` admits, and `http` speaks to one client.
//!
//! The servers of tonic and axum can neither reload certificates nor close a connection whose client has lost trust.

mod handshake;
mod http;
mod limits;
mod linger;
mod listener;
mod repoll;
mod socket;
mod streams;
mod throttle;

#[cfg(test)]
pub(crate) use limits::Limits;
pub(crate) use listener::{ACCEPT_PAUSE, Dialled, bind_socket};
pub use listener::{BindError, Listener};
pub(crate) use throttle::Throttle;
