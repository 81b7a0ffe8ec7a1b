//! Dialling: a [`Link`] keeps a [`Connection`], which `establish` makes and `frames` watches.

mod connection;
mod error;
mod establish;
mod frames;
mod link;

pub use connection::{Connection, SendError};
pub use error::DialError;
pub use link::Link;
