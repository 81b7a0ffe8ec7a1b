//! What the writes of one pass over a set share.

use muster_model::resources::SetSpec;

use crate::controller::context::Context;
use crate::store::Object;

pub(super) const WRITES_AT_ONCE: usize = 16;

pub(super) struct SetReconciler<'a> {
    pub(super) cx: &'a Context,
    pub(super) set: &'a Object,
    pub(super) spec: &'a SetSpec,
}
