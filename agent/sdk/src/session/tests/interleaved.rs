//! Calls among other writers' allocations, a lagging watch and lost answers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Debug, Clone)]
enum Event {
    Request(StateRequest),
    Count(i64),
    Append,
    /// Another writer allocates the server, and adds to its counter.
    Allocation,
    Fails(Fault),
    Lag,
    CatchUp,
    Pass(u64),
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let reserve = StateRequest::Reserve(Some(Duration::from_secs(1)));
    let requests = prop::sample::select(vec![StateRequest::Ready, StateRequest::Allocate, reserve]);
    let faults = prop::sample::select(vec![Fault::Lost, Fault::AnswerLost, Fault::Hangs, Fault::Unreachable]);
    let event = prop_oneof![
        3 => requests.prop_map(Event::Request),
        2 => prop_oneof![-9_i64..0, 1_i64..9].prop_map(Event::Count),
        1 => Just(Event::Append),
        2 => Just(Event::Allocation),
        2 => faults.prop_map(Event::Fails),
        1 => Just(Event::Lag),
        1 => Just(Event::CatchUp),
        5 => prop_oneof![1_u64..12, 1_u64..2500, 9000_u64..11_000].prop_map(Event::Pass),
    ];
    prop::collection::vec(event, 0..60)
}

async fn play(events: Vec<Event>) {
    let counters = json!({ "rooms": { "count": 1000, "capacity": 9000 } });
    let lists = json!({ "seats": { "capacity": 99, "values": [] } });
    let (session, api) = start(json!({ "status": { "counters": counters, "lists": lists } })).await;
    let stamp = |server: &Value| server["metadata"]["annotations"][LAST_ALLOCATED].clone();
    let mut count = 1000;
    let mut ended_knowingly = Vec::new();
    let mut differences = Vec::new();
    let mut additions = Vec::new();
    for (n, event) in events.into_iter().enumerate() {
        let caller = session.clone();
        match event {
            Event::Request(request) => {
                ended_knowingly.push(stamp(&json!(session.game_server())));
                ask(&session, request).await;
            }
            Event::Count(difference) => {
                let call = begin(async move { caller.update_counter("rooms", by(difference)).await });
                differences.push((difference, call.await));
            }
            Event::Append => {
                let call = begin(async move { caller.add_list_value("seats", &n.to_string()).await });
                additions.push((n.to_string(), call.await));
            }
            Event::Allocation => {
                let stored = api.read("/status/counters/rooms/count").as_i64().unwrap();
                api.store.lock().allocate(&format!("theirs {n}"));
                api.store
                    .lock()
                    .write(&json!({ "status": { "counters": { "rooms": { "count": stored + 1 } } } }));
                count += 1;
            }
            Event::Fails(fault) => api.store.lock().faults.push_back(fault),
            Event::Lag => api.store.lock().lag(),
            Event::CatchUp => api.store.lock().catch_up(),
            Event::Pass(milliseconds) => pass(milliseconds).await,
        }
    }
    api.store.lock().catch_up();
    pass(600_000).await;
    let (mut fewer, mut more) = (0, 0);
    for (difference, call) in differences {
        match call.await.unwrap() {
            Ok(_) => count += difference,
            Err(Refusal::OutcomeUnknown(_)) if difference < 0 => fewer += difference,
            Err(Refusal::OutcomeUnknown(_)) => more += difference,
            Err(refusal) => assert!(matches!(refusal, Refusal::Unavailable(_))),
        }
    }
    let stored = api.read("/status/counters/rooms/count").as_i64().unwrap();
    assert!((count + fewer..=count + more).contains(&stored), "{stored}, not {count} with {fewer} to {more}");
    let seats = session.list("seats").unwrap().values;
    for (value, call) in additions {
        match call.await.unwrap() {
            Err(Refusal::OutcomeUnknown(_)) => {}
            answer => assert_eq!(seats.contains(&value), answer.is_ok(), "{answer:?}"),
        }
    }
    assert_ne!(api.state(), State::Reserved);
    for (before, after) in api.store.lock().steps.clone() {
        let is_theirs = stamp(&before).as_str().is_some_and(|stamp| stamp.starts_with("theirs"));
        if is_theirs && before["status"]["state"] == "Allocated" && !ended_knowingly.contains(&stamp(&before))
        {
            assert_eq!(after["status"]["state"], "Allocated");
        }
    }

    session.request_state(StateRequest::Shutdown).await.unwrap();
    flush(&session).await;
    assert_eq!(api.state(), State::Shutdown);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_is_lost_or_doubled_and_no_unseen_allocation_ends(events in events()) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(play(events));
    }
}
