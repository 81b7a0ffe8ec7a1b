//! W3C trace context, as it travels in `traceparent` and `tracestate`.

use std::collections::HashMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;

const PARENT: HeaderName = HeaderName::from_static("traceparent");
const STATE: HeaderName = HeaderName::from_static("tracestate");
const MAX_BYTES: usize = 512;

/// The caller's context. It has no span if `traceparent` is absent, repeated or malformed.
pub(super) fn extract(headers: &HeaderMap) -> Context {
    let mut parents = headers.get_all(PARENT).iter().map(HeaderValue::to_str);
    let (Some(Ok(parent)), None) = (parents.next(), parents.next()) else { return Context::new() };
    // The propagator would take ids of any length, and numbers with a sign.
    let widths = parent.trim().split('-').take(4).map(str::len);
    if parent.len() > MAX_BYTES || parent.contains('+') || !widths.eq([2, 32, 16, 2]) {
        return Context::new();
    }
    let states: Result<Vec<_>, _> = headers.get_all(STATE).iter().map(HeaderValue::to_str).collect();
    let state = states.ok().map(|states| states.join(",")).filter(|state| state.len() <= MAX_BYTES);
    let mut fields = HashMap::from([(PARENT.to_string(), parent.to_owned())]);
    fields.extend(state.map(|state| (STATE.to_string(), state)));
    TraceContextPropagator::new().extract_with_context(&Context::new(), &fields)
}

pub(super) fn inject(context: &Context, headers: &mut HeaderMap) {
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject_context(context, &mut fields);
    for name in [PARENT, STATE] {
        if let Some(Ok(value)) =
            fields.get(name.as_str()).filter(|it| !it.is_empty()).map(HeaderValue::try_from)
        {
            headers.insert(name, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7";

    fn passed_on(parents: &[&str], states: &[&str]) -> HeaderMap {
        let values = parents.iter().map(|it| (PARENT, it)).chain(states.iter().map(|it| (STATE, it)));
        let received = values.map(|(name, it)| (name, HeaderValue::from_bytes(it.as_bytes()).unwrap()));
        let mut sent = HeaderMap::new();
        inject(&extract(&received.collect()), &mut sent);
        sent
    }

    #[test]
    fn a_parent_is_passed_on_in_version_0() {
        for (version, rest, flags) in [("00", "01", "01"), ("00", "00", "00"), ("07", "ff-more", "01")] {
            let sent = passed_on(&[&format!("{version}-{IDS}-{rest}")], &[]);
            assert_eq!(sent[PARENT], format!("00-{IDS}-{flags}"));
        }
    }

    #[test]
    fn a_malformed_parent_is_ignored_with_its_state() {
        let good = format!("00-{IDS}-01");
        for parent in [
            String::new(),
            "é".into(),
            good.to_uppercase(),
            format!("{good}-more"),
            format!("00-{IDS}"),
            format!("00-{IDS}-+1"),
            format!("ff-{IDS}-01"),
            format!("01-{IDS}-01-{}", "x".repeat(MAX_BYTES)),
            format!("00-{:032}-{:016}-01", 0, 1),
            format!("00-{:032}-{:016}-01", 1, 0),
        ] {
            assert!(passed_on(&[&parent], &["a=1"]).is_empty(), "{parent}");
        }
        assert!(passed_on(&[&good, &good], &[]).is_empty());
    }

    #[test]
    fn a_state_is_joined_or_ignored_alone() {
        // W3C allows one value 256 bytes.
        let longest = format!("a={},c={}", "x".repeat(256), "x".repeat(MAX_BYTES - 261));
        let cases: [(&[&str], _); 5] = [
            (&["a=1, ,b=2", "c=3"], Some("a=1,b=2,c=3")),
            (&[&longest], Some(&longest)),
            (&[&longest, "b=2"], None),
            (&["a"], None),
            (&["a=é"], None),
        ];
        for (states, want) in cases {
            let sent = passed_on(&[&format!("00-{IDS}-01")], states);
            assert!(sent.contains_key(PARENT));
            assert_eq!(sent.get(STATE).map(|value| value.to_str().unwrap()), want);
        }
    }
}
