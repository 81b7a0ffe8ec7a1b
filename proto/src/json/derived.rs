//! The same form for the SDK's messages, which derive serde's traits and need no descriptors.

use muster_model::validation::Invalid;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};

use super::syntax::{Json, Shape};
use crate::limits::invalid_body;

/// A blank body is `{}`.
pub(crate) fn from_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, Invalid> {
    let json = Json::only_in(body)?;
    json.check_value_count()?;
    if json.shape() != Shape::Object {
        return Err(invalid_body(format_args!("must be an object, not {}", json.shape())));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json.text())).map_err(|error| {
        match error.path().iter().next() {
            Some(_) => Invalid::new(error.path(), error.inner()),
            None => invalid_body(error.inner()),
        }
    })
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
