//! The Kubernetes resources, with Agones' names and fields.

mod autoscaler;
mod autoscaler_rule;
mod autoscaler_window;
mod counts;
mod defaults;
mod equality;
mod eviction;
mod fleet;
mod game_server;
mod policy;
mod share;
mod size;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod totals;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;

pub use autoscaler::{
    ActivePeriod, AutoscalerSpec, AutoscalerStatus, Between, Cadence, ChainEntry, FixedInterval,
    FleetAutoscaler, ScalingPolicy, ScalingStep, Schedule,
};
pub use autoscaler_rule::{
    BufferRule, RoomRule, ScalingKind, ScalingRule, WasmRule, WasmSource, WebhookRule, WebhookService,
};
pub use autoscaler_window::Window;
pub use counts::{Counter, List, ListLimit, Order, Priority, PriorityKind, Scheduling};
pub(crate) use defaults::is_default;
pub use defaults::{drop_null_fields, null_as_default, without_managed_fields};
pub(crate) use equality::QUANTITIES;
pub use eviction::{Eviction, EvictionSafety, ImmutableReplicas};
pub use fleet::{
    Fleet, FleetSpec, GameServerSet, RollingUpdate, ServerTemplate, SetSpec, Strategy, StrategyKind,
};
pub use game_server::{
    GameServer, GameServerSpec, Health, HealthTiming, LogLevel, PlayersSpec, Port, PortPolicy, Protocol,
    SdkServer,
};
pub use policy::{ConnectionInfo, GameServerAllocationPolicy, PolicySpec};
pub use share::Share;
pub use size::{Amounts, ResizePolicy, ResizeState, ResizeStatus, ServerPolicy, Size};
pub use status::{GameServerStatus, NodeAddress, PlayersStatus, State, StatusPort};
pub use template::{
    Container, Marks, PodOutline, PodTemplate, ResizeRule, Resources, RestartPolicy, Variable,
};
pub use totals::{FleetStatus, PlayerSums, SetStatus, Sums, Totals};

/// The definitions to install. They differ from what each type's derived `crd()` gives.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![game_server_crd(), GameServerSet::crd(), Fleet::crd(), FleetAutoscaler::crd(), policy_crd()]
}

/// Lets the lists of a definition's servers hold up to `limit` values.
pub fn limit_lists(crd: &mut CustomResourceDefinition, limit: ListLimit) {
    fn visit(schema: &mut JSONSchemaProps, limit: i64) {
        let Some(fields) = &mut schema.properties else { return };
        if let Some(JSONSchemaPropsOrBool::Schema(list)) =
            fields.get_mut("lists").and_then(|lists| lists.additional_properties.as_mut())
        {
            for field in list.properties.iter_mut().flat_map(|fields| fields.values_mut()) {
                field.maximum = field.maximum.map(|_| limit as f64);
                field.max_items = field.max_items.map(|_| limit);
            }
        }
        fields.values_mut().for_each(|field| visit(field, limit));
    }
    let versions = crd.spec.versions.iter_mut();
    for schema in versions.filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut()) {
        visit(schema, limit.get());
    }
}

/// Without a status subresource, so that one write changes labels and state together.
fn game_server_crd() -> CustomResourceDefinition {
    let mut crd = GameServer::crd();
    for subresources in crd.spec.versions.iter_mut().filter_map(|version| version.subresources.as_mut()) {
        subresources.status = None;
    }
    crd
}

/// With `spec` optional, so that every policy stored under Agones' definition stays valid.
fn policy_crd() -> CustomResourceDefinition {
    let mut crd = GameServerAllocationPolicy::crd();
    let versions = crd.spec.versions.iter_mut();
    for schema in versions.filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut()) {
        schema.required = None;
    }
    crd
}
