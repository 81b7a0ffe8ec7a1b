//! A request message to the validated model.

use std::collections::BTreeMap;

use muster_model::labels::LabelSelector;
use muster_model::request::{
    Actions, AllocationRequest, CounterAction, CounterChange, ListAction, MetadataPatch,
};
use muster_model::resources::{Order, Priority, PriorityKind, Scheduling};
use muster_model::validation::{Invalid, entry};

use super::policies;
use super::selectors::{at_most, each, take_selectors};
use crate::generated::allocation as pb;

pub(super) const REQUEST_NAME: &str = "allocation.AllocationRequest";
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
    let selectors = take_selectors(&mut message)?;
    // The older patch is never merged with the current one, and is not validated when it goes unused.
    let metadata = match message.metadata.take() {
        Some(current) => patch("metadata", current),
        None => patch("metaPatch", message.meta_patch.take().unwrap_or_default()),
    }?;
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

fn policy_selector(setting: pb::MultiClusterSetting) -> Result<LabelSelector, Invalid> {
    policies::unpack(setting.policy_selector.unwrap_or_default())
        .map_err(|error| error.within("multiClusterSetting.policySelector"))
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

fn patch(field: &str, message: pb::MetaPatch) -> Result<MetadataPatch, Invalid> {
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
