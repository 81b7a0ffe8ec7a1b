//! W3C trace context, as it travels in `traceparent` and `tracestate`.

use http::{HeaderMap, HeaderName, HeaderValue};

const PARENT: HeaderName = HeaderName::from_static("traceparent");
const STATE: HeaderName = HeaderName::from_static("tracestate");

const MAX_BYTES: usize = 512;
const SAMPLED: u8 = 1;
/// Sampled, and "the trace id is random". Others must not be passed on.
const KNOWN_FLAGS: u8 = 3;

/// A place in a trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Context {
    pub trace_id: u128,
    pub span_id: u64,
    /// Printable ASCII, and empty if absent.
    pub state: String,
    flags: u8,
}

impl Context {
    pub(super) fn new(trace_id: u128, span_id: u64, sampled: bool) -> Self {
        Self { trace_id, span_id, state: String::new(), flags: if sampled { SAMPLED } else { 0 } }
    }

    pub(super) fn is_sampled(&self) -> bool {
        self.flags & SAMPLED != 0
    }

    pub(super) fn read(headers: &HeaderMap) -> Option<Self> {
        let mut values = headers.get_all(PARENT).iter();
        let (Some(value), None) = (values.next(), values.next()) else { return None };
        let mut fields = value.to_str().ok().filter(|text| text.len() <= MAX_BYTES)?.trim().split('-');
        let mut field = |digits| hex(fields.next()?, digits);
        let (version, trace_id, span_id, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
        // Later versions may add fields.
        if version == 0xff || (version == 0 && fields.next().is_some()) || trace_id == 0 || span_id == 0 {
            return None;
        }
        Some(Self {
            trace_id,
            span_id: span_id.try_into().ok()?,
            state: state(headers).unwrap_or_default(),
            flags: u8::try_from(flags).ok()? & KNOWN_FLAGS,
        })
    }

    pub(super) fn write(&self, headers: &mut HeaderMap) {
        let parent = format!("00-{:032x}-{:016x}-{:02x}", self.trace_id, self.span_id, self.flags);
        for (name, text) in [(PARENT, &parent), (STATE, &self.state)] {
            if let Ok(value) = HeaderValue::from_str(text)
                && !value.is_empty()
            {
                headers.insert(name, value);
            }
        }
    }
}

fn hex(text: &str, digits: usize) -> Option<u128> {
    let is_exact = text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    u128::from_str_radix(text, 16).ok().filter(|_| is_exact)
}

fn state(headers: &HeaderMap) -> Option<String> {
    let mut state = String::new();
    for value in headers.get_all(STATE) {
        for member in value.to_str().ok()?.split(',').map(str::trim).filter(|member| !member.is_empty()) {
            let separator = if state.is_empty() { "" } else { "," };
            let fits = state.len() + separator.len() + member.len() <= MAX_BYTES;
            if !fits || !member.contains('=') || member.contains('\t') {
                return None;
            }
            state.extend([separator, member]);
        }
    }
    Some(state)
}

#[cfg(test)]
mod tests {
    use muster_model::strategies::{damage, seeded};
    use proptest::prelude::*;

    use super::*;

    const IDS: &str = "0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7";

    fn passed_on(parents: &[&str], states: &[&str]) -> HeaderMap {
        let values = parents.iter().map(|it| (PARENT, it)).chain(states.iter().map(|it| (STATE, it)));
        let received = values.map(|(name, it)| (name, HeaderValue::from_bytes(it.as_bytes()).unwrap()));
        let mut sent = HeaderMap::new();
        if let Some(context) = Context::read(&received.collect()) {
            context.write(&mut sent);
        }
        sent
    }

    #[test]
    fn a_parent_is_passed_on_in_version_0() {
        for (version, rest, flags) in [("00", "01", "01"), ("00", "00", "00"), ("07", "ff-more", "03")] {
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
        let longest = format!("a={}", "x".repeat(MAX_BYTES - 2));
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

    /// The recommendation's grammar, by position.
    fn is_parent(text: &str) -> bool {
        let Some((known, more)) = text.trim().split_at_checked(55) else { return false };
        let in_place = |(n, c): (usize, char)| {
            if [2, 35, 52].contains(&n) { c == '-' } else { "0123456789abcdef".contains(c) }
        };
        text.is_ascii()
            && known.char_indices().all(in_place)
            && !known.starts_with("ff")
            && [&known[3..35], &known[36..52]].iter().all(|id| id.contains(|c: char| c != '0'))
            && (more.is_empty() || more.starts_with('-') && !known.starts_with("00"))
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn a_context_is_read_by_its_grammar_and_survives_a_hop(
            parent in "(00|0f|ff)-(0{31}[01]|[0-9a-f]{32})-(0{15}[01]|[0-9a-f]{16})-[0-9a-f]{2}(-x)?",
            state in "[a=, \té]{0,8}",
            edit in damage("- 0 f F + é \t"),
        ) {
            let damaged = String::from_utf8_lossy(&edit.to(parent.as_bytes())).into_owned();
            for parent in [parent, damaged].iter().filter(|it| HeaderValue::from_bytes(it.as_bytes()).is_ok()) {
                let sent = passed_on(&[parent], &[&state]);
                prop_assert_eq!(!sent.is_empty(), is_parent(parent), "{}", parent);
                if let Some(context) = Context::read(&sent) {
                    prop_assert_eq!(&sent[PARENT].to_str().unwrap()[3..52], &parent.trim()[3..52]);
                    let mut again = HeaderMap::new();
                    context.write(&mut again);
                    prop_assert_eq!(again, sent);
                }
            }
        }
    }
}
