//! JSON text, taken apart one level at a time so that numbers and repeated keys stay as written.

use std::fmt;

use muster_model::validation::Invalid;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::limits::{MAX_BYTES, MAX_DEPTH, MAX_VALUES, invalid_body, too_large, too_many_values};

/// One well-formed value.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl<'a> Json<'a> {
    /// The one value of a body, after any byte order mark. A blank body is `{}`.
    pub(super) fn only_in(body: &'a [u8]) -> Result<Self, Invalid> {
        if body.starts_with(b"\xFF\xFE") || body.starts_with(b"\xFE\xFF") {
            return Err(invalid_body("is UTF-16; send UTF-8"));
        }
        let body = muster_net::text_files::without_bom(body);
        let mut values = serde_json::Deserializer::from_slice(body).into_iter::<&RawValue>();
        let Some(first) = values.next() else { return Ok(Self("{}")) };
        let json = Self(first.map_err(not_json)?.get());
        let end = values.byte_offset();
        // After a brace too many, what follows may be the selector.
        if !body[end..].trim_ascii().is_empty() {
            return Err(invalid_body(format_args!(
                "has more text after its JSON value, which ends at byte {end}"
            )));
        }
        json.check_depth_and_escapes()?;
        Ok(json)
    }

    /// For a body that must be an object, and is about to be built whole.
    pub(super) fn object(self) -> Result<Self, Invalid> {
        self.check_value_count()?;
        match self.shape() {
            Shape::Object => Ok(self),
            other => Err(invalid_body(format_args!("must be an object, not {other}"))),
        }
    }

    fn check_value_count(self) -> Result<(), Invalid> {
        if self.check_depth_and_escapes()? > MAX_VALUES {
            return Err(too_many_values());
        }
        Ok(())
    }

    /// `RawValue` checks neither, and skipped fields are never read again. Counts the values too.
    fn check_depth_and_escapes(self) -> Result<usize, Invalid> {
        let mut depth = 0;
        let mut values = 0;
        let mut bytes = self.0.bytes().enumerate();
        while let Some((start, byte)) = bytes.next() {
            match byte {
                b'[' | b'{' if depth == MAX_DEPTH => {
                    return Err(invalid_body(format_args!("is nested more than {MAX_DEPTH} deep")));
                }
                b'[' | b'{' => {
                    depth += 1;
                    values += usize::from(!self.0[start + 1..].trim_start().starts_with([']', '}']));
                }
                b']' | b'}' => depth -= 1,
                b',' => values += 1,
                b'"' => {
                    let mut has_code_point = false;
                    while let Some((end, byte)) = bytes.next() {
                        match byte {
                            b'\\' => has_code_point |= matches!(bytes.next(), Some((_, b'u'))),
                            b'"' if has_code_point && Self(&self.0[start..=end]).string().is_err() => {
                                return Err(invalid_body("a string holds a lone surrogate escape"));
                            }
                            b'"' => break,
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(values)
    }

    pub(super) fn shape(self) -> Shape {
        match self.0.bytes().next() {
            Some(b'n') => Shape::Null,
            Some(b't' | b'f') => Shape::Bool,
            Some(b'"') => Shape::String,
            Some(b'[') => Shape::Array,
            Some(b'{') => Shape::Object,
            _ => Shape::Number,
        }
    }

    pub(super) fn text(self) -> &'a str {
        self.0
    }

    pub(super) fn string(self) -> Result<String, Invalid> {
        serde_json::from_str(self.0).map_err(not_json)
    }

    /// The members of an object, or the items of an array under empty names.
    pub(super) fn children(self) -> Result<Vec<(String, Self)>, Invalid> {
        // The text is well formed, so only its length can be at fault.
        serde_json::Deserializer::from_str(self.0).deserialize_any(Children).map_err(|_| too_many_values())
    }
}

/// A body that is one object and nothing else. All of it is built, so all of it counts towards the limits.
pub(crate) fn object_in(body: &[u8]) -> Result<Value, Invalid> {
    if body.len() > MAX_BYTES {
        return Err(too_large(MAX_BYTES));
    }
    let json: Json<'_> = serde_json::from_slice(body).map_err(not_json)?;
    serde_json::from_str(json.object()?.0).map_err(not_json)
}

/// Whether a body may be built whole: a few megabytes of small objects would take a gigabyte.
pub fn check_json_limits(body: &[u8]) -> Result<(), Invalid> {
    Json::only_in(body)?.check_value_count()
}

fn not_json(error: serde_json::Error) -> Invalid {
    invalid_body(format_args!("is not JSON: {error}"))
}

impl<'a> Deserialize<'a> for Json<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

struct Children;

impl<'a> Visitor<'a> for Children {
    type Value = Vec<(String, Json<'a>)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        collect(|| members.next_entry())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        collect(|| Ok(items.next_element()?.map(|item| (String::new(), item))))
    }
}

fn collect<T, E: Error>(mut next: impl FnMut() -> Result<Option<T>, E>) -> Result<Vec<T>, E> {
    let children: Vec<T> =
        std::iter::from_fn(|| next().transpose()).take(MAX_VALUES + 1).collect::<Result<_, E>>()?;
    if children.len() > MAX_VALUES { Err(E::custom("too many values")) } else { Ok(children) }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Array => "an array",
            Self::Object => "an object",
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;

    fn tree() -> impl Strategy<Value = Value> {
        const TEXT: &str = r#"[\[\]{},"\\u\x01é]{0,4}"#;
        let leaf =
            prop_oneof![Just(Value::Null), any::<i8>().prop_map(Value::from), TEXT.prop_map(Value::from)];
        leaf.prop_recursive(5, 32, 4, |inner| {
            let object = btree_map(TEXT, inner.clone(), 0..4).prop_map(Value::from_iter);
            prop_oneof![vec(inner, 0..4).prop_map(Value::from), object]
        })
    }

    fn depth_and_values(value: &Value) -> (usize, usize) {
        let children: Vec<_> = match value {
            Value::Array(items) => items.iter().collect(),
            Value::Object(members) => members.values().collect(),
            _ => return (0, 0),
        };
        children
            .into_iter()
            .map(depth_and_values)
            .fold((1, 0), |sum, it| (sum.0.max(it.0 + 1), sum.1 + it.1 + 1))
    }

    #[test]
    fn values_count_at_every_level() {
        let body = |pairs| format!("[{}]", vec![r#"{"":0}"#; pairs].join(","));
        assert_eq!(check_json_limits(body(MAX_VALUES / 2).as_bytes()), Ok(()));
        assert_eq!(check_json_limits(body(MAX_VALUES / 2 + 1).as_bytes()), Err(too_many_values()));
    }

    proptest! {
        #![proptest_config(muster_model::strategies::seeded(256))]

        #[test]
        fn the_scan_sees_what_serde_json_builds(tree in tree(), wraps in MAX_DEPTH - 5..=MAX_DEPTH) {
            let (depth, values) = depth_and_values(&tree);
            for inner in [tree.to_string(), format!("{tree:#}").replace("[]", "[ ]")] {
                let text = format!("{}{inner}{}", "[ ".repeat(wraps), "\n]".repeat(wraps));
                let want = (wraps + depth <= MAX_DEPTH).then_some(wraps + values);
                prop_assert_eq!(Json(&text).check_depth_and_escapes().ok(), want);
            }
        }
    }
}
