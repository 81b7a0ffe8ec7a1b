//! What callers can make a port hold.

use std::convert::Infallible;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http_body_util::BodyExt;
use serde_json::json;
use tonic::{Code, Status};
use tower::ServiceExt;

use super::json::allocation;
use super::router::{GRPC, REST, framed, grpc_refusal, post, rest, serve};
use crate::allocation::budget::SHARED_BYTES;
use crate::allocation::resource_router;
use crate::limits::{MAX_BRIEF_BYTES, MAX_BYTES};

fn unfinished(start: impl Into<Bytes>) -> Body {
    Body::from_stream(stream::iter([Ok::<_, Infallible>(start.into())]).chain(stream::pending()))
}

/// Starts calls for as long as they stay in flight.
fn fill(router: &Router, path: &str, body: impl Fn() -> Body) -> Vec<impl Sized> {
    let start = |_| {
        let mut call = Box::pin(router.clone().oneshot(post(path, body())));
        (&mut call).now_or_never().is_none().then_some(call)
    };
    (0..100).map_while(start).collect()
}

#[tokio::test]
async fn large_bodies_share_a_budget_that_ordinary_requests_do_not_need() {
    let (router, service, _) = serve(Some(Ok(allocation())));
    let largest = Bytes::from(vec![b' '; MAX_BYTES]);
    let mut slow = fill(&router, REST, || unfinished(largest.clone()));
    assert_eq!(slow.len(), SHARED_BYTES / MAX_BYTES);
    let crumbs = fill(&router, REST, || unfinished(largest.slice(..24 << 10)));
    assert!(crumbs.len() < 100);

    let (status, headers, _) = rest(&router, post(REST, largest.clone())).await;
    assert_eq!((status, headers["muster-reason"].to_str().unwrap()), (503, "overloaded"));
    assert_eq!(grpc_refusal(&router, post(GRPC, framed(&largest))).await.code(), Code::Unavailable);
    let mut padded = post(REST, "");
    padded.headers_mut().insert("padding", "x".repeat(60_000).parse().unwrap());
    assert_eq!(rest(&router, padded).await.0, 503);
    assert_eq!(service.overloaded.load(Ordering::Relaxed), 5);

    assert_eq!(rest(&router, post(REST, largest.slice(..15 << 10))).await.0, 200);
    slow.truncate(slow.len() - 2);
    for _ in 0..3 {
        assert_eq!(rest(&router, post(REST, largest.clone())).await.0, 200);
    }
}

#[tokio::test]
async fn a_call_in_flight_counts_by_what_it_decodes_to() {
    let (router, service, _) = serve(None);
    let (largest, selectors) = (Bytes::from(vec![b' '; MAX_BYTES]), vec![json!({}); 1000]);
    let resource = "/apis/allocation.agones.dev/v1/namespaces/games/gameserverallocations";
    for (router, path, request, http_status) in [
        (router, REST, json!({ "gameServerSelectors": selectors }), 503),
        (resource_router(service), resource, json!({ "spec": { "selectors": selectors } }), 500),
    ] {
        // They leave 512 KiB, and each of these requests has 3 KiB.
        let _slow = fill(&router, path, || unfinished(largest.clone()));
        let in_flight = fill(&router, path, || request.to_string().into());
        assert_eq!(in_flight.len(), 2);
        for body in [request.to_string().into(), largest.clone()] {
            let (status, headers, _) = rest(&router, post(path, body)).await;
            assert_eq!((status, headers["muster-reason"].to_str().unwrap()), (http_status, "overloaded"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn health_and_reflection_take_only_brief_requests() {
    let (router, ..) = serve(None);
    let long = || unfinished(framed(&[0; MAX_BRIEF_BYTES + 1]));
    for path in ["/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"] {
        assert_eq!(grpc_refusal(&router, post(path, long())).await.code(), Code::OutOfRange);
        assert!(grpc_refusal(&router, post(path, unfinished(""))).await.message().contains("did not arrive"));
    }
    for version in ["v1", "v1alpha"] {
        let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        let reply = router.clone().oneshot(post(&path, long())).await.unwrap().into_body().collect();
        let ended = tokio::time::timeout(std::time::Duration::from_secs(1), reply).await;
        assert!(Status::from_header_map(ended.unwrap().unwrap().trailers().unwrap()).is_some());
    }
}
