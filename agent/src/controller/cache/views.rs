//! The parsed spec and status of sets, Fleets and autoscalers.

use std::sync::Arc;

use muster_model::admission::autoscaler::validate;
use muster_model::resources::{
    AutoscalerSpec, AutoscalerStatus, FleetAutoscaler, FleetSpec, FleetStatus, SetSpec, SetStatus,
};
use muster_model::validation::Invalid;

use super::object_store::Cached;
use super::server_view::ServerView;
use crate::store::Object;

pub(in crate::controller) type Member = Arc<Cached<ServerView>>;

pub(in crate::controller) struct SetView {
    pub(in crate::controller) spec: Result<SetSpec, Invalid>,
    pub(in crate::controller) status: SetStatus,
}

impl From<&Object> for SetView {
    fn from(object: &Object) -> Self {
        Self {
            spec: object.spec().map_err(|error| Invalid::new("spec", error)),
            status: object.status().unwrap_or_default(),
        }
    }
}

pub(in crate::controller) struct FleetView {
    pub(in crate::controller) spec: Result<FleetSpec, Invalid>,
    pub(in crate::controller) status: FleetStatus,
}

impl From<&Object> for FleetView {
    fn from(object: &Object) -> Self {
        Self {
            spec: object.spec().map_err(|error| Invalid::new("spec", error)),
            status: object.status().unwrap_or_default(),
        }
    }
}

pub(in crate::controller) struct AutoscalerView {
    pub(in crate::controller) spec: Result<AutoscalerSpec, Invalid>,
    pub(in crate::controller) status: AutoscalerStatus,
}

impl From<&Object> for AutoscalerView {
    fn from(object: &Object) -> Self {
        let spec = object.spec().map_err(|error| Invalid::new("spec", error)).and_then(|spec| {
            let whole = FleetAutoscaler { metadata: (*object.metadata).clone(), spec, status: None };
            validate(&whole).into_iter().next().map_or(Ok(whole.spec), Err)
        });
        Self { spec, status: object.status().unwrap_or_default() }
    }
}

impl Cached<AutoscalerView> {
    /// True across status writes.
    pub(in crate::controller) fn has_same_spec(&self, other: &Self) -> bool {
        self.object.metadata.uid == other.object.metadata.uid && self.view.spec == other.view.spec
    }
}
