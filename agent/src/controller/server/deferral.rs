//! Which writes to a starting server can wait for the one that follows.

use std::time::Duration;

use muster_model::resources::{GameServer, State};

/// A busy scheduler answers within this. Waiting less would add writes just when the cluster is slowest.
pub(super) const LONGEST: Duration = Duration::from_secs(3);

pub(super) fn can_wait(old: &GameServer, new: &GameServer) -> bool {
    let (Some(before), Some(after)) = (&old.status, &new.status) else { return false };
    match (before.state, after.state) {
        // Scheduled follows, unless the message says what keeps the Pod from a node.
        (Some(State::Creating), Some(State::Starting)) => after.message.is_empty(),
        // The Pod's address comes as its containers start, and a quick game is Ready a moment later.
        (Some(State::Scheduled), Some(State::Scheduled)) if before.addresses != after.addresses => {
            let mut rest = new.clone();
            rest.status.get_or_insert_default().addresses.clone_from(&before.addresses);
            rest == *old
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_starting_and_a_pod_s_address_wait() {
        let addresses = json!([{ "type": "PodIP", "address": "10.0.0.2" }]);
        let cases = [
            ("Creating", json!({ "state": "Starting" }), true),
            ("Creating", json!({ "state": "Starting", "message": "Unschedulable" }), false),
            ("Creating", json!({ "state": "Scheduled" }), false),
            ("Creating", json!({ "state": "Unhealthy" }), false),
            ("Scheduled", json!({ "state": "Scheduled" }), false),
            ("Scheduled", json!({ "state": "Scheduled", "addresses": addresses }), true),
            ("Scheduled", json!({ "state": "Scheduled", "addresses": addresses, "address": "a" }), false),
            ("Ready", json!({ "state": "Ready", "addresses": addresses }), false),
        ];
        let server = |status| {
            serde_json::from_value(json!({ "metadata": {}, "spec": { "template": {} }, "status": status }))
                .unwrap()
        };
        for (state, after, want) in cases {
            assert_eq!(can_wait(&server(json!({ "state": state })), &server(after.clone())), want, "{after}");
        }
    }
}
