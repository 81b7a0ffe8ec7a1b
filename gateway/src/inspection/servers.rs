//! `GET /servers`: a page of servers from each cluster.

use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use futures::future::join_all;
use http::{Extensions, Uri};
use muster_model::allocation::Failure;
use muster_model::labels::{FLEET_LABEL, LabelSelector};
use muster_model::listing::{
    ClusterPage, MAX_SERVERS, NotListed, Page, PageRequest, ServerFilter, ServerList, parse_state,
};
use muster_model::validation::{Invalid, quoted};
use muster_proto::allocation::parse_selector;
use muster_proto::peer::{Code, PeerError, retry_unsent};
use serde::Deserialize;
use tokio::time::timeout;

use super::scope::{Inspector, Scope, TIMEOUT, read_query, respond};
use crate::routing::Route;
use crate::upstream::Endpoint;

const NO_AGENT: &str = "it has no Muster agent; use kubectl there";
const OLD_AGENT: &str = "its agent is too old to list servers; upgrade it, or use kubectl there";

/// A misspelt filter would list too much, so unknown names are refused.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Parameters {
    namespace: String,
    /// One name, since it is free text.
    cluster: Option<String>,
    name: String,
    fleet: String,
    label_selector: String,
    state: String,
    limit: Option<usize>,
    /// `NAMESPACE/NAME` in that cluster.
    #[serde(rename = "continue")]
    token: Option<String>,
}

pub(super) async fn answer(
    State(inspector): State<Arc<Inspector>>,
    uri: Uri,
    extensions: Extensions,
) -> Response {
    respond(list(&inspector, &uri, &extensions).await)
}

async fn list(inspector: &Inspector, uri: &Uri, extensions: &Extensions) -> Result<ServerList, Failure> {
    let parameters: Parameters = read_query(uri)?;
    let scope = inspector.admit(&parameters.namespace, extensions)?;
    let (filter, position) = (parameters.filter()?, parameters.position()?);
    let is_wanted = |cluster: &str| parameters.cluster.as_deref().is_none_or(|it| it == cluster);
    let mut targets = scope.routes();
    let mut list = ServerList { not_listed: broken_policies(&scope), ..ServerList::default() };
    let known = targets.iter().map(|it| &*it.0.cluster).chain(list.not_listed.iter().map(|it| &*it.cluster));
    check_cluster(parameters.cluster.as_deref(), known)?;
    list.not_listed.retain(|it| is_wanted(&it.cluster) && position.is_none());

    // Several policies, and several names, can lead to the same servers.
    let (mut names, mut agents) = (HashSet::new(), HashSet::new());
    targets.retain(|&(route, namespace)| {
        is_wanted(&route.cluster)
            && position.is_none_or(|(it, _)| it == namespace)
            && names.insert((&route.cluster, namespace))
            && route.agent.is_none_or(|agent| agents.insert((agent, namespace)))
    });
    let limit = parameters.limit.filter(|it| *it > 0).unwrap_or(MAX_SERVERS).min(MAX_SERVERS);
    let limit = (limit / targets.len().max(1)).max(1);
    let pages = targets.iter().map(|&(route, namespace)| {
        let after = position.map_or("", |(_, name)| name).into();
        ask(&scope, route, PageRequest { namespace: namespace.into(), filter: filter.clone(), after, limit })
    });
    for (outcome, (route, namespace)) in join_all(pages).await.into_iter().zip(&targets) {
        let cluster = route.cluster.to_string();
        match outcome {
            Ok(Page { servers, next }) => {
                let next = next.map(|name| format!("{namespace}/{name}"));
                list.clusters.push(ClusterPage { cluster, namespace: (*namespace).into(), servers, next });
            }
            Err(cause) => list.not_listed.push(NotListed { cluster, cause }),
        }
    }
    Ok(list)
}

fn broken_policies(scope: &Scope) -> Vec<NotListed> {
    let policies = scope.clusters.planner.table.namespaces.get(&scope.namespace);
    let broken = policies.into_iter().flat_map(|it| &it.broken);
    broken
        .map(|it| NotListed {
            cluster: if it.cluster.is_empty() { it.name.to_string() } else { it.cluster.clone() },
            cause: it.problem.to_string(),
        })
        .collect()
}

