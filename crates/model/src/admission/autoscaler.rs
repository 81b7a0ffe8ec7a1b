//! What a FleetAutoscaler gets, and must have, on every write.

use std::collections::BTreeSet;

use super::ErrorList;
use crate::labels::FOLLOW_DEMAND;
use crate::resources::{
    BufferRule, Cadence, ChainEntry, FixedInterval, FleetAutoscaler, RoomRule, ScalingKind, ScalingRule,
    ScalingStep, Share, WasmRule, WebhookRule,
};
use crate::validation::{Cause, Invalid, entry, quoted};

const LONGEST_CHAIN: usize = 256;

/// How an autoscaler's Buffer rules read their `bufferSize`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum BufferMode {
    #[default]
    Fixed,
    /// As the floor of a buffer that grows with demand.
    FollowDemand,
}

impl BufferMode {
    pub fn of(autoscaler: &FleetAutoscaler) -> Result<Self, Invalid> {
        match autoscaler.metadata.annotations.as_ref().and_then(|all| all.get(FOLLOW_DEMAND)) {
            None => Ok(Self::Fixed),
            Some(value) if value.eq_ignore_ascii_case("false") => Ok(Self::Fixed),
            Some(value) if value.eq_ignore_ascii_case("true") => Ok(Self::FollowDemand),
            Some(value) => Err(Invalid::new(
                entry("metadata.annotations", FOLLOW_DEMAND),
                format_args!(r#"must be "true" or "false", not {}"#, quoted(value)),
            )),
        }
    }
}

/// Of what is valid, but does not do what it seems to.
pub fn warning(autoscaler: &FleetAutoscaler) -> Option<String> {
    let has_buffer = |step: &ScalingStep| match (step.rule.kind, &step.schedule) {
        (ScalingKind::Schedule, Some(schedule)) => schedule.policy.kind == ScalingKind::Buffer,
        (kind, _) => kind == ScalingKind::Buffer,
    };
    let policy = &autoscaler.spec.policy;
    let has_effect = match policy.step.rule.kind {
        ScalingKind::Chain => policy.chain.iter().any(|entry| has_buffer(&entry.step)),
        _ => has_buffer(&policy.step),
    };
    (BufferMode::of(autoscaler).ok()? == BufferMode::FollowDemand && !has_effect)
        .then(|| format!("annotation {FOLLOW_DEMAND:?} has no effect without a policy of type Buffer"))
}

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
    let mode = BufferMode::of(autoscaler).map_err(|fault| errors.0.push(fault)).unwrap_or_default();
    match spec.policy.step.rule.kind {
        ScalingKind::Chain => check_chain(&mut errors, &spec.policy.chain, mode),
        _ => check_step(&mut errors, "spec.policy", &spec.policy.step, mode),
    }
    errors.0
}

fn check_chain(errors: &mut ErrorList, chain: &[ChainEntry], mode: BufferMode) {
    if !(1..=LONGEST_CHAIN).contains(&chain.len()) {
        return errors.add("spec.policy.chain", format_args!("must have 1 to {LONGEST_CHAIN} entries"));
    }
    let mut ids = BTreeSet::new();
    for (index, entry) in chain.iter().enumerate() {
        let path = format!("spec.policy.chain[{index}]");
        if !entry.id.is_empty() && !ids.insert(&entry.id) {
            errors.add(format_args!("{path}.id"), format_args!("{} is used twice", quoted(&entry.id)));
        }
        check_step(errors, &path, &entry.step, mode);
    }
}

fn check_step(errors: &mut ErrorList, path: &str, step: &ScalingStep, mode: BufferMode) {
    match (step.rule.kind, &step.schedule) {
        (ScalingKind::Schedule, Some(schedule)) => {
            errors.add_within(&format!("{path}.schedule"), schedule.window().err());
            let faults = check_rule(&schedule.policy, mode, Bounds::Any);
            errors.add_within(&format!("{path}.schedule.policy"), faults);
        }
        (ScalingKind::Schedule, None) => {
            errors.add_as(Cause::Required, format_args!("{path}.schedule"), MISSING)
        }
        _ => errors.add_within(path, check_rule(&step.rule, mode, Bounds::FitTheBuffer)),
    }
}

const MISSING: &str = "must be given for this type of policy";

/// Agones does not check a Schedule's policy, and one whose bounds do not fit its buffer works there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Bounds {
    FitTheBuffer,
    Any,
}

