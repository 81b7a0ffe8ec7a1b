//! Which in-place resizes a GameServer's policy allows. The SDK server asks, and the controller asks again.

use std::collections::BTreeMap;

use crate::quantity::Quantity;
use crate::resources::{Amounts, GameServer, GameServerSpec, PodOutline, ResizePolicy, ResizeRule, Size};
use crate::validation::{Invalid, entry, quoted};

/// The size of each of the Pod's own containers, by name.
pub type Sizes = BTreeMap<String, Size>;

/// As far as the GameServer shows: the template, what was granted since, and the resizes still pending.
pub fn sizes_of(server: &GameServer) -> Sizes {
    let template = server.spec.pod_template().unwrap_or_default();
    let mut sizes: Sizes = template.spec.all().map(|it| (it.name.clone(), it.resources.size())).collect();
    if let Some(status) = &server.status {
        for (name, change) in status.allocated_resources.iter().chain(&status.resize) {
            sizes.entry(name.clone()).and_modify(|size| *size = size.with(change));
        }
    }
    sizes
}

/// The size that `container` has once `desired` is granted. `spec` supplies the bounds.
pub fn check(spec: &GameServerSpec, sizes: &Sizes, container: &str, desired: &Size) -> Result<Size, Invalid> {
    let pod = spec.pod_template()?.spec;
    let name = quoted(container);
    let (Some(found), Some(current)) = (pod.lasting().find(|it| it.name == container), sizes.get(container))
    else {
        return Err(Invalid::new("container", format_args!("there is no running container {name}")));
    };
    let policy = policy_of(spec);
    let (min, max) =
        (policy.and_then(|it| it.min.get(container)), policy.and_then(|it| it.max.get(container)));
    if min.is_none() && max.is_none() {
        return Err(Invalid::new("container", format_args!("spec.policy.resize has no bounds for {name}")));
    }
    if *desired == Size::default() {
        return Err(Invalid::new("requests", "set cpu or memory, in requests or limits"));
    }
    for field in FIELDS {
        let Some(amount) = (field.of)(desired) else { continue };
        let restarts = |rule: &_| restarts_on(rule, field.resource);
        let reason = match (min.and_then(field.of), max.and_then(field.of)) {
            _ if !amount.is_positive() => "must be above zero".into(),
            (Some(min), _) if amount < min => format!("{amount} is below the policy's minimum of {min}"),
            (_, Some(max)) if amount > max => format!("{amount} is above the policy's maximum of {max}"),
            _ if (field.of)(current) != Some(amount) && found.resize_policy.iter().any(restarts) => {
                "the container's resizePolicy would restart it".into()
            }
            _ => continue,
        };
        return Err(Invalid::new(field.path, reason));
    }

    let target =
        current.with(&Size { requests: rounded(&desired.requests), limits: rounded(&desired.limits) });
    for (request, limit) in [(CPU_REQUEST, CPU_LIMIT), (MEMORY_REQUEST, MEMORY_LIMIT)] {
        if let Some((asked, most)) = (request.of)(&target).zip((limit.of)(&target)).filter(|(a, b)| a > b) {
            return Err(Invalid::new(request.path, format_args!("{asked} is above the limit of {most}")));
        }
    }
    let others = || pod.all().filter(|it| it.name != container).filter_map(|it| sizes.get(&it.name));
    let (before, after) = (QosClass::of(others().chain([current])), QosClass::of(others().chain([&target])));
    if before != after {
        let reason = format!("the QoS class would change from {before:?} to {after:?}");
        return Err(Invalid::new("requests", reason));
    }
    Ok(target)
}

pub(crate) fn validate_policy(spec: &GameServerSpec, pod: &PodOutline) -> Vec<Invalid> {
    let Some(policy) = policy_of(spec) else { return Vec::new() };
    let mut faults = Vec::new();
    for (bound, sizes) in [("min", &policy.min), ("max", &policy.max)] {
        let unknown = sizes.keys().filter(|name| pod.lasting().all(|container| container.name != **name));
        faults.extend(unknown.map(|name| Invalid::new(entry(bound, name), "there is no such container")));
    }
    for (name, min) in &policy.min {
        for field in FIELDS {
            let bounds = (field.of)(min).zip(policy.max.get(name).and_then(field.of));
            if let Some((min, max)) = bounds.filter(|(min, max)| min > max) {
                let fault = Invalid::new(field.path, format_args!("{min} is above the maximum of {max}"));
                faults.push(fault.within(entry("min", name)));
            }
        }
    }
    faults
}

/// As a node grants them. Otherwise what is granted would never equal what was asked.
fn rounded(amounts: &Amounts) -> Amounts {
    Amounts {
        cpu: amounts.cpu.as_ref().map(Quantity::in_whole_thousandths),
        memory: amounts.memory.as_ref().map(Quantity::in_whole_units),
    }
}

fn policy_of(spec: &GameServerSpec) -> Option<&ResizePolicy> {
    spec.policy.as_ref()?.resize.as_ref()
}

fn restarts_on(rule: &ResizeRule, resource: &str) -> bool {
    rule.resource_name == resource && rule.restart_policy == "RestartContainer"
}

#[derive(Clone, Copy)]
struct Field {
    path: &'static str,
    resource: &'static str,
    of: fn(&Size) -> Option<&Quantity>,
}

