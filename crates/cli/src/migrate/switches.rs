//! The edits that turn Agones' parts off and on. Each leaves on the object what its undoing needs, and may be repeated.

use muster_model::labels::AGONES_REPLICAS as REPLICAS;
use serde_json::{Value, json};

use crate::kubernetes::{items, text};

/// On the APIService: a merge patch that leads it back to Agones.
const WAY_BACK: &str = "muster.dev/agones-service";
const CONDITION: &str = "muster.dev/taken-over";
/// With one of these, cert-manager keeps `caBundle` up to date.
const INJECTORS: [&str; 2] = ["cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Switch {
    On,
    Off,
}

/// A webhook that is off keeps its CA and its rules, and matches no request.
pub(super) fn webhook(webhook: &mut Value, switch: Switch) {
    let mut conditions = items(&webhook["matchConditions"]).to_vec();
    conditions.retain(|condition| condition["name"] != CONDITION);
    conditions.extend((switch == Switch::Off).then(|| json!({ "name": CONDITION, "expression": "false" })));
    json_patch::merge(webhook, &json!({ "matchConditions": (!conditions.is_empty()).then_some(conditions) }));
}

pub(super) fn controller(deployment: &mut Value, switch: Switch) {
    let replicas = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
    let before = text(&deployment["metadata"]["annotations"][REPLICAS]).parse::<u64>().ok();
    let (replicas, before) = match (switch, replicas) {
        (Switch::Off, 0) => (0, before.or(Some(1))),
        (Switch::Off, replicas) => (0, Some(replicas)),
        (Switch::On, 0) => (before.unwrap_or(1), None),
        (Switch::On, replicas) => (replicas, None),
    };
    let annotations = json!({ REPLICAS: before.map(|it| it.to_string()) });
    json_patch::merge(
        deployment,
        &json!({ "metadata": { "annotations": annotations }, "spec": { "replicas": replicas } }),
    );
}

pub(super) fn lead_to_agent(api_service: &mut Value, agents: &Value) {
    if !leads_to(api_service, agents) {
        let way_back =
            json!({ "metadata": { "annotations": { WAY_BACK: destination(api_service).to_string() } } });
        json_patch::merge(api_service, &way_back);
        json_patch::merge(api_service, &destination(agents));
    }
}

pub(super) fn lead_back(api_service: &mut Value, agents: &Value) {
    if let Ok(way_back @ Value::Object(_)) =
        serde_json::from_str(text(&api_service["metadata"]["annotations"][WAY_BACK]))
        && leads_to(api_service, agents)
    {
        json_patch::merge(api_service, &way_back);
    }
    forget_way_back(api_service);
}

pub(super) fn forget_way_back(api_service: &mut Value) {
    json_patch::merge(api_service, &json!({ "metadata": { "annotations": { WAY_BACK: null } } }));
}

pub(super) fn leads_to(api_service: &Value, other: &Value) -> bool {
    ["namespace", "name"]
        .iter()
        .all(|key| api_service["spec"]["service"][key] == other["spec"]["service"][key])
}

/// As a merge patch, in which a null removes the other side's value.
fn destination(api_service: &Value) -> Value {
    let pick =
        |from: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|key| (*key, from[key].clone())));
    json!({
        "metadata": { "annotations": pick(&api_service["metadata"]["annotations"], &INJECTORS) },
        "spec": pick(&api_service["spec"], &["service", "caBundle", "insecureSkipTLSVerify"]),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_edit_can_be_repeated_and_its_undoing_restores_the_object() {
        let service = |name: &str| json!({ "namespace": "a", "name": name, "port": 443 });
        let agents = json!({ "spec": { "service": service("muster"), "caBundle": "bQ==" } });
        let theirs = json!({ "metadata": { "annotations": { INJECTORS[0]: "a/b" } }, "spec": { "service": service("agones") } });
        let api = |object: &mut Value, switch| match switch {
            Switch::Off => lead_to_agent(object, &agents),
            Switch::On => lead_back(object, &agents),
        };
        type Change<'a> = &'a dyn Fn(&mut Value, Switch);
        let cases: [(Value, Change, &str, Value); 4] = [
            (json!({ "name": "a" }), &webhook, "/matchConditions/0/expression", json!("false")),
            (
                json!({ "matchConditions": [{ "name": "own" }] }),
                &webhook,
                "/matchConditions/1/expression",
                json!("false"),
            ),
            (
                json!({ "metadata": { "annotations": {} }, "spec": { "replicas": 3 } }),
                &controller,
                "/spec/replicas",
                json!(0),
            ),
            (theirs, &api, "/spec", agents["spec"].clone()),
        ];
        for (before, edit, place, want) in cases {
            let mut object = before.clone();
            [Switch::Off; 2].into_iter().for_each(|switch| edit(&mut object, switch));
            assert_eq!(object.pointer(place), Some(&want), "{before}");
            assert!(object["metadata"]["annotations"][INJECTORS[0]].is_null());
            [Switch::On; 2].into_iter().for_each(|switch| edit(&mut object, switch));
            assert_eq!(object, before);
        }
    }
}
