use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::tcp::establish;
use super::{Connection, DialError};
use crate::{Address, ClientSecurity};

/// A dial's result, unset while it is under way.
type Dial = SetOnce<Result<Connection, DialError>>;

/// One HTTP/2 connection to a server, dialled on demand and kept open.
///
/// Dropping the channel has the effect of [`reset`](Self::reset).
#[derive(Debug)]
pub struct Channel {
    address: Address,
    security: ClientSecurity,
    current: Mutex<Option<Arc<Dial>>>,
}

impl Channel {
    pub fn new(address: Address, security: ClientSecurity) -> Self {
        Self { address, security, current: Mutex::new(None) }
    }

    /// Returns the open connection, or dials for up to 5 s.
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
        let (result, address, security) = (dial.clone(), self.address.clone(), self.security.clone());
        tokio::spawn(async move {
            let _ = result.set(establish(&address, &security).await.map_err(DialError::from));
        });
        dial
    }
}
