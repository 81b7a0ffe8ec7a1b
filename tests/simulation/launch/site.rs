//! Two gateways before some regions, and callers who arrive on a schedule and hang up at their deadline.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use http::{HeaderMap, HeaderValue};
use muster_gateway::config::PolicyFiles;
use muster_gateway::{Gateway, Settings};
use muster_model::allocation::FailureKind;
use muster_model::request::AllocationRequest;
use muster_net::Caller;
use muster_proto::allocation::{Call, Service as _};
use muster_proto::peer::Dial;
use prometheus::Registry;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::region::{Region, Shape};
use crate::world::{GATEWAYS, NAMESPACE};

pub(super) const SECONDS: u32 = 12;
/// Rates are of the calls that are sent after this.
const WARM_UP: Duration = Duration::from_secs(3);

pub(super) struct Site {
    /// In order of priority. Their servers' names begin `r0-`, `r1-` and so on.
    pub(super) regions: Vec<Region>,
    gateways: Vec<Gateway>,
}

#[derive(Debug)]
pub(super) struct Answer {
    sent: Duration,
    took: Duration,
    pub(super) server: Result<String, FailureKind>,
}

#[derive(Debug)]
pub(super) struct Tally {
    /// Successes a second, once warm.
    pub(super) goodput: f64,
    pub(super) failed: usize,
    pub(super) given: usize,
    pub(super) median_refusal: Duration,
    pub(super) slowest_success: Duration,
    /// Shut down with no match played.
    pub(super) wasted: usize,
    /// Left Allocated for nobody.
    pub(super) leaked: usize,
}

impl Site {
    pub(super) async fn start(shapes: &[Shape]) -> Arc<Self> {
        let (mut regions, mut policies) = (Vec::new(), String::new());
        for (n, shape) in shapes.iter().enumerate() {
            regions
                .push(Region::start(&format!("r{n}"), *shape, shape.writes_a_second * (SECONDS + 8)).await);
            let policy = json!({
                "kind": "GameServerAllocationPolicy",
                "metadata": {
                    "name": format!("r{n}"), "namespace": NAMESPACE, "annotations": { "muster.dev/plaintext": "true" },
                },
                "spec": { "priority": n, "weight": 1, "connectionInfo": {
                    "namespace": NAMESPACE, "allocationEndpoints": [address_of(n)],
                } },
            });
            policies += &format!("---\n{policy}\n");
        }
        let file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
        std::fs::write(&file, policies).expect("the policies can be written");
        let known = regions.clone();
        let dial: Dial = Arc::new(move |address, _| {
            let position = (0..known.len()).find(|n| address_of(*n) == address.to_string());
            Arc::new(known[position.expect("the address is known")].clone())
        });
        let mut gateways = Vec::new();
        for seed in (0..).take(GATEWAYS) {
            let settings = Settings { dial: dial.clone(), seed: Some(seed), ..Settings::default() };
            let gateway = Gateway::new(settings, &Registry::new()).expect("the registry is new");
            gateway
                .configure(PolicyFiles::load(file.path().into(), false).expect("the policies are sound").1);
            gateway.ready().await;
            gateways.push(gateway);
        }
        Arc::new(Self { regions, gateways })
    }

    /// Runs `caller` for each arrival, with its number.
    pub(super) async fn arrivals<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        self: &Arc<Self>,
        rate: u32,
        caller: impl Fn(Arc<Self>, usize) -> F,
    ) -> Vec<T> {
        let (start, mut callers) = (Instant::now(), Vec::new());
        for n in 0..rate * SECONDS {
            sleep_until(start + Duration::from_secs(n.into()) / rate).await;
            callers.push(tokio::spawn(caller(self.clone(), n as usize)));
        }
        join_all(callers).await.into_iter().map(|it| it.expect("a caller does not panic")).collect()
    }

    pub(super) async fn offer(self: &Arc<Self>, rate: u32, deadline: Duration) -> Tally {
        self.tally(&self.offer_as("", rate, deadline).await).await
    }

    pub(super) async fn offer_as(
        self: &Arc<Self>,
        team: &'static str,
        rate: u32,
        deadline: Duration,
    ) -> Vec<Answer> {
        let start = Instant::now();
        self.arrivals(rate, |site, n| async move { site.call(team, n, None, deadline, start).await }).await
    }

    /// Gateways take turns by `turn`.
    pub(super) async fn call(
        &self,
        team: &str,
        turn: usize,
        key: Option<usize>,
        deadline: Duration,
        start: Instant,
    ) -> Answer {
        let (gateway, sent) = (&self.gateways[turn % GATEWAYS], Instant::now());
        let mut headers = HeaderMap::new();
        headers.insert("grpc-timeout", format!("{}m", deadline.as_millis()).parse().expect("it is ASCII"));
        headers.extend(
            key.map(|key| (http::HeaderName::from_static("idempotency-key"), HeaderValue::from(key))),
        );
        let caller = Caller::named(team);
        let mut call = Call {
            request: AllocationRequest::any_ready(NAMESPACE),
            timeout: Some(deadline),
            idempotency_key: key.map(HeaderValue::from),
            attempt: None,
            headers: HeaderMap::new(),
            extensions: Default::default(),
        };
        call.extensions.insert(caller.clone());
        let serve = async {
            let _permit = gateway.admit(&headers, Some(&caller))?;
            gateway.allocate(call).await.outcome
        };
        let outcome = timeout(deadline, serve).await.map_err(|_| FailureKind::TimedOut);
        let server =
            outcome.and_then(|it| it.map(|allocation| allocation.name).map_err(|failure| failure.kind));
        Answer { sent: sent - start, took: sent.elapsed(), server }
    }

    /// Once releases have had their time. It also checks that no server was taken back from a caller.
    pub(super) async fn tally(&self, answers: &[Answer]) -> Tally {
        sleep(Duration::from_secs(10)).await;
        let servers_in = |state| BTreeSet::from_iter(self.regions.iter().flat_map(|it| it.servers_in(state)));
        let given = BTreeSet::from_iter(answers.iter().filter_map(|it| it.server.clone().ok()));
        assert!(given.is_subset(&servers_in("Allocated")));
        assert!(answers.iter().all(|it| it.server != Err(FailureKind::Full)));
        let (served, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|it| it.server.is_ok());
        let mut refusals = Vec::from_iter(refused.iter().map(|it| it.took));
        refusals.sort();
        let steady = served.iter().filter(|it| it.sent >= WARM_UP).count();
        Tally {
            goodput: steady as f64 / (f64::from(SECONDS) - WARM_UP.as_secs_f64()),
            failed: refused.len(),
            given: given.len(),
            median_refusal: refusals.get(refusals.len() / 2).copied().unwrap_or_default(),
            slowest_success: served.iter().map(|it| it.took).max().unwrap_or_default(),
            wasted: servers_in("Shutdown").len(),
            leaked: servers_in("Allocated").len() - given.len(),
        }
    }
}

fn address_of(region: usize) -> String {
    format!("r{region}.test:443")
}
