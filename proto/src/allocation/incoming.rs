//! A request message to the validated model.

use std::collections::BTreeMap;

use muster_model::labels::{Expression, LabelSelector, Labels, Operator};
use muster_model::request::{
    Actions, AllocationRequest, Bounds, CounterAction, CounterChange, CounterSelector, ListAction,
    ListSelector, MetadataPatch, PlayerSelector, Selector, WantedState,
};
use muster_model::resources::{Order, Priority, PriorityKind, Scheduling};
use muster_model::validation::{Invalid, entry};

use super::{legacy, policies};
use crate::generated::allocation as pb;

pub(super) const MAX_SELECTORS: usize = 1000;
/// In each selector.
const MAX_EXPRESSIONS: usize = 256;
const MAX_PRIORITIES: usize = 32;
/// Of counters, and again of lists.
const MAX_ACTIONS: usize = 1000;
/// In all lists together. etcd stores little more in one object, and the reply must carry them too.
const MAX_ADDED_BYTES: usize = 1 << 20;

/// These only affect order, so an unknown value falls back to the default. An unknown state or
/// operator would take a server that nobody asked for, and is refused.
pub(super) const LENIENT_ENUMS: &[&str] = &[
    "allocation.AllocationRequest.SchedulingStrategy",
    "allocation.Priority.Type",
    "allocation.Priority.Order",
];

pub(super) fn request(mut message: pb::AllocationRequest) -> Result<AllocationRequest, Invalid> {
    let selectors = legacy::take_selectors(&mut message)?;
    let metadata = legacy::take_patch(&mut message)?;
    let scheduling = match message.scheduling() {
        pb::allocation_request::SchedulingStrategy::Packed => Scheduling::Packed,
        pb::allocation_request::SchedulingStrategy::Distributed => Scheduling::Distributed,
    };
    let multi_cluster = message.multi_cluster_setting.filter(|setting| setting.enabled);
    Ok(AllocationRequest {
        namespace: message.namespace,
        multi_cluster: multi_cluster.map(policy_selector).transpose()?,
        selectors,
        scheduling,
        priorities: each("priorities", message.priorities, MAX_PRIORITIES, priority)?,
        actions: actions(metadata, message.counters, message.lists)?,
    })
}

pub(super) fn at_most(field: &str, count: usize, limit: usize) -> Result<(), Invalid> {
    if count > limit {
        return Err(Invalid::new(field, format_args!("{count} entries is above the limit of {limit}")));
    }
    Ok(())
}

fn each<M, T>(
    field: &str,
    items: Vec<M>,
    limit: usize,
    convert: impl Fn(M) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    at_most(field, items.len(), limit)?;
    let convert = |(n, item)| convert(item).map_err(|error| error.within(format_args!("{field}[{n}]")));
    items.into_iter().enumerate().map(convert).collect()
}

fn policy_selector(setting: pb::MultiClusterSetting) -> Result<LabelSelector, Invalid> {
    policies::unpack(setting.policy_selector.unwrap_or_default())
        .map_err(|error| error.within("multiClusterSetting.policySelector"))
}

pub(super) fn label_selector(
    match_labels: Labels,
    expressions: Vec<pb::LabelMatchExpressions>,
) -> Result<LabelSelector, Invalid> {
    let match_expressions = each("matchExpressions", expressions, MAX_EXPRESSIONS, expression)?;
    let selector = LabelSelector { match_labels, match_expressions };
    selector.validate()?;
    Ok(selector)
}

pub(super) fn selectors(
    field: &str,
    messages: Vec<pb::GameServerSelector>,
) -> Result<Vec<Selector>, Invalid> {
    each(field, messages, MAX_SELECTORS, selector)
}

