//! A state that was asked for, and whether it may still be written.

use jiff::Timestamp;
use muster_model::labels::LAST_ALLOCATED;
use muster_model::resources::{GameServer, NodeAddress, RestartPolicy, State};

use super::mode::Mode;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum TargetState {
    Ready,
    /// Ready, if the reservation that ends at this time still stands.
    Expiry(Timestamp),
    Shutdown,
    Unhealthy(String),
}

impl TargetState {
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::Shutdown | Self::Unhealthy(_))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct DesiredState {
    pub(super) target: TargetState,
    /// `last-allocated` of each allocation that the game knew of when it asked. Ready must not end any other.
    pub(super) known: Vec<Option<String>>,
}

impl DesiredState {
    /// Allocating by hand leaves `last-allocated` unchanged, so a value is forgotten once its allocation ends.
    pub(super) fn observe(&mut self, server: &GameServer) {
        if server.state() != Some(State::Allocated) {
            self.known.retain(|known| known.as_ref() != last_allocated(server));
        }
    }

    pub(super) fn apply(&self, server: &mut GameServer, mode: Mode) {
        let is_overtaken = server.state() == Some(State::Allocated)
            && !self.known.iter().any(|known| known.as_ref() == last_allocated(server));
        if mode == Mode::Cluster && (has_ended(server) || is_overtaken && !self.target.is_final()) {
            return;
        }
        let state = match self.target {
            TargetState::Expiry(until) if reserved_until(server) != Some(until) => return,
            TargetState::Ready if server.state() == Some(State::Ready) => State::Ready,
            TargetState::Ready if needs_no_controller(server) => State::Ready,
            TargetState::Ready | TargetState::Expiry(_) if mode == Mode::Local => State::Ready,
            TargetState::Ready | TargetState::Expiry(_) => State::RequestReady,
            TargetState::Shutdown => State::Shutdown,
            TargetState::Unhealthy(_) => State::Unhealthy,
        };
        let status = server.status.get_or_insert_default();
        (status.state, status.reserved_until) = (Some(state), None);
        if let TargetState::Unhealthy(reason) = &self.target {
            status.message.clone_from(reason);
        }
    }
}

/// Whether the controller would only turn RequestReady into Ready. It has more to do while an address is missing,
/// where the game may be restarted, and after a match, in which the Pod may have been told to stop.
fn needs_no_controller(server: &GameServer) -> bool {
    let has_addresses = server.status.as_ref().is_some_and(|status| {
        !status.address.is_empty() && status.addresses.iter().any(|it| it.kind == NodeAddress::POD_IP)
    });
    let never_restarts = || {
        server.spec.pod_template().is_ok_and(|template| {
            let own = template.spec.game(server.spec.container.as_deref()).and_then(|it| it.restart_policy);
            own.or(template.spec.restart_policy).is_none_or(|policy| policy == RestartPolicy::Never)
        })
    };
    server.state() == Some(State::Scheduled) && has_addresses && never_restarts()
}

pub(super) fn has_ended(server: &GameServer) -> bool {
    server.metadata.deletion_timestamp.is_some()
        || matches!(server.state(), Some(State::Shutdown | State::Unhealthy))
}

pub(super) fn last_allocated(server: &GameServer) -> Option<&String> {
    server.metadata.annotations.as_ref()?.get(LAST_ALLOCATED)
}

pub(super) fn reserved_until(server: &GameServer) -> Option<Timestamp> {
    let status = server.status.as_ref().filter(|status| status.state == Some(State::Reserved))?;
    status.reserved_until.as_ref().map(|time| time.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ready_skips_the_controller_only_when_it_has_nothing_to_add() {
        let cases = [
            ("Scheduled", "PodIP", None, None, State::Ready),
            ("Scheduled", "PodIP", Some("Always"), Some("Never"), State::Ready),
            ("Scheduled", "InternalIP", None, None, State::RequestReady),
            ("Scheduled", "PodIP", Some("OnFailure"), None, State::RequestReady),
            ("Scheduled", "PodIP", None, Some("Always"), State::RequestReady),
            ("Starting", "PodIP", None, None, State::RequestReady),
            ("Allocated", "PodIP", None, None, State::RequestReady),
            ("Reserved", "PodIP", None, None, State::RequestReady),
        ];
        for (state, kind, of_pod, of_game, want) in cases {
            let game = json!({ "name": "game", "restartPolicy": of_game });
            let addresses = [json!({ "type": kind, "address": "10.0.0.2" })];
            let mut server = serde_json::from_value(json!({
                "metadata": {},
                "spec": { "template": { "spec": { "restartPolicy": of_pod, "containers": [game] } } },
                "status": { "state": state, "address": "192.0.2.1", "addresses": addresses },
            }))
            .unwrap();
            DesiredState { target: TargetState::Ready, known: vec![None] }.apply(&mut server, Mode::Cluster);
            assert_eq!(server.state(), Some(want), "{state} {kind} {of_pod:?} {of_game:?}");
        }
    }
}
