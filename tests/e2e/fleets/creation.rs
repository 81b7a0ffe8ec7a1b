//! The form in which a set creates its servers.

use http::Method;
use serde_json::json;

use super::support::Fleet;
use crate::support::{Server, eventually};

#[tokio::test]
async fn a_server_is_created_with_its_ports_and_ends_up_without_managed_fields() {
    let ports = json!([{ "name": "a", "containerPort": 7654, "protocol": "TCPUDP" }, { "name": "b", "portPolicy": "Passthrough" }]);
    let fleet = Fleet::stocked(json!({ "replicas": 1, "template": { "spec": { "ports": ports } } })).await;
    let (name, server) = fleet.live().await.pop_first().unwrap();
    let pod = fleet.games.pod(&name).await;
    let published = server["status"]["ports"].as_array().unwrap();
    assert_eq!(Vec::from_iter(published.iter().map(|it| &it["name"])), ["a-tcp", "b", "a-udp"]);
    let opened = pod["spec"]["containers"][0]["ports"].as_array().unwrap();
    assert!(published.iter().map(|it| &it["port"]).eq(opened.iter().map(|it| &it["hostPort"])), "{opened:?}");
    let stored = fleet.games.api.get(&fleet.games.server_path(&name)).await;
    assert_eq!(stored["metadata"]["finalizers"], json!(["agones.dev/controller"]));
    assert!(stored["metadata"]["managedFields"].is_null(), "{stored}");
}

/// Agones' webhook is such a rule.
#[tokio::test]
async fn a_fleet_fills_where_admission_refuses_host_ports_on_new_servers() {
    let fleet = Fleet::create(json!({ "replicas": 0 })).await;
    let (api, name) = (&fleet.games.api, &fleet.games.name);
    let group = "/apis/admissionregistration.k8s.io/v1";
    let rule = json!({ "apiGroups": ["agones.dev"], "apiVersions": ["v1"], "resources": ["gameservers"], "operations": ["CREATE"] });
    let here = json!({ "matchLabels": { "kubernetes.io/metadata.name": name } });
    let spec = json!({
        "matchConstraints": { "resourceRules": [rule], "namespaceSelector": here },
        "validations": [{ "expression": "object.spec.ports.all(port, !has(port.hostPort))" }],
    });
    let policy = json!({ "metadata": { "name": name }, "spec": spec });
    api.create(&format!("{group}/validatingadmissionpolicies"), &policy).await;
    let binding = json!({ "metadata": { "name": name }, "spec": { "policyName": name, "validationActions": ["Deny"] } });
    api.create(&format!("{group}/validatingadmissionpolicybindings"), &binding).await;
    let drawn = Server::new("drawn").with("spec.ports", json!([{ "containerPort": 1, "hostPort": 7000 }]));
    let path = fleet.games.server_path("") + "?dryRun=All";
    let send = async || api.call(Method::POST, &path, &drawn.0).await.unwrap();
    eventually("the policy's refusal", send, |answer| answer.status == 422).await;

    fleet.scale(3).await;
    fleet.settles_at("3 Ready v1").await;
}
