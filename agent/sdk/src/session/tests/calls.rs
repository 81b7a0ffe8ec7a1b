use muster_proto::sdk::ListChange;

use super::*;

fn outcome<T>(result: Result<T, Refusal>, show: impl Fn(T) -> String) -> String {
    result.map_or_else(|refusal| refusal.to_string(), show)
}

fn replacement(capacity: Option<i64>, values: &str) -> ListChange {
    ListChange { capacity, values: Some(values.split_whitespace().map(Into::into).collect()) }
}

#[tokio::test(start_paused = true)]
async fn a_list_may_grow_to_the_cluster_s_limit_and_keep_a_capacity_that_it_has() {
    let session = Session::local(serde_json::from_value(json!({
        "metadata": {}, "spec": { "template": {} }, "status": { "lists": { "seats": { "capacity": 3000 } } },
    })).unwrap());
    let set = async |capacity| {
        session.update_list("seats", ListChange { capacity: Some(capacity), values: None }).await.is_ok()
    };
    assert_eq!([set(3000).await, set(3001).await], [true, false]);
    session.limit_lists("5000".parse().unwrap());
    assert_eq!([set(5000).await, set(5001).await], [true, false]);
}

#[tokio::test(start_paused = true)]
async fn counter_calls_apply_in_order_and_all_or_nothing() {
    let (session, api) = start(json!({})).await;
    for (capacity, count, difference, want) in [
        (None, None, 0, "invalid argument"),
        (None, None, 5, "10/10"),
        (Some(20), None, 11, "out of range"),
        (None, None, i64::MAX, "out of range"),
        (Some(-1), None, 0, "out of range"),
        (None, Some(11), -1, "out of range"),
        (None, None, -7, "3/10"),
        (Some(4), None, 0, "3/4"),
        (Some(2), None, 0, "2/2"),
        (Some(9), None, 1, "3/9"),
    ] {
        let result = session.update_counter("rooms", CounterChange { capacity, count, difference }).await;
        let got = outcome(result, |it| format!("{}/{}", it.count, it.capacity));
        assert!(got.starts_with(want), "{got}, not {want}");
    }
    assert!(session.counter("halls").unwrap_err().to_string().starts_with("counter not found"));
    flush(&session).await;
    assert_eq!(api.read("/status/counters/rooms"), json!({ "count": 3, "capacity": 9 }));
}

#[tokio::test(start_paused = true)]
async fn list_calls_apply_in_order_and_keep_what_others_add() {
    let (session, api) = start(json!({})).await;
    for (result, want) in [
        (session.add_list_value("seats", "a").await, "already exists"),
        (session.add_list_value("seats", "c").await, "a b c."),
        (session.add_list_value("seats", "a").await, "out of range"),
        (session.remove_list_value("seats", "a").await, "b c."),
        (session.remove_list_value("seats", "a").await, "not found"),
        (session.add_list_value("seats", &"x".repeat(1 << 20)).await, "out of range"),
        (session.add_list_value("seats", "a").await, "b c a."),
        (session.update_list("seats", replacement(Some(1001), "")).await, "out of range"),
        (session.update_list("seats", replacement(None, "d d a e b")).await, "b a d."),
        (session.update_list("seats", ListChange { capacity: Some(9), values: None }).await, "b a d."),
        (session.update_list("chairs", replacement(None, "")).await, "not found"),
        (session.list("chairs"), "list not found"),
    ] {
        let got = outcome(result, |list| list.values.join(" ") + ".");
        assert!(got.starts_with(want), "{got}, not {want}");
    }
    session.remove_list_value("seats", "a").await.unwrap();
    api.store
        .lock()
        .write(&json!({ "status": { "lists": { "seats": { "values": ["b", "a", "d", "z"] } } } }));
    flush(&session).await;
    assert_eq!(api.read("/status/lists/seats"), json!({ "capacity": 9, "values": ["b", "d", "z"] }));
}

