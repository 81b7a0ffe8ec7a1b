//! An API server that throttles, cuts watches or is down.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::watcher::{Config, Event};
use muster_kube::{WatchStatus, watch_closely};
use muster_model::resources::GameServer;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{ApiProxy, ApiRequest, ControlPlane, Namespace, Server, Treatment, eventually};

#[derive(Debug, Clone, Default)]
struct Seen {
    names: BTreeSet<String>,
    listings: usize,
}

/// Follows a namespace's GameServers with a close watch.
struct Reader {
    seen: Arc<Mutex<Seen>>,
    status: WatchStatus,
    _task: AbortOnDropHandle<()>,
}

impl Reader {
    async fn start(proxy: &ApiProxy, namespace: &str) -> Self {
        let client = muster_kube::connect(Some(&proxy.kubeconfig())).await.unwrap();
        let api = kube::Api::<GameServer>::namespaced(client, namespace);
        let (mut events, status) = watch_closely(api, Config::default());
        let seen = Arc::new(Mutex::new(Seen::default()));
        let (shared, mut listing) = (seen.clone(), BTreeSet::new());
        let task = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let mut seen = shared.lock();
                match event {
                    Ok(Event::Init) => listing.clear(),
                    Ok(Event::InitApply(server)) => _ = listing.insert(server.name_any()),
                    Ok(Event::InitDone) => {
                        *seen = Seen { names: listing.clone(), listings: seen.listings + 1 }
                    }
                    Ok(Event::Apply(server)) => _ = seen.names.insert(server.name_any()),
                    Ok(Event::Delete(server)) => _ = seen.names.remove(&server.name_any()),
                    Err(_) => {}
                }
            }
        });
        let reader = Self { seen, status, _task: AbortOnDropHandle::new(task) };
        reader.sees(|seen| seen.listings > 0).await;
        reader
    }

    async fn sees(&self, accept: impl Fn(&Seen) -> bool) -> Seen {
        eventually("the watch", async || self.seen.lock().clone(), accept).await
    }

    async fn becomes_current(&self, want: bool) {
        eventually("the watch's status", async || self.status.is_current(), |is| *is == want).await;
    }
}

async fn proxied(plane: &ControlPlane) -> (Namespace, ApiProxy) {
    (plane.namespace("pressure").await, ApiProxy::start(&plane.kubeconfig()).await)
}

async fn watches_reach(proxy: &ApiProxy, count: usize) {
    let watches = async || proxy.requests().iter().filter(|request| request.is_watch()).count();
    eventually("watch requests", watches, |seen| *seen >= count).await;
}

#[tokio::test]
async fn a_listing_ends_though_every_page_fails_at_first() {
    let (games, proxy) = proxied(ControlPlane::shared().await).await;
    games.add_servers((0..260).map(|number| Server::ready(&format!("s{number}")))).await;
    let mut treatments = [Treatment::Answer(429), Treatment::Cut, Treatment::Pass].into_iter().cycle();
    proxy.set_rule(
        move |request| if request.is_watch() { Treatment::Pass } else { treatments.next().unwrap() },
    );
    let reader = Reader::start(&proxy, &games.name).await;
    assert_eq!(reader.seen.lock().names.len(), 260);
    let pages = proxy.requests().into_iter().filter(|request| request.parameter("limit") == Some("250"));
    let has_token = Vec::from_iter(pages.map(|page| page.parameter("continue").is_some()));
    assert_eq!(has_token, [false, false, false, true, true, true]);
}

#[tokio::test]
async fn an_idle_watch_resumes_term_after_term_without_listing() {
    let plane = ControlPlane::shared().await;
    let (games, proxy) = proxied(plane).await;
    let reader = Reader::start(&proxy, &games.name).await;
    plane.namespace("elsewhere").await.add_servers([Server::ready("other")]).await;
    watches_reach(&proxy, 4).await;
    games.add_servers([Server::ready("a")]).await;
    assert_eq!(reader.sees(|seen| seen.names.iter().eq(["a"])).await.listings, 1);
}

#[tokio::test]
async fn a_stalled_or_cut_watch_resumes_and_misses_nothing() {
    let (games, proxy) = proxied(ControlPlane::shared().await).await;
    let reader = Reader::start(&proxy, &games.name).await;
    type Fault = fn(&ApiProxy) -> usize;
    let faults: [(_, Fault); 2] =
        [("stalled", |it| it.stall(ApiRequest::is_watch)), ("cut", |it| it.cut(ApiRequest::is_watch))];
    for (name, fault) in faults {
        proxy.set_rule(|_| Treatment::Answer(503));
        fault(&proxy);
        reader.becomes_current(false).await;
        games.add_servers([Server::ready(name)]).await;
        // The second of these follows a check of the revision that has failed.
        let asked = proxy.requests().len();
        eventually("retries", async || proxy.requests().len(), |now| *now >= asked + 2).await;
        proxy.pass_all();
        assert_eq!(reader.sees(|seen| seen.names.contains(name)).await.listings, 1);
        reader.becomes_current(true).await;
    }
}

#[tokio::test]
async fn listings_give_data_while_no_watch_works() {
    for treatment in [Treatment::Cut, Treatment::Hold] {
        let (games, proxy) = proxied(ControlPlane::shared().await).await;
        proxy.set_rule(move |request| if request.is_watch() { treatment } else { Treatment::Pass });
        let reader = Reader::start(&proxy, &games.name).await;
        games.add_servers([Server::ready("a")]).await;
        reader.sees(|seen| seen.names.contains("a")).await;
        assert!(!reader.status.is_current());
        proxy.pass_all();
        reader.becomes_current(true).await;
    }
}

#[tokio::test]
async fn a_watch_lists_again_when_the_api_server_comes_back_at_an_earlier_revision() {
    let restored = ControlPlane::start().await;
    let (games, proxy) = proxied(ControlPlane::shared().await).await;
    let revision = async |plane: &ControlPlane| -> u64 {
        let list = plane.api().await.get("/api/v1/namespaces?limit=1").await;
        list["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
    };
    // Far enough ahead that the other does not catch up by itself.
    let ahead =
        (revision(&restored).await + 100).saturating_sub(revision(ControlPlane::shared().await).await);
    games.add_servers((0..=ahead).map(|number| Server::ready(&format!("s{number}")))).await;
    let reader = Reader::start(&proxy, &games.name).await;

    proxy.set_rule(|_| Treatment::Cut);
    proxy.cut(|_| true);
    let is_checking = |all: &Vec<ApiRequest>| all.iter().any(|it| it.parameter("limit") == Some("1"));
    eventually("the outage to be noticed", async || proxy.requests(), is_checking).await;
    proxy.redirect(&restored.kubeconfig()).await;
    proxy.pass_all();
    reader.sees(|seen| seen.names.is_empty()).await;
}
