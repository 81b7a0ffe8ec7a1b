//! The calls that can lose to an allocation, against a real API server.

use serde_json::json;

use crate::sdk::support::Stored;
use crate::support::{Link, Server};

fn with_one_seat() -> Server {
    Server::ready("game").with("status.counters.rooms", json!({ "count": 0, "capacity": 1 }))
}

#[tokio::test]
async fn yes_means_stored() {
    let stored = Stored::new(with_one_seat()).await;
    let sidecar = stored.spawn(&[("REQUESTS_RATE_LIMIT", "1h")]);
    let mut sdk = sidecar.sdk().await;
    sdk.allocate().await.unwrap();
    assert_eq!(stored.get().await["status"]["state"], "Allocated");
    sdk.beta().clone().increment_counter("rooms", 1).await.unwrap();
    let server = stored.get().await;
    assert_eq!(server["status"]["counters"]["rooms"]["count"], 1);
    assert!(server["metadata"]["annotations"]["muster.dev/sdk-counts"].as_str().unwrap().contains("c:rooms"));
    let shown = sdk.get_gameserver().await.unwrap().object_meta.unwrap().annotations;
    assert!(!shown.contains_key("muster.dev/sdk-counts"));
}

#[tokio::test]
async fn the_game_hears_no_when_an_allocation_was_stored_first() {
    let mut stored = Stored::new(with_one_seat()).await;
    let mut sidecar = stored.spawn(&[]);
    sidecar.shows("/status/state", "Ready").await;
    stored.network.set(Link::Refuse).await;
    stored
        .patch(json!({ "status": { "state": "Allocated", "counters": { "rooms": { "count": 1 } } } }))
        .await;
    let (seat, reservation, ()) = tokio::join!(
        sidecar.rest("PATCH", "/v1beta1/counters/rooms", json!({ "countDiff": 1 })),
        sidecar.rest("POST", "/reserve", json!({ "seconds": 60 })),
        async {
            sidecar.logged("the API server took no write; retrying").await;
            stored.network.set(Link::Forward).await;
        }
    );
    assert_eq!(
        (&seat.1["code"], &reservation.1["code"]),
        (&json!(11), &json!(10)),
        "{seat:?} {reservation:?}"
    );
    assert!(sidecar.stop().await.success());
    assert_eq!(stored.get().await["status"]["state"], "Allocated");
}

#[tokio::test]
async fn a_seat_refused_while_the_api_server_is_away_is_not_taken_later() {
    let mut stored = Stored::new(with_one_seat()).await;
    let sidecar = stored.spawn(&[]);
    let mut sdk = sidecar.sdk().await;
    stored.network.set(Link::Refuse).await;
    let (status, error) = sidecar.rest("PATCH", "/v1beta1/counters/rooms", json!({ "countDiff": 1 })).await;
    assert_eq!(status, 503, "{error}");
    stored.network.set(Link::Forward).await;
    sdk.allocate().await.unwrap();
    assert_eq!(stored.get().await["status"]["counters"]["rooms"]["count"], 0);
}