#[tokio::test(start_paused = true)]
async fn metadata_that_could_never_be_stored_is_refused() {
    let (session, _api) =
        start(json!({ "metadata": { "annotations": { "big": "x".repeat(100 << 10) } } })).await;
    let large = "x".repeat(100 << 10);
    for (case, (result, is_accepted)) in [
        (session.set_label(&"k".repeat(59), ""), true),
        (session.set_label(&"k".repeat(60), ""), false),
        (session.set_label("a/b", ""), false),
        (session.set_label("", ""), false),
        (session.set_label("map", "two words"), false),
        (session.set_annotation("a/b", ""), false),
        (session.set_annotation("first", &large), true),
        (session.set_annotation("first", &large), true),
        (session.set_annotation("second", &large), false),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(result.is_ok(), is_accepted, "case {case}");
    }
}

#[tokio::test(start_paused = true)]
async fn players_are_counted_up_to_their_capacity() {
    let (session, api) = start(json!({})).await;
    assert_eq!((session.connect_player("a").await, session.connect_player("a").await), (Ok(true), Ok(false)));
    assert!(session.connect_player("b").await.is_err());
    session.set_player_capacity(2);
    assert_eq!(session.connect_player("b").await, Ok(true));
    assert!(session.disconnect_player("a").await && !session.disconnect_player("a").await);
    flush(&session).await;
    assert_eq!(api.read("/status/players"), json!({ "count": 1, "capacity": 2, "ids": ["b"] }));
}

#[tokio::test(start_paused = true)]
async fn a_resize_joins_the_pending_one() {
    let size = |size| serde_json::from_value(size).unwrap();
    let (session, api) = start(json!({ "status": {
        "resize": { "game": { "limits": { "memory": "1Gi" } } },
        "resizeStatus": { "game": { "state": "Deferred", "message": "no room" } },
    } }))
    .await;
    assert!(matches!(
        session.resize("", size(json!({ "limits": { "cpu": "3" } }))),
        Err(Refusal::Invalid(_))
    ));
    session.resize("", size(json!({ "limits": { "cpu": "2" } }))).unwrap();
    session.resize("game", size(json!({ "requests": { "cpu": "2" } }))).unwrap();
    flush(&session).await;
    let desired = json!({ "requests": { "cpu": "2" }, "limits": { "cpu": "2", "memory": "1Gi" } });
    assert_eq!(api.read("/status/resize/game"), desired);
    assert_eq!(api.read("/status/resizeStatus/game"), json!({ "state": "InProgress" }));
}

#[tokio::test(start_paused = true)]
async fn local_calls_take_effect_at_once() {
    let session = local(json!({}));
    let mut watch = session.watch().skip(1);
    for (request, state) in [
        (StateRequest::Shutdown, State::Shutdown),
        (StateRequest::Allocate, State::Allocated),
        (StateRequest::Ready, State::Ready),
        (StateRequest::Reserve(Some(Duration::from_secs(5))), State::Reserved),
    ] {
        session.request_state(request).await.unwrap();
        assert_eq!(session.game_server().state(), Some(state));
        assert_eq!(watch.next().await.unwrap().state(), Some(state));
    }
    assert_eq!(watch.next().await.unwrap().state(), Some(State::Ready));

    session.set_label("a/b", "two words").unwrap();
    session.update_list("seats", replacement(None, "c b a")).await.unwrap();
    session.resize("", serde_json::from_value(json!({ "limits": { "cpu": "2" } })).unwrap()).unwrap();
    let server = json!(session.game_server());
    assert_eq!(server["metadata"]["labels"]["agones.dev/sdk-a/b"], "two words");
    assert_eq!(server["status"]["lists"]["seats"]["values"], json!(["c", "b", "a"]));
    assert_eq!(
        server["status"]["allocatedResources"]["game"]["limits"],
        json!({ "cpu": "2", "memory": "128Mi" })
    );
    assert_eq!(server["status"]["resizeStatus"]["game"]["state"], "Granted");

    session.replace(serde_json::from_value(object(json!({ "status": null }))).unwrap());
    assert!(session.counter("rooms").unwrap_err().to_string().starts_with("not found"));
    session.close();
    assert_eq!(watch.collect::<Vec<_>>().await.last().unwrap().status, None);
}
