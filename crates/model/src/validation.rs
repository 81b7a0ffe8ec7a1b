//! Field-level refusals, and Kubernetes' rules for label and annotation text.

use std::collections::BTreeMap;
use std::fmt::Display;

/// A refused value, and the path of the field that holds it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {reason}")]
pub struct Invalid {
    pub field: String,
    pub reason: String,
    pub cause: Cause,
}

/// The kinds of field error that Kubernetes' clients tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Invalid,
    TypeInvalid,
    Required,
    Forbidden,
    Duplicate,
    TooLong,
}

impl Cause {
    /// As a Status has it.
    pub fn reason(self) -> String {
        format!("FieldValue{self:?}")
    }
}

impl Invalid {
    pub fn new(field: impl Display, reason: impl Display) -> Self {
        Self { field: field.to_string(), reason: reason.to_string(), cause: Cause::Invalid }
    }

    #[must_use]
    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    /// For a Status, in the form that Kubernetes gives it.
    pub fn message(&self) -> String {
        let opening = match self.cause {
            Cause::Invalid | Cause::TypeInvalid => "Invalid value",
            Cause::Required => "Required value",
            Cause::Forbidden => "Forbidden",
            Cause::Duplicate => "Duplicate value",
            Cause::TooLong => "Too long",
        };
        format!("{opening}: {}", self.reason)
    }

    /// Puts the path under `parent`. Each API spells its own outer fields.
    #[must_use]
    pub fn within(self, parent: impl Display) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }
}

/// A user's text for a message: quoted, escaped and cut short.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 80;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The path of a map's entry.
pub fn entry(map: &str, key: &str) -> String {
    format!("{map}[{}]", quoted(key))
}

pub(crate) fn validate_entries<T>(
    field: &str,
    entries: &BTreeMap<String, T>,
    validate: impl Fn(&T) -> Result<(), Invalid>,
) -> Result<(), Invalid> {
    entries
        .iter()
        .try_for_each(|(key, value)| validate(value).map_err(|error| error.within(entry(field, key))))
}

pub(crate) fn not_negative(field: &str, value: Option<i64>) -> Result<(), Invalid> {
    match value {
        Some(..0) => Err(Invalid::new(field, "must not be negative")),
        _ => Ok(()),
    }
}

const NAME_RULE: &str = "1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at both ends";

pub fn check_label_key(key: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if prefix.is_some_and(|prefix| !is_dns_subdomain(prefix)) {
        return Err(format!("the prefix of key {} must be a lower-case DNS subdomain", quoted(key)));
    }
    if !is_name(name) {
        return Err(format!("the name in key {} must be {NAME_RULE}", quoted(key)));
    }
    Ok(())
}

pub fn check_label_value(value: &str) -> Result<(), String> {
    if value.is_empty() || is_name(value) {
        return Ok(());
    }
    Err(format!("value {} must be empty, or {NAME_RULE}", quoted(value)))
}

pub fn check_annotation_key(key: &str) -> Result<(), String> {
    check_label_key(&key.to_lowercase())
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

pub fn is_dns_subdomain(text: &str) -> bool {
    let lower_or_digit = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_word(part, lower_or_digit, b"-"))
}

fn is_word(text: &str, is_plain: impl Fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(&is_plain)
        && bytes.last().is_some_and(&is_plain)
        && bytes.iter().all(|byte| is_plain(byte) || inner.contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys_follow_kubernetes() {
        let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
        for key in ["a", "A-b_c.9", "agones.dev/fleet", "x-1.y/Z", &longest] {
            assert_eq!(check_label_key(key), Ok(()), "{key}");
        }
        for key in
            ["", "-a", "a.", "a b", "é", "/a", "a/", "a/b/c", "Agones.dev/a", "a..b/c", "a_b/c", &too_long]
        {
            assert!(check_label_key(key).is_err(), "{key}");
        }
    }

    #[test]
    fn values_may_be_empty_and_annotation_prefixes_may_have_capitals() {
        assert_eq!(check_label_value(""), Ok(()));
        assert!(check_label_value("a/b").is_err());
        assert_eq!(check_annotation_key("Example.COM/Key"), Ok(()));
    }

    #[test]
    fn quoted_text_is_one_short_line() {
        assert_eq!(quoted("a\nb"), r#""a\nb""#);
        assert_eq!(quoted(&"é".repeat(500)), format!("\"{}\"...", "é".repeat(80)));
    }
}
