//! Where a channel's connections come from.

use futures::future::BoxFuture;

use super::{Connection, DialError};

/// Gets a stream to one server, and passes it to [`Connection::handshake`]. It must give up within seconds.
pub trait Connector: std::fmt::Debug + Send + Sync + 'static {
    fn connect(&self) -> BoxFuture<'_, Result<Connection, DialError>>;
}