fn check_rule(rule: &ScalingRule, mode: BufferMode, bounds: Bounds) -> Vec<Invalid> {
    let (block, errors) = match rule.kind {
        ScalingKind::Buffer => ("buffer", rule.buffer.as_ref().map(|it| check_buffer(it, mode, bounds))),
        ScalingKind::Counter => ("counter", rule.counter.as_ref().map(|it| check_room(it, bounds))),
        ScalingKind::List => ("list", rule.list.as_ref().map(|it| check_room(it, bounds))),
        ScalingKind::Webhook => ("webhook", rule.webhook.as_ref().map(check_url)),
        ScalingKind::Wasm => ("wasm", rule.wasm.as_ref().map(check_wasm)),
        kind @ (ScalingKind::Schedule | ScalingKind::Chain) => {
            return vec![Invalid::new("type", format_args!("a {kind:?} cannot be nested here"))];
        }
    };
    match errors {
        Some(errors) => errors.into_iter().map(|error| error.within(block)).collect(),
        None => vec![Invalid::new(block, MISSING).because(Cause::Required)],
    }
}

fn check_url(rule: &WebhookRule) -> Vec<Invalid> {
    rule.uri().err().into_iter().chain(rule.roots().err()).collect()
}

fn check_wasm(rule: &WasmRule) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    match rule.source() {
        Ok(source) => errors.add_within("from.url", check_url(source)),
        Err(fault) => errors.0.push(fault),
    }
    if rule.hash().is_some_and(|hash| hash.len() != 64 || !hash.bytes().all(|it| it.is_ascii_hexdigit())) {
        errors.add("hash", "must be a SHA-256, as 64 hexadecimal digits");
    }
    errors.0
}

fn check_buffer(rule: &BufferRule, mode: BufferMode, bounds: Bounds) -> Vec<Invalid> {
    let size = match (rule.buffer_size, mode) {
        // Demand wakes a Fleet that has no servers. The bounds must leave room for one.
        (Some(Share::Count(0)), BufferMode::FollowDemand) => Some(Share::Count(1)),
        (size, _) => size,
    };
    check_sizes("Replicas", size, rule.min_replicas.into(), rule.max_replicas.into(), bounds)
}

fn check_room(rule: &RoomRule, bounds: Bounds) -> Vec<Invalid> {
    check_sizes("Capacity", Some(rule.buffer_size), rule.min_capacity, rule.max_capacity, bounds)
}

fn check_sizes(unit: &str, buffer: Option<Share>, min: i64, max: i64, bounds: Bounds) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    let min_field = format!("min{unit}");
    let buffer = buffer.unwrap_or(Share::Count(0));
    if !(0..=max).contains(&min) {
        errors.add(&min_field, format_args!("must be from 0 to max{unit}"));
    }
    match (buffer, buffer.check()) {
        (_, Err(reason)) => errors.add("bufferSize", reason),
        _ if bounds == Bounds::Any => {}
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
            (json!({ "type": "Wasm", "wasm": { "from": { "url": {} } } }), "wasm.from.url.url"),
            (json!({ "type": "Wasm", "wasm": { "hash": "abc" } }), "wasm.from wasm.hash"),
            (
                json!({ "type": "Wasm", "wasm": { "from": { "url": { "url": "http://a/b" } }, "hash": "" } }),
                "",
            ),
            (webhook(json!({ "service": { "name": "a" } })), ""),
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
            (json!({ "type": "Schedule", "schedule": { "policy": buffer(json!(4), 3, 5) } }), ""),
            (
                json!({ "type": "Schedule", "schedule": { "policy": buffer(json!(4), 6, 5) } }),
                "schedule.policy.buffer.minReplicas",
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
    fn following_demand_allows_an_empty_buffer_and_needs_a_buffer_rule() {
        let empty = || buffer(json!(0), 0, 5);
        let scheduled = json!({ "type": "Schedule", "schedule": { "policy": empty() } });
        let list =
            |size| json!({ "type": "List", "list": { "key": "a", "bufferSize": size, "maxCapacity": 5 } });
        let cases = [
            ("true", empty(), "", false),
            ("TRUE", json!({ "type": "Chain", "chain": [list(1), scheduled] }), "", false),
            ("False", empty(), "bufferSize", false),
            ("yes", buffer(json!(1), 0, 5), "follow-demand", false),
            ("true", buffer(json!(-1), 0, 5), "bufferSize", false),
            ("true", buffer(json!("0%"), 1, 5), "bufferSize", false),
            ("true", buffer(json!(0), 0, 0), "maxReplicas", false),
            ("true", list(0), "bufferSize", true),
            ("true", json!({ "type": "Chain", "chain": [list(1)] }), "", true),
            ("false", list(1), "", false),
        ];
        for (value, policy, field, is_warned) in cases {
            let mut autoscaler = autoscaler(&policy);
            autoscaler.metadata.annotations = Some([(FOLLOW_DEMAND.into(), value.into())].into());
            let errors = validate(&autoscaler);
            assert_eq!(errors.len(), usize::from(!field.is_empty()), "{value} {policy}: {errors:?}");
            assert!(errors.iter().all(|it| it.field.contains(field)), "{value} {policy}: {errors:?}");
            assert_eq!(warning(&autoscaler).is_some(), is_warned, "{value} {policy}");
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
