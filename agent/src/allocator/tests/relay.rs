//! Multi-cluster requests, over real connections.

use std::future::IntoFuture;

use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue};
use muster_model::labels::{Expression, LabelSelector, Operator};
use muster_proto::allocation::{Reply, router};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::*;

#[derive(Default)]
struct Gateway(Mutex<Vec<Call>>);

impl Service for Gateway {
    fn allocate(&self, call: Call) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let is_hurried = call.timeout < Some(Duration::from_secs(1));
            self.0.lock().push(call);
            if is_hurried {
                return std::future::pending().await;
            }
            let headers = HeaderMap::from_iter([("muster-cluster".parse().unwrap(), "eu".parse().unwrap())]);
            Reply { outcome: Ok(Allocation { name: "far".into(), ..Default::default() }), headers }
        })
    }

    fn count_refusal(&self, _: FailureKind) {}
}

async fn agent_before_a_port() -> (Arc<Allocator>, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut settings = Settings::new("test", "system");
    let address = listener.local_addr().unwrap().to_string().parse().unwrap();
    settings.gateway = Some((address, ClientSecurity::Plaintext));
    let allocator = Allocator::start(Arc::new(MemoryStore::default()), &Registry::new(), settings).unwrap();
    (Arc::new(allocator), listener)
}

fn serve(listener: TcpListener, service: Arc<dyn Service>) {
    tokio::spawn(axum::serve(listener, router(service, tokio::sync::watch::channel(true).1)).into_future());
}

fn anywhere_but_us() -> AllocationRequest {
    let not_us = Expression { key: "region".into(), operator: Operator::NotIn, values: vec!["us".into()] };
    let policies = LabelSelector { match_expressions: vec![not_us], ..Default::default() };
    AllocationRequest { multi_cluster: Some(policies), ..any() }
}

#[tokio::test]
async fn the_gateway_gets_the_request_its_deadline_and_a_key_bound_to_the_caller() {
    let ((agent, listener), gateway) = (agent_before_a_port().await, Arc::new(Gateway::default()));
    serve(listener, gateway.clone());
    let (timeout, idempotency_key) = (Some(Duration::from_secs(40)), Some(HeaderValue::from_static("k")));
    let sent = Call { timeout, idempotency_key, ..call(anywhere_but_us()) };
    let (_, scoped) = muster_proto::allocation::key_header(sent.keyed("").unwrap().key);

    let reply = agent.allocate(sent).await;
    assert_eq!(reply.outcome.unwrap().name, "far");
    assert_eq!(reply.headers["muster-cluster"], "eu");
    let got = gateway.0.lock().remove(0);
    assert_eq!((got.request, got.idempotency_key), (anywhere_but_us(), Some(scoped)));
    assert!(got.timeout > Some(Duration::from_secs(10)) && got.timeout <= timeout);

    let hurried = Call { timeout: Some(Duration::from_millis(100)), ..call(anywhere_but_us()) };
    assert_eq!(agent.allocate(hurried).await.outcome.unwrap_err().kind, FailureKind::TimedOut);
}

#[tokio::test]
async fn an_agent_with_no_gateway_or_itself_for_one_names_the_flag() {
    let (looped, listener) = agent_before_a_port().await;
    serve(listener, looped.clone());
    for agent in [&Cluster::with(&[("a", "Ready")]).await.allocator, &looped] {
        let failure = agent.allocate(call(anywhere_but_us())).await.outcome.unwrap_err();
        assert!(failure.kind == FailureKind::Invalid && failure.message.contains("--gateway"), "{failure}");
    }
}

#[tokio::test]
async fn a_gateway_that_is_away_is_unavailable() {
    let (agent, _) = agent_before_a_port().await;
    let failure = agent.allocate(call(anywhere_but_us())).await.outcome.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Unavailable);
}

#[tokio::test]
async fn a_requirement_is_never_served_by_the_agent_itself() {
    let ((agent, listener), gateway) = (agent_before_a_port().await, Arc::new(Gateway::default()));
    serve(listener, gateway.clone());
    let mut sent = call(AllocationRequest::any_ready("games"));
    sent.headers.insert("muster-require", "region=eu".parse().unwrap());
    agent.allocate(sent).await;
    assert_eq!(gateway.0.lock()[0].headers["muster-require"], "region=eu");
}
