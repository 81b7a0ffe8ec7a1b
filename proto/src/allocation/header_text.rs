//! Reads a header that people write by hand.

use http::HeaderMap;
use muster_model::validation::Invalid;

/// For all the values of one header.
pub(super) const LONGEST: usize = 4096;

/// A header that is repeated counts as one with commas between, and a blank one as absent.
pub(super) fn read<T>(
    headers: &HeaderMap,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Invalid> {
    if !headers.contains_key(name) {
        return Ok(None);
    }
    let all = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    match all.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join(",") {
        text if text.len() > LONGEST => Err(format!("is longer than {LONGEST} bytes")),
        text => Some(text).filter(|text| !text.is_empty()).map(|text| parse(&text)).transpose(),
    }
    .map_err(|reason| Invalid::new(format_args!("header {name}"), reason))
}
