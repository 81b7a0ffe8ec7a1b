//! A server's host ports, once its Pod exists.

use muster_model::resources::{GameServer, GameServerSpec, PortPolicy};

use crate::runtime::Workload;

pub(super) const HELD: &str =
    "something other than a game server holds its host port, so another takes its place";

/// Puts the numbers that the platform picked in place of those asked for.
pub(super) fn take_assigned(server: &mut GameServer, workload: &Workload) {
    let Some(status) = server.status.as_mut().filter(|status| status.node_name.is_empty()) else { return };
    for (index, port) in server.spec.ports.iter_mut().enumerate().filter(|(_, port)| port.is_drawn()) {
        let published = status.ports.get_mut(index);
        // A second `kubectl apply` erases the number from the spec.
        let asked = port.host_port.or(published.as_ref().map(|it| it.port));
        if let Some(number) = asked.and_then(|asked| workload.assigned_ports.get(&asked)) {
            port.set_drawn(*number);
            published.into_iter().for_each(|it| it.port = *number);
        }
    }
}

/// If not, a new draw may change nothing.
pub(super) fn are_all_drawn(spec: &GameServerSpec) -> bool {
    let pod = &spec.template["spec"];
    let containers =
        ["containers", "initContainers"].into_iter().filter_map(|list| pod[list].as_array()).flatten();
    let mut own_ports = containers.filter_map(|container| container["ports"].as_array()).flatten();
    spec.ports.iter().all(|port| port.policy() != PortPolicy::Static)
        && !own_ports.any(|port| pod["hostNetwork"] == true || port["hostPort"].as_u64() > Some(0))
}
