//! The request headers that steer a call.
//!
//! A new one is listed in [`CONSTRAINTS`] or [`PREFERENCES`], and read by [`RoutingOptions::read`]. Ports, agents and gateways then all honour it.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use http::{HeaderMap, HeaderName};
use muster_model::labels::{Expression, LabelSelector, Labels, Operator, REGION_LABEL};
use muster_model::validation::{Invalid, check_label_key, check_label_value, quoted};

use super::header_text::read;
use super::latency::{Latencies, Millis};
use super::latency_cap::LatencyCap;
use super::wait::WAIT;

pub const REQUIRE: &str = "muster-require";
pub const PREFER: &str = "muster-prefer";
pub const LATENCY: &str = "muster-latency";
pub const MAX_LATENCY: &str = "muster-max-latency";
/// Where a call may go. An agent does not know where it stands, so it passes such a call on or refuses it.
pub const CONSTRAINTS: &[&str] = &[REQUIRE, MAX_LATENCY];
/// Where it would rather go. An agent with no gateway may ignore these.
pub const PREFERENCES: &[&str] = &[PREFER, LATENCY];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct RoutingOptions {
    /// On policy labels.
    pub required: LabelSelector,
    preferred: Option<Preference>,
    /// Set only with [`Preference::Latency`].
    cap: Option<LatencyCap>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Preference {
    /// A label, and its values from the best.
    Values(String, Vec<String>),
    Latency(Latencies),
}

/// `HEADER` or `HEADER=LABEL`: a header of the matchmaker's own, whose values are those of a policy label.
#[derive(Debug, Clone)]
pub struct HeaderLabel {
    header: HeaderName,
    label: String,
}

/// The headers that act as `muster-require` and `muster-prefer`.
#[derive(Debug, Clone, Default)]
pub struct HeaderMapping {
    pub require: Vec<HeaderLabel>,
    pub prefer: Option<HeaderLabel>,
}

impl HeaderMapping {
    pub fn contains(&self, name: &HeaderName) -> bool {
        self.require.iter().chain(&self.prefer).any(|it| it.header == name)
    }
}

impl FromStr for HeaderLabel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (header, label) =
            text.split_once('=').map_or((text.trim(), text.trim()), |(a, b)| (a.trim(), b.trim()));
        check_label_key(label)?;
        let header = header.parse().map_err(|_| format!("{} is not a header's name", quoted(header)))?;
        Ok(Self { header, label: label.into() })
    }
}

impl RoutingOptions {
    /// `muster-prefer` and `muster-latency` win over a header that is mapped to a preference. Requirements add up.
    pub fn read(headers: &HeaderMap, mapping: &HeaderMapping) -> Result<Self, Invalid> {
        let mapped = |it: &HeaderLabel| {
            read(headers, it.header.as_str(), |text| Ok((it.label.clone(), values(text)?)))
        };
        let mut match_expressions = read(headers, REQUIRE, parse_selector)?.unwrap_or_default();
        for header in &mapping.require {
            let required =
                mapped(header)?.map(|(key, values)| Expression { key, operator: Operator::In, values });
            match_expressions.extend(required);
        }
        let refusal = |name, reason: &str| Invalid::new(format_args!("header {name}"), reason);
        let latencies = Latencies::read(headers.get_all(LATENCY).iter().map(|line| line.as_bytes()))
            .map_err(|reason| refusal(LATENCY, &reason))?;
        let cap = read(headers, MAX_LATENCY, LatencyCap::parse)?;
        let by_values = |(label, values)| Preference::Values(label, values);
        let preferred = match (read(headers, PREFER, preference)?, latencies) {
            (Some(_), Some(_)) => return Err(refusal(LATENCY, "cannot be sent with muster-prefer")),
            (_, None) if cap.is_some() => return Err(refusal(MAX_LATENCY, "needs muster-latency")),
            (None, Some(latencies)) => Some(Preference::Latency(latencies)),
            (Some(given), None) => Some(by_values(given)),
            (None, None) => mapping.prefer.as_ref().map(mapped).transpose()?.flatten().map(by_values),
        };
        Ok(Self {
            required: LabelSelector { match_labels: Labels::new(), match_expressions },
            preferred,
            cap,
        })
    }

    pub fn requires(&self) -> bool {
        !self.required.match_expressions.is_empty() || self.cap.is_some()
    }

    pub fn prefers(&self) -> bool {
        self.preferred.is_some()
    }

    /// By `muster-prefer`. Lower goes first.
    pub fn rank(&self, labels: &Labels) -> usize {
        let Some(Preference::Values(key, values)) = &self.preferred else { return usize::MAX };
        values.iter().position(|value| Some(value) == labels.get(key)).unwrap_or(usize::MAX)
    }

    pub fn latencies(&self) -> Option<&Latencies> {
        if let Some(Preference::Latency(latencies)) = &self.preferred { Some(latencies) } else { None }
    }

    pub fn max_latency(&self) -> Option<Millis> {
        self.cap.as_ref().map(LatencyCap::limit)
    }

    /// When the cap next widens, from the call's arrival.
    pub fn widens_at(&self) -> Option<Duration> {
        self.cap.as_ref()?.widens_at()
    }

    /// As they are for a call that has waited so long.
    pub fn after(&self, waited: Duration) -> Self {
        Self { cap: self.cap.as_ref().and_then(|cap| cap.after(waited)), ..self.clone() }
    }

    /// Equal for two calls that may use the same clusters, in whatever order.
    pub fn constraints(&self) -> impl Hash {
        let within = self.latencies().zip(self.max_latency()).map(|(latencies, cap)| {
            let near = latencies.nearest_first().take_while(|(_, latency)| *latency <= cap);
            BTreeSet::from_iter(near.map(|(region, _)| region))
        });
        (&self.required, within)
    }

