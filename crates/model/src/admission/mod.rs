//! Defaults and validation, as plain functions. The webhooks call them, and so does the controller, for
//! objects that no webhook has seen.

pub mod autoscaler;
pub mod fleet;
pub mod game_server;
#[cfg(test)]
mod tests;

use crate::labels::MAX_ANNOTATION_BYTES;
use crate::resources::Marks;
use crate::validation::{Invalid, check_annotation_key, check_label_key, check_label_value, entry};

/// Names become label values.
const LONGEST_NAME: usize = 63;

/// The errors found so far.
#[derive(Default)]
struct ErrorList(Vec<Invalid>);

impl ErrorList {
    fn add(&mut self, field: impl std::fmt::Display, reason: impl std::fmt::Display) {
        self.0.push(Invalid::new(field, reason));
    }

    fn add_within(&mut self, parent: &str, inner: impl IntoIterator<Item = Invalid>) {
        self.0.extend(inner.into_iter().map(|error| error.within(parent)));
    }

    fn check_name(&mut self, name: Option<&str>) {
        if name.is_some_and(|name| name.len() > LONGEST_NAME) {
            self.add("metadata.name", format_args!("must have at most {LONGEST_NAME} characters"));
        }
    }

    fn check_marks(&mut self, path: &str, marks: &Marks) {
        for (key, value) in &marks.labels {
            if let Err(reason) = check_label_key(key).and_then(|()| check_label_value(value)) {
                self.add(entry(&format!("{path}.labels"), key), reason);
            }
        }
        for key in marks.annotations.keys() {
            if let Err(reason) = check_annotation_key(key) {
                self.add(entry(&format!("{path}.annotations"), key), reason);
            }
        }
        if marks.annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>()
            > MAX_ANNOTATION_BYTES
        {
            self.add(format_args!("{path}.annotations"), "must hold at most 256 KiB");
        }
    }
}
