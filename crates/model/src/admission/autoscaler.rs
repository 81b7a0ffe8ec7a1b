//! What a FleetAutoscaler gets, and must have, on every write.

use std::collections::BTreeSet;

use super::ErrorList;
use crate::resources::{
    Cadence, ChainEntry, FixedInterval, FleetAutoscaler, RoomRule, ScalingKind, ScalingRule, ScalingStep,
    Share,
};
use crate::validation::{Invalid, quoted};

const LONGEST_CHAIN: usize = 256;

pub fn apply_defaults(autoscaler: &mut FleetAutoscaler) {
    let sync = autoscaler.spec.sync.get_or_insert_default();
    if sync.kind.is_empty() {
        sync.kind = Cadence::KIND.into();
    }
    let interval = sync.fixed_interval.get_or_insert_default();
    if interval.seconds == 0 {
        interval.seconds = FixedInterval::DEFAULT_SECONDS;
    }
}

pub fn validate(autoscaler: &FleetAutoscaler) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    let spec = &autoscaler.spec;
    if spec.fleet_name.is_empty() {
        errors.add("spec.fleetName", "must not be empty");
    }
    let sync = spec.sync.clone().unwrap_or_default();
    if !["", Cadence::KIND].contains(&sync.kind.as_str()) {
        errors.add("spec.sync.type", "must be FixedInterval");
    }
    if sync.fixed_interval.is_some_and(|interval| interval.seconds < 0) {
        errors.add("spec.sync.fixedInterval.seconds", "must be above 0");
    }
    match spec.policy.step.rule.kind {
        ScalingKind::Chain => check_chain(&mut errors, &spec.policy.chain),
        _ => check_step(&mut errors, "spec.policy", &spec.policy.step),
    }
    errors.0
}

fn check_chain(errors: &mut ErrorList, chain: &[ChainEntry]) {
    if !(1..=LONGEST_CHAIN).contains(&chain.len()) {
        return errors.add("spec.policy.chain", format_args!("must have 1 to {LONGEST_CHAIN} entries"));
    }
    let mut ids = BTreeSet::new();
    for (index, entry) in chain.iter().enumerate() {
        let path = format!("spec.policy.chain[{index}]");
        if !entry.id.is_empty() && !ids.insert(&entry.id) {
            errors.add(format_args!("{path}.id"), format_args!("{} is used twice", quoted(&entry.id)));
        }
        check_step(errors, &path, &entry.step);
    }
}

fn check_step(errors: &mut ErrorList, path: &str, step: &ScalingStep) {
    match (step.rule.kind, &step.schedule) {
        (ScalingKind::Schedule, Some(schedule)) => {
            errors.add_within(&format!("{path}.schedule"), schedule.window().err());
            errors.add_within(&format!("{path}.schedule.policy"), check_rule(&schedule.policy));
        }
        (ScalingKind::Schedule, None) => errors.add(format_args!("{path}.schedule"), MISSING),
        _ => errors.add_within(path, check_rule(&step.rule)),
    }
}

const MISSING: &str = "must be given for this type of policy";

fn check_rule(rule: &ScalingRule) -> Vec<Invalid> {
    let (block, errors) = match rule.kind {
        ScalingKind::Buffer => {
            let errors = rule.buffer.as_ref().map(|it| {
                check_sizes("Replicas", it.buffer_size, it.min_replicas.into(), it.max_replicas.into())
            });
            ("buffer", errors)
        }
        ScalingKind::Counter => ("counter", rule.counter.as_ref().map(check_room)),
        ScalingKind::List => ("list", rule.list.as_ref().map(check_room)),
        ScalingKind::Webhook => {
            let errors = rule.webhook.as_ref().map(|it| it.uri().err().into_iter().chain(it.roots().err()));
            ("webhook", errors.map(Iterator::collect))
        }
        ScalingKind::Wasm => {
            return vec![Invalid::new("type", "Wasm is not supported; serve the same logic as a Webhook")];
        }
        kind @ (ScalingKind::Schedule | ScalingKind::Chain) => {
            return vec![Invalid::new("type", format_args!("a {kind:?} cannot be nested here"))];
        }
    };
    match errors {
        Some(errors) => errors.into_iter().map(|error| error.within(block)).collect(),
        None => vec![Invalid::new(block, MISSING)],
    }
}

fn check_room(rule: &RoomRule) -> Vec<Invalid> {
    check_sizes("Capacity", Some(rule.buffer_size), rule.min_capacity, rule.max_capacity)
}

