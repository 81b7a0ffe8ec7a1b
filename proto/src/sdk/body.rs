//! Reads a REST body so that a mistake is corrected or refused, and never served as something else.

use std::collections::BTreeMap;
use std::fmt;

use muster_model::validation::{Invalid, quoted};
use serde::Serialize;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::json::from_body;
use crate::limits::invalid_body;

/// A message, and the fields that its body gave.
pub(super) struct Given<T> {
    pub(super) message: T,
    pub(super) fields: Vec<String>,
}

/// `outline` has every field, so each message within it must be set. A blank body is `{}`.
pub(super) fn read<T: Serialize + DeserializeOwned>(body: &[u8], outline: &T) -> Result<Given<T>, Invalid> {
    // This checks the limits, and that the body is an object.
    from_body::<IgnoredAny>(body)?;
    let body = if body.trim_ascii().is_empty() { b"{}" } else { body };
    let members = corrected(body, json!(outline).as_object().unwrap_or(&Map::new()))?;
    let message = from_body(&serde_json::to_vec(&members).map_err(invalid_body)?)?;
    Ok(Given { message, fields: members.into_keys().collect() })
}

/// Letter case and underscores do not count.
pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    folded(one).eq(folded(other))
}

/// The members of an object, under the names that `fields` has for them. Values stay as they were written.
fn corrected(object: &[u8], fields: &Map<String, Value>) -> Result<BTreeMap<String, Box<RawValue>>, Invalid> {
    let mut text = serde_json::Deserializer::from_slice(object);
    let given = text.deserialize_map(Members).map_err(invalid_body)?;
    text.end().map_err(|_| invalid_body("has more text after its JSON value"))?;
    let mut members = BTreeMap::new();
    for (name, value) in given {
        let Some((field, outline)) = fields.iter().find(|(field, _)| is_same_name(field, &name)) else {
            let known = Vec::from_iter(fields.keys().map(String::as_str)).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(invalid_body(format_args!("has no field {}; it takes {known}", quoted(&name))));
        };
        let value = match outline.as_object().filter(|_| value.get().starts_with('{')) {
            Some(fields) => {
                let inner = corrected(value.get().as_bytes(), fields)
                    .map_err(|invalid| Invalid::new(field, invalid.reason))?;
                serde_json::value::to_raw_value(&inner).map_err(invalid_body)?
            }
            None => value.to_owned(),
        };
        if members.insert(field.clone(), value).is_some() {
            return Err(Invalid::new(field, "is given twice"));
        }
    }
    Ok(members)
}

/// Unlike a map, it keeps a name that is given twice.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
