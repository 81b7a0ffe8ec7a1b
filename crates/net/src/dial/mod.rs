//! Dialling: a [`Channel`] keeps a [`Connection`], which a [`Connector`] makes.
//!
//! tonic's channel cannot say that a request was never sent, and only such a request is safe to send again.

mod channel;
mod connection;
mod connector;
mod dns;
mod error;
mod preface;
mod tcp;

pub use channel::Channel;
pub use connection::{Connection, SendError};
pub use connector::Connector;
pub use error::DialError;
pub(crate) use tcp::tune;
#[cfg(test)]
pub(crate) use {dns::Resolver, tcp::TcpConnector};
