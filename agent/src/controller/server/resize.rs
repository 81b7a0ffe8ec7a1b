//! Applies a game's resize request to its workload, and records the result in its status.

use muster_model::resize::{Sizes, check};
use muster_model::resources::{GameServerSpec, GameServerStatus, ResizeState, ResizeStatus, Size};

use super::lifecycle::shortened;
use crate::runtime::Workload;

/// A size to ask the runtime for.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ResizeRequest {
    pub(super) container: String,
    pub(super) size: Size,
}

/// Whether the workload must be read afresh: a stale one could make a resize look finished.
pub(super) fn is_under_way(status: &GameServerStatus, workload: &Workload) -> bool {
    !status.resize.is_empty() || take_back(status, workload).is_some()
}

/// Takes one step. Kubernetes answers for a whole Pod, so containers take turns.
/// `bounds` is `None` if the spec that holds them is gone.
pub(super) fn step(
    status: &mut GameServerStatus,
    bounds: Option<&GameServerSpec>,
    workload: &Workload,
) -> Option<ResizeRequest> {
    if let Some(order) = take_back(status, workload) {
        return Some(order);
    }
    let in_force =
        |name: &String| workload.sizes.get(name).map(|it| it.granted.as_ref().unwrap_or(&it.asked).clone());
    for name in status.resize_status.keys() {
        status.allocated_resources.extend(in_force(name).map(|size| (name.clone(), size)));
    }
    let is_asked =
        |name: &String| workload.sizes.get(name).is_some_and(|it| Some(&it.asked) != in_force(name).as_ref());
    let (container, desired) = status.resize.iter().min_by_key(|(name, _)| !is_asked(name))?;
    let container = container.clone();

    let sizes: Sizes =
        workload.sizes.keys().filter_map(|name| Some((name.clone(), in_force(name)?))).collect();
    let checked =
        bounds.map(|spec| check(spec, &sizes, &container, desired).map_err(|fault| fault.to_string()));
    let size = match checked.unwrap_or_else(|| Err("the server's GameServerSet is gone".into())) {
        Ok(size) => size,
        Err(reason) => {
            answer(status, &container, ResizeState::Refused, &reason);
            return None;
        }
    };
    let sizing = workload.sizes.get(&container)?;
    if sizing.asked != size {
        return Some(ResizeRequest { container, size });
    }
    match &workload.resizing {
        Some(ResizeStatus { state, message }) => answer(status, &container, *state, message),
        None if sizing.granted.as_ref() == Some(&size) => {
            answer(status, &container, ResizeState::Granted, "")
        }
        None => answer(status, &container, ResizeState::InProgress, ""),
    }
    status.allocated_resources.extend(in_force(&container).map(|size| (container, size)));
    None
}

/// A final answer also clears the request.
pub(super) fn answer(status: &mut GameServerStatus, container: &str, state: ResizeState, message: &str) {
    if !matches!(state, ResizeState::InProgress | ResizeState::Deferred) {
        status.resize.remove(container);
    }
    status.resize_status.insert(container.into(), ResizeStatus { state, message: shortened(message) });
}

/// The answer is stored first and the size taken back second, so a restart between the two loses neither.
fn take_back(status: &GameServerStatus, workload: &Workload) -> Option<ResizeRequest> {
    workload
        .resizing
        .as_ref()
        .filter(|it| matches!(it.state, ResizeState::Infeasible | ResizeState::Deferred))?;
    status.resize_status.iter().find_map(|(container, last)| {
        let has_failed = matches!(last.state, ResizeState::Infeasible | ResizeState::Refused);
        let sizing =
            workload.sizes.get(container).filter(|_| has_failed && !status.resize.contains_key(container))?;
        let size = sizing.granted.clone().filter(|granted| *granted != sizing.asked)?;
        Some(ResizeRequest { container: container.clone(), size })
    })
}
