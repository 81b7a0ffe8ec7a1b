//! The documents from which the API server and kubectl learn of GameServerAllocations.

use axum::Router;
use axum::routing::get;
use serde_json::json;

use super::response::json_response;

const GROUP: &str = "allocation.agones.dev";

pub(super) fn router() -> Router {
    let group_version = format!("{GROUP}/v1");
    let version = json!({ "groupVersion": group_version, "version": "v1" });
    let group = json!({
        "apiVersion": "v1",
        "kind": "APIGroup",
        "name": GROUP,
        "versions": [version],
        "preferredVersion": version,
    });
    let resources = json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": group_version,
        "resources": [{
            "name": "gameserverallocations",
            "singularName": "gameserverallocation",
            "shortNames": ["gsa"],
            "kind": "GameServerAllocation",
            "namespaced": true,
            // Without list and delete, neither garbage collection nor a namespace's deletion asks for more.
            "verbs": ["create"],
        }],
    });
    let info = json!({ "title": GROUP, "version": "v1" });
    let documents = [
        ("/apis".into(), json!({ "apiVersion": "v1", "kind": "APIGroupList", "groups": [group] })),
        (format!("/apis/{GROUP}"), group),
        (format!("/apis/{group_version}"), resources),
        // The API server asks again and again until it gets these. With no schema, kubectl leaves checking to us.
        ("/openapi/v2".into(), json!({ "swagger": "2.0", "info": info, "paths": {} })),
        ("/openapi/v3".into(), json!({ "paths": {} })),
    ];
    documents.into_iter().fold(Router::new(), |router, (path, document)| {
        router.route(&path, get(move || async move { json_response(&document) }))
    })
}