fn check_sizes(unit: &str, buffer: Option<Share>, min: i64, max: i64) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    let min_field = format!("min{unit}");
    let buffer = buffer.unwrap_or(Share::Count(0));
    if !(0..=max).contains(&min) {
        errors.add(&min_field, format_args!("must be from 0 to max{unit}"));
    }
    match (buffer, buffer.check()) {
        (_, Err(reason)) => errors.add("bufferSize", reason),
        (Share::Count(size), _) if size > max => {
            errors.add(format_args!("max{unit}"), "must be at least bufferSize")
        }
        (Share::Count(size), _) if (1..size).contains(&min) => {
            errors.add(min_field, "must be 0, or at least bufferSize")
        }
        (Share::Percent(_), _) if min == 0 => {
            errors.add(min_field, "must be at least 1 when bufferSize is a percentage")
        }
        _ => {}
    }
    errors.0
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn autoscaler(policy: &Value) -> FleetAutoscaler {
        FleetAutoscaler::new(
            "a",
            serde_json::from_value(json!({ "fleetName": "a", "policy": policy })).unwrap(),
        )
    }

    fn buffer(size: Value, min: i32, max: i32) -> Value {
        json!({ "type": "Buffer", "buffer": { "bufferSize": size, "minReplicas": min, "maxReplicas": max } })
    }

    #[test]
    fn each_fault_names_its_field() {
        let good = || buffer(json!(2), 0, 5);
        let webhook = |block| json!({ "type": "Webhook", "webhook": block });
        let chain = |entries| json!({ "type": "Chain", "chain": entries });
        let schedule =
            |key: &str, block| json!({ "type": "Schedule", "schedule": { key: block, "policy": good() } });
        let period = |key: &str, text: &str| schedule("activePeriod", json!({ key: text }));
        let named = json!({ "id": "a", "type": "Buffer", "buffer": good()["buffer"] });
        let cases = [
            (good(), ""),
            (buffer(json!(0), 0, 5), "buffer.bufferSize"),
            (buffer(json!("100%"), 1, 5), "buffer.bufferSize"),
            (buffer(json!("10%"), 0, 5), "buffer.minReplicas"),
            (buffer(json!(2), 1, 5), "buffer.minReplicas"),
            (buffer(json!(2), 6, 5), "buffer.minReplicas"),
            (buffer(json!(6), 0, 5), "buffer.maxReplicas"),
            (
                json!({ "type": "List", "list": { "key": "a", "bufferSize": 6, "maxCapacity": 5 } }),
                "list.maxCapacity",
            ),
            (json!({ "type": "Counter", "counter": null }), "counter"),
            (json!({ "type": "Wasm", "wasm": { "from": { "url": {} } } }), "type"),
            (webhook(json!({ "service": { "name": "a", "namespace": "", "path": "scale" } })), ""),
            (webhook(json!({ "service": { "name": "a/", "namespace": "b" } })), "webhook.service"),
            (webhook(json!({})), "webhook.url"),
            (webhook(json!({ "url": "scaler:8000" })), "webhook.url"),
            (webhook(json!({ "url": "https://scaler", "caBundle": "YQ==" })), "webhook.caBundle"),
            (schedule("between", json!({ "start": null, "end": "2001-01-01T00:00:00Z" })), ""),
            (
                schedule(
                    "between",
                    json!({ "start": "2002-01-01T00:00:00Z", "end": "2001-01-01T00:00:00Z" }),
                ),
                "schedule.between.end",
            ),
            (period("timezone", "Mars/Olympus"), "schedule.activePeriod.timezone"),
            (period("startCron", "TZ=UTC 0 0 * * *"), "schedule.activePeriod.startCron"),
            (period("startCron", "0 0 0 * * *"), "schedule.activePeriod.startCron"),
            (period("startCron", "*/0 é * * *"), "schedule.activePeriod.startCron"),
            (period("duration", "1d"), "schedule.activePeriod.duration"),
            (
                json!({ "type": "Schedule", "schedule": { "policy": { "type": "Schedule" } } }),
                "schedule.policy.type",
            ),
            (chain(json!([good(), good()])), ""),
            (chain(json!(null)), "chain"),
            (chain(json!([named, named])), "chain[1].id"),
            (chain(json!([{ "type": "Chain" }])), "chain[0].type"),
        ];
        for (policy, want) in cases {
            let errors = validate(&autoscaler(&policy));
            let fields: Vec<_> =
                errors.iter().map(|it| it.field.trim_start_matches("spec.policy.")).collect();
            assert_eq!(fields.join(" "), want, "{policy}");
        }
    }

    #[test]
    fn the_empty_sync_of_a_go_client_gets_the_defaults() {
        let mut autoscaler = autoscaler(&buffer(json!(2), 0, 5));
        autoscaler.spec.sync =
            serde_json::from_value(json!({ "type": "", "fixedInterval": { "seconds": 0 } })).unwrap();
        apply_defaults(&mut autoscaler);
        assert_eq!(
            json!(autoscaler.spec.sync),
            json!({ "type": "FixedInterval", "fixedInterval": { "seconds": 30 } })
        );
    }
}
