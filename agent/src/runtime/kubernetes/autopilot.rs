//! Pods on GKE Autopilot. Its admission replaces each host port that it is given with one from a range, and says which.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use muster_model::resources::{GameServer, Port, PortPolicy};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::store::Object;

/// Where each container's Passthrough ports stand in its list.
pub(super) const PASSTHROUGH_PORTS: &str = "agones.dev/container-passthrough-port-assignment";
const ASSIGNMENT: &str = "autopilot.gke.io/host-port-assignment";
/// The container that gets whatever Autopilot adds to the Pod's requests.
const PRIMARY_CONTAINER: &str = "autopilot.gke.io/primary-container";
/// The chart's Pod webhook selects by it.
const PASSTHROUGH_LABEL: (&str, &str) = ("agones.dev/port", "autopilot-passthrough");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Assignment {
    ports_assigned: BTreeMap<i32, i32>,
}

/// For a Pod as `pod::build` makes it.
pub(super) fn adapt(pod: &mut Value, server: &GameServer, range: &RangeInclusive<u16>) {
    let (ports, metadata) = (&server.spec.ports, &mut pod["metadata"]);
    if ports.iter().any(Port::is_drawn) {
        let asked = json!({ "min": range.start(), "max": range.end() });
        metadata["annotations"][ASSIGNMENT] = asked.to_string().into();
    }
    if ports.iter().any(|port| port.policy() == PortPolicy::Passthrough) {
        metadata["labels"][PASSTHROUGH_LABEL.0] = PASSTHROUGH_LABEL.1.into();
    }
    if metadata["annotations"][PRIMARY_CONTAINER].is_null() {
        metadata["annotations"][PRIMARY_CONTAINER] = json!(server.spec.container);
    }
    // As on other clusters. Autopilot's own default slows a game's system calls.
    if let context @ (Value::Null | Value::Object(_)) = &mut pod["spec"]["securityContext"]
        && context["seccompProfile"].is_null()
    {
        context["seccompProfile"] = json!({ "type": "Unconfined" });
    }
}

/// From the number that the Pod asked for to the one that it got.
pub(super) fn assigned_ports(pod: &Object) -> BTreeMap<i32, i32> {
    let assignment =
        pod.annotation(ASSIGNMENT).and_then(|text| serde_json::from_str::<Assignment>(text).ok());
    assignment.map(|it| it.ports_assigned).unwrap_or_default()
}

/// Gives each Passthrough port of a Pod under admission the host port that Autopilot has picked.
pub(crate) fn pass_ports_through(pod: &mut Value) {
    let places = pod["metadata"]["annotations"][PASSTHROUGH_PORTS].as_str().unwrap_or_default();
    let places: BTreeMap<String, Vec<usize>> = serde_json::from_str(places).unwrap_or_default();
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            for index in container["name"].as_str().and_then(|name| places.get(name)).into_iter().flatten() {
                if let Some(port) = container.pointer_mut(&format!("/ports/{index}"))
                    && let Some(number) = port["hostPort"].as_u64()
                {
                    port["containerPort"] = number.into();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passthrough_ports_take_their_host_port() {
        let pod = |inner: u16| {
            let ports = json!([{ "containerPort": 9, "hostPort": 7500 }, { "containerPort": inner, "hostPort": 7100 }]);
            json!({
                "metadata": { "annotations": { PASSTHROUGH_PORTS: r#"{"game":[1,5],"gone":[0]}"# } },
                "spec": { "containers": [{ "name": "game", "ports": ports }, "odd"] },
            })
        };
        let mut sent = pod(2);
        pass_ports_through(&mut sent);
        assert_eq!(sent, pod(7100));
    }
}
