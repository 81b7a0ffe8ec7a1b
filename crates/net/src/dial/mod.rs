//! Dialling: a [`Channel`] keeps a [`Connection`], which `establish` makes and `frames` watches.

mod channel;
mod connection;
mod error;
mod preface;
mod tcp;

pub use channel::Channel;
pub use connection::{Connection, SendError};
pub use error::DialError;
