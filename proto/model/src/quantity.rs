//! Kubernetes resource quantities, such as `500m` and `1.5Gi`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::validation::quoted;

const LONGEST: usize = 64;
const NANO_DIGITS: i32 = 9;

/// Compares by value, so `1` equals `1000m`, and prints as it was written.
#[derive(Debug, Clone)]
pub struct Quantity {
    text: Box<str>,
    /// Rounded away from zero, as Kubernetes does.
    billionths: i128,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a quantity, such as 500m, 2 or 1.5Gi")]
pub struct QuantityError(String);

impl Quantity {
    pub fn is_positive(&self) -> bool {
        self.billionths > 0
    }

    pub fn is_negative(&self) -> bool {
        self.billionths < 0
    }

    pub(crate) fn in_whole_thousandths(&self) -> Self {
        self.rounded_up(1_000_000, "m")
    }

    pub(crate) fn in_whole_units(&self) -> Self {
        self.rounded_up(1_000_000_000, "")
    }

    fn rounded_up(&self, unit: i128, suffix: &str) -> Self {
        if self.billionths % unit <= 0 {
            return self.clone();
        }
        let count = self.billionths / unit + 1;
        Self { text: format!("{count}{suffix}").into(), billionths: count.saturating_mul(unit) }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let text = text.trim();
        let billionths = Some(text).filter(|text| text.len() <= LONGEST).and_then(billionths);
        Ok(Self { text: text.into(), billionths: billionths.ok_or_else(|| QuantityError(quoted(text)))? })
    }
}

fn billionths(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number_ends = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_ends);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (factor, exponent) = scale(suffix)?;

    let scaled = digits.checked_mul(factor)?;
    let shift = i32::from(exponent) + NANO_DIGITS - i32::try_from(fraction.len()).ok()?;
    let power = 10_u128.saturating_pow(shift.unsigned_abs());
    let size =
        i128::try_from(if shift < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? }).ok()?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// A factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i16)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().zip(1..).find(|(name, _)| **name == suffix);
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().zip(-3..).find(|(name, _)| **name == suffix);
    match (binary, decimal) {
        (Some((_, steps)), _) => Some((1024_u128.pow(steps), 0)),
        (_, Some((_, steps))) => Some((1, 3 * steps)),
        _ => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.billionths == other.billionths
    }
}

impl Eq for Quantity {}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.billionths.cmp(&other.billionths)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    /// Without a type, because int-or-string would refuse `cpu: 0.5`, which a Pod takes.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-preserve-unknown-fields": true,
            "pattern": r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_value_are_equal() {
        let cases = [
            ("1", "1000m"),
            ("0.5", "500m"),
            (".5", "+500000u"),
            ("1.", "1e0"),
            ("1.5Gi", "1536Mi"),
            ("1Ki", "1024"),
            ("1E", "1E18"),
            ("1k", "1e+3"),
            ("0.1n", "1n"),
            ("1e-9999", "1n"),
            ("0", "-0Mi"),
            (" 2 ", "2"),
        ];
        for (a, b) in cases {
            assert_eq!(quantity(a), quantity(b), "{a}");
        }
        assert!(quantity("1G") < quantity("1Gi") && quantity("-1").is_negative());
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "Mi", ".", "1.2.3", "1 Gi", "1gi", "1K", "1MB", "--1", "1e", "1e1.5", "1e99", "é"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn yaml_numbers_are_read_and_written_as_text() {
        for (given, want) in [(json!(2), "2"), (json!(0.5), "0.5"), (json!("1.5Gi"), "1.5Gi")] {
            assert_eq!(json!(serde_json::from_value::<Quantity>(given).unwrap()), want);
        }
        assert!(serde_json::from_value::<Quantity>(json!(true)).is_err());
    }

    proptest! {
        #![proptest_config(crate::strategies::seeded(512))]

        #[test]
        fn what_parses_prints_as_the_same_value(text in "[-+]?[0-9.]{0,45}([a-zA-Z]i?|[eE]-?[0-9]{1,6})?") {
            if let Ok(parsed) = text.parse::<Quantity>() {
                prop_assert_eq!(quantity(&parsed.to_string()), parsed);
            }
        }
    }
}