fn check_cluster<'a>(
    name: Option<&str>,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<(), Invalid> {
    let Some(name) = name.filter(|name| known.clone().all(|it| it != *name)) else { return Ok(()) };
    let nearest = muster_model::spelling::nearest(name, known).unwrap_or_default();
    let reason = format_args!("no policy leads to {}; the nearest is {}", quoted(name), quoted(nearest));
    Err(Invalid::new("cluster", reason))
}

/// Every endpoint leads to the same servers, so the first that answers will do.
async fn ask(scope: &Scope, route: &Route, request: PageRequest) -> Result<Page, String> {
    let mut endpoints = Vec::from_iter(scope.clusters.endpoints_of(route));
    endpoints.sort_by_cached_key(|it| !it.state.snapshot().is_up());
    let in_turn = async {
        let mut first_cause = None;
        for endpoint in endpoints {
            match ask_endpoint(endpoint, &request).await {
                Ok(page) => return Ok(page),
                Err(cause) => first_cause = first_cause.or(Some(cause)),
            }
        }
        Err(first_cause.unwrap_or_default())
    };
    timeout(TIMEOUT, in_turn).await.unwrap_or_else(|_| Err(format!("no answer within {TIMEOUT:?}")))
}

async fn ask_endpoint(endpoint: &Endpoint, request: &PageRequest) -> Result<Page, String> {
    let snapshot = endpoint.state.snapshot();
    if let Some(problem) = snapshot.problem.as_ref().filter(|_| !snapshot.is_reachable()) {
        return Err(problem.to_string());
    }
    let was_not_sent = |outcome: &Result<_, _>| matches!(outcome, Err(PeerError::NotSent(_)));
    retry_unsent(|| endpoint.peer.list_servers(request), was_not_sent).await.map_err(|error| match error {
        _ if endpoint.state.has_no_agent() => NO_AGENT.into(),
        PeerError::Answered { code: Code::Unimplemented, .. } => OLD_AGENT.into(),
        error => error.to_string().chars().take(300).collect(),
    })
}

impl Parameters {
    fn filter(&self) -> Result<ServerFilter, Invalid> {
        let mut labels = LabelSelector::default();
        if !self.label_selector.trim().is_empty() {
            labels.match_expressions = parse_selector(&self.label_selector)
                .map_err(|reason| Invalid::new("labelSelector", reason))?;
        }
        labels.match_labels.extend(
            Some(self.fleet.trim()).filter(|it| !it.is_empty()).map(|it| (FLEET_LABEL.into(), it.into())),
        );
        let states = items(&self.state).map(parse_state).collect::<Result<_, _>>();
        let states = states.map_err(|reason| Invalid::new("state", reason))?;
        let filter = ServerFilter { names: items(&self.name).map(String::from).collect(), states, labels };
        filter.validate().map(|()| filter)
    }

    /// The namespace and the name that the page starts after.
    fn position(&self) -> Result<Option<(&str, &str)>, Invalid> {
        let Some(token) = self.token.as_deref().filter(|it| !it.is_empty()) else { return Ok(None) };
        let position = token.split_once('/').filter(|_| self.cluster.is_some());
        position.map(Some).ok_or_else(|| Invalid::new("continue", "must be a reply's, with its cluster"))
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(query: &str) -> Result<ServerFilter, Invalid> {
        let parameters: Parameters = read_query(&format!("/servers?{query}").parse().unwrap())?;
        parameters.position().and_then(|_| parameters.filter())
    }

    #[test]
    fn a_parameter_that_cannot_be_read_is_named() {
        assert_eq!(read("name=&state=&labelSelector=+&fleet=&continue="), Ok(ServerFilter::default()));
        for (query, want) in [
            ("feet=a", "feet"),
            ("limit=-1", "limit"),
            ("state=Ready,Running", "\"Running\" is not one of"),
            ("labelSelector=a+in+b", "labelSelector"),
            ("fleet=a/b", "agones.dev/fleet"),
            ("continue=games/a", "with its cluster"),
            ("cluster=a&continue=a", "must be a reply's"),
        ] {
            let error = read(query).unwrap_err().to_string();
            assert!(error.contains(want), "{query}: {error}");
        }
    }
}
