//! Servers on nodes that are not Ready, cordoned or gone.

use futures::StreamExt;
use muster_proto::agent::{Interest, Service as _};

use super::*;

impl Cluster {
    /// Each server is on a node of its own name.
    async fn on_nodes(servers: &[(&str, &str)]) -> Self {
        let cluster = Self::with(servers).await;
        for (name, _) in servers {
            cluster.change(name, json!({ "status": { "nodeName": name } })).await;
            cluster
                .store
                .inner
                .create(Kind::Node, "", json!({ "metadata": { "name": name } }))
                .await
                .unwrap();
        }
        cluster
    }

    async fn change_node(&self, name: &str, patch: Value) {
        let (store, key) = (&self.store.inner, Key::new("", name));
        let seen = store.get(Kind::Node, &key).await.unwrap().revision();
        store.update(Kind::Node, &key, seen, patch).await.unwrap();
        sleep(WRITE_TIME).await;
    }

    async fn name_for(&self, request: AllocationRequest) -> Option<String> {
        self.ask(request).await.ok().map(|allocation| allocation.name)
    }
}

fn ready(status: &str) -> Value {
    json!({ "status": { "conditions": [{ "type": "Ready", "status": status }] } })
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_not_ready_gets_no_match_and_no_join_until_it_returns() {
    let cluster = Cluster::on_nodes(&[("a", "Ready"), ("b", "Allocated"), ("c", "Reserved")]).await;
    cluster.change_node("a", ready("Unknown")).await;
    cluster.change_node("b", ready("False")).await;
    for cluster in [&cluster, &Cluster::over(cluster.store.inner.clone()).await] {
        assert_eq!(cluster.ask(seat()).await, Err(FailureKind::Full));
        let report = cluster.allocator.watch(Interest::Everything, &Default::default()).next().await;
        let summary = report.unwrap().capacity.unwrap();
        assert_eq!(
            (summary.groups.len(), summary.in_use[0].allocated, summary.in_use[0].reserved),
            (0, 1, 1)
        );
    }
    cluster.change_node("a", ready("True")).await;
    cluster.change_node("b", ready("True")).await;
    assert_eq!(cluster.name_for(seat()).await.unwrap(), "b");
    assert_eq!(cluster.name_for(any()).await.unwrap(), "a");
}

#[tokio::test(start_paused = true)]
async fn a_cordoned_node_comes_last_and_a_deleted_one_never() {
    let cluster = Cluster::on_nodes(&[("a", "Ready"), ("b", "Ready"), ("c", "Ready")]).await;
    sleep(WRITE_TIME).await;
    cluster.change_node("a", json!({ "metadata": { "deletionTimestamp": "2000-01-01T00:00:00Z" } })).await;
    cluster.change_node("b", json!({ "spec": { "unschedulable": true } })).await;
    for want in [Some("c"), Some("b"), None] {
        assert_eq!(cluster.name_for(any()).await.as_deref(), want);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_keeps_its_server_while_the_node_is_away() {
    let cluster = Cluster::on_nodes(&[("a", "Ready"), ("b", "Ready")]).await;
    let keyed = || Call { idempotency_key: Some(7.into()), ..call(any()) };
    assert_eq!(cluster.send(keyed()).await.unwrap().name, "a");
    cluster.change_node("a", ready("Unknown")).await;
    assert_eq!(cluster.send(keyed()).await.unwrap().name, "a");
}

#[tokio::test(start_paused = true)]
async fn a_change_of_a_node_reaches_all_its_servers_however_many_slices_that_takes() {
    let cluster = Cluster::on_nodes(&[("a", "Reserved")]).await;
    for n in 0..500 {
        let status = json!({ "state": "Ready", "nodeName": "a" });
        let server = json!({ "metadata": { "name": format!("gs-{n}") }, "status": status });
        cluster.store.inner.create(Kind::GameServer, "games", server).await.unwrap();
    }
    cluster.change_node("a", ready("False")).await;
    assert_eq!(cluster.ask(any()).await, Err(FailureKind::Full));
    cluster.change_node("a", ready("True")).await;
    assert_eq!(cluster.allocator.replica.core.with_cache(|cache| cache.summary()).groups[0].count, 500);
}
