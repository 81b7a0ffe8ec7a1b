//! The `muster-*` headers, and which of them a request may have. To ignore another could send a match to the wrong place.

use http::{HeaderMap, HeaderName};
use muster_model::spelling::nearest;
use muster_model::validation::Invalid;

use super::routing::routing_headers;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("muster-request-id");
pub const CLUSTER: HeaderName = HeaderName::from_static("muster-cluster");
pub const POLICY: HeaderName = HeaderName::from_static("muster-policy");
pub const ATTEMPT: HeaderName = HeaderName::from_static("muster-attempt-bin");
/// No agent passes on a request that has it, so none goes round.
pub const RELAYED: HeaderName = HeaderName::from_static("muster-relayed");
pub(super) const REASON: HeaderName = HeaderName::from_static("muster-reason");
pub(super) const WARNING: HeaderName = HeaderName::from_static("muster-warning");

/// From gateways and replicas, and from an agent that passes a request on.
static INTERNAL: [HeaderName; 2] = [ATTEMPT, RELAYED];
/// Middleware copies reply headers into the next request, and these ask for nothing.
static ECHOED: [HeaderName; 3] = [REQUEST_ID, REASON, WARNING];
/// These are reply headers too, but in a request they read as a choice of cluster.
static DESTINATIONS: [HeaderName; 2] = [CLUSTER, POLICY];

/// Gives a warning for each header that is ignored. `is_mapped` knows those that an operator has given a meaning.
pub(super) fn check(
    headers: &HeaderMap,
    is_mapped: impl Fn(&HeaderName) -> bool,
) -> Result<Vec<String>, Invalid> {
    let mut warnings = Vec::new();
    for header in headers.keys().filter(|header| is_meant_for_muster(header.as_str()) && !is_mapped(header)) {
        let name = header.as_str();
        if ECHOED.contains(header) {
            warnings.push(format!("skipped header {name}: only replies have it"));
        } else if DESTINATIONS.contains(header) {
            return Err(Invalid::new(
                name,
                "only replies have this header; choose clusters with muster-require",
            ));
        } else if routing_headers().all(|it| it != name) && !INTERNAL.contains(header) {
            let word = |name: &'static str| &name["muster-".len()..];
            let given = name.split_once("muster").map_or(name, |(_, given)| given);
            let nearest = nearest(given, routing_headers().map(word)).unwrap_or_default();
            let reason = format_args!("there is no such header; the nearest is muster-{nearest}");
            return Err(Invalid::new(format_args!("{name:.80}"), reason));
        }
    }
    Ok(warnings)
}

/// Also as people write a header out of habit: with underscores, or behind a usual prefix.
fn is_meant_for_muster(name: &str) -> bool {
    let bare = name.strip_prefix("x-").or(name.strip_prefix("grpc-metadata-"));
    name.starts_with("muster-")
        || name.starts_with("muster_")
        || bare.is_some_and(|bare| routing_headers().any(|it| it == bare))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_taken_skipped_with_a_warning_or_refused_by_name() {
        let unknown = |nearest| Err(format!("there is no such header; the nearest is {nearest}"));
        let cases = [
            ("Muster-Prefer", Ok(0)),
            ("muster-require", Ok(0)),
            ("muster-relayed", Ok(0)),
            ("muster-attempt-bin", Ok(0)),
            ("muster-mapped", Ok(0)),
            ("x-muster-trace", Ok(0)),
            ("mustered", Ok(0)),
            ("muster-request-id", Ok(1)),
            ("muster-perfer", unknown("muster-prefer")),
            ("muster-required", unknown("muster-require")),
            ("muster_require", unknown("muster-require")),
            ("x-muster-prefer", unknown("muster-prefer")),
            ("grpc-metadata-muster-require", unknown("muster-require")),
            (
                "muster-cluster",
                Err("only replies have this header; choose clusters with muster-require".into()),
            ),
        ];
        for (name, want) in cases {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), "a".parse().unwrap())]);
            let got = check(&headers, |name| name == "muster-mapped").map(|warnings| warnings.len());
            assert_eq!(got, want.map_err(|reason| Invalid::new(name, reason)));
        }
    }
}
