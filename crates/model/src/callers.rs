//! The `--callers` file: who may allocate in which namespaces, and how fast.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::manifest::parse_settings;
use crate::validation::{Invalid, is_dns_subdomain, quoted};

const MAX_CALLERS: usize = 256;
const MAX_NAME_BYTES: usize = 512;
const RATES: std::ops::RangeInclusive<f64> = 0.01..=1e6;
/// As a certificate's alternative names begin in a caller's identity.
const KINDS: [&str; 4] = ["DNS:", "URI:", "email:", "IP:"];

#[derive(Debug, Clone, PartialEq)]
pub struct CallerRule {
    /// As it was written. No other rule has it.
    pub name: String,
    parts: Vec<NamePart>,
    /// The SHA-256 of a public key.
    issuer: Option<Vec<u8>>,
    namespaces: Namespaces,
    /// Calls a second.
    pub rate: Option<f64>,
}

#[derive(Debug, Clone, PartialEq)]
enum NamePart {
    /// Such as `CN=` or `DNS:`, and the value.
    Typed(String, String),
    /// The common name, or any alternative name.
    Bare(String),
}

#[derive(Debug, Clone, PartialEq)]
enum Namespaces {
    All,
    Only(BTreeSet<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with the list `callers`")]
struct File {
    callers: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with a name and namespaces")]
struct Written {
    name: String,
    namespaces: Value,
    /// One that was left blank must not pass for none.
    #[serde(default, deserialize_with = "present")]
    issuer: Option<Value>,
    rate: Option<Value>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// In the file's order, which is the order in which they are tried.
pub fn parse(text: &str) -> Result<Vec<CallerRule>, String> {
    let settings = parse_settings(text).map_err(|error| error.to_string())?;
    let File { callers } =
        serde_path_to_error::deserialize(settings).map_err(|error| format!("{:.300}", error.to_string()))?;
    if callers.len() > MAX_CALLERS {
        return Err(format!("there are more than {MAX_CALLERS} callers"));
    }
    let mut rules = Vec::<CallerRule>::new();
    for (n, written) in callers.into_iter().enumerate() {
        let rule = CallerRule::read(written).and_then(|rule| {
            match rules.iter().position(|it| it.name == rule.name) {
                Some(first) => Err(Invalid::new("name", format_args!("callers[{first}] has it too"))),
                None => Ok(rule),
            }
        });
        rules.push(rule.map_err(|error| error.within(format_args!("callers[{n}]")).to_string())?);
    }
    Ok(rules)
}

impl CallerRule {
    fn read(Written { name, namespaces, issuer, rate }: Written) -> Result<Self, Invalid> {
        let name = name.trim().to_owned();
        if name.is_empty() || name == "*" || name.len() > MAX_NAME_BYTES {
            return Err(Invalid::new("name", "expected a certificate's name, such as CN=racing-matchmaker"));
        }
        Ok(Self {
            parts: read_name(&name)?,
            issuer: issuer.map(|it| read_issuer(it.as_str().unwrap_or_default())).transpose()?,
            namespaces: Namespaces::read(&namespaces)?,
            rate: rate.filter(|it| it != "").map(|it| read_rate(&it)).transpose()?,
            name,
        })
    }

    /// `identity` is a certificate's subject and alternative names, with commas between.
    pub fn matches(&self, identity: &str, issuer: &[u8]) -> bool {
        self.issuer.as_ref().is_none_or(|wanted| wanted == issuer)
            && self.parts.iter().all(|wanted| parts(identity).any(|part| wanted.matches(part)))
    }

    pub fn allows(&self, namespace: &str) -> bool {
        match &self.namespaces {
            Namespaces::All => true,
            Namespaces::Only(names) => names.contains(namespace),
        }
    }

    pub fn allows_all(&self) -> bool {
        self.namespaces == Namespaces::All
    }
}

/// Also as openssl prints a subject. A name that could never match is refused, or a later entry might match instead.
fn read_name(name: &str) -> Result<Vec<NamePart>, Invalid> {
    let name = after("subject=", name).unwrap_or(name).trim();
    let written = match name.strip_prefix('/') {
        Some(rest) => Vec::from_iter(rest.split('/').map(|part| part.replace(',', "\\,"))),
        None => Vec::from_iter(parts(name).map(String::from)),
    };
    let parts = Vec::from_iter(written.iter().map(|part| NamePart::read(part)));
    if parts.len() > 1 && parts.iter().any(|part| matches!(part, NamePart::Bare(_))) {
        return Err(Invalid::new(
            "name",
            "each part needs its kind, such as CN=; write a comma within a value as \\,",
        ));
    }
    Ok(parts)
}

/// As an identity has it. What is escaped already stays so.
fn escaped(value: &str) -> String {
    let mut text = String::new();
    for byte in value.trim().bytes() {
        match byte {
            b'\\' => text.push('\\'),
            b'\'' | b'"' if text.ends_with('\\') => text.push(byte.into()),
            _ => text.extend(byte.escape_ascii().map(char::from)),
        }
    }
    text
}

/// A comma within a value has a backslash before it.
fn parts(name: &str) -> impl Iterator<Item = &str> {
    let mut is_escaped = false;
    name.split(move |letter| {
        let was_escaped = is_escaped;
        is_escaped = letter == '\\' && !was_escaped;
        letter == ',' && !was_escaped
    })
}

impl NamePart {
    fn read(text: &str) -> Self {
        let text = text.trim();
        if let Some((kind, value)) = KINDS.into_iter().find_map(|kind| Some((kind, after(kind, text)?))) {
            return Self::Typed(kind.into(), escaped(value));
        }
        match text.split_once('=').filter(|(kind, _)| !kind.contains(':')) {
            Some((kind, value)) if kind.trim().eq_ignore_ascii_case("emailAddress") => {
                Self::Typed("Email=".into(), escaped(value))
            }
            Some((kind, value)) => Self::Typed(format!("{}=", kind.trim()), escaped(value)),
            None => Self::Bare(escaped(text)),
        }
    }

    fn matches(&self, part: &str) -> bool {
        let is = |kind: &str, wanted: &str| {
            after(kind, part)
                .is_some_and(|value| value == wanted || kind == "DNS:" && value.eq_ignore_ascii_case(wanted))
        };
        match self {
            Self::Typed(kind, wanted) => is(kind, wanted),
            Self::Bare(wanted) => KINDS.into_iter().chain(["CN="]).any(|kind| is(kind, wanted)),
        }
    }
}

fn after<'a>(kind: &str, text: &'a str) -> Option<&'a str> {
    text.split_at_checked(kind.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(kind))
        .map(|(_, rest)| rest)
}

impl Namespaces {
    fn read(written: &Value) -> Result<Self, Invalid> {
        let mut names = BTreeSet::new();
        for item in written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice) {
            let name =
                item.as_str().map_or_else(|| item.to_string(), |name| name.trim().to_ascii_lowercase());
            if name != "*" && (item.is_null() || !is_dns_subdomain(&name)) {
                return Err(Invalid::new(
                    "namespaces",
                    format_args!("{} is neither a namespace nor \"*\"", quoted(&name)),
                ));
            }
            names.insert(name);
        }
        Ok(if names.contains("*") { Self::All } else { Self::Only(names) })
    }
}

fn read_rate(written: &Value) -> Result<f64, Invalid> {
    let rate = written.as_f64().or_else(|| written.as_str()?.trim().parse().ok());
    let expected = "expected calls a second, from 0.01 to 1000000; leave it out for no limit";
    rate.filter(|rate| RATES.contains(rate)).ok_or_else(|| Invalid::new("rate", expected))
}

fn read_issuer(text: &str) -> Result<Vec<u8>, Invalid> {
    let digits: Option<Vec<_>> =
        text.trim().chars().filter(|it| *it != ':').map(|it| it.to_digit(16)).collect();
    let digits = digits.filter(|it| it.len() == 64);
    let digits = digits.ok_or_else(|| {
        Invalid::new("issuer", "expected the SHA-256 of a public key, as 64 hexadecimal digits")
    })?;
    Ok(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect())
}
