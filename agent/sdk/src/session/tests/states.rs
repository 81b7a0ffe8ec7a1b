use jiff::Timestamp;
use muster_proto::sdk::StateRequest::{Allocate, Ready, Reserve, Shutdown};

use super::*;

const FIVE_SECONDS: Option<Duration> = Some(Duration::from_secs(5));

#[tokio::test(start_paused = true)]
async fn requests_end_in_the_same_state_at_any_pace() {
    for (from, requests, want) in [
        (State::Scheduled, &[Ready][..], State::RequestReady),
        (State::Ready, &[Ready], State::Ready),
        (State::Allocated, &[Ready], State::RequestReady),
        (State::Allocated, &[Reserve(None)], State::Reserved),
        (State::Scheduled, &[Allocate, Ready], State::RequestReady),
        (State::Allocated, &[Allocate, Allocate, Ready], State::RequestReady),
        (State::Ready, &[Reserve(FIVE_SECONDS), Allocate], State::Allocated),
        (State::Ready, &[Reserve(FIVE_SECONDS), Reserve(None)], State::Reserved),
        (State::Ready, &[Reserve(FIVE_SECONDS), Reserve(FIVE_SECONDS)], State::RequestReady),
        (State::Ready, &[Reserve(Some(Duration::MAX))], State::Reserved),
        (State::Allocated, &[Shutdown, Ready, Allocate], State::Shutdown),
        (State::Unhealthy, &[Ready, Shutdown], State::Unhealthy),
    ] {
        for pause in [None, Some(1), Some(7), Some(1000)] {
            let (session, api) = start(in_state(from)).await;
            for request in requests {
                ask(&session, *request).await;
                if let Some(pause) = pause {
                    pass(pause).await;
                }
            }
            pass(60_000).await;
            assert_eq!(api.state(), want, "{from:?} {requests:?} {pause:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_allocation_that_the_game_has_not_seen_stands() {
    for from in [State::Scheduled, State::Reserved, State::Allocated] {
        for requests in [&[Ready][..], &[Reserve(None)], &[Allocate, Ready]] {
            let (session, api) = start(in_state(from)).await;
            api.store.lock().lag();
            api.store.lock().allocate("theirs");
            for request in requests {
                ask(&session, *request).await;
            }
            session.set_label("map", "dust").unwrap();
            pass(1000).await;
            api.store.lock().catch_up();
            flush(&session).await;
            assert_eq!(api.state(), State::Allocated, "{from:?} {requests:?}");
            assert_eq!(api.read("/metadata/annotations")[LAST_ALLOCATED], "theirs");
            assert_eq!(api.read("/metadata/labels")["agones.dev/sdk-map"], "dust");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_ready_in_doubt_spares_a_later_allocation_without_a_stamp() {
    let (session, api) = start(in_state(State::Allocated)).await;
    api.store.lock().faults.push_back(Fault::AnswerLost);
    session.request_state(Ready).await.unwrap();
    pass(7).await;
    api.store.lock().write(&in_state(State::Allocated));
    flush(&session).await;
    assert_eq!(api.state(), State::Allocated);
    assert_eq!(api.store.lock().steps.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stored_reservation_runs_out_unless_it_is_allocated() {
    for (is_allocated, want) in [(false, State::RequestReady), (true, State::Allocated)] {
        let until = Timestamp::now() + Duration::from_secs(600);
        let (_session, api) =
            start(json!({ "status": { "state": "Reserved", "reservedUntil": until } })).await;
        pass(500_000).await;
        assert_eq!(api.state(), State::Reserved);
        api.store.lock().lag();
        if is_allocated {
            api.store.lock().allocate("theirs");
        }
        pass(101_000).await;
        api.store.lock().catch_up();
        pass(1000).await;
        assert_eq!((api.state(), api.read("/status/reservedUntil").is_null()), (want, !is_allocated));
    }
}

#[tokio::test(start_paused = true)]
async fn missed_pings_count_from_the_first_probe() {
    let (session, api) = start(json!({})).await;
    pass(60_000).await;
    for _ in 0..4 {
        session.start_health_checks();
        pass(9000).await;
        assert!(session.is_healthy());
        session.ping();
    }
    pass(15_000).await;
    assert!(session.is_healthy());
    pass(5000).await;
    session.ping();
    session.request_state(Ready).await.unwrap();
    flush(&session).await;
    assert_eq!((session.is_healthy(), api.state()), (false, State::Unhealthy));
    assert_eq!(api.read("/status/message"), "the game sent no health ping for 3 periods of 5 s");
}

#[tokio::test(start_paused = true)]
async fn disabled_health_never_fails() {
    let (session, api) = start(json!({ "spec": { "health": { "disabled": true } } })).await;
    session.start_health_checks();
    pass(60_000).await;
    assert_eq!((session.is_healthy(), api.state()), (true, State::Ready));
}
