//! What the commands and the page show of calls that wait.

use serde_json::{Value, json};

use crate::support::{Cluster, ControlPlane, Launch, Muster, Scratch, Server, eventually, http_get};

const WAITERS: &str = "muster_gateway_waiters";

/// A client command, aimed at both ports of `muster`.
fn command(muster: &Muster, words: &str) -> Launch {
    let launch = Launch::new(words.split(' ')).variable("MUSTER_ADMIN", muster.admin.to_string());
    launch.variable("MUSTER_SERVER", muster.address.to_string()).variable("MUSTER_INSECURE", "true")
}

async fn empty_cluster_and_gateway() -> (Cluster, Muster) {
    let east = Cluster::start(ControlPlane::shared().await, "east", 0).await;
    let gateway = Launch::gateway_for(&[east.policy()]).without_tls().argument("--insecure").start().await;
    (east, gateway)
}

#[tokio::test]
async fn allocate_waits_past_its_timeout_and_takes_nothing_when_interrupted() {
    let (east, gateway) = empty_cluster_and_gateway().await;
    let full = command(&gateway, "allocate").run().await.failure();
    assert!(full.contains("--wait"), "{full}");

    let launch = command(&gateway, "allocate --wait 1m --timeout 1s");
    let mut leaves = launch.spawn();
    gateway.reports(WAITERS, 1).await;
    leaves.signal("INT");
    assert_eq!(leaves.exited().await.code(), Some(1));
    assert!(leaves.stderr().contains("no server was taken"), "{}", leaves.stderr());
    gateway.reports(WAITERS, 0).await;

    let mut stays = launch.spawn();
    let longest = async || {
        let status = command(&gateway, "status -o json").run().await.success();
        serde_json::from_str::<Value>(&status).unwrap()["waiting"][0]["longestWaitMs"].as_f64()
    };
    eventually("a wait longer than --timeout", longest, |ms| *ms > Some(2200.0)).await;
    east.games.add_servers(Server::many("east", 1)).await;
    assert!(stays.exited().await.success(), "{}", stays.stderr());
    assert!(stays.stdout().starts_with("server   east-0\n"), "{}", stays.stdout());
    assert_eq!(stays.stderr(), "waiting up to 1m for a server\n");
    let story = command(&gateway, "explain east-0").run().await.success();
    assert!(story.contains("waiting for a server"), "{story}");
}

#[tokio::test]
async fn waiters_are_shown_with_their_selectors_as_text() {
    let (_east, gateway) = empty_cluster_and_gateway().await;
    let selector = json!({ "matchLabels": { "mode": "duel" }, "lists": { "<b>": { "containsValue": "<img>\u{1b}[2J" } } });
    let folder = Scratch::new();
    let file = folder.write("request.json", json!({ "gameServerSelectors": [selector] }).to_string());
    let launch = command(&gateway, "allocate --wait 1m").flag("-f", file);
    let _waiter = launch.spawn();
    gateway.reports(WAITERS, 1).await;

    let page = String::from_utf8(http_get(gateway.admin, "/").await.unwrap().into_body().into()).unwrap();
    assert!(page.contains("1 call waits") && page.contains("mode=duel"), "{page}");
    assert!(!page.contains("<b>") && !page.contains("<img"), "{page}");
    for words in ["status", "explain --wait 5s"] {
        let text = command(&gateway, words).run().await.success();
        assert!(text.contains("1 call waits") && text.contains("mode=duel"), "{text}");
        assert!(!text.contains('\u{1b}'), "{text:?}");
        assert_eq!(text.contains("would wait"), words != "status", "{text}");
    }
}

#[tokio::test]
async fn the_spike_that_dev_prints_is_served_and_stopping_ends_a_wait() {
    let mut dev = Launch::server("dev").start().await;
    let welcome = dev.stdout();
    let (_, spike) = welcome.lines().find_map(|line| line.split_once("/muster load ")).unwrap();
    let summary =
        Launch::new(["load", "-o", "json"].into_iter().chain(spike.split(' '))).run().await.success();
    let summary: Value = serde_json::from_str(&summary).unwrap();
    assert_eq!([&summary["distinct"], &summary["givenBack"]], [90, 90], "{summary}");
    assert!(dev.metric("muster_gateway_wait_duration_seconds_count{outcome=allocated}").await > Some(0));

    // One variable serves two flags.
    let drain = command(&dev, "drain eu-west --reason test").variable("MUSTER_WAIT", "30s");
    assert!(!drain.run().await.success().contains("no match left"));
    command(&dev, "allocate").variable("MUSTER_WAIT", "true").run().await.success();
    assert!(command(&dev, "allocate --wait true").run().await.failure().contains("expected a time"));

    let launch = command(&dev, "allocate --fleet none -o json").variable("MUSTER_WAIT", "5m");
    let mut waiter = launch.spawn();
    dev.reports(WAITERS, 1).await;
    dev.terminate().await;
    waiter.exited().await;
    assert_eq!(serde_json::from_str::<Value>(&waiter.stdout()).unwrap()["code"], 14);
}
