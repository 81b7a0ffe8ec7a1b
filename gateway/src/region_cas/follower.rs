//! Keeps one endpoint's trust in step with its agent and with the store.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_model::report::AdvertisedCa;
use muster_net::{Certificate, ClientTls, EndpointAddress};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::record::{Following, Subject};
use super::store::CaStore;

const RECHECK: Duration = Duration::from_mins(10);
/// After a write, whether it failed or not.
const WRITE_PAUSE: Duration = Duration::from_secs(2);

pub(crate) type Advertised = Arc<[AdvertisedCa]>;

/// What is stored is in force when this returns. `None` for an endpoint whose CAs are not followed.
pub(crate) fn follow(
    store: &CaStore,
    address: &EndpointAddress,
    tls: &ClientTls,
    advertised: watch::Receiver<Advertised>,
) -> Option<AbortOnDropHandle<()>> {
    // Under a name that others may have too, only its CA tells a link from theirs, and a new one may be shared.
    let is_renamed_link =
        address.link().zip(tls.server_name()).is_some_and(|(own, name)| own.as_str() != name);
    if is_renamed_link || tls.pinned_keys().is_empty() {
        return None;
    }
    let subject = Subject {
        endpoint: address.to_string(),
        server_name: tls.server_name(),
        pinned_keys: tls.pinned_keys().into(),
    };
    let following = Following::new(subject, tls.roots().iter().map(Certificate::pem).collect());
    let mut follower = Follower { store: store.clone(), tls: tls.clone(), advertised, following };
    follower.update();
    Some(AbortOnDropHandle::new(tokio::spawn(follower.run())))
}

struct Follower {
    store: CaStore,
    tls: ClientTls,
    advertised: watch::Receiver<Advertised>,
    following: Following,
}

impl Follower {
    async fn run(mut self) {
        let mut unstored = None;
        loop {
            let pause = if self.update() {
                let record = &self.following.record;
                match self.store.save(record).await {
                    Ok(()) => unstored = None,
                    Err(error) if unstored.is_none() => {
                        let endpoint = &record.subject.endpoint;
                        tracing::warn!(
                            endpoint,
                            error,
                            "cannot store a region's CAs; a restart would lose them"
                        );
                        unstored = Some(self.store.count_unstored());
                    }
                    Err(_) => {}
                }
                WRITE_PAUSE
            } else {
                unstored = None;
                RECHECK
            };
            tokio::select! {
                Ok(()) = self.advertised.changed() => {}
                Ok(()) = self.store.records.changed(), if pause == RECHECK => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// Whether the store needs a write.
    fn update(&mut self) -> bool {
        let (now, records) = (Timestamp::now(), self.store.records.borrow_and_update().clone());
        let stored = records.as_ref().and_then(|it| it.get(&self.following.record.subject.key()));
        let advertised = self.advertised.borrow_and_update().clone();
        let advertised = advertised.iter().filter_map(|it| Some(Certificate::from_der(it.der())?.pem()));
        let before = self.trusted();
        self.following.update(stored, &Vec::from_iter(advertised), now);
        let (after, subject) = (self.trusted(), &self.following.record.subject);
        if after != before {
            let cas = Vec::from_iter(after.iter().map(Certificate::fingerprint)).join(" ");
            tracing::info!(endpoint = subject.endpoint, cas, "following a region's CAs");
            self.tls.also_trust(after);
        }
        self.following.differs_from(stored, now)
    }

    fn trusted(&self) -> Vec<Certificate> {
        let cas = self.following.record.cas.iter();
        cas.filter_map(|it| Certificate::from_pem("", it.pem.as_bytes()).ok()).collect()
    }
}
