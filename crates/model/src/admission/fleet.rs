//! What a Fleet and a GameServerSet get, and must have, on every write.

use super::ErrorList;
use super::game_server::validate_with;
use crate::labels::{COMPATIBLE_VERSION, DEV_ADDRESS, SDK_VERSION};
use crate::resources::{Fleet, GameServerSet, Marks, RollingUpdate, ServerTemplate, StrategyKind};
use crate::validation::Invalid;

/// The template gets no defaults: they would look like a change, and start a rollout.
pub fn apply_defaults(fleet: &mut Fleet) {
    let annotations = fleet.metadata.annotations.get_or_insert_default();
    annotations.entry(SDK_VERSION.into()).or_insert(COMPATIBLE_VERSION.into());
    let strategy = fleet.spec.strategy.get_or_insert_default();
    if *strategy.kind.get_or_insert_default() == StrategyKind::RollingUpdate {
        let steps = strategy.rolling_update.get_or_insert_default();
        steps.max_surge.get_or_insert(RollingUpdate::DEFAULT_STEP);
        steps.max_unavailable.get_or_insert(RollingUpdate::DEFAULT_STEP);
    }
}

pub fn validate(fleet: &Fleet) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    let spec = &fleet.spec;
    errors.check_name(fleet.metadata.name.as_deref());
    let strategy = spec.strategy.clone().filter(|it| it.kind != Some(StrategyKind::Recreate));
    let steps = strategy.and_then(|it| it.rolling_update).unwrap_or_default();
    for (field, step) in [("maxSurge", steps.max_surge), ("maxUnavailable", steps.max_unavailable)] {
        if let Some(Err(reason)) = step.map(|step| step.check()) {
            errors.add(format_args!("spec.strategy.rollingUpdate.{field}"), reason);
        }
    }
    check_common(&mut errors, &spec.template, spec.allocation_overflow.as_ref());
    errors.0
}

/// `old` is the set before an update.
pub fn validate_set(set: &GameServerSet, old: Option<&GameServerSet>) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    let spec = &set.spec;
    errors.check_name(set.metadata.name.as_deref());
    match old {
        Some(old) if !spec.template.means_the_same(&old.spec.template) => {
            errors.add("spec.template", "cannot be changed")
        }
        // A set that is stored must stay scalable, whatever rules it was admitted under.
        Some(_) => {}
        None => check_common(&mut errors, &spec.template, spec.allocation_overflow.as_ref()),
    }
    errors.0
}

fn check_common(errors: &mut ErrorList, template: &ServerTemplate, overflow: Option<&Marks>) {
    let marks = template.metadata.clone().unwrap_or_default();
    errors.check_marks("spec.template.metadata", &marks);
    let dev_address = marks.annotations.get(DEV_ADDRESS).map(String::as_str);
    errors.add_within("spec.template", validate_with(&template.spec, dev_address));
    overflow.into_iter().for_each(|marks| errors.check_marks("spec.allocationOverflow", marks));
}
