//! The unknown fields that are refused, since to skip them would give a server that was not asked for.
//!
//! Any other unknown field is skipped with a warning, so that newer clients work.

use muster_model::spelling::{nearest, resembles};
use prost_reflect::{DynamicMessage, ReflectMessage};

/// What one form of the request calls its selectors.
struct Names {
    selectors: &'static str,
    preferred: &'static str,
    required: &'static str,
}

const REQUEST: Names = Names {
    selectors: "gameServerSelectors",
    preferred: "preferredGameServerSelectors",
    required: "requiredGameServerSelector",
};
const RESOURCE: Names = Names { selectors: "selectors", preferred: "preferred", required: "required" };

/// A selector's fields that mean nothing anywhere else.
const SELECTOR_PARTS: [&str; 3] = ["matchLabels", "matchExpressions", "gameServerState"];
/// What other APIs call a selector.
const SELECTOR_WORDS: [&str; 3] = ["labelSelector", "fleet", "fleetName"];

/// Why the unknown field `name` of `parent` cannot be skipped, if it cannot. `parent` has all its known fields.
pub(super) fn refusal(parent: &DynamicMessage, name: &str) -> Option<String> {
    match parent.descriptor().full_name() {
        "allocation.AllocationRequest" | "resource.Spec" if is_routing(parent, name) => {
            Some(use_instead("multiClusterSetting, with enabled and policySelector in it"))
        }
        "allocation.MultiClusterSetting" | "resource.MultiClusterSetting" => {
            let is_selector =
                SELECTOR_PARTS.iter().chain(&["selector", "policySelector"]).any(|it| resembles(name, it));
            let misplaced = is_selector && !parent.has_field_by_name("policySelector");
            let is_slip = resembles(name, "enabled") && !parent.has_field_by_name("enabled");
            misplaced.then(|| use_instead("policySelector")).or(is_slip.then(|| use_instead("enabled")))
        }
        "allocation.GameServerSelector"
            if resembles(name, "state") && !parent.has_field_by_name("gameServerState") =>
        {
            Some(use_instead("gameServerState"))
        }
        "allocation.AllocationRequest" => REQUEST.place_for(parent, name).map(use_instead),
        "resource.Spec" if resembles(name, "metaPatch") && !parent.has_field_by_name("metadata") => {
            Some(use_instead("metadata"))
        }
        "resource.Spec" => RESOURCE.place_for(parent, name).map(use_instead),
        "resource.GameServerAllocation" => {
            let spec = parent.get_field_by_name("spec")?;
            let place = RESOURCE.place_for(spec.as_message()?, name)?;
            Some(use_instead(&format!("spec.{place}")))
        }
        "allocation.LabelSelector" if resembles(name, "matchExpressions") => Some(
            "only a GameServerAllocation has this field; use matchLabels, or the header muster-require"
                .into(),
        ),
        "allocation.GameServerSelector"
        | "allocation.CounterSelector"
        | "allocation.ListSelector"
        | "allocation.PlayerSelector"
        | "allocation.LabelSelector"
        | "resource.PolicySelector" => in_selector(parent, name),
        _ => None,
    }
}

impl Names {
    /// Where the selectors in `name` belong, if it holds any and none stands in for them.
    fn place_for(&self, parent: &DynamicMessage, name: &str) -> Option<&'static str> {
        let is =
            |part: fn(&Self) -> &'static str| [REQUEST, RESOURCE].iter().any(|it| resembles(name, part(it)));
        let has = |field| parent.has_field_by_name(field);
        if has(self.selectors) {
            None
        } else if is(|names| names.required) {
            (!has(self.required)).then_some(self.required)
        } else if is(|names| names.preferred) {
            (!has(self.preferred)).then_some(self.preferred)
        } else {
            let holds_selectors = is(|names| names.selectors)
                || name.eq_ignore_ascii_case("spec")
                || SELECTOR_PARTS.iter().chain(&SELECTOR_WORDS).any(|part| resembles(name, part));
            (holds_selectors && !has(self.required) && !has(self.preferred)).then_some(self.selectors)
        }
    }
}

fn is_routing(request: &DynamicMessage, name: &str) -> bool {
    resembles(name, "multiClusterSetting") && !request.has_field_by_name("multiClusterSetting")
        || resembles(name, "policySelector")
}

/// Refuses a slip of a field that is not set, and anything in a selector that has no other condition.
fn in_selector(selector: &DynamicMessage, name: &str) -> Option<String> {
    let fields: Vec<_> = selector.descriptor().fields().collect();
    let nearest = nearest(name, fields.iter().map(|field| field.name()))?;
    let is_slip = resembles(name, nearest) && !selector.has_field_by_name(nearest);
    let has_condition = selector.fields().any(|(field, _)| field.name() != "gameServerState");
    (is_slip || !has_condition).then(|| format!("there is no such field; the nearest is {nearest}"))
}

fn use_instead(field: &str) -> String {
    format!("there is no such field here; use {field}")
}

/// Agones ignores the selector then, and some clients always send it.
pub(super) fn warning(message: &crate::generated::allocation::AllocationRequest) -> Option<String> {
    let setting = message.multi_cluster_setting.as_ref().filter(|setting| !setting.enabled)?;
    let is_set = setting.policy_selector.as_ref().is_some_and(|it| !it.match_labels.is_empty());
    is_set.then(|| "skipped multiClusterSetting.policySelector: enabled is not true".into())
}
