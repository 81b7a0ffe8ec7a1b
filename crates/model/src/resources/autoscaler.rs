//! FleetAutoscalers. A schema cannot recurse, so each depth of a policy has a type of its own.

#![allow(clippy::duplicated_attributes, reason = "it mistakes columns of one type for repeats")]

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::defaults::without_defaults;
use super::{BufferRule, ScalingKind, ScalingRule, null_as_default};

/// Which Fleet to scale, and how.
#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "autoscaling.agones.dev",
    version = "v1",
    kind = "FleetAutoscaler",
    shortname = "fas",
    namespaced,
    doc = "Sets a Fleet's replicas at intervals, by a policy.",
    derive = "PartialEq",
    status = "AutoscalerStatus",
    printcolumn(name = "Fleet", type_ = "string", json_path = ".spec.fleetName"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".spec.policy.type"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desiredReplicas"),
    printcolumn(name = "Able", type_ = "boolean", json_path = ".status.ableToScale"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct AutoscalerSpec {
    /// A Fleet in the same namespace.
    #[schemars(length(min = 1, max = 63), pattern("^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub fleet_name: String,
    /// How to work out the replicas.
    pub policy: ScalingPolicy,
    /// How often to do so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sync: Option<Cadence>,
}

impl AutoscalerSpec {
    pub fn interval(&self) -> Duration {
        let given = self.sync.as_ref().and_then(|sync| sync.fixed_interval).map(|it| it.seconds);
        let seconds = given.filter(|seconds| *seconds > 0).unwrap_or(FixedInterval::DEFAULT_SECONDS);
        Duration::from_secs(seconds.unsigned_abs().into())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cadence {
    /// FixedInterval is the only one.
    // A string, since Go clients write an empty one and leave it to the defaults.
    #[serde(rename = "type", default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = [Cadence::KIND, ""]))]
    pub kind: String,
    /// The time between runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed_interval: Option<FixedInterval>,
}

impl Cadence {
    pub(crate) const KIND: &str = "FixedInterval";
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FixedInterval {
    /// 30 if absent or 0.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub seconds: i32,
}

impl FixedInterval {
    pub(crate) const DEFAULT_SECONDS: i32 = 30;
}

/// A step, or a chain of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScalingPolicy {
    #[serde(flatten)]
    pub step: ScalingStep,
    /// Policies to try in order. The first that gives an answer decides.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("nullable" = true))]
    pub chain: Vec<ChainEntry>,
}

impl ScalingPolicy {
    /// In order, each with its name for `lastAppliedPolicy`.
    pub fn steps(&self) -> Vec<(String, &ScalingStep)> {
        match self.step.rule.kind {
            ScalingKind::Chain => {
                let entries = self.chain.iter().enumerate().map(|(index, entry)| {
                    let id = if entry.id.is_empty() { index.to_string() } else { entry.id.clone() };
                    (format!("Chain:{id}:{:?}", entry.step.rule.kind), &entry.step)
                });
                entries.collect()
            }
            kind => vec![(format!("{kind:?}"), &self.step)],
        }
    }

    /// The Buffer rule that decides, given the `lastAppliedPolicy`.
    pub fn buffer_in_force(&self, applied: &str) -> Option<&BufferRule> {
        let is_plain = self.step.rule.kind == ScalingKind::Buffer;
        let (_, step) = self.steps().into_iter().find(|(name, _)| is_plain || name == applied)?;
        let schedule = step.schedule.as_ref().filter(|_| step.rule.kind == ScalingKind::Schedule);
        let rule = schedule.map_or(&step.rule, |schedule| &schedule.policy);
        rule.buffer.as_ref().filter(|_| rule.kind == ScalingKind::Buffer)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChainEntry {
    /// Names the entry in the status and in Events. Its index, unless given.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    #[serde(flatten)]
    pub step: ScalingStep,
}

/// A rule, or a schedule that holds one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScalingStep {
    #[serde(flatten)]
    pub rule: ScalingRule,
    /// Applies a policy at certain times only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// The dates outside which the schedule is never active.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub between: Option<Between>,
    /// The recurring times at which it is active. Always, unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_period: Option<ActivePeriod>,
    /// The policy to apply while it is active: a Buffer, Counter, List, Webhook or Wasm.
    pub policy: ScalingRule,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Between {
    /// The first moment, such as 2030-01-31T18:00:00Z.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Time>,
    /// The last moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<Time>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ActivePeriod {
    /// The IANA zone of `startCron`, such as Europe/Paris. UTC unless given.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub timezone: String,
    /// When each period starts: five cron fields, or a word such as @daily.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub start_cron: String,
    /// How long each period lasts, such as 2h45m. For ever, unless given.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub duration: String,
}

/// The result of the last run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct AutoscalerStatus {
    /// How many servers the Fleet had.
    pub current_replicas: i32,
    /// How many it should have.
    pub desired_replicas: i32,
    /// When this autoscaler last changed the Fleet.
    pub last_scale_time: Option<Time>,
    /// False if the Fleet is missing or the policy failed.
    pub able_to_scale: bool,
    /// Whether a minimum or a maximum changed the result.
    pub scaling_limited: bool,
    /// The policy's type, or `Chain:<id>:<type>`. Empty if none applied.
    pub last_applied_policy: String,
    /// Why it cannot scale.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_buffer_in_force_is_that_of_the_entry_that_was_applied() {
        let buffer = |max| json!({ "bufferSize": 1, "maxReplicas": max });
        let scheduled = json!({ "type": "Schedule", "schedule": { "policy": { "type": "Buffer", "buffer": buffer(9) } } });
        let entries = json!([scheduled, { "id": "peak", "type": "Buffer", "buffer": buffer(70) }]);
        let chain = json!({ "type": "Chain", "buffer": buffer(4), "chain": entries });
        for (policy, applied, want) in [
            (&chain, "Chain:peak:Buffer", Some(70)),
            (&chain, "Chain:0:Schedule", Some(9)),
            (&chain, "", None),
            (&json!({ "type": "Buffer", "buffer": buffer(4) }), "", Some(4)),
            (&json!({ "type": "Webhook", "buffer": buffer(4) }), "Webhook", None),
        ] {
            let policy: ScalingPolicy = serde_json::from_value(policy.clone()).unwrap();
            assert_eq!(policy.buffer_in_force(applied).map(|it| it.max_replicas), want, "{applied}");
        }
    }
}
