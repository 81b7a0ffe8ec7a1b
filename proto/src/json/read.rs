//! JSON to a message.

use std::collections::HashMap;
use std::fmt;

use muster_model::spelling::is_same_name;
use muster_model::validation::{Invalid, quoted};
use prost_reflect::{
    DynamicMessage, EnumDescriptor, FieldDescriptor, Kind, MapKey, MessageDescriptor, Value,
};

use super::path::Path;
use super::syntax::{Json, Shape};
use super::{integer, wrapped_field};
use crate::limits::{MAX_BYTES, MAX_VALUES, too_large, too_many_values};

/// Reads one body, and notes what it skipped on the way.
pub(crate) struct Reader {
    mapping: Mapping,
    guard: UnknownFieldCheck,
    values: usize,
    unknown_names: usize,
    warnings: Vec<String>,
    unlisted_warnings: usize,
}

/// Given a message with all its known fields, says why an unknown one cannot be skipped.
pub(crate) type UnknownFieldCheck = fn(&DynamicMessage, &str) -> Option<String>;

#[derive(Clone, Copy)]
enum Mapping {
    Protobuf { lenient_enums: &'static [&'static str] },
    Kubernetes { required_enums: &'static [&'static str] },
}

impl Reader {
    const MAX_WARNINGS: usize = 8;
    /// Comparing names takes time, and a body with more unknown ones than this is no slip.
    const MAX_GUARDED: usize = 256;

    /// An unknown name is refused, except for `lenient_enums` (by full name), where it is value 0.
    /// Unknown numbers are kept, as they are in the binary form.
    pub(crate) fn new(lenient_enums: &'static [&'static str]) -> Self {
        Self::of(Mapping::Protobuf { lenient_enums })
    }

    /// Integers are numbers, enums are exact names, and a message without fields takes any object. The
    /// fields in `required_enums` (by full name) have no default.
    pub(crate) fn for_kubernetes(required_enums: &'static [&'static str]) -> Self {
        Self::of(Mapping::Kubernetes { required_enums })
    }

    fn of(mapping: Mapping) -> Self {
        let guard: UnknownFieldCheck = |_, _| None;
        Self { mapping, guard, values: 0, unknown_names: 0, warnings: Vec::new(), unlisted_warnings: 0 }
    }

    pub(crate) fn guarded_by(self, guard: UnknownFieldCheck) -> Self {
        Self { guard, ..self }
    }

    pub(crate) fn read(
        &mut self,
        body: &[u8],
        message: MessageDescriptor,
    ) -> Result<DynamicMessage, Invalid> {
        if body.len() > MAX_BYTES {
            return Err(too_large(MAX_BYTES));
        }
        self.message(Json::only_in(body)?, message, &Path::Body)
    }

    pub(crate) fn into_warnings(mut self) -> Vec<String> {
        if self.unlisted_warnings > 0 {
            self.warnings.push(format!("skipped {} more unknown names", self.unlisted_warnings));
        }
        self.warnings
    }

    fn message(
        &mut self,
        json: Json<'_>,
        descriptor: MessageDescriptor,
        path: &Path<'_>,
    ) -> Result<DynamicMessage, Invalid> {
        let mut message = DynamicMessage::new(descriptor.clone());
        if let Some(field) = wrapped_field(&descriptor) {
            message.set_field(&field, self.single(json, field.kind(), path)?);
            return Ok(message);
        }
        let mut seen = Vec::new();
        let mut missing = Vec::new();
        let mut unknown = Vec::new();
        if let Mapping::Kubernetes { required_enums } = self.mapping {
            if descriptor.fields().len() == 0 {
                return require(json, Shape::Object, path).map(|_| message);
            }
            missing.extend(descriptor.fields().filter(|field| required_enums.contains(&field.full_name())));
        }
        for (name, json) in self.children(json, Shape::Object, path)? {
            let path = Path::Field(path, &name);
            // A misspelt selector must not quietly become "any server".
            let Some(field) = descriptor.fields().find(|field| is_same_name(field.name(), &name)) else {
                self.warn(format_args!("skipped {path}: there is no such field"));
                self.unknown_names += 1;
                if json.shape() != Shape::Null && self.unknown_names <= Self::MAX_GUARDED {
                    unknown.push(name.clone());
                }
                continue;
            };
            if seen.contains(&field.number()) {
                return Err(Invalid::new(path, format_args!("{} is given twice", field.name())));
            }
            seen.push(field.number());
            if json.shape() != Shape::Null {
                message.set_field(&field, self.field(json, &field, &path)?);
                missing.retain(|other| *other != field || json.text() == r#""""#);
            }
        }
        for name in &unknown {
            if let Some(reason) = (self.guard)(&message, name) {
                return Err(Invalid::new(Path::Field(path, name), reason));
            }
        }
        match missing.first() {
            Some(field) => Err(Invalid::new(Path::Field(path, field.name()), "is required")),
            None => Ok(message),
        }
    }

    fn field(&mut self, json: Json<'_>, field: &FieldDescriptor, path: &Path<'_>) -> Result<Value, Invalid> {
        match field.kind() {
            Kind::Message(entry) if field.is_map() => self.map(json, &entry, path),
            kind if field.is_list() => {
                let items = self.children(json, Shape::Array, path)?.into_iter().enumerate();
                let items = items.map(|(n, (_, item))| self.single(item, kind.clone(), &Path::Item(path, n)));
                items.collect::<Result<_, _>>().map(Value::List)
            }
            kind => self.single(json, kind, path),
        }
    }

    fn map(&mut self, json: Json<'_>, entry: &MessageDescriptor, path: &Path<'_>) -> Result<Value, Invalid> {
        if entry.map_entry_key_field().kind() != Kind::String {
            return Err(no_json_form(path));
        }
        let mut map = HashMap::new();
        for (key, json) in self.children(json, Shape::Object, path)? {
            let path = Path::Entry(path, &key);
            let value = self.single(json, entry.map_entry_value_field().kind(), &path)?;
            if map.insert(MapKey::String(key.clone()), value).is_some() {
                return Err(Invalid::new(path, "the key is given twice"));
            }
        }
        Ok(Value::Map(map))
    }

    fn single(&mut self, json: Json<'_>, kind: Kind, path: &Path<'_>) -> Result<Value, Invalid> {
        if let Mapping::Kubernetes { .. } = self.mapping {
            match (&kind, json.shape()) {
                // What a chart renders for an unset entry or item. Go reads it as the zero value.
                (Kind::String, Shape::Null) => return Ok(Value::String(String::new())),
                (Kind::Message(message), Shape::Null) => {
                    return self.message(Json::only_in(b"{}")?, message.clone(), path).map(Value::Message);
                }
                (Kind::Int64 | Kind::Uint64, _) => drop(require(json, Shape::Number, path)?),
                (Kind::Bool, Shape::String) if let Some(is_on) = yaml_boolean(&json.string()?) => {
                    return Ok(Value::Bool(is_on));
                }
                _ => {}
            }
        }
        Ok(match kind {
            Kind::Message(message) => Value::Message(self.message(json, message, path)?),
            Kind::Enum(names) => Value::EnumNumber(self.enum_number(json, &names, path)?),
            Kind::String => Value::String(require(json, Shape::String, path)?.string()?),
            Kind::Bool => Value::Bool(require(json, Shape::Bool, path)?.text() == "true"),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Value::I32(whole_number(json, path)?),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Value::I64(whole_number(json, path)?),
            Kind::Uint32 | Kind::Fixed32 => Value::U32(whole_number(json, path)?),
            Kind::Uint64 | Kind::Fixed64 => Value::U64(whole_number(json, path)?),
            Kind::Float | Kind::Double | Kind::Bytes => return Err(no_json_form(path)),
        })
    }

    fn enum_number(
        &mut self,
        json: Json<'_>,
        names: &EnumDescriptor,
        path: &Path<'_>,
    ) -> Result<i32, Invalid> {
        let Mapping::Protobuf { lenient_enums } = self.mapping else {
            return exact_enum_number(json, names, path);
        };
        let name = match json.shape() {
            Shape::String => json.string()?,
            Shape::Number => return whole_number(json, path),
            other => return Err(Invalid::new(path, format_args!("must be a name or a number, not {other}"))),
        };
        if let Some(value) = names.values().find(|value| value.name().eq_ignore_ascii_case(&name)) {
            return Ok(value.number());
        }
        if !name.is_empty() {
            let known: Vec<_> = names.values().map(|value| value.name().to_owned()).collect();
            let reason = format!("{} is not one of {}", quoted(&name), known.join(", "));
            if !lenient_enums.contains(&names.full_name()) {
                return Err(Invalid::new(path, reason));
            }
            self.warn(format_args!("skipped {path}: {reason}"));
        }
        Ok(0)
    }

    fn children<'a>(
        &mut self,
        json: Json<'a>,
        shape: Shape,
        path: &Path<'_>,
    ) -> Result<Vec<(String, Json<'a>)>, Invalid> {
        let children = require(json, shape, path)?.children()?;
        self.values += children.len();
        if self.values > MAX_VALUES {
            return Err(too_many_values());
        }
        Ok(children)
    }

    pub(crate) fn warn(&mut self, warning: fmt::Arguments<'_>) {
        if self.warnings.len() < Self::MAX_WARNINGS {
            self.warnings.push(warning.to_string());
        } else {
            self.unlisted_warnings += 1;
        }
    }
}