pub(super) fn selector(message: pb::GameServerSelector) -> Result<Selector, Invalid> {
    use pb::game_server_selector::GameServerState;
    let state = match GameServerState::try_from(message.game_server_state) {
        Ok(GameServerState::Ready) => WantedState::Ready,
        Ok(GameServerState::Allocated) => WantedState::Allocated,
        Err(unknown) => return Err(Invalid::new("gameServerState", unknown)),
    };
    let match_expressions = each("matchExpressions", message.match_expressions, MAX_EXPRESSIONS, expression)?;
    let counters = message.counters.into_iter().map(|(key, counter)| {
        let count = Bounds { min: counter.min_count, max: counter.max_count };
        let available = Bounds { min: counter.min_available, max: counter.max_available };
        (key, CounterSelector { count, available })
    });
    let lists = message.lists.into_iter().map(|(key, list)| {
        let contains = Some(list.contains_value).filter(|value| !value.is_empty());
        let available = Bounds { min: list.min_available, max: list.max_available };
        (key, ListSelector { contains, available })
    });
    let pb::PlayerSelector { min_available, max_available } = message.players.unwrap_or_default();
    let selector = Selector {
        state,
        labels: LabelSelector { match_labels: message.match_labels, match_expressions },
        counters: counters.collect(),
        lists: lists.collect(),
        players: PlayerSelector { min_available, max_available },
    };
    selector.validate()?;
    Ok(selector)
}

fn expression(message: pb::LabelMatchExpressions) -> Result<Expression, Invalid> {
    use pb::label_match_expressions::Operator as Wire;
    let operator = match Wire::try_from(message.operator) {
        Ok(Wire::In) => Operator::In,
        Ok(Wire::NotIn) => Operator::NotIn,
        Ok(Wire::Exists) => Operator::Exists,
        Ok(Wire::DoesNotExist) => Operator::DoesNotExist,
        Err(unknown) => return Err(Invalid::new("operator", unknown)),
    };
    Ok(Expression { key: message.key, operator, values: message.values })
}

fn priority(message: pb::Priority) -> Result<Priority, Invalid> {
    let kind = match message.r#type() {
        pb::priority::Type::Counter => PriorityKind::Counter,
        pb::priority::Type::List => PriorityKind::List,
    };
    let order = match message.order() {
        pb::priority::Order::Ascending => Order::Ascending,
        pb::priority::Order::Descending => Order::Descending,
    };
    let priority = Priority { kind, key: message.key, order };
    priority.validate()?;
    Ok(priority)
}

pub(super) fn patch(field: &str, message: pb::MetaPatch) -> Result<MetadataPatch, Invalid> {
    let patch = MetadataPatch { labels: message.labels, annotations: message.annotations };
    patch.validate().map_err(|error| error.within(field))?;
    Ok(patch)
}

fn actions(
    metadata: MetadataPatch,
    counters: BTreeMap<String, pb::CounterAction>,
    lists: BTreeMap<String, pb::ListAction>,
) -> Result<Actions, Invalid> {
    at_most("counters", counters.len(), MAX_ACTIONS)?;
    at_most("lists", lists.len(), MAX_ACTIONS)?;
    let added: usize = lists.values().flat_map(|list| &list.add_values).map(String::len).sum();
    if added > MAX_ADDED_BYTES {
        let reason = format_args!("{added} bytes of addValues is above the limit of {MAX_ADDED_BYTES}");
        return Err(Invalid::new("lists", reason));
    }
    let counters = counters.into_iter().map(|(key, counter)| {
        let change = CounterChange::from_parts(counter.action, counter.amount)
            .map_err(|error| error.within(entry("counters", &key)))?;
        Ok((key, CounterAction { capacity: counter.capacity, change }))
    });
    let lists = lists.into_iter().map(|(key, list)| {
        (key, ListAction { capacity: list.capacity, add: list.add_values, delete: list.delete_values })
    });
    let actions =
        Actions { metadata, counters: counters.collect::<Result<_, Invalid>>()?, lists: lists.collect() };
    actions.validate_counters_and_lists()?;
    Ok(actions)
}
