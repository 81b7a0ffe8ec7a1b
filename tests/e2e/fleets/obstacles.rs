//! Fleets whose Pods cannot start.

use serde_json::{Value, json};

use crate::fleets::support::{Fleet, image};
use crate::support::eventually;

async fn without_a_kubelet(replicas: usize, spec: Value) -> (Fleet, Vec<String>) {
    let mut fleet = Fleet::create(spec).await;
    fleet.automation = None;
    fleet.scale(replicas).await;
    let pods = eventually("the Pods", async || fleet.games.pods().await, |pods| pods.len() == replicas).await;
    (fleet, pods.into_keys().collect())
}

#[tokio::test]
async fn a_server_whose_port_something_else_holds_is_replaced_with_another_port() {
    let (mut fleet, pods) = without_a_kubelet(1, json!({ "replicas": 0 })).await;
    let port_of = |server: &Value| server["spec"]["ports"][0]["hostPort"].clone();
    let held = port_of(&fleet.games.servers().await[&pods[0]]);
    let message = "0/3 nodes are available: 3 node(s) didn't have free ports for the requested pod ports.";
    let condition =
        json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message });
    fleet.kubelet.report(&pods[0], json!({ "conditions": [condition] })).await;
    fleet.games.server_when(&pods[0], Value::is_null).await;

    fleet.automation = Some(fleet.kubelet.automate(&fleet.games));
    fleet.settles_at("1 Ready v1").await;
    assert!(fleet.live().await.values().all(|server| port_of(server) != held));
}

#[tokio::test]
async fn pods_that_never_started_make_room_when_the_image_is_mended() {
    let (fleet, pods) = without_a_kubelet(7, json!({ "replicas": 0 })).await;
    let waiting = json!({ "waiting": { "reason": "ImagePullBackOff" } });
    let container = json!({ "name": "game", "image": "a", "imageID": "", "ready": false, "restartCount": 0, "state": waiting });
    for pod in &pods[..6] {
        fleet.kubelet.bind(pod).await;
        fleet.kubelet.report(pod, json!({ "containerStatuses": [container] })).await;
    }
    fleet.explains("ImagePullBackOff").await;
    fleet.edit(image("v2")).await;
    fleet.settles_at("7 Starting v2").await;
}

#[tokio::test]
async fn a_chart_s_unset_values_do_not_reach_the_pods() {
    let game = json!({ "name": "game", "image": "example.com/game:v1", "resources": { "limits": { "cpu": null, "memory": "1Gi" } } });
    let pod = json!({ "nodeSelector": { "pool": null }, "containers": [game] });
    let fleet =
        Fleet::stocked(json!({ "replicas": 1, "template": { "spec": { "template": { "spec": pod } } } }))
            .await;
    let (_, pod) = fleet.games.pods().await.pop_first().unwrap();
    assert_eq!(pod["spec"]["nodeSelector"], Value::Null);
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"], json!({ "memory": "1Gi" }));
}
