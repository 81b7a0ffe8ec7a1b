//! What GKE Autopilot does not allow. It packs Pods itself, and picks their host ports from one range.

use super::ErrorList;
use crate::resources::{GameServerSpec, Port, PortPolicy, Scheduling};
use crate::validation::Invalid;

pub fn validate_scheduling(scheduling: Option<Scheduling>) -> Option<Invalid> {
    (scheduling == Some(Scheduling::Distributed))
        .then(|| Invalid::new("scheduling", "must be Packed on GKE Autopilot"))
}

pub fn validate(spec: &GameServerSpec) -> Vec<Invalid> {
    let mut errors = ErrorList(Vec::from_iter(validate_scheduling(spec.scheduling)));
    for (index, port) in spec.ports.iter().enumerate() {
        if port.policy() == PortPolicy::Static {
            errors.add(format_args!("ports[{index}].portPolicy"), "cannot be Static on GKE Autopilot");
        }
        if port.policy() != PortPolicy::None && port.range() != Port::DEFAULT_RANGE {
            errors.add(format_args!("ports[{index}].range"), "must be left out on GKE Autopilot");
        }
    }
    errors.0
}
