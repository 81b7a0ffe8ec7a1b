//! Matchmakers that start calls at a steady rate, whatever became of the earlier ones.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use muster_rig::{Authority, Caller, Identity, Protocol, eventually, multi_cluster};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::record::{Call, CallId, Calls, Kind, Outcome, REGIONS, ServerId, Try};

/// The label that holds a server's latest call, by which recent servers can be listed.
pub(crate) const LATEST_CALL: &str = "call";
/// With the call's number, an annotation that no other call overwrites.
pub(crate) const MARK: &str = "call-";
/// A lobby's list, in which a join leaves its number instead.
pub(crate) const SEATS: &str = "seats";

const INTERVAL: Duration = Duration::from_millis(100);
/// What a REST call gets by default.
const DEADLINE: Duration = Duration::from_secs(10);
/// An odd number of them, so that each meets every gateway, region and protocol.
const KINDS: [Kind; 5] = [Kind::Plain, Kind::Keyed, Kind::Plain, Kind::Keyed, Kind::Join];

pub(crate) struct Load {
    matchmakers: Arc<Matchmakers>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

struct Matchmakers {
    entrances: [SocketAddr; 2],
    identity: Identity,
    /// Calls without a key share their connections.
    callers: [Caller; 2],
    latest: AtomicUsize,
    finished: Mutex<Calls>,
}

/// Where a call is sent first.
pub(crate) fn first_gateway(call: CallId) -> usize {
    call % 2
}

/// The region that its policies put first.
pub(crate) fn home_of(call: CallId) -> &'static str {
    REGIONS[call / 2 % 2]
}

pub(crate) fn kind_of(call: CallId) -> Kind {
    KINDS[call % KINDS.len()]
}

impl Load {
    pub(crate) fn start(entrances: [SocketAddr; 2]) -> Self {
        let (identity, stop) = (Authority::usual().client(), CancellationToken::new());
        let callers = entrances.map(|address| caller(address, &identity));
        let (latest, finished) = Default::default();
        let matchmakers = Arc::new(Matchmakers { entrances, identity, callers, latest, finished });
        let task = AbortOnDropHandle::new(tokio::spawn(matchmakers.clone().call_until(stop.clone())));
        Self { matchmakers, stop, task }
    }

    /// The last call to have started.
    pub(crate) fn latest(&self) -> CallId {
        self.matchmakers.latest.load(Ordering::SeqCst)
    }

    /// Waits until this many more calls have started.
    pub(crate) async fn goes_on_for(&self, calls: usize) {
        let target = self.latest() + calls;
        eventually("calls to start", async || self.latest(), |latest| *latest >= target).await;
    }

    /// Waits until every call up to this one has ended.
    pub(crate) async fn finishes_through(&self, call: CallId) {
        let finished = async || self.matchmakers.finished.lock().range(..=call).count();
        eventually("calls to end", finished, |count| *count == call).await;
    }

    pub(crate) fn finished_after(&self, call: CallId) -> Calls {
        let finished = self.matchmakers.finished.lock();
        finished.range(call + 1..).map(|(number, call)| (*number, call.clone())).collect()
    }

    /// Starts no more calls, and waits for those in flight.
    pub(crate) async fn finish(self) -> Calls {
        self.stop.cancel();
        self.task.await.unwrap();
        std::mem::take(&mut *self.matchmakers.finished.lock())
    }
}

impl Matchmakers {
    async fn call_until(self: Arc<Self>, stop: CancellationToken) {
        let (mut ticks, mut calls) = (interval(INTERVAL), JoinSet::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while stop.run_until_cancelled(ticks.tick()).await.is_some() {
            calls.spawn(self.clone().call(self.latest.fetch_add(1, Ordering::SeqCst) + 1));
        }
        calls.join_all().await;
    }

    async fn call(self: Arc<Self>, number: CallId) {
        let (kind, first) = (kind_of(number), first_gateway(number));
        let (home, protocol) = (home_of(number), Protocol::BOTH[number / 4 % 2]);
        let (request, mut call) = (request(number, kind, home), Call { kind, home, tries: Vec::new() });
        for gateway in [first, 1 - first] {
            let keyed = (kind == Kind::Keyed).then(|| {
                caller(self.entrances[gateway], &self.identity).with_key(&format!("match-{number}"))
            });
            let (caller, start) = (keyed.as_ref().unwrap_or(&self.callers[gateway]), Instant::now());
            let outcome = match caller.try_call(protocol, &request).await {
                Ok(reply) if reply.is_allocated() => {
                    Outcome::Given(ServerId { region: reply.cluster().into(), name: reply.server().into() })
                }
                Ok(reply) => Outcome::Refused(reply.code),
                Err(_) => Outcome::NoAnswer,
            };
            call.tries.push(Try { gateway, during: start..Instant::now(), outcome });
            if kind != Kind::Keyed || call.given().is_some() {
                break;
            }
        }
        self.finished.lock().insert(number, call);
    }
}

fn caller(gateway: SocketAddr, identity: &Identity) -> Caller {
    Caller::tls(gateway, Authority::usual(), Some(identity)).with_deadline(DEADLINE)
}

fn request(number: CallId, kind: Kind, home: &str) -> Value {
    let mut request = multi_cluster(home);
    request["metadata"] = json!({
        "labels": { LATEST_CALL: number.to_string() },
        "annotations": { format!("{MARK}{number}"): "yes" },
    });
    if kind == Kind::Join {
        let has_room = json!({ SEATS: { "minAvailable": 1 } });
        request["gameServerSelectors"] = json!([{ "gameServerState": "ALLOCATED", "matchLabels": { "role": "lobby" }, "lists": has_room }]);
        request["metadata"]["annotations"].take();
        request["lists"] = json!({ SEATS: { "addValues": [number.to_string()] } });
    }
    request
}
