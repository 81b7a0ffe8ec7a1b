//! `muster get`.

use serde_json::{Value, json};

use crate::support::{
    Authority, Cluster, ControlPlane, Launch, Link, Muster, Policy, Scratch, Server, eventually,
};

fn get(gateway: &Muster, folder: &Scratch, words: &[&str]) -> Launch {
    let client = Authority::usual().client();
    Launch::new(["get"].iter().chain(words).copied())
        .flag("--server", gateway.address.to_string())
        .flag("--tls-cert", folder.write("client.crt", client.certificate))
        .flag("--tls-key", folder.write("client.key", client.key))
        .flag("--server-ca", folder.write("ca.crt", Authority::usual().certificate()))
}

fn names(table: &str) -> Vec<&str> {
    table.lines().skip(1).map(|row| row.split_whitespace().nth(1).unwrap()).collect()
}

#[tokio::test]
async fn the_servers_of_every_region_are_listed_and_filtered() {
    let (east, west) = Cluster::pair(1, 1).await;
    let duel =
        Server::ready("duel").with("metadata.labels", json!({ "agones.dev/fleet": "duel", "build": "42" }));
    west.games.add_servers([duel.with("status.state", "Unhealthy")]).await;
    let twin = east.fallback().with("metadata.name", "east-too");
    let gateway = Launch::gateway_for(&[east.policy(), twin, west.policy()]).start().await;
    let folder = Scratch::new();
    let list = async |words: &[&str]| get(&gateway, &folder, words).run().await.success();

    let table = eventually("three servers", async || list(&[]).await, |it| names(it).len() == 3).await;
    assert_eq!(
        table,
        "CLUSTER  NAME    STATE      ADDRESS    PORT  FLEET  NODE\n\
         east     east-0  Ready      192.0.2.1  7001  -      node-1\n\
         west     duel    Unhealthy  192.0.2.1  7001  duel   node-1\n\
         west     west-0  Ready      192.0.2.1  7001  -      node-1\n"
    );
    let cases: [(&[&str], &[&str]); 7] = [
        (&["gs", "west-0", "east-0"], &["east-0", "west-0"]),
        (&["--fleet", "duel"], &["duel"]),
        (&["-l", "build in (41, 42)"], &["duel"]),
        (&["-l", "!build", "--cluster", "west"], &["west-0"]),
        (&["--state", "unhealthy,Allocated"], &["duel"]),
        (&["--state", "reserved"], &[]),
        (&["--cluster", "east"], &["east-0"]),
    ];
    for (words, want) in cases {
        assert_eq!(names(&list(words).await), want, "{words:?}");
    }
    let json: Value = serde_json::from_str(&list(&["duel", "-o", "json"]).await).unwrap();
    assert_eq!(json["clusters"][1]["servers"][0]["labels"]["build"], "42", "{json}");

    for (words, want) in [
        (&["no-such"][..], "not found: \"no-such\""),
        (&["--cluster", "wset"], "the nearest is \"west\""),
        (&["-n", "gmaes"], "gmaes"),
    ] {
        let message = get(&gateway, &folder, words).run().await.failure();
        assert!(message.contains(want), "{message}");
    }
}

#[tokio::test]
async fn a_list_of_several_pages_is_whole() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 0).await;
    // Each weighs as much as 250 plain servers, so twenty fill a page.
    let labels = Value::from_iter((0..1000).map(|n| (format!("k{n:062}"), "v".repeat(63))));
    east.games
        .add_servers(Server::many("east", 45).map(|it| it.with("metadata.labels", labels.clone())))
        .await;
    let (gateway, folder) = (Launch::gateway_for(&[east.policy()]).start().await, Scratch::new());
    let want = Vec::from_iter(east.games.servers().await.into_keys());
    let list = async || get(&gateway, &folder, &[]).run().await.success();
    eventually("every server, once", list, |table| names(table) == want).await;
}

#[tokio::test]
async fn a_cluster_that_cannot_be_listed_is_named_and_never_looks_empty() {
    let (east, west) = Cluster::pair(1, 1).await;
    let (mut network, behind_proxy) = west.behind_proxy().await;
    let plain = Launch::gateway_for(&[west.policy()]).start().await;
    let agones = Policy::to("agones", &[plain.address], "default");
    let policies = [east.policy(), behind_proxy, agones, Policy::to("broken", &[], "default")];
    let (gateway, folder) = (Launch::gateway_for(&policies).start().await, Scratch::new());
    network.set(Link::Blackhole).await;

    let finished = get(&gateway, &folder, &[]).run().await;
    assert_eq!((finished.status.code(), names(&finished.stdout)), (Some(3), vec!["east-0"]));
    for want in ["agones is not listed: it has no Muster agent", "west is not listed", "broken is not listed"]
    {
        assert!(finished.stderr.contains(want), "{finished:#?}");
    }
}

#[tokio::test]
async fn only_a_caller_that_may_use_the_namespace_sees_its_servers() {
    let (plane, folder) = (ControlPlane::shared().await, Scratch::new());
    let callers = |name, namespace| {
        let rules = json!({ "callers": [{ "name": "localhost", "namespaces": [namespace] }] });
        folder.write(name, rules.to_string())
    };
    let games = plane.namespace("east").await;
    games.add_servers(Server::many("east", 1)).await;
    let closed = callers("closed.json", "racing");
    let agent = Launch::agent(plane).flag("--callers", &closed).start().await;
    let policies = [Policy::new("east", &[agent.address], &games)];

    for (file, code) in [(closed, 1), (callers("open.json", "default"), 3)] {
        let gateway = Launch::gateway_for(&policies).flag("--callers", file).start().await;
        let finished = get(&gateway, &folder, &[]).run().await;
        assert_eq!((finished.status.code(), &*finished.stdout), (Some(code), ""), "{finished:#?}");
        assert!(finished.stderr.contains("may not use namespace"), "{finished:#?}");
    }
}
