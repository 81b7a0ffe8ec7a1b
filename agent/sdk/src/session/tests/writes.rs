use super::*;

#[tokio::test(start_paused = true)]
async fn changes_share_a_patch_and_only_states_skip_the_interval() {
    let (session, api) = start(in_state(State::Scheduled)).await;
    let began = Instant::now();
    session.set_label("map", "dust").unwrap();
    session.request_state(StateRequest::Ready).await.unwrap();
    pass(1).await;
    session.set_label("map", "nuke").unwrap();
    pass(599).await;
    session.request_state(StateRequest::Shutdown).await.unwrap();
    pass(5000).await;
    let patches = api.store.lock().patches.clone();
    let metadata = json!({ "resourceVersion": "8", "labels": { "agones.dev/sdk-map": "dust" } });
    assert_eq!(patches[0].1, json!({ "metadata": metadata, "status": { "state": "RequestReady" } }));
    assert_eq!(Vec::from_iter(patches.iter().map(|(at, _)| (*at - began).as_millis())), [0, 510, 600]);
}

#[tokio::test(start_paused = true)]
async fn a_difference_counts_once_whatever_becomes_of_its_write() {
    use Fault::*;
    for faults in
        [&[][..], &[Lost, Lost], &[AnswerLost], &[Lost, AnswerLost], &[Hangs], &[AnswerLost, Refuses]]
    {
        for lags in [false, true] {
            let (session, api) = start(in_state(State::Allocated)).await;
            api.store.lock().faults.extend(faults);
            if lags {
                api.store.lock().lag();
            }
            session.set_label("map", "dust").unwrap();
            session.update_counter("rooms", by(-2)).await.unwrap();
            for _ in 0..200 {
                pass(1).await;
                let count = session.counter("rooms").unwrap().count;
                assert!(count == 3 || matches!(faults, [_, Refuses]), "{faults:?} {lags}: {count}");
            }
            api.store.lock().catch_up();
            flush(&session).await;
            assert_eq!(api.read("/status/counters/rooms/count"), 3, "{faults:?} {lags}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_loses_only_the_part_at_fault() {
    let (session, api) = start(json!({})).await;
    api.store.lock().forbidden = Some("secret");
    session.set_annotation("note", "secret").unwrap();
    session.update_counter("rooms", by(-1)).await.unwrap();
    session.request_state(StateRequest::Shutdown).await.unwrap();
    flush(&session).await;
    assert_eq!((api.state(), api.read("/status/counters/rooms/count")), (State::Shutdown, json!(4)));
}

#[tokio::test(start_paused = true)]
async fn pending_changes_stay_small_while_the_store_is_down() {
    let (session, api) = start(json!({})).await;
    api.store.lock().faults.extend([Fault::Lost; 1000]);
    for n in 0..1000 {
        api.store.lock().write(&json!({ "status": { "lists": { "seats": { "values": [n.to_string()] } } } }));
        pass(7).await;
        session.request_state(StateRequest::Ready).await.unwrap();
        session.remove_list_value("seats", &n.to_string()).await.unwrap();
    }
    let unwritten = format!("{:?}", Vec::from_iter(session.shared.cache.lock().unwritten()));
    assert!(unwritten.len() < 2000, "{unwritten:.2000}");
}

#[tokio::test(start_paused = true)]
async fn a_lagging_watch_never_takes_the_view_back() {
    let (session, api) = start(json!({})).await;
    let watch = session.watch();
    api.store.lock().lag();
    for map in ["dust", "nuke"] {
        session.set_label("map", map).unwrap();
        flush(&session).await;
    }
    api.store.lock().catch_up();
    pass(1).await;
    drop(session);
    let versions = watch.map(|server| server.metadata.resource_version.clone().unwrap());
    assert_eq!(versions.collect::<Vec<_>>().await, ["8", "9", "10"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_watcher_skips_ahead_and_holds_nobody_up() {
    let (session, api) = start(json!({})).await;
    let slow = session.watch();
    let quick = tokio::spawn(session.watch().count());
    for _ in 0..500 {
        api.store.lock().write(&json!({}));
    }
    pass(1).await;
    session.close();
    assert_eq!(quick.await.unwrap(), 501);
    let seen: Vec<_> = slow.collect().await;
    assert!(seen.len() < 50 && seen.last() == Some(&session.game_server()));
}

#[tokio::test(start_paused = true)]
async fn a_namesake_is_neither_shown_nor_written() {
    let (session, api) = start(json!({})).await;
    api.store.lock().write(&json!({ "metadata": { "uid": "theirs" } }));
    session.request_state(StateRequest::Shutdown).await.unwrap();
    flush(&session).await;
    assert_eq!((api.state(), session.game_server().metadata.uid.as_deref()), (State::Ready, Some("ours")));
}
