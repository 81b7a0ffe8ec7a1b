//! The parsed spec and status of sets, Fleets and autoscalers.

use std::sync::Arc;

use muster_model::admission::autoscaler::{BufferMode, validate, warning};
use muster_model::resources::{
    AutoscalerSpec, AutoscalerStatus, FleetAutoscaler, FleetSpec, FleetStatus, SetSpec, SetStatus,
};
use muster_model::validation::Invalid;
use serde::de::DeserializeOwned;

use super::object_store::Cached;
use super::server_view::ServerView;
use crate::store::Object;

pub(in crate::controller) type Member = Arc<Cached<ServerView>>;
pub(in crate::controller) type SetView = View<SetSpec, SetStatus>;
pub(in crate::controller) type FleetView = View<FleetSpec, FleetStatus>;

pub(in crate::controller) struct View<Spec, Status> {
    pub(in crate::controller) spec: Result<Spec, Invalid>,
    pub(in crate::controller) status: Status,
}

impl<Spec: DeserializeOwned, Status: DeserializeOwned + Default> From<&Object> for View<Spec, Status> {
    fn from(object: &Object) -> Self {
        let spec = object.spec().map_err(|error| Invalid::new("spec", error));
        Self { spec, status: object.status().unwrap_or_default() }
    }
}

/// Unlike a `View`, its spec is validated as well as parsed.
pub(in crate::controller) struct AutoscalerView {
    pub(in crate::controller) spec: Result<AutoscalerSpec, Invalid>,
    pub(in crate::controller) mode: BufferMode,
    pub(in crate::controller) warning: Option<String>,
    pub(in crate::controller) status: AutoscalerStatus,
}

impl From<&Object> for AutoscalerView {
    fn from(object: &Object) -> Self {
        let whole = object.spec().map_err(|error| Invalid::new("spec", error)).and_then(|spec| {
            let whole = FleetAutoscaler { metadata: (*object.metadata).clone(), spec, status: None };
            validate(&whole).into_iter().next().map_or(Ok(whole), Err)
        });
        let mode = whole.as_ref().ok().and_then(|it| BufferMode::of(it).ok()).unwrap_or_default();
        let warning = whole.as_ref().ok().and_then(warning);
        Self { spec: whole.map(|it| it.spec), mode, warning, status: object.status().unwrap_or_default() }
    }
}

impl Cached<AutoscalerView> {
    /// True across status writes.
    pub(in crate::controller) fn has_same_spec(&self, other: &Self) -> bool {
        self.object.metadata.uid == other.object.metadata.uid
            && (&self.view.spec, self.view.mode) == (&other.view.spec, other.view.mode)
    }
}
