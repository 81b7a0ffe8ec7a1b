//! The wording of refusals. Clients match on how each one opens.

use std::fmt::Display;

use muster_model::validation::quoted;
use muster_proto::sdk::Refusal;

use super::mode::Mode;

pub(super) type Result<T> = std::result::Result<T, Refusal>;

pub(super) fn invalid(reason: impl Display) -> Refusal {
    Refusal::Invalid(format!("invalid argument: {reason}"))
}

pub(super) fn out_of_range(reason: impl Display) -> Refusal {
    Refusal::OutOfRange(format!("out of range: {reason}"))
}

pub(super) fn not_found(kind: &str, name: &str) -> Refusal {
    Refusal::NotFound(format!("not found: there is no {kind} {}", quoted(name)))
}

/// Agones words this differently in local mode.
pub(super) fn missing(kind: &str, name: &str, mode: Mode) -> Refusal {
    match mode {
        Mode::Cluster => Refusal::NotFound(format!("{kind} not found: {}", quoted(name))),
        Mode::Local => not_found(kind, name),
    }
}

pub(super) fn aborted(reason: impl Display) -> Refusal {
    Refusal::Aborted(format!("aborted: {reason}"))
}

pub(super) fn failed_precondition(reason: impl Display) -> Refusal {
    Refusal::FailedPrecondition(format!("failed precondition: {reason}"))
}

pub(super) fn unavailable(reason: impl Display) -> Refusal {
    Refusal::Unavailable(format!("unavailable: {reason}; nothing was changed"))
}

pub(super) fn outcome_unknown() -> Refusal {
    let message = "outcome unknown: the API server did not confirm the write, and may have stored it";
    Refusal::OutcomeUnknown(message.into())
}
