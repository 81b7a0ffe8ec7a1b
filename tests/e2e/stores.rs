//! One contract, which the Kubernetes store and the in-memory one must both keep, and what the first
//! relies on in a real API server.

use futures::StreamExt;
use futures::stream::BoxStream;
use muster_agent::runtime::{KubernetesRuntime, PodSettings, Runtime, RuntimeError};
use muster_agent::store::{Key, Kind, KubernetesStore, MemoryStore, Store, StoreError, WatchEvent};
use muster_kube::Client;
use muster_sdk::{Handle, KubernetesHandle, PatchError};
use serde_json::{Value, json};

use crate::support::{ControlPlane, PATIENCE, Scratch, Server};

const KIND: Kind = Kind::GameServer;

async fn next(changes: &mut BoxStream<'static, WatchEvent>) -> String {
    match tokio::time::timeout(PATIENCE, changes.next()).await.unwrap().unwrap() {
        WatchEvent::Applied(object) => {
            format!("{} {}", object.key().name, object.status::<Value>().unwrap()["state"])
        }
        WatchEvent::Deleted(object) => format!("{} deleted", object.key().name),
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

    store.create(KIND, namespace, Server::ready("a").0).await.unwrap();
    let for_its_namesake = store.update(KIND, &key, made.revision(), finalizers(&[])).await;
    assert_eq!(for_its_namesake.unwrap_err(), StoreError::Conflict);
}

#[tokio::test]
async fn the_memory_store_keeps_the_contract() {
    keeps_the_contract(&MemoryStore::default(), "games").await;
}

#[tokio::test]
async fn the_kubernetes_store_keeps_the_contract() {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("store").await;
    let client = muster_kube::connect(Some(&plane.kubeconfig())).await.unwrap();
    keeps_the_contract(&KubernetesStore::new(client, Some(games.name.clone())), &games.name).await;
}

/// A client for the plane's kubeconfig, as `edit` leaves its cluster and its user.
async fn client_with(plane: &ControlPlane, edit: impl FnOnce(&mut Value, &mut Value)) -> Client {
    let mut config: Value = serde_json::from_slice(&std::fs::read(plane.kubeconfig()).unwrap()).unwrap();
    let mut user = config["users"][0]["user"].take();
    edit(&mut config["clusters"][0]["cluster"], &mut user);
    config["users"][0]["user"] = user;
    let folder = Scratch::new();
    muster_kube::connect(Some(&folder.write("kubeconfig", config.to_string()))).await.unwrap()
}

#[tokio::test]
async fn an_answer_that_is_not_about_the_object_never_passes_for_its_absence() {
    let plane = ControlPlane::shared().await;
    let key = Key::new("default", "absent");
    let below = |path: &'static str| {
        client_with(plane, move |cluster, _| {
            cluster["server"] = json!(cluster["server"].as_str().unwrap().to_owned() + path)
        })
    };
    let stranger = client_with(plane, |_, user| user["token"] = json!("expired")).await;
    // The first 404 is plain text, like a proxy's, and the second a Status that names no object.
    for client in [below("/elsewhere").await, below("/api/v1").await, stranger] {
        let read = KubernetesStore::new(client.clone(), None).get(KIND, &key).await;
        assert!(matches!(read, Err(StoreError::Unreachable(_))), "{read:?}");
        let pod =
            KubernetesRuntime::new(client.clone(), None, PodSettings::new("muster".into())).get(&key).await;
        assert!(matches!(pod, Err(RuntimeError::Unavailable(_))), "{pod:?}");
        let patched = KubernetesHandle::new(client, &key.namespace, &key.name).patch(json!({})).await;
        assert!(matches!(patched, Err(PatchError::Unknown(_))), "{patched:?}");
    }
    let patched = KubernetesHandle::new(below("").await, &key.namespace, &key.name).patch(json!({})).await;
    assert!(matches!(patched, Err(PatchError::Refused(_))), "{patched:?}");
}

#[tokio::test]
async fn a_token_from_a_file_or_a_plugin_writes_under_musters_name() {
    let (plane, folder) = (ControlPlane::shared().await, Scratch::new());
    let games = plane.namespace("store").await;
    let from_file = client_with(plane, |_, user| {
        *user =
            json!({ "tokenFile": folder.write("token", format!("{}\n", user["token"].as_str().unwrap())) });
    });
    let from_plugin = client_with(plane, |_, user| {
        let version = "client.authentication.k8s.io/v1";
        let credential = json!({ "apiVersion": version, "kind": "ExecCredential", "status": user });
        *user =
            json!({ "exec": { "apiVersion": version, "command": "echo", "args": [credential.to_string()] } });
    });
    for (name, client) in [("a", from_file.await), ("b", from_plugin.await)] {
        KubernetesStore::new(client, None).create(KIND, &games.name, Server::ready(name).0).await.unwrap();
        let stored = games.api.get(&games.server_path(name)).await;
        assert_eq!(stored["metadata"]["managedFields"][0]["manager"], "muster");
    }
}

#[tokio::test]
async fn an_expired_watch_lists_again_without_what_was_deleted_meanwhile() {
    let mut plane = ControlPlane::start().await;
    let games = plane.namespace("store").await;
    games.add_servers([Server::ready("a"), Server::ready("b")]).await;
    let mut changes = KubernetesStore::new(client_with(&plane, |_, _| {}).await, None).watch(KIND);
    while next(&mut changes).await != "ListEnded" {}

    // The watch starts only when it is next read, and a new API server remembers no earlier change.
    games.api.delete(&games.server_path("a")).await;
    plane.restart().await;
    assert_eq!(next(&mut changes).await, "ListStarted");
    let mut listed = Vec::new();
    while listed.last().is_none_or(|change| change != "ListEnded") {
        listed.push(next(&mut changes).await);
        listed.retain(|change| change != "ListStarted");
    }
    assert_eq!(listed, [r#"b "Ready""#, "ListEnded"]);
}
