//! How many writes a server's life takes, and whose go first.

use futures::StreamExt;

use super::*;
use crate::controller::cache::MAX_CREATING;
use crate::store::{Object, WatchEvent};

async fn add_set(api: &Paced, name: &str, replicas: usize) {
    let mut server = server_spec();
    server["ports"] = json!([{ "containerPort": 7654 }]);
    let spec = json!({ "replicas": replicas, "template": { "spec": server } });
    let set = json!({ "metadata": { "name": name }, "spec": spec });
    api.inner.create(Kind::GameServerSet, "games", set).await.unwrap();
}

async fn servers(api: &Paced, set: &str, state: &str) -> Vec<Object> {
    let listing = api
        .inner
        .watch(Kind::GameServer)
        .take_while(|it| std::future::ready(!matches!(it, WatchEvent::ListEnded)));
    let is_wanted =
        |it: &Object| it.key().name.starts_with(set) && it.status::<Value>().unwrap()["state"] == state;
    let wanted = listing.filter_map(async |event| match event {
        WatchEvent::Applied(server) => Some(server).filter(is_wanted),
        _ => None,
    });
    wanted.collect().await
}

async fn set_state(api: &Paced, server: &Object, state: &str) {
    let patch = json!({ "status": { "state": state } });
    api.inner.update(Kind::GameServer, &server.key(), server.revision(), patch).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_life_takes_seven_writes_besides_its_allocation() {
    let api = Paced::with_node(&Pace::per_second(100));
    let _controller = start(&api, &Registry::new());
    add_set(&api, "arena", 1).await;
    for (awaited, next) in [("Scheduled", "RequestReady"), ("Ready", "Shutdown")] {
        within(5, async || servers(&api, "arena", awaited).await.len() == 1).await;
        set_state(&api, &servers(&api, "arena", awaited).await[0], next).await;
    }
    within(5, async || servers(&api, "arena", "Scheduled").await.len() == 1).await;
    let of_servers = || [Kind::GameServer, Kind::Pod].map(|kind| api.writes_of(kind));
    // With the replacement's creation, Pod and Scheduled.
    assert_eq!(of_servers(), [5 + 2, 2 + 1]);
    assert_eq!(api.reads.load(SeqCst), 0);
}

#[tokio::test(start_paused = true)]
async fn a_server_without_a_node_is_soon_starting_and_has_one_pod() {
    let api = Paced::new(&Pace::per_second(100));
    let _controller = start(&api, &Registry::new());
    add_set(&api, "arena", 1).await;
    within(5, async || api.writes_of(Kind::Pod) == 1).await;
    within(4, async || servers(&api, "arena", "Starting").await.len() == 1).await;
    assert_eq!([Kind::GameServer, Kind::Pod].map(|kind| api.writes_of(kind)), [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_small_set_and_replacements_go_before_large_scale_ups() {
    let api = Paced::with_node(&Pace::per_second(100));
    let _controller = start(&api, &Registry::new());
    add_set(&api, "busy", 200).await;
    within(10, async || servers(&api, "busy", "Scheduled").await.len() == 200).await;
    for n in 0..10 {
        add_set(&api, &format!("large{n}"), 1000).await;
    }
    for _ in 0..50 {
        sleep(TICK).await;
        assert!(servers(&api, "large", "Creating").await.len() <= MAX_CREATING);
    }

    add_set(&api, "small", 5).await;
    within(2, async || servers(&api, "small", "Scheduled").await.len() == 5).await;
    for server in servers(&api, "busy", "Scheduled").await {
        set_state(&api, &server, "Shutdown").await;
    }
    within(20, async || servers(&api, "busy", "Scheduled").await.len() == 200).await;
    for n in 0..10 {
        assert!(!servers(&api, &format!("large{n}"), "Scheduled").await.is_empty(), "set {n} had no turn");
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_set_writes_few_statuses_and_events_and_ends_with_the_right_counts() {
    let api = Paced::with_node(&Pace::per_second(1000));
    let _controller = start(&api, &Registry::new());
    add_set(&api, "arena", 200).await;
    within(5, async || servers(&api, "arena", "Scheduled").await.len() == 200).await;
    for server in servers(&api, "arena", "Scheduled").await {
        set_state(&api, &server, "Ready").await;
        sleep(TICK).await;
    }
    let status = async || {
        api.inner
            .get(Kind::GameServerSet, &Key::new("games", "arena"))
            .await
            .unwrap()
            .status::<Value>()
            .unwrap()
    };
    within(3, async || status().await["readyReplicas"] == 200).await;
    let written = [Kind::GameServerSet, Kind::Event].map(|kind| api.writes_of(kind));
    assert!(written[0] <= 17 && (30..=35).contains(&written[1]), "{written:?}");
}

#[tokio::test(start_paused = true)]
async fn a_silent_scheduler_slows_a_scale_up_and_does_not_stop_it() {
    let api = Paced::new(&Pace::per_second(1000));
    let _controller = start(&api, &Registry::new());
    add_set(&api, "arena", 200).await;
    within(12, async || api.writes_of(Kind::Pod) == 200).await;
}
