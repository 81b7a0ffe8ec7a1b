//! The calls that wait for their write.

use futures::future::join_all;
use muster_proto::sdk::ListChange;
use muster_proto::sdk::StateRequest::{Allocate, Ready, Reserve};

use super::*;

#[derive(Debug, Clone, Copy)]
enum Call {
    State(StateRequest),
    Add(i64),
    SetCount(i64),
    SetCapacity(i64),
    Append(&'static str),
    Remove(&'static str),
    SetValues(&'static str),
    SetListCapacity(i64),
    Connect,
}

/// "yes", or how the refusal opens.
async fn make(session: Arc<Session>, call: Call) -> String {
    let counter = async |change| session.update_counter("rooms", change).await.map(drop);
    let list = async |capacity, values| session.update_list("seats", ListChange { capacity, values }).await;
    let answer = match call {
        Call::State(request) => session.request_state(request).await,
        Call::Add(difference) => counter(by(difference)).await,
        Call::SetCount(count) => counter(CounterChange { count: Some(count), ..by(0) }).await,
        Call::SetCapacity(capacity) => counter(CounterChange { capacity: Some(capacity), ..by(0) }).await,
        Call::Append(value) => session.add_list_value("seats", value).await.map(drop),
        Call::Remove(value) => session.remove_list_value("seats", value).await.map(drop),
        Call::SetValues(values) => {
            let values = values.split(' ').map(String::from).collect();
            list(None, Some(values)).await.map(drop)
        }
        Call::SetListCapacity(capacity) => list(Some(capacity), None).await.map(drop),
        Call::Connect => session.connect_player("p").await.map(drop),
    };
    answer.map_or_else(|refusal| refusal.to_string().split(':').next().unwrap().into(), |()| "yes".into())
}

#[tokio::test(start_paused = true)]
async fn a_call_is_judged_again_when_an_allocation_is_stored_first() {
    use State::Allocated;
    for (from, call, want) in [
        (State::Ready, Call::State(Reserve(None)), "aborted"),
        (State::Ready, Call::State(Allocate), "aborted"),
        (Allocated, Call::State(Reserve(None)), "aborted"),
        (Allocated, Call::State(Allocate), "yes"),
        (Allocated, Call::Add(5), "out of range"),
        (Allocated, Call::Add(4), "yes"),
        (Allocated, Call::SetCount(6), "aborted"),
        (Allocated, Call::SetCapacity(5), "aborted"),
        (Allocated, Call::SetCapacity(6), "yes"),
        (Allocated, Call::Append("c"), "out of range"),
        (Allocated, Call::SetValues("a b c"), "aborted"),
        (Allocated, Call::SetValues("a b z"), "yes"),
        (Allocated, Call::SetListCapacity(2), "aborted"),
        (Allocated, Call::SetListCapacity(4), "yes"),
        (Allocated, Call::Connect, "yes"),
    ] {
        let (session, api) = start(in_state(from)).await;
        api.store.lock().lag();
        api.store.lock().allocate("theirs");
        let counters = json!({ "rooms": { "count": 6 } });
        let lists = json!({ "seats": { "values": ["a", "b", "z"] } });
        api.store.lock().write(&json!({ "status": { "counters": counters, "lists": lists } }));
        let answer = begin(make(session.clone(), call)).await;
        pass(1000).await;
        assert!(!answer.is_finished(), "{call:?}");
        api.store.lock().catch_up();
        assert_eq!(answer.await.unwrap(), want, "{from:?} {call:?}");
        flush(&session).await;
        assert_eq!(api.store.lock().steps.len(), usize::from(want == "yes"), "{call:?}");
        assert_eq!(
            (api.state(), api.read("/status/lists/seats/values")),
            (Allocated, json!(["a", "b", "z"]))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_game_that_was_shown_its_allocation_may_reserve() {
    for (shown_by, want) in
        [("nothing", "aborted"), ("get", "yes"), ("watch", "yes"), ("allocate", "yes"), ("ready", "yes")]
    {
        let (session, api) = start(json!({})).await;
        let _watch = (shown_by == "watch").then(|| session.watch());
        api.store.lock().allocate("theirs");
        pass(1).await;
        match shown_by {
            "get" => drop(session.game_server()),
            "allocate" => session.request_state(Allocate).await.unwrap(),
            "ready" => session.request_state(Ready).await.unwrap(),
            _ => {}
        }
        for _ in 0..2 {
            assert_eq!(make(session.clone(), Call::State(Reserve(None))).await, want, "{shown_by}");
        }
        assert_eq!(api.state() == State::Reserved, want == "yes");
    }
    let (session, _api) = start(in_state(State::Shutdown)).await;
    assert_eq!(make(session, Call::State(Allocate)).await, "failed precondition");
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_share_a_write_and_keep_their_order() {
    let (session, api) = start(json!({})).await;
    let calls = [
        Call::SetCount(7),
        Call::SetCount(8),
        Call::Add(2),
        Call::Add(1),
        Call::Append("c"),
        Call::Remove("c"),
    ];
    let answers = join_all(calls.map(|call| make(session.clone(), call))).await;
    assert_eq!(answers, ["yes", "yes", "yes", "out of range", "yes", "yes"]);
    assert_eq!((api.store.lock().patches.len(), session.counter("rooms").unwrap().count), (1, 10));
    flush(&session).await;
    assert_eq!(api.read("/status/lists/seats/values"), json!(["a", "b"]));
}

#[tokio::test(start_paused = true)]
async fn the_games_own_write_overtakes_none_of_its_calls() {
    let (session, api) = start(json!({})).await;
    let first = begin(make(session.clone(), Call::SetCount(7))).await;
    pass(1).await;
    assert_eq!([make(session, Call::SetCount(8)).await, first.await.unwrap()], ["yes", "yes"]);
    assert_eq!(api.read("/status/counters/rooms/count"), 8);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_gave_up_is_never_sent_again_and_the_rest_is_written() {
    for (fault, want) in [
        (Fault::Unreachable, "unavailable"),
        (Fault::Lost, "outcome unknown"),
        (Fault::Hangs, "outcome unknown"),
    ] {
        let (session, api) = start(json!({})).await;
        api.store.lock().faults.extend([fault; 100]);
        let began = Instant::now();
        assert_eq!(make(session.clone(), Call::Remove("a")).await, "yes");
        let calls = [Call::Add(1), Call::State(Allocate)].map(|call| make(session.clone(), call));
        assert_eq!(join_all(calls).await, [want, want], "{fault:?}");
        assert_eq!(began.elapsed().as_secs(), 10);
        api.store.lock().faults.clear();
        flush(&session).await;
        assert_eq!((api.state(), api.read("/status/counters/rooms/count")), (State::Ready, json!(5)));
        assert_eq!(api.read("/status/lists/seats/values"), json!(["b"]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_cannot_land_once_the_store_is_back() {
    let (session, api) = start(json!({})).await;
    api.store.lock().faults.extend([Fault::Lost; 100]);
    assert_eq!(make(session.clone(), Call::Add(1)).await, "outcome unknown");
    api.store.lock().faults.clear();
    flush(&session).await;
    let base = api.store.lock().patches[0].1["metadata"]["resourceVersion"].clone();
    assert_ne!(api.read("/metadata/resourceVersion"), base);
    assert_eq!(api.read("/status/counters/rooms/count"), 5);
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_or_a_refusal_gives_the_true_verdict() {
    for (faults, forbidden, want, count) in [
        (&[Fault::AnswerLost][..], None, "yes", 6),
        (&[Fault::Lost, Fault::Unreachable], None, "yes", 6),
        (&[], Some("secret"), "yes", 6),
        (&[], Some("rooms"), "failed precondition", 5),
    ] {
        let (session, api) = start(json!({})).await;
        api.store.lock().faults.extend(faults);
        api.store.lock().forbidden = forbidden;
        session.set_annotation("note", "secret").unwrap();
        assert_eq!(make(session.clone(), Call::Add(1)).await, want, "{faults:?} {forbidden:?}");
        flush(&session).await;
        assert_eq!(api.read("/status/counters/rooms/count"), count);
    }
}

#[tokio::test(start_paused = true)]
async fn only_so_many_calls_wait() {
    let (session, _api) = start(json!({})).await;
    let answers = join_all((0..1025).map(|_| make(session.clone(), Call::SetCount(1)))).await;
    assert_eq!(answers.iter().filter(|answer| *answer == "unavailable").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_game_that_waits_for_the_store_is_not_unhealthy() {
    let (session, api) = start(json!({})).await;
    api.store.lock().faults.extend([Fault::Unreachable; 100]);
    session.start_health_checks();
    for _ in 0..6 {
        assert_eq!(make(session.clone(), Call::Add(1)).await, "unavailable");
    }
    assert!(session.is_healthy());
    pass(21_000).await;
    assert!(!session.is_healthy());
}

#[tokio::test(start_paused = true)]
async fn each_write_renews_the_tokens_of_what_it_touched_and_no_others() {
    let stale = json!({ "muster.dev/sdk-counts": r#"{"c:gone":"1"}"# });
    let (session, api) = start(json!({ "metadata": { "annotations": stale } })).await;
    let mut before = json!({});
    for (call, want) in [
        (Call::SetCount(5), &["c:rooms"][..]),
        (Call::SetValues("a b"), &["l:seats"]),
        (Call::SetCount(5), &["c:rooms"]),
        (Call::Add(-1), &["c:rooms"]),
        (Call::Append("a"), &["l:seats"]),
        (Call::Append("c"), &["l:seats"]),
        (Call::Append("c"), &["l:seats"]),
        (Call::Append("d"), &[]),
        (Call::Remove("a"), &["l:seats"]),
        (Call::Connect, &["players"]),
        (Call::State(Allocate), &[]),
    ] {
        let writes = api.store.lock().steps.len();
        make(session.clone(), call).await;
        flush(&session).await;
        assert!(api.store.lock().steps.len() <= writes + 1, "{call:?}");
        let text = api.read("/metadata/annotations/muster.dev~1sdk-counts");
        let after: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
        let keys = ["c:gone", "c:rooms", "l:seats", "players"].into_iter();
        assert_eq!(Vec::from_iter(keys.filter(|key| after[key] != before[key])), want, "{call:?}");
        before = after;
    }
}

#[tokio::test(start_paused = true)]
async fn the_values_that_the_game_has_added_are_marked_for_as_long_as_they_are_listed() {
    let (session, api) = start(json!({})).await;
    for (call, want) in
        [(Call::Append("a"), &["a"][..]), (Call::Append("c"), &["a", "c"]), (Call::Remove("a"), &["c"])]
    {
        make(session.clone(), call).await;
        flush(&session).await;
        let text = api.read("/metadata/annotations/muster.dev~1sdk-counts");
        let marks = Vec::from_iter(want.iter().copied().map(muster_model::receipt::value_mark)).join(" ");
        assert_eq!(
            serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap()["v:seats"],
            marks,
            "{call:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_of_a_counter_of_free_seats_goes_to_the_allocation_that_is_stored_first() {
    let free = |count| json!({ "status": { "counters": { "rooms": { "count": count } } } });
    let (session, api) = start(in_state(State::Ready)).await;
    api.store.lock().write(&free(1));
    pass(1000).await;
    api.store.lock().lag();
    api.store.lock().allocate("theirs");
    api.store.lock().write(&free(0));
    let answer = begin(make(session.clone(), Call::Add(-1))).await;
    pass(1000).await;
    api.store.lock().catch_up();
    assert_eq!(answer.await.unwrap(), "out of range");
}