    /// The policy labels that it would most like to go to, best first.
    pub fn choices(&self) -> impl Iterator<Item = (&str, &str)> {
        let by_values = match &self.preferred {
            Some(Preference::Values(key, values)) => Some(values.iter().map(move |value| (&**key, &**value))),
            _ => None,
        };
        let by_latency = self.latencies().into_iter().flat_map(Latencies::nearest_first);
        by_values.into_iter().flatten().chain(by_latency.map(|(region, _)| (REGION_LABEL, region)))
    }
}

pub fn routing_headers() -> impl Iterator<Item = &'static str> + Clone {
    CONSTRAINTS.iter().chain(PREFERENCES).chain(&[WAIT]).copied()
}

fn preference(text: &str) -> Result<(String, Vec<String>), String> {
    let (label, list) =
        text.split_once('=').ok_or("expected a label and its values, such as region=eu-west,us-east")?;
    Ok((key(label)?, values(list)?))
}

/// A label selector in kubectl's syntax.
pub fn parse_selector(text: &str) -> Result<Vec<Expression>, String> {
    let mut is_in_set = false;
    let ends_term = |c| {
        is_in_set = c == '(' || is_in_set && c != ')';
        c == ',' && !is_in_set
    };
    text.split(ends_term).map(|term| expression(term.trim())).collect()
}

fn expression(term: &str) -> Result<Expression, String> {
    let (label, operator, values) = if let Some((head, list)) = term.split_once('(') {
        let (label, word) = head.trim().rsplit_once(char::is_whitespace).unwrap_or_default();
        let operator = match word.to_ascii_lowercase().as_str() {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return Err(format!("expected LABEL in (...) or LABEL notin (...), not {}", quoted(term))),
        };
        (label, operator, values(list.strip_suffix(')').ok_or("a list of values must end with ')'")?)?)
    } else if let Some((label, value)) = term.split_once("!=") {
        (label, Operator::NotIn, values(value)?)
    } else if let Some((label, value)) = term.split_once("==").or(term.split_once('=')) {
        (label, Operator::In, values(value)?)
    } else if let Some(label) = term.strip_prefix('!') {
        (label, Operator::DoesNotExist, Vec::new())
    } else {
        (term, Operator::Exists, Vec::new())
    };
    Ok(Expression { key: key(label)?, operator, values })
}

fn key(text: &str) -> Result<String, String> {
    check_label_key(text.trim()).map(|()| text.trim().into())
}

fn values(list: &str) -> Result<Vec<String>, String> {
    list.split(',').map(str::trim).map(|value| check_label_value(value).map(|()| value.into())).collect()
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocation::header_text::LONGEST;

    pub(super) fn options(headers: &[(&str, &str)]) -> Result<RoutingOptions, Invalid> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap()))
            .collect();
        let mapping =
            HeaderMapping { require: vec!["X-Zone=region".parse().unwrap()], prefer: "region".parse().ok() };
        RoutingOptions::read(&headers, &mapping)
    }

    fn in_region(name: &str) -> Labels {
        [("region".into(), name.into())].into()
    }

    #[test]
    fn requirements_follow_kubectl() {
        let cases: &[(&[_], _)] = &[
            (&[(REQUIRE, " ")], "abc"),
            (&[(REQUIRE, "region=a")], "a"),
            (&[(REQUIRE, "region == a")], "a"),
            (&[(REQUIRE, "region!=a")], "bc"),
            (&[(REQUIRE, "region in (a, b),!spot")], "ab"),
            (&[(REQUIRE, "region NotIn(a,b), region")], "c"),
            (&[(REQUIRE, "spot")], ""),
            (&[(REQUIRE, "region in (a,b)"), (REQUIRE, "region!=a")], "b"),
            (&[("x-zone", "b, c"), (REQUIRE, "region!=c")], "b"),
        ];
        for (headers, want) in cases {
            let required = options(headers).unwrap().required;
            let allowed = ["a", "b", "c"].into_iter().filter(|name| required.matches(&in_region(name)));
            assert_eq!(String::from_iter(allowed), *want, "{headers:?}");
        }
    }

    #[test]
    fn a_preference_ranks_its_values_and_then_the_rest() {
        let ranks =
            |headers| ["a", "b", "c"].map(|name| options(headers).unwrap().rank(&in_region(name)).min(9));
        assert_eq!(ranks(&[(PREFER, "region = c, a"), ("region", "b")]), [1, 9, 0]);
        assert_eq!(ranks(&[("region", "b")]), [9, 0, 9]);
    }

    #[test]
    fn latency_replaces_a_mapped_preference_and_is_refused_beside_an_explicit_one() {
        assert!(options(&[(LATENCY, "a=1"), ("region", "b")]).unwrap().latencies().is_some());
        for (headers, want) in [
            ([(LATENCY, "a=1"), (PREFER, "region=a")], LATENCY),
            ([(LATENCY, " "), (MAX_LATENCY, "5ms")], MAX_LATENCY),
        ] {
            assert_eq!(options(&headers).unwrap_err().field, format!("header {want}"));
        }
    }

    #[test]
    fn a_header_that_cannot_be_read_is_refused_by_name() {
        let long = "a,".repeat(LONGEST);
        let bad =
            ["region in a", "region in (a", "region (a)", "region=a b", "region=a,", "a>1", "=a", &long];
        for header in
            bad.map(|text| (REQUIRE, text)).into_iter().chain([(PREFER, "eu-west"), ("x-zone", "a;b")])
        {
            assert_eq!(options(&[header]).unwrap_err().field, format!("header {}", header.0), "{}", header.1);
        }
    }
}
