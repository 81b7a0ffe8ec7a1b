//! Kubernetes resource quantities, such as `500m` and `1.5Gi`.
//!
//! `k8s-openapi` has only their text. A resize must compare and round them exactly as a node does.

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
/// In billionths. Kubernetes promises nothing past 2^63 units.
const LARGEST: i128 = 10_i128.pow(38);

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
        Self { text: format!("{count}{suffix}").into(), billionths: count * unit }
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
    let digits: Vec<_> =
        whole.chars().chain(fraction.chars()).map(|c| c.to_digit(10)).collect::<Option<_>>()?;
    let (factor, exponent) = scale(suffix).filter(|_| !digits.is_empty())?;

    // With the point moved to the billionths, what stands behind it is rounded up digit by digit.
    let point = i32::try_from(whole.len()).ok()? + i32::from(exponent) + NANO_DIGITS;
    let worth = |place: i32| {
        let digit = usize::try_from(place).ok().and_then(|place| digits.get(place));
        digit.map_or(0, |digit| u128::from(*digit) * factor)
    };
    let behind =
        (point..i32::try_from(digits.len()).ok()?).rfold(0, |sum, place| (sum + worth(place)).div_ceil(10));
    let before = (0..point).try_fold(0_u128, |sum, place| sum.checked_mul(10)?.checked_add(worth(place)))?;
    let size = i128::try_from(before.checked_add(behind)?).ok().filter(|size| *size <= LARGEST)?;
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
            ("0.1000000000000000055511151231257827021181583404541015625", "100000001n"),
            ("1.50000000000000000000000000000000Gi", "1536Mi"),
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

    /// The billionths in `digits` × 2^`twos` × 10^`tens`, rounded up, worked out as on paper.
    fn longhand(digits: &str, twos: usize, tens: i32) -> Option<i128> {
        let mut lowest_first: Vec<_> = digits.bytes().rev().map(|digit| digit - b'0').collect();
        for _ in 0..twos {
            let mut carry = 0;
            for digit in &mut lowest_first {
                (*digit, carry) = ((2 * *digit + carry) % 10, *digit / 5);
            }
            lowest_first.push(carry);
        }
        let text: String = lowest_first.iter().rev().map(|digit| char::from(b'0' + digit)).collect();
        let padded = format!("{0}{text}{0}", "0".repeat(200));
        let (kept, cut) = padded.split_at(padded.len().checked_add_signed(tens as isize + 9 - 200)?);
        let size = kept.parse::<i128>().ok()?.checked_add(cut.bytes().any(|digit| digit != b'0').into())?;
        Some(size).filter(|size| *size <= LARGEST)
    }

    /// Each with its powers of two and of ten.
    fn suffix() -> impl Strategy<Value = (String, usize, i32)> {
        let binary = (1..=6_usize).prop_map(|n| (format!("{}i", &" KMGTPE"[n..=n]), 10 * n, 0));
        let decimal =
            (0..10_usize).prop_map(|n| ("num kMGTPE"[n..=n].trim().to_owned(), 0, 3 * n as i32 - 9));
        let exponent =
            ("[eE]", -99..60).prop_map(|(letter, n): (String, i32)| (format!("{letter}{n}"), 0, n));
        prop_oneof![binary, decimal, exponent]
    }

    proptest! {
        #![proptest_config(crate::strategies::seeded(512))]

        #[test]
        fn the_whole_grammar_is_read_exactly(
            sign in "[-+]?",
            number in r"[0-9]{1,4}|[0-9]{1,25}\.?|[0-9]{0,3}\.[0-9]{1,55}|0{0,20}[0-9]\.[05]0{0,35}",
            (suffix, twos, tens) in suffix(),
        ) {
            let places = number.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
            let size = longhand(&number.replace('.', ""), twos, tens - places);
            let read = format!("{sign}{number}{suffix}").parse::<Quantity>().ok();
            prop_assert_eq!(read.map(|it| it.billionths), size.map(|size| if sign == "-" { -size } else { size }));
        }

        #[test]
        fn what_parses_prints_and_rounds_as_the_same_value(
            text in "[-+]?[0-9.]{0,45}([a-zA-Z]i?|[eE]-?[0-9]{1,6})?|[-+0-9.eEKim é]{0,6}",
        ) {
            if let Ok(parsed) = text.parse::<Quantity>() {
                let number = text.trim().trim_end_matches(char::is_alphabetic);
                prop_assert!(number.parse::<f64>().is_ok(), "{number} is no number");
                for (rounded, step) in [(parsed.in_whole_thousandths(), 1_000_000), (parsed.in_whole_units(), 1_000_000_000)] {
                    prop_assert!((0..step).contains(&(rounded.billionths - parsed.billionths)));
                    prop_assert_eq!(billionths(&rounded.to_string()), Some(rounded.billionths));
                }
                prop_assert_eq!(quantity(&parsed.to_string()), parsed);
            }
        }
    }
}
