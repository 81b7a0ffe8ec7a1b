//! The values of the label `outcome`.

use muster_model::allocation::FailureKind;

pub(super) const ALLOCATED: &str = "allocated";
pub(super) const CANCELLED: &str = "cancelled";

pub(super) fn all() -> impl Iterator<Item = &'static str> {
    FailureKind::ALL.map(FailureKind::as_str).into_iter().chain([ALLOCATED, CANCELLED])
}
