use super::*;

/// A session whose label has not been stored in five minutes of trying.
async fn in_outage() -> (Arc<Session>, Arc<Api>) {
    let (session, api) = start(in_state(State::Scheduled)).await;
    api.store.lock().faults.extend([Fault::Unreachable; 1000]);
    session.set_label("map", "dust").unwrap();
    pass(300_000).await;
    (session, api)
}

#[tokio::test(start_paused = true)]
async fn retries_grow_rare_and_uneven() {
    let (_session, api) = in_outage().await;
    let patches = api.store.lock().patches.clone();
    let gaps = Vec::from_iter(patches[10..].windows(2).map(|pair| (pair[1].0 - pair[0].0).as_millis()));
    assert!(gaps.len() > 5 && gaps.iter().all(|gap| (15_000..30_100).contains(gap)), "{gaps:?}");
    assert!(gaps.iter().any(|gap| *gap != gaps[0]), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn a_state_or_a_claim_does_not_wait_as_long_as_a_label() {
    let cases = [
        (StateRequest::Ready, State::RequestReady, 8100),
        (StateRequest::Shutdown, State::Shutdown, 8100),
        (StateRequest::Allocate, State::Allocated, 2100),
    ];
    for (request, want, within) in cases {
        let (session, api) = in_outage().await;
        api.store.lock().faults.clear();
        let _answer = ask(&session, request).await;
        pass(within).await;
        assert_eq!(api.state(), want);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_is_retried_as_soon_as_the_watch_recovers() {
    let (_session, api) = in_outage().await;
    api.store.lock().faults.clear();
    api.recovered.notify_one();
    pass(100).await;
    assert_eq!(api.read("/metadata/labels/agones.dev~1sdk-map"), "dust");
}

#[tokio::test(start_paused = true)]
async fn only_conflicts_that_last_reopen_the_watch() {
    for (lag, want) in [(300, false), (2000, true)] {
        let (session, api) = start(json!({})).await;
        api.store.lock().lag();
        api.store.lock().write(&json!({}));
        session.request_state(StateRequest::Shutdown).await.unwrap();
        assert_eq!(timeout(Duration::from_millis(lag), api.reopened.notified()).await.is_ok(), want);
        api.store.lock().catch_up();
        pass(100).await;
        assert_eq!(api.state(), State::Shutdown);
    }
}
