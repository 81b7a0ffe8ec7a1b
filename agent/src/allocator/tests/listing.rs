use muster_model::listing::{Page, PageRequest, ServerFilter};
use muster_model::resources::State;
use muster_proto::servers::Service as _;

use super::*;
use crate::allocator::listing::SLICE;

async fn page(cluster: &Cluster, filter: &ServerFilter, after: &str, limit: usize) -> Page {
    let request =
        PageRequest { namespace: "games".into(), filter: filter.clone(), after: after.into(), limit };
    cluster.allocator.lister.list(request, &http::Extensions::new()).await.unwrap()
}

/// The names, and the number of pages.
async fn all(cluster: &Cluster, filter: &ServerFilter, limit: usize) -> (Vec<String>, usize) {
    let (mut names, mut pages, mut next) = (Vec::new(), 0, Some(String::new()));
    while let Some(after) = next {
        let page = page(cluster, filter, &after, limit).await;
        names.extend(page.servers.into_iter().map(|it| it.name));
        (next, pages) = (page.next, pages + 1);
    }
    (names, pages)
}

#[tokio::test(start_paused = true)]
async fn pages_give_each_server_once_and_an_allocation_does_not_wait_for_them() {
    let names = Vec::from_iter((0..80 * SLICE).map(|n| format!("s{n:05}")));
    let (last, rest) = names.split_last().unwrap();
    let servers = Vec::from_iter(rest.iter().map(|name| (&**name, "Reserved")).chain([(&**last, "Ready")]));
    let cluster = Cluster::with(&servers).await;
    for (limit, pages) in [(200, 52), (5000, 11)] {
        assert_eq!(all(&cluster, &ServerFilter::default(), limit).await, (names.clone(), pages));
    }

    // The first page finds nothing, and still leads on.
    let ready = ServerFilter { states: vec![State::Ready], ..ServerFilter::default() };
    assert_eq!(all(&cluster, &ready, 1000).await, (vec![last.clone()], 2));

    let listings = join_all([(); 16].map(|()| all(&cluster, &ready, 1000)));
    tokio::select! {
        biased;
        _ = listings => panic!("the allocation waited for the listings"),
        answer = cluster.ask(any()) => assert_eq!(&answer.unwrap().name, last),
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_follows_changes_and_keeps_to_its_namespace() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Starting")]).await;
    let store = &cluster.store.inner;
    store.create(Kind::GameServer, "other", json!({ "metadata": { "name": "c" } })).await.unwrap();
    cluster.change("a", json!({ "metadata": { "deletionTimestamp": "2020-01-01T00:00:00Z" } })).await;
    cluster.change("b", json!({ "status": { "address": "192.0.2.1", "ports": [{ "port": 7 }] } })).await;
    sleep(Duration::from_secs(1)).await;
    let Page { servers, next } = page(&cluster, &ServerFilter::default(), "", 1).await;
    let seen =
        Vec::from_iter(servers.iter().map(|it| (&*it.name, &*it.state, &*it.address, it.ports[0].port)));
    assert_eq!((seen, next), (vec![("b", "Starting", "192.0.2.1", 7)], None));
}
