//! The controller's patches. A write names only what changed, so fields that Muster does not know survive.

use muster_model::merge_patch::difference;
use serde::Serialize;
use serde_json::{Value, json};

/// `None` if nothing differs.
pub(super) fn between<T: Serialize + PartialEq>(old: &T, new: &T) -> Option<Value> {
    if old == new { None } else { difference(&json!(old), &json!(new)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_only_what_changed() {
        let old = json!({ "same": { "a": 1 }, "inner": { "a": 1, "b": 2 }, "list": [1, 2], "gone": {} });
        let new = json!({ "same": { "a": 1 }, "inner": { "a": 1, "c": {} }, "list": [1] });
        assert_eq!(
            between(&old, &new),
            Some(json!({ "inner": { "b": null, "c": {} }, "list": [1], "gone": null }))
        );
        assert_eq!(between(&old, &old), None);
    }
}