const CPU_REQUEST: Field = Field { path: "requests.cpu", resource: "cpu", of: |it| it.requests.cpu.as_ref() };
const CPU_LIMIT: Field = Field { path: "limits.cpu", resource: "cpu", of: |it| it.limits.cpu.as_ref() };
const MEMORY_REQUEST: Field =
    Field { path: "requests.memory", resource: "memory", of: |it| it.requests.memory.as_ref() };
const MEMORY_LIMIT: Field =
    Field { path: "limits.memory", resource: "memory", of: |it| it.limits.memory.as_ref() };
const FIELDS: [Field; 4] = [CPU_REQUEST, MEMORY_REQUEST, CPU_LIMIT, MEMORY_LIMIT];

/// Judged on the template's containers alone, since the SDK server cannot see its own size.
#[derive(Debug, PartialEq, Eq)]
enum QosClass {
    Guaranteed,
    Burstable,
    BestEffort,
}

impl QosClass {
    fn of<'a>(sizes: impl Iterator<Item = &'a Size>) -> Self {
        let amounts =
            |size| FIELDS.iter().filter_map(|it| (it.of)(size)).filter(|it| it.is_positive()).count();
        let class = |size: &'a Size| match amounts(size) {
            0 => Self::BestEffort,
            4 if size.requests == size.limits => Self::Guaranteed,
            _ => Self::Burstable,
        };
        sizes.map(class).reduce(|a, b| if a == b { a } else { Self::Burstable }).unwrap_or(Self::BestEffort)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn server(resources: Value, status: Value) -> GameServer {
        let bounds =
            |cpu, memory| json!({ "requests": { "cpu": cpu }, "limits": { "cpu": cpu, "memory": memory } });
        let rules = json!([{ "resourceName": "cpu", "restartPolicy": "RestartContainer" }]);
        let same = |name, rules| json!({ "name": name, "resources": resources, "resizePolicy": rules });
        let containers = [same("game", json!([])), same("relay", json!([])), same("fussy", rules)];
        let max = json!({ "game": bounds("2", "1Gi"), "fussy": {} });
        let spec = json!({
            "template": { "spec": { "containers": containers } },
            "policy": { "resize": { "min": { "game": bounds("250m", "64Mi") }, "max": max } },
        });
        serde_json::from_value(json!({ "metadata": {}, "spec": spec, "status": status })).unwrap()
    }

    fn ask(server: &GameServer, container: &str, desired: Value) -> Result<Value, String> {
        let desired = serde_json::from_value(desired).unwrap();
        check(&server.spec, &sizes_of(server), container, &desired)
            .map(|size| json!(size))
            .map_err(|e| e.to_string())
    }

    #[test]
    fn what_is_unset_stays_as_granted_or_requested() {
        let status = json!({
            "allocatedResources": { "game": { "limits": { "cpu": "1500m" } } },
            "resize": { "game": { "limits": { "memory": "1Gi" } } },
        });
        let server = server(
            json!({ "requests": { "cpu": "500m" }, "limits": { "cpu": 1, "memory": "128Mi" } }),
            status,
        );
        let want = json!({ "requests": { "cpu": "1.25", "memory": "128Mi" }, "limits": { "cpu": "1500m", "memory": "1Gi" } });
        assert_eq!(ask(&server, "game", json!({ "requests": { "cpu": "1.25" } })), Ok(want));
    }

    #[test]
    fn a_desired_size_is_rounded_up_to_millicores_and_bytes() {
        let desired = json!({ "requests": { "cpu": 0.3333333, "memory": "0.1Gi" } });
        let size = ask(&server(json!({ "requests": { "cpu": 1 } }), json!({})), "game", desired);
        assert_eq!(size, Ok(json!({ "requests": { "cpu": "334m", "memory": "107374183" } })));
    }

    #[test]
    fn a_refusal_gives_its_reason() {
        let guaranteed = json!({ "limits": { "cpu": "1", "memory": "128Mi" } });
        let cpu = |request, limit| json!({ "requests": { "cpu": request }, "limits": { "cpu": limit } });
        let cases = [
            (&guaranteed, "game", cpu("2000m", "2"), ""),
            (&guaranteed, "game", cpu("250m", "0.25"), ""),
            (&guaranteed, "absent", cpu("1", "1"), "no running container"),
            (&guaranteed, "relay", cpu("1", "1"), "no bounds"),
            (&guaranteed, "game", json!({}), "set cpu or memory"),
            (&guaranteed, "game", cpu("0", "1"), "requests.cpu: must be above zero"),
            (&guaranteed, "game", cpu("249m", "1"), "below the policy's minimum of 250m"),
            (&guaranteed, "game", cpu("2", "2001m"), "limits.cpu: 2001m is above the policy's maximum"),
            (&guaranteed, "game", json!({ "requests": { "memory": "1Gi" } }), "above the limit of 128Mi"),
            (&guaranteed, "game", cpu("1", "2"), "from Guaranteed to Burstable"),
            (&json!({}), "game", cpu("1", "1"), "from BestEffort to Burstable"),
            (&guaranteed, "fussy", cpu("2", "2"), "would restart it"),
        ];
        for (resources, container, desired, want) in cases {
            let refusal =
                ask(&server(resources.clone(), json!({})), container, desired).err().unwrap_or_default();
            assert!(refusal.contains(want) && refusal.is_empty() == want.is_empty(), "{want}: {refusal}");
        }
    }
}
