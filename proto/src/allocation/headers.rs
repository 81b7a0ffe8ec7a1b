//! The headers that this API reads and writes itself.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use muster_model::allocation::FailureKind;
use muster_model::attempt::Attempt;
use muster_model::digest::Digest;
use muster_model::validation::Invalid;
use tonic::metadata::{BinaryMetadataValue, MetadataMap};

use super::header_names::{ATTEMPT, REASON, WARNING};
use crate::agent::{attempt_from_bytes, attempt_to_bytes};

const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
const KEY: HeaderName = HeaderName::from_static("idempotency-key");
const REMOTE_USER: HeaderName = HeaderName::from_static("x-remote-user");

/// `grpc-timeout` has eight digits at most.
const MAX_TIMEOUT_COUNT: u128 = 99_999_999;
const MAX_KEY_BYTES: usize = 255;
const MAX_WARNINGS: usize = 16;
const MAX_WARNING_BYTES: usize = 256;
const MAX_TOTAL_WARNING_BYTES: usize = 2048;

pub fn timeout_in(headers: &HeaderMap) -> Result<Option<Duration>, Invalid> {
    let malformed = || Invalid::new(TIMEOUT, "must be 1 to 8 digits and a unit: H, M, S, m, u or n");
    given_once(headers, &TIMEOUT)?;
    headers.get(TIMEOUT).map(|value| parse_timeout(value.as_bytes()).ok_or_else(malformed)).transpose()
}

/// In whole milliseconds it repeats from call to call, and so costs HTTP/2 one byte. Rounded down, it would end while
/// the caller still had time for a useless retry.
pub(super) fn set_timeout(headers: &mut HeaderMap, timeout: Duration) {
    let text = match timeout.as_nanos().div_ceil(1_000_000) {
        millis @ ..=MAX_TIMEOUT_COUNT => format!("{millis}m"),
        millis => format!("{}S", (millis / 1000).min(MAX_TIMEOUT_COUNT)),
    };
    headers
        .insert(TIMEOUT, HeaderValue::try_from(text).expect("digits and a letter are a valid header value"));
}

/// A proxy may repeat a header, but of two values neither can be chosen.
fn given_once(headers: &HeaderMap, name: &HeaderName) -> Result<(), Invalid> {
    if headers.get_all(name).iter().any(|value| Some(value) != headers.get(name)) {
        return Err(Invalid::new(name, "is given twice, with different values"));
    }
    Ok(())
}

fn parse_timeout(value: &[u8]) -> Option<Duration> {
    let (unit, digits) = value.split_last()?;
    if !(1..=8).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let count = digits.iter().fold(0, |count, digit| count * 10 + u64::from(digit - b'0'));
    match unit {
        b'H' => Some(Duration::from_hours(count)),
        b'M' => Some(Duration::from_mins(count)),
        b'S' => Some(Duration::from_secs(count)),
        b'm' => Some(Duration::from_millis(count)),
        b'u' => Some(Duration::from_micros(count)),
        b'n' => Some(Duration::from_nanos(count)),
        _ => None,
    }
}

pub fn has_idempotency_key(headers: &HeaderMap) -> bool {
    headers.contains_key(KEY)
}

pub(super) fn take_idempotency_key(headers: &mut HeaderMap) -> Result<Option<HeaderValue>, Invalid> {
    given_once(headers, &KEY)?;
    match headers.remove(KEY) {
        // An empty key is an unset variable far more often than a key, and would join unrelated calls.
        Some(key) if key.is_empty() || key.len() > MAX_KEY_BYTES => {
            Err(Invalid::new(KEY, format_args!("must be 1 to {MAX_KEY_BYTES} bytes")))
        }
        Some(mut key) => {
            key.set_sensitive(true);
            Ok(Some(key))
        }
        None => Ok(None),
    }
}

/// An idempotency key that stands for another one together with whoever sent that.
pub fn key_header(scoped: Digest) -> (HeaderName, HeaderValue) {
    let mut value = HeaderValue::try_from(format!("{scoped:?}")).expect("base64 is a valid header value");
    value.set_sensitive(true);
    (KEY, value)
}

/// An API server passes on the headers of all its users, under one certificate of its own.
pub(super) fn as_kubernetes_user(headers: &mut HeaderMap) -> Result<(), Invalid> {
    headers.remove(ATTEMPT);
    if let Some(key) = take_idempotency_key(headers)? {
        let user = headers.get(REMOTE_USER).map_or(&[][..], HeaderValue::as_bytes);
        let scoped = Digest::of(&[b"user key", user, key.as_bytes()]);
        headers.extend([key_header(scoped)]);
    }
    Ok(())
}

pub fn attempt_header(attempt: &Attempt) -> (HeaderName, HeaderValue) {
    let encoded = BinaryMetadataValue::from_bytes(&attempt_to_bytes(attempt));
    let mut value =
        HeaderValue::from_bytes(encoded.as_encoded_bytes()).expect("base64 is a valid header value");
    // Also keeps it out of HTTP/2's header table, where a value that never repeats only displaces others.
    value.set_sensitive(true);
    (ATTEMPT, value)
}

pub(super) fn take_attempt(headers: &mut HeaderMap) -> Result<Option<Attempt>, Invalid> {
    given_once(headers, &ATTEMPT)?;
    let attempt = attempt_in(headers);
    headers.remove(ATTEMPT).map(|_| attempt.ok_or_else(|| Invalid::new(ATTEMPT, "is malformed"))).transpose()
}

