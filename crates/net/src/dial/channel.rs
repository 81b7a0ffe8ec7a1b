//! Keeps one connection open, and shares each dial among its callers.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::tcp::TcpConnector;
use super::{Connection, Connector, DialError};
use crate::{Address, ClientSecurity};

/// A dial's result, and later each connection that replaces it. `None` while the dial is under way.
type Dial = Option<Result<Connection, DialError>>;

/// One HTTP/2 connection to a server, dialled on demand and kept open.
///
/// Dropping the channel has the effect of [`reset`](Self::reset).
#[derive(Debug)]
pub struct Channel {
    connector: Arc<dyn Connector>,
    current: Mutex<Option<watch::Receiver<Dial>>>,
    /// That of the latest connection.
    peer: watch::Sender<Option<SocketAddr>>,
}

impl Channel {
    /// Over TCP, where a dial takes up to 5 s. It follows changes to a host name's records.
    pub fn new(address: Address, security: ClientSecurity) -> Self {
        Self::with_connector(TcpConnector::new(address, security))
    }

    pub fn with_connector(connector: impl Connector) -> Self {
        Self { connector: Arc::new(connector), current: Mutex::new(None), peer: watch::Sender::new(None) }
    }

    /// Returns the open connection, or dials.
    ///
    /// Concurrent callers share one dial, which goes on if they leave. There is no backoff: the call after a
    /// failure dials again.
    pub async fn connect(&self) -> Result<Connection, DialError> {
        let mut dial = {
            let mut current = self.current.lock();
            match current.as_ref().map(|dial| (dial, Dial::clone(&dial.borrow()))) {
                Some((_, Some(Ok(connection)))) if connection.is_open() => return Ok(connection),
                Some((dial, None)) if dial.has_changed().is_ok() => dial.clone(),
                _ => current.insert(self.dial()).clone(),
            }
        };
        let result = dial.wait_for(Option::is_some).await.ok().and_then(|result| Dial::clone(&result));
        result.unwrap_or_else(|| Err(DialError::Unreachable("the dial was cancelled".into())))
    }

    /// Makes the next [`connect`](Self::connect) dial afresh.
    ///
    /// The old connection closes once its calls have ended and its [`Connection`]s are dropped.
    pub fn reset(&self) {
        self.current.lock().take();
    }

    /// Ends once new calls go to another address than that of `connection`. A long-lived stream should end then.
    pub fn moved_from(&self, connection: &Connection) -> impl Future<Output = ()> + Send + use<> {
        let (mut latest, old) = (self.peer.subscribe(), connection.peer);
        async move {
            if latest.wait_for(|peer| *peer != old).await.is_err() {
                std::future::pending().await
            }
        }
    }

    fn dial(&self) -> watch::Receiver<Dial> {
        let (dial, result) = watch::channel(None);
        let (connector, peer) = (self.connector.clone(), self.peer.clone());
        tokio::spawn(async move {
            let mut connection = match connector.connect().await {
                Ok(connection) => connection,
                Err(error) => return drop(dial.send(Some(Err(error)))),
            };
            while !dial.is_closed() {
                // In this order, so that no caller gets a connection that seems to have been left.
                peer.send_replace(connection.peer);
                dial.send_replace(Some(Ok(connection.clone())));
                connection = tokio::select! {
                    biased;
                    () = dial.closed() => return,
                    next = connector.replacement(&connection) => match next {
                        Some(next) => next,
                        None => return,
                    },
                };
            }
        });
        result
    }
}
