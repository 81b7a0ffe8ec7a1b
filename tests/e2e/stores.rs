//! One contract, which the Kubernetes store and the in-memory one must both keep.

use futures::StreamExt;
use futures::stream::BoxStream;
use muster_agent::store::{Change, Key, Kind, KubernetesStore, MemoryStore, Store, StoreError};
use muster_transport::kubernetes;
use serde_json::{Value, json};

use crate::support::{ControlPlane, PATIENCE, Server};

const KIND: Kind = Kind::GameServer;

async fn next(changes: &mut BoxStream<'static, Change>) -> String {
    match tokio::time::timeout(PATIENCE, changes.next()).await.unwrap().unwrap() {
        Change::Applied(object) => {
            format!("{} {}", object.key().name, object.status::<Value>().unwrap()["state"])
        }
        Change::Deleted(object) => format!("{} deleted", object.key().name),
        other => format!("{other:?}"),
    }
}

async fn keeps_the_contract(store: &dyn Store, namespace: &str) {
    let key = Key::new(namespace, "a");
    let made = store.create(KIND, namespace, Server::ready("a").0).await.unwrap();
    assert_eq!(made.key(), key);
    assert_eq!(store.create(KIND, namespace, Server::ready("a").0).await.unwrap_err(), StoreError::Conflict);

    let mut changes = store.watch(KIND);
    for want in ["ListStarted", r#"a "Ready""#, "ListEnded"] {
        assert_eq!(next(&mut changes).await, want);
    }

    let patch = json!({ "metadata": { "annotations": { "note": "x" } }, "status": { "state": "Allocated" } });
    let updated = store.update(KIND, &key, made.revision(), patch.clone()).await.unwrap();
    assert!(updated.revision() > made.revision());
    assert_eq!(updated.annotation("note"), Some("x"));
    assert_eq!(updated.spec::<Value>().unwrap(), made.spec::<Value>().unwrap());
    assert_eq!(next(&mut changes).await, r#"a "Allocated""#);

    assert_eq!(
        store.update(KIND, &key, made.revision(), patch.clone()).await.unwrap_err(),
        StoreError::Conflict
    );
    assert_eq!(store.get(KIND, &key).await.unwrap().revision(), updated.revision());

    let removal = json!({ "metadata": { "annotations": { "note": null } } });
    assert_eq!(store.update(KIND, &key, updated.revision(), removal).await.unwrap().annotation("note"), None);

    let absent = Key::new(namespace, "absent");
    assert_eq!(store.get(KIND, &absent).await.unwrap_err(), StoreError::NotFound);
    assert_eq!(store.update(KIND, &absent, made.revision(), patch).await.unwrap_err(), StoreError::NotFound);

    let finalizers = |names: &[&str]| json!({ "metadata": { "finalizers": names } });
    let latest = async || store.get(KIND, &key).await.unwrap().revision();
    store.update(KIND, &key, latest().await, finalizers(&["example.com/hold"])).await.unwrap();
    assert_eq!(store.delete(KIND, &key, made.revision()).await, Err(StoreError::Conflict));
    store.delete(KIND, &key, latest().await).await.unwrap();
    assert!(store.get(KIND, &key).await.unwrap().metadata.deletion_timestamp.is_some());
    store.update(KIND, &key, latest().await, finalizers(&[])).await.unwrap();
    while next(&mut changes).await != "a deleted" {}
    assert_eq!(store.delete(KIND, &key, made.revision()).await, Err(StoreError::NotFound));
}

#[tokio::test]
async fn the_memory_store_keeps_the_contract() {
    keeps_the_contract(&MemoryStore::default(), "games").await;
}

#[tokio::test]
async fn the_kubernetes_store_keeps_the_contract() {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("store").await;
    let client = kubernetes::connect(Some(&plane.kubeconfig())).await.unwrap();
    keeps_the_contract(&KubernetesStore::new(client, Some(games.name.clone())), &games.name).await;
}
