//! `GET /probes`: sends each endpoint a request that no server can match, so that "full" proves the path.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use futures::future::join_all;
use http::{Extensions, Uri};
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::{Attempt, AttemptId};
use muster_model::probe::{Probe, ProbeFailure, ProbeFailureKind, ProbeList};
use muster_model::request::AllocationRequest;
use muster_proto::peer::{Code, PeerError, retry_unsent};
use serde::Deserialize;
use tokio::time::timeout;

use super::scope::{Inspector, TIMEOUT, read_query, respond};
use crate::config::FullCode;
use crate::upstream::{Endpoint, classify};

/// With a random value. An expression that contradicts itself would not do: older allocators drop expressions.
const LABEL: &str = "muster-probe";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parameters {
    namespace: String,
}

pub(super) async fn answer(
    State(inspector): State<Arc<Inspector>>,
    uri: Uri,
    extensions: Extensions,
) -> Response {
    respond(probe_all(&inspector, &uri, &extensions).await)
}

async fn probe_all(inspector: &Inspector, uri: &Uri, extensions: &Extensions) -> Result<ProbeList, Failure> {
    let scope = inspector.admit(&read_query::<Parameters>(uri)?.namespace, extensions)?;
    let mut paths = BTreeMap::new();
    for (route, namespace) in scope.routes() {
        for id in &route.endpoints {
            let key = (&*route.cluster, *id, namespace);
            let (_, takes_matches) = paths.entry(key).or_insert((route.full_code, false));
            *takes_matches |= route.weight > 0 && route.drain.is_none();
        }
    }
    let mut probes = Vec::new();
    for ((cluster, id, namespace), (full_code, takes_matches)) in paths {
        let endpoint = &scope.clusters[id];
        let probe = Probe {
            cluster: cluster.into(),
            endpoint: endpoint.state.address.clone(),
            namespace: namespace.into(),
            takes_matches,
            failure: None,
        };
        probes.push(
            async move { Probe { failure: judge(send(endpoint, namespace).await, full_code), ..probe } },
        );
    }
    Ok(ProbeList { probes: join_all(probes).await })
}

async fn send(endpoint: &Endpoint, namespace: &str) -> Result<Allocation, PeerError> {
    let mut request = AllocationRequest::any_ready(namespace);
    for selector in &mut request.selectors {
        selector.labels.match_labels.insert(LABEL.into(), format!("{:032x}", rand::random::<u128>()));
    }
    let attempt = Attempt::new(AttemptId(rand::random()));
    let was_not_sent = |outcome: &Result<_, _>| matches!(outcome, Err(PeerError::NotSent(_)));
    let call = retry_unsent(|| endpoint.peer.allocate(&request, &attempt, TIMEOUT), was_not_sent);
    let silent = |_| Err(PeerError::Broken(format!("no answer within {TIMEOUT:?}")));
    timeout(TIMEOUT, call).await.unwrap_or_else(silent)
}

/// "Full" is whatever an attempt would take for it.
fn judge(answer: Result<Allocation, PeerError>, full_code: FullCode) -> Option<ProbeFailure> {
    let kind = match &answer {
        Ok(_) => ProbeFailureKind::Allocated,
        Err(PeerError::NotSent(_) | PeerError::Broken(_)) => ProbeFailureKind::Unreachable,
        Err(PeerError::Answered { code: Code::PermissionDenied | Code::Unauthenticated, .. }) => {
            ProbeFailureKind::Denied
        }
        Err(PeerError::Answered {
            reason: Some(FailureKind::Overloaded | FailureKind::RateLimited), ..
        }) => ProbeFailureKind::Busy,
        Err(PeerError::Answered { .. }) => ProbeFailureKind::Refused,
    };
    let message = match classify(answer, full_code) {
        Ok(allocation) => format!("it allocated {:.253}", allocation.name),
        Err(error) if error.failure.kind == FailureKind::Full => return None,
        Err(error) => error.failure.message,
    };
    Some(ProbeFailure { kind, message })
}

#[cfg(test)]
mod tests {
    use ProbeFailureKind::*;

    use super::*;

    #[test]
    fn only_full_proves_the_path() {
        let answered = |code, reason| Err(PeerError::Answered { code, reason, message: String::new() });
        let (usual, custom) = (FullCode::default(), FullCode(Code::Unavailable));
        let cases = [
            (answered(Code::ResourceExhausted, None), usual, None),
            (answered(Code::Unavailable, None), custom, None),
            (Ok(Allocation::default()), usual, None),
            (answered(Code::Unavailable, None), usual, Some(Refused)),
            (answered(Code::Unavailable, Some(FailureKind::Overloaded)), custom, Some(Busy)),
            (answered(Code::PermissionDenied, None), usual, Some(Denied)),
            (Err(PeerError::NotSent(String::new())), usual, Some(Unreachable)),
            (Ok(Allocation { name: "a".into(), ..Allocation::default() }), usual, Some(Allocated)),
        ];
        for (answer, full_code, want) in cases {
            assert_eq!(judge(answer.clone(), full_code).map(|it| it.kind), want, "{answer:?}");
        }
    }
}
