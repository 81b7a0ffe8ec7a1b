//! Defaults and validation, as plain functions. The webhooks call them, and so does the controller, for
//! objects that no webhook has seen.

pub mod autopilot;
pub mod autoscaler;
pub mod fleet;
pub mod game_server;
#[cfg(test)]
mod tests;
pub mod types;

use crate::labels::MAX_ANNOTATION_BYTES;
use crate::resources::Marks;
use crate::validation::{Cause, Invalid, check_annotation_key, check_label_key, check_label_value, quoted};

/// Names become label values.
const LONGEST_NAME: usize = 63;

/// The errors found so far.
#[derive(Default)]
struct ErrorList(Vec<Invalid>);

impl ErrorList {
    fn add(&mut self, field: impl std::fmt::Display, reason: impl std::fmt::Display) {
        self.0.push(Invalid::new(field, reason));
    }

    fn add_as(&mut self, cause: Cause, field: impl std::fmt::Display, reason: impl std::fmt::Display) {
        self.0.push(Invalid::new(field, reason).because(cause));
    }

    fn add_within(&mut self, parent: &str, inner: impl IntoIterator<Item = Invalid>) {
        self.0.extend(inner.into_iter().map(|error| error.within(parent)));
    }

    fn check_name(&mut self, name: Option<&str>) {
        if name.is_some_and(|name| name.len() > LONGEST_NAME) {
            let reason = format_args!("must have at most {LONGEST_NAME} characters");
            self.add_as(Cause::TooLong, "metadata.name", reason);
        }
    }

    fn check_marks(&mut self, path: &str, marks: &Marks) {
        for (key, value) in &marks.labels {
            if let Err(reason) = check_label_key(key).and_then(|()| check_label_value(value)) {
                self.add(format_args!("{path}.labels"), format_args!("{}: {reason}", quoted(key)));
            }
        }
        for key in marks.annotations.keys() {
            if let Err(reason) = check_annotation_key(key) {
                self.add(format_args!("{path}.annotations"), reason);
            }
        }
        if marks.annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>()
            > MAX_ANNOTATION_BYTES
        {
            self.add_as(Cause::TooLong, format_args!("{path}.annotations"), "must hold at most 256 KiB");
        }
    }
}