pub fn attempt_in(headers: &HeaderMap) -> Option<Attempt> {
    let metadata =
        MetadataMap::from_headers(HeaderMap::from_iter([(ATTEMPT, headers.get(ATTEMPT)?.clone())]));
    attempt_from_bytes(&metadata.get_bin(ATTEMPT.as_str())?.to_bytes().ok()?)
}

pub(super) fn set_reason(headers: &mut HeaderMap, kind: FailureKind) {
    headers.insert(REASON, HeaderValue::from_static(kind.as_str()));
    if matches!(kind, FailureKind::Overloaded | FailureKind::RateLimited) {
        headers.insert(http::header::RETRY_AFTER, HeaderValue::from_static("1"));
        headers.insert("grpc-retry-pushback-ms", HeaderValue::from_static("1000"));
    }
}

pub(super) fn reason(headers: &HeaderMap) -> Option<FailureKind> {
    let name = headers.get(REASON)?;
    FailureKind::ALL.into_iter().find(|kind| name == kind.as_str())
}

/// Adds as many as fit, then one that counts the rest.
pub(super) fn add_warnings(headers: &mut HeaderMap, warnings: &[String]) {
    let mut total = 0;
    for (n, warning) in warnings.iter().enumerate() {
        let value = printable(warning);
        total += value.len();
        // The last one takes the place of the count.
        let is_last = n + 1 == warnings.len();
        if !is_last && (total > MAX_TOTAL_WARNING_BYTES || n + 1 == MAX_WARNINGS) {
            headers.append(WARNING, printable(&format!("and {} more", warnings.len() - n)));
            return;
        }
        headers.append(WARNING, value);
    }
}

pub(super) fn take_warnings(headers: &mut HeaderMap) -> Vec<String> {
    let values = headers.get_all(WARNING).into_iter().take(MAX_WARNINGS);
    let warnings = values.filter_map(|value| value.to_str().ok()).map(String::from).collect();
    headers.remove(WARNING);
    warnings
}

/// Turns them into the `Warning` headers that Kubernetes clients print.
pub(super) fn use_standard_warnings(headers: &mut HeaderMap) {
    for warning in take_warnings(headers) {
        let value =
            HeaderValue::try_from(format!("299 - \"{}\"", warning.replace('\\', r"\\").replace('"', "\\\"")));
        headers.append(http::header::WARNING, value.expect("it was a header value already"));
    }
}

/// Leaves its own output as it is, so a warning survives the hop through a gateway.
fn printable(text: &str) -> HeaderValue {
    let mut ascii = String::new();
    for letter in text.trim().chars() {
        match letter {
            ' '..='~' => ascii.push(letter),
            _ => ascii.extend(letter.escape_default()),
        }
        if ascii.len() > MAX_WARNING_BYTES {
            ascii.replace_range(MAX_WARNING_BYTES - 3.., "...");
            break;
        }
    }
    HeaderValue::try_from(ascii).expect("printable ASCII is a valid header value")
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;

    fn through_headers(warnings: &[String]) -> Vec<String> {
        let mut headers = HeaderMap::new();
        add_warnings(&mut headers, warnings);
        take_warnings(&mut headers)
    }

    #[test]
    fn timeouts_follow_the_grpc_grammar() {
        let cases = [
            ("2H", 7_200_000_000_000),
            ("2M", 120_000_000_000),
            ("2S", 2_000_000_000),
            ("250m", 250_000_000),
            ("7u", 7000),
            ("99999999n", 99_999_999),
            ("0S", 0),
        ];
        for (text, nanos) in cases {
            assert_eq!(parse_timeout(text.as_bytes()), Some(Duration::from_nanos(nanos)), "{text}");
        }
        for text in ["", "S", "5", "5s", "+5S", "1.5S", "123456789S", "5é"] {
            assert_eq!(parse_timeout(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_key_is_one_value_of_bounded_length() {
        let (longest, too_long) = ("k".repeat(255), "k".repeat(256));
        let cases: [(&[&str], _); 6] = [
            (&[], Some(false)),
            (&[&longest], Some(true)),
            (&["a", "a"], Some(true)),
            (&["a", "b"], None),
            (&[""], None),
            (&[&too_long], None),
        ];
        for (values, want) in cases {
            let mut headers = values.iter().map(|value| (KEY, value.parse().unwrap())).collect();
            assert_eq!(take_idempotency_key(&mut headers).ok().map(|key| key.is_some()), want, "{values:?}");
        }
    }

    #[test]
    fn two_deadlines_or_attempts_are_refused() {
        let attempt = |n| attempt_header(&Attempt::new(muster_model::attempt::AttemptId([n; 16])));
        let deadline = |text| (TIMEOUT, HeaderValue::from_static(text));
        let mut headers = HeaderMap::from_iter([attempt(1), attempt(2), deadline("1S"), deadline("2S")]);
        for error in [timeout_in(&headers).unwrap_err(), take_attempt(&mut headers).unwrap_err()] {
            assert_eq!(error.reason, "is given twice, with different values");
        }
    }

    #[test]
    fn warnings_stay_text() {
        assert_eq!(through_headers(&["é\r\nx: \"y\"".into()]), [r#"\u{e9}\r\nx: "y""#]);
    }

    #[test]
    fn warnings_are_bounded_and_unchanged_by_a_second_hop() {
        for (warning, listed) in [("short".to_owned(), 15), ("é".repeat(5000), 8)] {
            let sent = through_headers(&vec![warning; 100]);
            assert_eq!(sent[listed..], [format!("and {} more", 100 - listed)]);
            assert!(sent.iter().all(|warning| warning.len() <= MAX_WARNING_BYTES));
            assert_eq!(through_headers(&sent), sent);
        }
    }
}
