//! A number, or a percentage of some whole.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// As in Agones, a string is a percentage even without its `%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Share {
    Count(i64),
    Percent(i64),
}

impl Share {
    pub fn check(self) -> Result<(), &'static str> {
        match self {
            Self::Count(1..) | Self::Percent(1..=99) => Ok(()),
            _ => Err("must be a number above 0, or from 1% to 99%"),
        }
    }
}

impl Serialize for Share {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_i64(*count),
            Self::Percent(percent) => serializer.collect_str(&format_args!("{percent}%")),
        }
    }
}

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.strip_suffix('%').unwrap_or(&text).parse().ok().map(Self::Percent),
            other => other.as_i64().map(Self::Count),
        }
        .ok_or_else(|| D::Error::custom("must be a whole number or a percentage, such as 5 or 25%"))
    }
}

impl JsonSchema for Share {
    fn schema_name() -> Cow<'static, str> {
        "Share".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-int-or-string": true, "pattern": "^[0-9]{1,9}%?$" })
    }
}
