//! What the chart's admission policy lets a Pod's token write.

use std::fs;

use http::Method;
use muster_model::manifest;
use serde_json::{Value, json};

use super::Site;
use crate::support::{Api, Namespace, Scratch, Server, eventually};

const RULES: &str = include_str!("../../../deploy/charts/muster-agent/sdk-policy.yaml");

/// The account, its Role and the policy, for this namespace alone.
async fn install(Namespace { api, name, .. }: &Namespace) {
    let metadata = json!({ "name": "agones-sdk" });
    let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces";
    let rule = json!({ "apiGroups": ["agones.dev"], "resources": ["gameservers"], "verbs": ["patch"] });
    let binding = json!({
        "metadata": metadata,
        "roleRef": { "kind": "Role", "name": "agones-sdk" },
        "subjects": [{ "kind": "ServiceAccount", "name": "agones-sdk", "namespace": name }],
    });
    api.create(&format!("/api/v1/namespaces/{name}/serviceaccounts"), &json!({ "metadata": metadata })).await;
    api.create(&format!("{rbac}/{name}/roles"), &json!({ "metadata": metadata, "rules": [rule] })).await;
    api.create(&format!("{rbac}/{name}/rolebindings"), &binding).await;

    let head = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy";
    let text = format!("{head}\nmetadata: {{name: {name}}}\nspec:\n  {}", RULES.replace('\n', "\n  "));
    let mut policy = manifest::parse(&text).unwrap().remove(0).object;
    let is_sdk = format!("request.userInfo.username == 'system:serviceaccount:{name}:agones-sdk'");
    policy["spec"]["matchConditions"] = json!([{ "name": "sdk", "expression": is_sdk }]);
    let binding = json!({ "metadata": { "name": name }, "spec": { "policyName": name, "validationActions": ["Deny"] } });
    let admission = "/apis/admissionregistration.k8s.io/v1";
    api.create(&format!("{admission}/validatingadmissionpolicies?fieldValidation=Strict"), &policy).await;
    api.create(&format!("{admission}/validatingadmissionpolicybindings"), &binding).await;
}

/// With a token such as a kubelet gets for `pod`, or one that is bound to nothing.
async fn client(site: &Site<'_>, pod: Option<&str>) -> Api {
    let path = format!("/api/v1/namespaces/{}/serviceaccounts/agones-sdk/token", site.games.name);
    let bound = pod.map(|name| json!({ "apiVersion": "v1", "kind": "Pod", "name": name }));
    let answer = site.games.api.create(&path, &json!({ "spec": { "boundObjectRef": bound } })).await;
    let mut config: Value = serde_json::from_slice(&fs::read(site.plane.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = json!({ "token": answer["status"]["token"] });
    Api::connect(&Scratch::new().write("kubeconfig", config.to_string())).await
}

#[tokio::test]
async fn a_pods_token_changes_only_the_sdks_fields_of_its_own_server() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    install(games).await;
    tokio::join!(site.bring_up(Server::new("own")), site.bring_up(Server::new("other")));
    let annotation = |key: &str, value: Value| json!({ "metadata": { "annotations": { key: value } } });
    let label = |key: &str| json!({ "metadata": { "labels": { key: "a" } } });
    games.api.patch(&games.server_path("own"), &annotation("muster.dev/receipt", json!("kept"))).await;

    let (own, unbound) = (client(&site, Some("own")).await, client(&site, None).await);
    let refusal = async |api: &Api, name: &str, patch: &Value| {
        let path = format!("{}?dryRun=All", games.server_path(name));
        let answer = api.call(Method::PATCH, &path, patch).await.unwrap();
        assert!(matches!(answer.status.as_u16(), 200 | 403), "{patch}: {answer:?}");
        answer.body["message"].as_str().unwrap_or_default().to_owned()
    };
    let shutdown = json!({ "status": { "state": "Shutdown" } });
    for (api, name) in [(&own, "other"), (&unbound, "own")] {
        let attempt = async || refusal(api, name, &shutdown).await;
        eventually("the policy", attempt, |why| why.contains("of its own Pod")).await;
    }

    let allowed = [
        shutdown,
        json!({ "status": { "state": "Unhealthy", "message": "no ping" } }),
        json!({ "status": { "state": "Reserved", "reservedUntil": "2030-01-01T00:00:00Z" } }),
        json!({ "status": { "counters": { "a": { "count": 1 } }, "players": { "ids": ["ada"] } } }),
        json!({ "status": { "resize": { "game": { "requests": { "cpu": "1" } } } } }),
        label("agones.dev/sdk-map"),
        annotation("agones.dev/sdk-map", json!("dust")),
        annotation("agones.dev/last-allocated", json!("now")),
        annotation("muster.dev/sdk-write", json!("1.2")),
    ];
    for patch in allowed {
        assert_eq!(refusal(&own, "own", &patch).await, "", "{patch}");
    }
    let owner = json!({ "apiVersion": "v1", "kind": "Pod", "name": "own", "uid": "1" });
    let refused = [
        (annotation("muster.dev/receipt", json!("forged")), "annotations"),
        (annotation("muster.dev/receipt", Value::Null), "annotations"),
        (annotation("agones.dev/dev-address", json!("192.0.2.9")), "annotations"),
        (label("agones.dev/fleet"), "labels"),
        (json!({ "spec": { "health": { "disabled": true } } }), "spec"),
        (json!({ "metadata": { "finalizers": null } }), "finalizers"),
        (json!({ "metadata": { "ownerReferences": [owner] } }), "owners"),
        (json!({ "status": { "address": "192.0.2.9" } }), "addresses"),
        (json!({ "status": { "ports": [{ "name": "a", "port": 1 }] } }), "ports"),
        (json!({ "status": null }), "addresses"),
    ];
    for (patch, part) in refused {
        let why = refusal(&own, "own", &patch).await;
        assert!(why.contains("the SDK's token") && why.contains(part), "{patch}: {why}");
    }
}
