//! Makes a new TLS connection to an endpoint now and then. The one in use can last for months, and so hides both a
//! certificate that was renewed and one that is no longer accepted.

use std::sync::Arc;
use std::time::Duration;

use muster_model::admin_api::DownCause;
use muster_net::{ClientExpiries, ClientSecurity, ClientTls, EndpointAddress};
use muster_proto::peer::{Dial, Peer};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::dial_failure::cause_of_dial_failure;

const INTERVAL: Duration = Duration::from_mins(5);
/// While someone reads the status.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct HandshakeCheck {
    tls: ClientTls,
    shared: Arc<Shared>,
    /// Absent for a link, which only the agent can dial.
    task: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Shared {
    is_wanted: Notify,
    problem: Mutex<Option<String>>,
}

impl HandshakeCheck {
    /// `None` for plaintext. `security` is that of this endpoint alone.
    pub(super) fn start(dial: &Dial, address: &EndpointAddress, security: &ClientSecurity) -> Option<Self> {
        let ClientSecurity::Tls(tls) = security.clone() else { return None };
        let shared = Arc::<Shared>::default();
        let EndpointAddress::Dialled(address) = address else {
            return Some(Self { tls, shared, task: None });
        };
        let (dial, address, security) = (dial.clone(), address.clone(), security.clone());
        let task = tokio::spawn(run(shared.clone(), move || dial(&address, &security)));
        Some(Self { tls, shared, task: Some(AbortOnDropHandle::new(task)) })
    }

    pub(crate) fn expiries(&self) -> ClientExpiries {
        let known = self.tls.expiries();
        // Without checks, the certificate last seen may have been renewed long ago.
        ClientExpiries { server: known.server.filter(|_| self.task.is_some()), ..known }
    }

    /// What the last check found wrong with either side's certificate.
    pub(crate) fn problem(&self) -> Option<String> {
        self.shared.problem.lock().clone()
    }

    /// Brings the next check forward.
    pub(crate) fn hasten(&self) {
        self.shared.is_wanted.notify_one();
    }
}

async fn run(shared: Arc<Shared>, new_peer: impl Fn() -> Arc<dyn Peer>) {
    use DownCause::{ClientCertificate, ServerCertificate, ServerName};
    loop {
        sleep(SHORTEST_INTERVAL).await;
        timeout(INTERVAL, shared.is_wanted.notified()).await.ok();
        let failure = timeout(TIME_LIMIT, new_peer().connect()).await.ok().and_then(Result::err);
        // Other failures come and go, and the monitor sees those that last.
        *shared.problem.lock() = failure.filter(|it| {
            matches!(cause_of_dial_failure(it), ClientCertificate | ServerCertificate | ServerName)
        });
    }
}
