use std::sync::{Arc, Mutex};

use axum::body::Body;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, Request, StatusCode};
use muster_model::allocation::{Failure, FailureKind};

use tokio::sync::watch;
use tower::ServiceExt;

use crate::allocation::{Call, ConcurrencyLimit, Permit, Reply, Service, resource_router, router};

const RESOURCE: &str = "/apis/allocation.agones.dev/v1/namespaces/a/gameserverallocations";

struct OneAtATime(ConcurrencyLimit, Mutex<Vec<FailureKind>>);

impl Service for OneAtATime {
    fn admit(&self, _: &HeaderMap, _: Option<&muster_net::Caller>) -> Result<Permit, Failure> {
        self.0.try_acquire(Default::default())
    }

    fn allocate(&self, _: Call) -> BoxFuture<'_, Reply> {
        Box::pin(async move { Reply { outcome: Err(Failure::full()), headers: HeaderMap::new() } })
    }

    fn count_refusal(&self, kind: FailureKind) {
        self.1.lock().unwrap().push(kind);
    }
}

#[tokio::test]
async fn a_call_holds_its_place_while_it_sends_and_the_next_is_refused_unread() {
    let service = Arc::new(OneAtATime(ConcurrencyLimit::new(1, "are in flight"), Mutex::default()));
    let routes = router(service.clone(), watch::channel(true).1).merge(resource_router(service.clone()));
    let post = |path, media_type, body| {
        routes.clone().oneshot(Request::post(path).header("content-type", media_type).body(body).unwrap())
    };
    let endless = || Body::from_stream(futures::stream::pending::<std::io::Result<Bytes>>());
    let mut first = Box::pin(post("/gameserverallocation", "application/json", endless()));
    assert!(futures::FutureExt::now_or_never(&mut first).is_none());

    let cases = [
        ("/gameserverallocation", "application/json", StatusCode::SERVICE_UNAVAILABLE, None),
        ("/allocation.AllocationService/Allocate", "application/grpc", StatusCode::OK, Some("14")),
        (RESOURCE, "application/json", StatusCode::INTERNAL_SERVER_ERROR, None),
    ];
    for (path, media_type, status, grpc_status) in cases {
        let reply = post(path, media_type, endless()).await.unwrap();
        let header = |name| reply.headers().get(name).map(|it| it.to_str().unwrap());
        assert_eq!(
            (reply.status(), header("grpc-status"), header("muster-reason")),
            (status, grpc_status, Some("overloaded")),
            "{path}"
        );
        assert_eq!([header("retry-after"), header("grpc-retry-pushback-ms")], [Some("1"), Some("1000")]);
    }
    assert_eq!(*service.1.lock().unwrap(), [FailureKind::Overloaded; 3]);

    drop(first);
    let reply = post("/gameserverallocation", "application/json", Body::from("{}")).await.unwrap();
    assert_eq!(reply.status(), StatusCode::TOO_MANY_REQUESTS);
}
