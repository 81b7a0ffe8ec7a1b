//! Where a channel's connections come from.

use futures::future::BoxFuture;

use super::{Connection, DialError};

/// Gets a stream to one server, and passes it to [`Connection::handshake`]. It must give up within seconds.
pub trait Connector: std::fmt::Debug + Send + Sync + 'static {
    fn connect(&self) -> BoxFuture<'_, Result<Connection, DialError>>;

    /// Waits until `current` leads to the wrong server, and gives a working connection to the right one.
    /// `None` if there will be no such change.
    fn replacement<'a>(&'a self, _current: &'a Connection) -> BoxFuture<'a, Option<Connection>> {
        Box::pin(std::future::ready(None))
    }
}
