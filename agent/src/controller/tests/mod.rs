//! The whole controller on a struggling API server, on a paused clock.

mod paced;
mod writes;

use std::sync::atomic::Ordering::SeqCst;

use futures::future::join_all;
use muster_model::request::AllocationRequest;
use muster_proto::allocation::{Call, Service};
use paced::{Pace, Paced};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::limiter::MAX_CALLS;
use super::*;
use crate::allocator::{self, Allocator};
use crate::store::Kind;

const ACTIVE: &str = "muster_controller_active";
const ERRORS: &str = "muster_controller_errors_total";
const TICK: Duration = Duration::from_millis(100);

fn start(api: &Arc<Paced>, registry: &Registry) -> Controller {
    // The store's clock does not move with the paused one, so no server would ever be old enough to replace.
    let environment = Environment::seeded(1, || jiff::Timestamp::now() + Duration::from_secs(3));
    let settings = Settings { environment, ..Settings::new("test", "system") };
    Controller::start(api.clone(), api.clone(), registry, settings).unwrap()
}

fn server_spec() -> Value {
    json!({ "template": { "spec": { "containers": [{ "name": "game", "image": "game" }] } } })
}

async fn add_servers(api: &Paced, count: usize, status: Value) {
    for n in 0..count {
        let server =
            json!({ "metadata": { "name": format!("gs-{n}") }, "spec": server_spec(), "status": status });
        api.inner.create(Kind::GameServer, "games", server).await.unwrap();
    }
}

async fn is_starting(api: &Paced, name: &str) -> bool {
    let server = api.inner.get(Kind::GameServer, &Key::new("games", name)).await.unwrap();
    server.status::<Value>().unwrap()["state"] == "Starting"
}

fn metric(registry: &Registry, name: &str) -> u64 {
    let text = prometheus::TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

async fn within(seconds: u64, condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            sleep(TICK).await;
        }
    };
    timeout(Duration::from_secs(seconds), wait).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_launch_leaves_each_role_its_lease_and_a_share_of_the_writes() {
    const RATE: u32 = 50;
    let (pace, registry) = (Pace::per_second(RATE), Registry::new());
    // Stores of their own, so that neither runs out of work through the other.
    let (controlled, allocated) = (Paced::new(&pace), Paced::new(&pace));
    add_servers(&allocated, 1500, json!({ "state": "Ready" })).await;
    let allocator =
        Allocator::start(allocated.clone(), &registry, allocator::Settings::new("test", "system")).unwrap();
    let _controller = start(&controlled, &registry);
    let leases = || [ACTIVE, "muster_agent_allocator_active"].map(|name| metric(&registry, name));
    within(5, async || leases() == [1, 1]).await;

    for n in 0..40 {
        let spec = json!({ "replicas": 500, "template": { "spec": server_spec() } });
        let set = json!({ "metadata": { "name": format!("set-{n}") }, "spec": spec });
        controlled.inner.create(Kind::GameServerSet, "games", set).await.unwrap();
    }
    let served = std::cell::Cell::new(0);
    let callers = join_all((0..200).map(async |_| {
        loop {
            let (headers, extensions) = Default::default();
            let (request, timeout) = (AllocationRequest::any_ready("games"), Some(Duration::from_secs(10)));
            let call = Call { request, timeout, idempotency_key: None, attempt: None, headers, extensions };
            match allocator.allocate(call).await.outcome {
                Ok(_) => served.set(served.get() + 1),
                Err(_) => sleep(5 * TICK).await,
            }
        }
    }));
    let half_a_minute = async {
        for tick in 0..300 {
            sleep(TICK).await;
            assert_eq!(leases(), [1, 1], "at tick {tick}");
        }
    };
    tokio::select! {
        _ = callers => {}
        () = half_a_minute => {}
    }
    let (served, written) = (served.get(), controlled.writes.load(SeqCst));
    println!("{served} allocations, and {written} writes of the controller");
    assert!(served.min(written) >= 30 * RATE as usize / 4, "{served} and {written}");
}

#[tokio::test(start_paused = true)]
async fn a_throttling_api_server_gets_few_calls_however_many_jobs_wait() {
    let api = Paced::new(&Pace::per_second(1000));
    add_servers(&api, 500, json!({})).await;
    api.is_throttling.store(true, SeqCst);
    let _controller = start(&api, &Registry::new());
    sleep(Duration::from_secs(20)).await;
    let sent = api.writes.load(SeqCst);
    assert!((MAX_CALLS..=20 * MAX_CALLS).contains(&sent), "{sent}");

    api.is_throttling.store(false, SeqCst);
    within(30, async || is_starting(&api, "gs-0").await && is_starting(&api, "gs-499").await).await;
}

#[tokio::test(start_paused = true)]
async fn a_job_that_panics_is_counted_and_retried() {
    let (api, registry) = (Paced::new(&Pace::per_second(1000)), Registry::new());
    let _controller = start(&api, &registry);
    add_servers(&api, 1, json!({})).await;
    api.panics_once.store(true, SeqCst);
    within(5, async || is_starting(&api, "gs-0").await).await;
    assert_eq!(metric(&registry, ERRORS), 1);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_cannot_renew_its_lease_is_not_active() {
    let (api, registry) = (Paced::new(&Pace::per_second(1000)), Registry::new());
    let _controller = start(&api, &registry);
    within(5, async || metric(&registry, ACTIVE) == 1).await;
    api.is_refusing_leases.store(true, SeqCst);
    within(11, async || metric(&registry, ACTIVE) == 0).await;
    api.is_refusing_leases.store(false, SeqCst);
    within(5, async || metric(&registry, ACTIVE) == 1).await;
}
