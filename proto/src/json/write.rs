//! A message to JSON: every field under its `.proto` name, and `null` for unset messages.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost_reflect::{DynamicMessage, Kind, ReflectMessage, Value};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::wrapped_field;

pub(crate) fn to_string(message: &DynamicMessage) -> String {
    to_json(&MessageJson(message))
}

pub(crate) fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("every key is a string, and memory takes any write")
}

struct MessageJson<'a>(&'a DynamicMessage);

impl Serialize for MessageJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(message) = self;
        let descriptor = message.descriptor();
        if let Some(field) = wrapped_field(&descriptor) {
            return ValueJson(&message.get_field(&field), &field.kind()).serialize(serializer);
        }
        let mut object = serializer.serialize_map(None)?;
        for field in descriptor.fields() {
            if field.supports_presence() && !message.has_field(&field) {
                object.serialize_entry(field.name(), &())?;
            } else {
                object
                    .serialize_entry(field.name(), &ValueJson(&message.get_field(&field), &field.kind()))?;
            }
        }
        object.end()
    }
}

struct ValueJson<'a>(&'a Value, &'a Kind);

impl Serialize for ValueJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, kind) = *self;
        match value {
            Value::Bool(value) => value.serialize(serializer),
            Value::I32(value) => value.serialize(serializer),
            Value::U32(value) => value.serialize(serializer),
            // As strings, since many readers keep numbers in floats.
            Value::I64(value) => serializer.collect_str(value),
            Value::U64(value) => serializer.collect_str(value),
            Value::F32(value) => value.serialize(serializer),
            Value::F64(value) => value.serialize(serializer),
            Value::String(value) => value.serialize(serializer),
            Value::Bytes(value) => STANDARD.encode(value).serialize(serializer),
            Value::EnumNumber(number) => match kind.as_enum().and_then(|names| names.get_value(*number)) {
                Some(known) => known.name().serialize(serializer),
                None => number.serialize(serializer),
            },
            Value::Message(message) => MessageJson(message).serialize(serializer),
            Value::List(items) => serializer.collect_seq(items.iter().map(|item| ValueJson(item, kind))),
            Value::Map(entries) => {
                let value_kind = kind.as_message().map(|entry| entry.map_entry_value_field().kind());
                let kind = value_kind.as_ref().unwrap_or(kind);
                // Every map in Muster's messages has string keys.
                let entries =
                    entries.iter().filter_map(|(key, value)| Some((key.as_str()?, ValueJson(value, kind))));
                BTreeMap::from_iter(entries).serialize(serializer)
            }
        }
    }
}
