//! Requests whose selectors take long to match.

use muster_model::request::Selector;
use tokio::time::Instant;

use super::*;

/// Half have the label `a` and half `b`, so only a scan shows that none has both.
async fn halves(servers: usize) -> Cluster {
    let store = MemoryStore::default();
    for n in 0..servers {
        let metadata = json!({ "name": format!("gs-{n}"), "labels": { ["a", "b"][n % 2]: "" } });
        let server = json!({ "metadata": metadata, "status": { "state": "Ready" } });
        store.create(Kind::GameServer, "games", server).await.unwrap();
    }
    Cluster::over(store).await
}

/// Its last selector takes any Ready server, and the others none.
fn heavy(selectors: u64) -> AllocationRequest {
    let both = |n| {
        let mut selector = Selector::default();
        selector.labels.match_labels.extend(["a", "b"].map(|key| (key.into(), String::new())));
        selector.players.max_available = n;
        selector
    };
    AllocationRequest { selectors: (1..selectors).map(both).chain(any().selectors).collect(), ..any() }
}

#[tokio::test(start_paused = true)]
async fn an_ordinary_call_waits_for_no_heavy_one_even_to_build_its_view() {
    let cluster = halves(2000).await;
    let start = Instant::now();
    let (heavy, ordinary) = tokio::join!(join_all((0..4).map(|_| cluster.ask(heavy(200)))), async {
        sleep(Duration::from_millis(5)).await;
        cluster.ask(any()).await.map(|_| start.elapsed())
    });
    assert_eq!(ordinary, Ok(Duration::from_millis(5) + WRITE_TIME));
    assert_eq!(heavy.iter().flatten().count(), 4);
    assert!(start.elapsed() > 20 * WRITE_TIME, "they were searched in slices");
}

#[tokio::test(start_paused = true)]
async fn a_search_that_cannot_end_in_time_is_busy_and_takes_nothing() {
    let cluster = halves(2000).await;
    let hurried = Call { timeout: Some(Duration::from_millis(40)), ..call(heavy(1000)) };
    assert_eq!(cluster.send(hurried).await, Err(FailureKind::Overloaded));
    assert_eq!(cluster.writes(), 0);
    assert!(cluster.ask(heavy(100)).await.is_ok(), "its turn is free again");
}

#[tokio::test(start_paused = true)]
async fn a_heavy_call_waits_for_the_one_write_among_many_that_it_could_win() {
    let cluster = halves(60).await;
    cluster.change("gs-0", json!({ "metadata": { "labels": { "b": "" } } })).await;
    sleep(WRITE_TIME).await;
    // The first write times out, and its caller has left by the time that it could be sent again.
    cluster.store.inject([Fault::Fail(StoreError::Unknown("reset".into()))]);
    cluster.store.inject((0..59).map(|_| Fault::Slow(Duration::from_secs(1))));
    let first = cluster.send(Call { timeout: Some(Duration::from_millis(40)), ..call(any()) });
    let mut request = heavy(1000);
    request.selectors.pop();
    let (_, _, answer) = tokio::join!(biased; first, join_all((1..60).map(|_| cluster.ask(any()))), async {
        sleep(WRITE_TIME).await;
        cluster.ask(request).await
    });
    assert_eq!(answer.unwrap().name, "gs-0");
}

#[tokio::test(start_paused = true)]
async fn a_short_first_search_does_not_wait_for_a_long_one() {
    let cluster = halves(5000).await;
    for n in 0..200 {
        cluster.change(&format!("gs-{n}"), json!({ "metadata": { "labels": { "few": "" } } })).await;
    }
    sleep(WRITE_TIME).await;
    let mut short = any();
    short.selectors[0].labels.match_labels.insert("few".into(), String::new());
    // Both would take the same server, so its name shows which search ended first.
    let (long, short) = tokio::join!(biased; cluster.ask(any()), cluster.ask(short));
    assert_eq!([short.unwrap().name, long.unwrap().name], ["gs-0", "gs-1"]);
}
