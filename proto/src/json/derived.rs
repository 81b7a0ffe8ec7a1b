//! The same form for the SDK's messages, which derive serde's traits and need no descriptors.

use std::collections::BTreeMap;

use muster_model::spelling::is_same_name;
use muster_model::validation::{Invalid, quoted};
use serde::Serialize;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
use serde_json::{Map, Value, json};

use super::syntax::{Json, Shape};
use crate::limits::invalid_body;

/// A message, and the fields that its body gave. A misspelt name is corrected or refused, and never skipped.
///
/// `outline` has every field, so each message within it must be set. A blank body is `{}`.
pub(crate) fn from_body<T>(body: &[u8], outline: &T) -> Result<(T, Vec<String>), Invalid>
where
    T: Serialize + DeserializeOwned,
{
    let members =
        corrected(Json::only_in(body)?.object()?, json!(outline).as_object().unwrap_or(&Map::new()))?;
    let text = object_text(&members);
    match serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)) {
        Ok(message) => Ok((message, members.into_keys().collect())),
        Err(error) if error.path().iter().next().is_none() => Err(invalid_body(error.inner())),
        Err(error) => Err(Invalid::new(error.path(), error.inner())),
    }
}

/// The members of an object, under the names that `fields` has for them. Values stay as they were written.
fn corrected(object: Json<'_>, fields: &Map<String, Value>) -> Result<BTreeMap<String, String>, Invalid> {
    let mut members = BTreeMap::new();
    for (name, value) in object.children()? {
        let Some((field, outline)) = fields.iter().find(|(field, _)| is_same_name(field, &name)) else {
            let known = Vec::from_iter(fields.keys().map(String::as_str)).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(invalid_body(format_args!("has no field {}; it takes {known}", quoted(&name))));
        };
        let text = match outline.as_object().filter(|_| value.shape() == Shape::Object) {
            Some(inner) => {
                object_text(&corrected(value, inner).map_err(|it| Invalid::new(field, it.reason))?)
            }
            None => value.text().to_owned(),
        };
        if members.insert(field.clone(), text).is_some() {
            return Err(Invalid::new(field, "is given twice"));
        }
    }
    Ok(members)
}

/// The names are those of fields, so they need no escaping.
fn object_text(members: &BTreeMap<String, String>) -> String {
    let members = Vec::from_iter(members.iter().map(|(name, text)| format!(r#""{name}":{text}"#)));
    format!("{{{}}}", members.join(","))
}

/// A number comes as it was written, and null as the empty string.
pub(crate) fn string_or_number<'a, D: Deserializer<'a>>(deserializer: D) -> Result<String, D::Error> {
    Ok(text(deserializer)?.unwrap_or_default())
}

fn text<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let json = Json::deserialize(deserializer)?;
    match json.shape() {
        Shape::Null => Ok(None),
        Shape::Number => Ok(Some(json.text().to_owned())),
        Shape::String => json.string().map(Some).map_err(|invalid| D::Error::custom(invalid.reason)),
        other => Err(D::Error::custom(format_args!("must be a number or a string, not {other}"))),
    }
}

pub(crate) mod int64 {
    use muster_model::validation::quoted;
    use serde::Serializer;
    use serde::de::{Deserializer, Error};

    use crate::json::integer;

    pub(crate) fn serialize<S: Serializer>(number: &i64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    /// Gives an `i64`, or for a wrapper an `Option<i64>`.
    pub(crate) fn deserialize<'a, D, T>(deserializer: D) -> Result<T, D::Error>
    where
        D: Deserializer<'a>,
        T: From<i64> + Default,
    {
        let Some(text) = super::text(deserializer)? else { return Ok(T::default()) };
        integer::parse::<i64>(&text)
            .map(T::from)
            .map_err(|error| D::Error::custom(format_args!("{} {error}", quoted(&text))))
    }
}
