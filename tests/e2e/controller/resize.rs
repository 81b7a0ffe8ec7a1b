//! In-place resize, asked for as the SDK server does: by writing `status.resize`.

use serde_json::{Value, json};

use super::{Site, assert_holds, owned_by};
use crate::support::Server;

const NAME: &str = "match";

fn cpu(cores: &str) -> Value {
    json!({ "requests": { "cpu": cores }, "limits": { "cpu": cores } })
}

fn size(cores: &str) -> Value {
    json!({ "requests": { "cpu": cores, "memory": "64Mi" }, "limits": { "cpu": cores, "memory": "128Mi" } })
}

/// A game and a native sidecar, each of 500m.
fn resizable(most: &str) -> Server {
    let bounds = |cores| json!({ "game": cpu(cores), "relay": cpu(cores) });
    let pod = json!({
        "containers": [{ "name": "game", "image": "game", "resources": size("500m") }],
        "initContainers": [{ "name": "relay", "image": "relay", "restartPolicy": "Always", "resources": size("500m") }],
    });
    Server::new(NAME)
        .with("spec.template.spec", pod)
        .with("spec.policy.resize", json!({ "min": bounds("250m"), "max": bounds(most) }))
}

fn asked_of<'a>(pod: &'a Value, container: &str) -> &'a Value {
    let lists = ["containers", "initContainers"].map(|list| pod["spec"][list].as_array());
    &lists.into_iter().flatten().flatten().find(|it| it["name"] == container).unwrap()["resources"]
}

impl Site<'_> {
    async fn request_resize(&self, sizes: Value) {
        let patch = json!({ "status": { "resize": sizes, "resizeStatus": null } });
        self.games.api.patch(&self.games.server_path(NAME), &patch).await;
    }

    async fn sees_asked(&self, container: &str, cores: &str) {
        self.games.pod_when(NAME, |pod| *asked_of(pod, container) == size(cores)).await;
    }

    /// The server's status, once it gives this answer.
    async fn answers(&self, container: &str, state: &str) -> Value {
        let has_answer = |server: &Value| server["status"]["resizeStatus"][container]["state"] == state;
        self.games.server_when(NAME, has_answer).await["status"].take()
    }

    async fn refuses(&self, cores: &str, reason: &str) {
        let before = self.games.pod(NAME).await;
        self.request_resize(json!({ "game": cpu(cores) })).await;
        let status = self.answers("game", "Refused").await;
        assert!(status["resizeStatus"]["game"]["message"].as_str().unwrap().contains(reason), "{status}");
        assert!(status["resize"]["game"].is_null(), "{status}");
        assert_eq!(self.games.pod(NAME).await["spec"], before["spec"]);
    }
}

#[tokio::test]
async fn the_nodes_answer_reaches_the_server() {
    let site = Site::new().await;
    let _agent = site.controller().start().await;
    site.bring_up(resizable("4")).await;
    site.games.set_state(NAME, "Allocated").await;
    let uid = site.games.pod(NAME).await["metadata"]["uid"].take();

    site.request_resize(json!({ "game": cpu("1500m") })).await;
    site.sees_asked("game", "1500m").await;
    site.answers("game", "InProgress").await;
    site.kubelet.hold_resize(NAME, "Deferred", "no room yet").await;
    let waiting = json!({
        "resize": { "game": cpu("1500m") },
        "resizeStatus": { "game": { "message": "no room yet" } },
        "allocatedResources": { "game": size("500m") },
    });
    assert_holds(&site.answers("game", "Deferred").await, waiting);
    site.kubelet.run(NAME).await;
    let settled = json!({ "state": "Allocated", "resize": { "game": null }, "allocatedResources": { "game": size("1500m") } });
    assert_holds(&site.answers("game", "Granted").await, settled.clone());

    site.request_resize(json!({ "game": cpu("4") })).await;
    site.sees_asked("game", "4").await;
    site.kubelet.hold_resize(NAME, "Infeasible", "the node has 2 cores").await;
    site.sees_asked("game", "1500m").await;
    let status = site.answers("game", "Infeasible").await;
    assert_eq!(status["resizeStatus"]["game"]["message"], "the node has 2 cores");
    assert_holds(&status, settled);

    // The kubelet has not yet withdrawn its condition, which is no answer to this request.
    site.request_resize(json!({ "game": cpu("1") })).await;
    site.sees_asked("game", "1").await;
    site.answers("game", "InProgress").await;
    site.kubelet.run(NAME).await;
    site.answers("game", "Granted").await;

    site.refuses("8", "above the policy's maximum of 4").await;
    site.refuses("100m", "below the policy's minimum of 250m").await;
    assert_eq!(site.games.pod(NAME).await["metadata"]["uid"], uid);
}

#[tokio::test]
async fn a_game_and_its_native_sidecar_are_resized_together() {
    let site = Site::new().await;
    let _agent = site.controller().start().await;
    let _node = site.kubelet.automate(&site.games);
    site.games.add_servers([resizable("4")]).await;
    site.games.reaches(NAME, "Ready").await;
    site.request_resize(json!({ "game": cpu("2"), "relay": cpu("250m") })).await;
    site.answers("game", "Granted").await;
    let sizes = json!({ "game": size("2"), "relay": size("250m") });
    assert_eq!(site.answers("relay", "Granted").await["allocatedResources"], sizes);
    site.sees_asked("relay", "250m").await;
}

#[tokio::test]
async fn the_owning_sets_bounds_outrank_the_servers_own() {
    let site = Site::new().await;
    let games = &site.games;
    let sets = format!("/apis/agones.dev/v1/namespaces/{}/gameserversets", site.games.name);
    let _agent = site.controller().start().await;
    site.bring_up(resizable("4")).await;
    games.set_state(NAME, "Allocated").await;
    let set = json!({
        "apiVersion": "agones.dev/v1", "kind": "GameServerSet", "metadata": { "name": "set" },
        "spec": { "replicas": 0, "template": { "spec": resizable("1").0["spec"] } },
    });
    let set = games.api.create(&sets, &set).await;
    games
        .api
        .patch(&games.server_path(NAME), &json!({ "metadata": { "ownerReferences": owned_by(&set) } }))
        .await;

    site.refuses("2", "above the policy's maximum of 1").await;
    site.request_resize(json!({ "game": cpu("1") })).await;
    site.sees_asked("game", "1").await;
}
