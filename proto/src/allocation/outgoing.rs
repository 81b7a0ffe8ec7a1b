//! The model to a request message.

use muster_model::digest::Digest;
use muster_model::labels::{Expression, LabelSelector, Operator};
use muster_model::request::{
    AllocationRequest, CounterAction, CounterSelector, ListAction, ListSelector, MetadataPatch,
    PlayerSelector, Selector, WantedState,
};
use muster_model::resources::{Order, Priority, PriorityKind, Scheduling};
use prost::Message;

use super::policies;
use crate::generated::allocation as pb;
use crate::generated::resource::PolicySelector;

pub(super) fn request(request: &AllocationRequest) -> pb::AllocationRequest {
    let scheduling = match request.scheduling {
        Scheduling::Packed => pb::allocation_request::SchedulingStrategy::Packed,
        Scheduling::Distributed => pb::allocation_request::SchedulingStrategy::Distributed,
    };
    let actions = &request.actions;
    let MetadataPatch { labels, annotations } = actions.metadata.clone();
    pb::AllocationRequest {
        namespace: request.namespace.clone(),
        multi_cluster_setting: request.multi_cluster.as_ref().map(multi_cluster_setting),
        game_server_selectors: request.selectors.iter().map(selector).collect(),
        scheduling: scheduling.into(),
        priorities: request.priorities.iter().map(priority).collect(),
        metadata: Some(pb::MetaPatch { labels, annotations }),
        counters: actions
            .counters
            .iter()
            .map(|(key, action)| (key.clone(), counter_action(action)))
            .collect(),
        lists: actions.lists.iter().map(|(key, action)| (key.clone(), list_action(action))).collect(),
        ..Default::default()
    }
}

/// Receipts store it, so a request that an earlier release could read must keep its digest.
pub(super) fn digest(original: &AllocationRequest) -> Digest {
    Digest::of(&[b"request", &request(original).encode_to_vec()])
}

fn multi_cluster_setting(wanted: &LabelSelector) -> pb::MultiClusterSetting {
    let selector = PolicySelector {
        match_labels: wanted.match_labels.clone(),
        match_expressions: wanted.match_expressions.iter().map(expression).collect(),
    };
    pb::MultiClusterSetting { enabled: true, policy_selector: Some(policies::pack(selector)) }
}

fn selector(selector: &Selector) -> pb::GameServerSelector {
    let Selector { state, labels, counters, lists, players } = selector;
    let state = match state {
        WantedState::Ready => pb::game_server_selector::GameServerState::Ready,
        WantedState::Allocated => pb::game_server_selector::GameServerState::Allocated,
    };
    pb::GameServerSelector {
        game_server_state: state.into(),
        match_labels: labels.match_labels.clone(),
        match_expressions: labels.match_expressions.iter().map(expression).collect(),
        counters: counters.iter().map(|(key, wanted)| (key.clone(), counter_selector(wanted))).collect(),
        lists: lists.iter().map(|(key, wanted)| (key.clone(), list_selector(wanted))).collect(),
        players: (*players != PlayerSelector::default()).then_some(pb::PlayerSelector {
            min_available: players.min_available,
            max_available: players.max_available,
        }),
    }
}

fn expression(expression: &Expression) -> pb::LabelMatchExpressions {
    use pb::label_match_expressions::Operator as Wire;
    let operator = match expression.operator {
        Operator::In => Wire::In,
        Operator::NotIn => Wire::NotIn,
        Operator::Exists => Wire::Exists,
        Operator::DoesNotExist => Wire::DoesNotExist,
    };
    pb::LabelMatchExpressions {
        key: expression.key.clone(),
        operator: operator.into(),
        values: expression.values.clone(),
    }
}

fn counter_selector(wanted: &CounterSelector) -> pb::CounterSelector {
    pb::CounterSelector {
        min_count: wanted.count.min,
        max_count: wanted.count.max,
        min_available: wanted.available.min,
        max_available: wanted.available.max,
    }
}

fn list_selector(wanted: &ListSelector) -> pb::ListSelector {
    pb::ListSelector {
        contains_value: wanted.contains.clone().unwrap_or_default(),
        min_available: wanted.available.min,
        max_available: wanted.available.max,
    }
}

fn priority(priority: &Priority) -> pb::Priority {
    let kind = match priority.kind {
        PriorityKind::Counter => pb::priority::Type::Counter,
        PriorityKind::List => pb::priority::Type::List,
    };
    let order = match priority.order {
        Order::Ascending => pb::priority::Order::Ascending,
        Order::Descending => pb::priority::Order::Descending,
    };
    pb::Priority { r#type: kind.into(), key: priority.key.clone(), order: order.into() }
}

fn counter_action(action: &CounterAction) -> pb::CounterAction {
    let (name, amount) = action.change.as_ref().map(|change| change.parts()).unzip();
    pb::CounterAction { action: name.map(String::from), amount, capacity: action.capacity }
}

fn list_action(action: &ListAction) -> pb::ListAction {
    pb::ListAction {
        add_values: action.add.clone(),
        capacity: action.capacity,
        delete_values: action.delete.clone(),
    }
}

#[cfg(test)]
mod tests {
    use crate::allocation::request_from_json;

    #[test]
    fn a_digest_goes_by_meaning_and_never_changes() {
        let digest =
            |json: &str| format!("{:?}", super::digest(&request_from_json(json.as_bytes()).unwrap().0));
        let current = r#"{"namespace": "a", "gameServerSelectors": [{"matchLabels": {"x": "1", "y": "2"}}]}"#;
        let legacy =
            r#"{"requiredGameServerSelector": {"matchLabels": {"y": "2", "x": "1"}}, "namespace": "a"}"#;
        assert_eq!([digest(current), digest(legacy)], ["JN3unwcZaY_NAQkK"; 2]);
        assert_ne!(digest(&current.replace('2', "3")), digest(current));
    }
}
