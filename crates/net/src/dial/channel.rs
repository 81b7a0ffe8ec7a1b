//! Keeps one connection open, and shares each dial among its callers.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::tcp::TcpConnector;
use super::{Connection, Connector, DialError};
use crate::{Address, ClientSecurity};

/// A dial's result, unset while it is under way.
type Dial = SetOnce<Result<Connection, DialError>>;

/// One HTTP/2 connection to a server, dialled on demand and kept open.
///
/// Dropping the channel has the effect of [`reset`](Self::reset).
#[derive(Debug)]
pub struct Channel {
    connector: Arc<dyn Connector>,
    current: Mutex<Option<Arc<Dial>>>,
}

impl Channel {
    /// Over TCP, where a dial takes up to 5 s.
    pub fn new(address: Address, security: ClientSecurity) -> Self {
        Self::with_connector(TcpConnector { address, security })
    }

    pub fn with_connector(connector: impl Connector) -> Self {
        Self { connector: Arc::new(connector), current: Mutex::new(None) }
    }

    /// Returns the open connection, or dials.
    ///
    /// Concurrent callers share one dial, which goes on if they leave. There is no backoff: the call after a
    /// failure dials again.
    pub async fn connect(&self) -> Result<Connection, DialError> {
        let dial = {
            let mut current = self.current.lock();
            match current.as_ref().map(|dial| (dial, dial.get())) {
                Some((_, Some(Ok(connection)))) if connection.is_open() => return Ok(connection.clone()),
                Some((dial, None)) => dial.clone(),
                _ => current.insert(self.dial()).clone(),
            }
        };
        dial.wait().await.clone()
    }

    /// Makes the next [`connect`](Self::connect) dial afresh.
    ///
    /// The old connection closes once its calls have ended and its [`Connection`]s are dropped.
    pub fn reset(&self) {
        self.current.lock().take();
    }

    fn dial(&self) -> Arc<Dial> {
        let dial = Arc::new(Dial::new());
        let result = dial.clone();
        let connector = self.connector.clone();
        tokio::spawn(async move { result.set(connector.connect().await).ok() });
        dial
    }
}