/// kubectl reads these as booleans. YAML is read here without them, so that they can be label values.
fn yaml_boolean(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "y" | "yes" | "on" => Some(true),
        "n" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn exact_enum_number(json: Json<'_>, names: &EnumDescriptor, path: &Path<'_>) -> Result<i32, Invalid> {
    // Kubernetes writes `Ready` where protobuf has `READY`.
    let spelling = |name: &str| match name.split_at_checked(1) {
        Some((first, rest)) if name == name.to_uppercase() => first.to_owned() + &rest.to_lowercase(),
        _ => name.to_owned(),
    };
    let name = require(json, Shape::String, path)?.string()?;
    let value = names.values().find(|value| name.is_empty() || spelling(value.name()) == name);
    value.map(|value| value.number()).ok_or_else(|| {
        let known: Vec<_> = names.values().map(|value| spelling(value.name())).collect();
        Invalid::new(path, format_args!("{} is not one of {}", quoted(&name), known.join(", ")))
    })
}

fn require<'a>(json: Json<'a>, wanted: Shape, path: &Path<'_>) -> Result<Json<'a>, Invalid> {
    match json.shape() {
        shape if shape == wanted => Ok(json),
        shape => Err(Invalid::new(path, format_args!("must be {wanted}, not {shape}"))),
    }
}

fn whole_number<T: TryFrom<i128>>(json: Json<'_>, path: &Path<'_>) -> Result<T, Invalid> {
    let parse = |text: &str| {
        integer::parse(text).map_err(|error| Invalid::new(path, format_args!("{} {error}", quoted(text))))
    };
    match json.shape() {
        Shape::String => parse(&json.string()?),
        _ => parse(require(json, Shape::Number, path)?.text()),
    }
}

/// For the types that none of Muster's messages use.
fn no_json_form(path: &Path<'_>) -> Invalid {
    Invalid::new(path, "cannot be set in JSON")
}
