//! The metadata of an object that the controller makes for another.

use kube::Resource;
use muster_model::resources::Marks;
use serde_json::{Value, json};

use crate::store::{Kind, Object};

/// Without vowels, so that no word appears by chance.
const SUFFIX_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
/// A name becomes a label value, which holds 63 characters.
const LONGEST_PREFIX: usize = 58;

pub(super) fn metadata(kind: Kind, owner: &Object, marks: Marks, random: [u8; 5]) -> Value {
    let prefix = format!("{}-", owner.key().name);
    let suffix = random.map(|byte| char::from(SUFFIX_LETTERS[usize::from(byte) % SUFFIX_LETTERS.len()]));
    json!({
        "name": String::from_iter(prefix.chars().take(LONGEST_PREFIX).chain(suffix)),
        "generateName": prefix,
        "labels": marks.labels,
        "annotations": marks.annotations,
        "ownerReferences": [{
            "apiVersion": Object::api_version(&kind), "kind": Object::kind(&kind),
            "name": owner.metadata.name, "uid": owner.metadata.uid,
            "controller": true, "blockOwnerDeletion": true,
        }],
    })
}
