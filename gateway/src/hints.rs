//! What a request probably meant, when it names something that nothing has.

use std::collections::BTreeSet;

use muster_model::allocation::{Failure, FailureKind};
use muster_model::labels::{FLEET_LABEL, LabelSelector, Labels, Operator};
use muster_model::spelling::{nearest, resembles};
use muster_model::validation::quoted;

use crate::routing::{Request, RouteTable};
use crate::upstream::Clusters;

/// Of a request's labels, of its selectors and of its clusters, since "full" must stay cheap.
const MAX_LOOKED_AT: usize = 16;
/// The names that one is compared with.
const MAX_KNOWN: usize = 256;

type Label<'a> = (&'a str, &'a str);

/// Adds a hint to its message, if there is one to give. It names only namespaces that the caller `may_use`.
pub(crate) fn add_to(
    failure: &mut Failure,
    request: &Request,
    clusters: &Clusters,
    may_use: impl Fn(&str) -> bool,
) {
    let table = &clusters.planner.table;
    let hint = match failure.kind {
        FailureKind::NoPolicy => for_policies(request, table, may_use),
        FailureKind::Full => for_servers(request, clusters).or_else(|| for_preference(request, table)),
        _ => None,
    };
    failure.message.extend(hint.map(|hint| format!("; {hint}")));
}

/// Latencies to regions that no policy has are usual, so they get a hint only if that is all of them.
pub(crate) fn for_preference(request: &Request, table: &RouteTable) -> Option<String> {
    if !request.options.prefers() {
        return None;
    }
    let policies = table.namespaces.get(&request.body.namespace)?.routes.iter().map(|it| &it.labels);
    let is_known = |(key, value): Label<'_>| {
        policies.clone().any(|labels| labels.get(key).is_some_and(|it| it.eq_ignore_ascii_case(value)))
    };
    if request.options.latencies().is_some() && request.options.choices().any(is_known) {
        return None;
    }
    first_missing("policy", request.options.choices(), policies)
}

fn for_policies(request: &Request, table: &RouteTable, may_use: impl Fn(&str) -> bool) -> Option<String> {
    let namespace = &request.body.namespace;
    let Some(policies) = table.namespaces.get(namespace) else {
        let meant = table
            .namespaces
            .keys()
            .take(MAX_KNOWN)
            .find(|known| resembles(namespace, known) && may_use(known))?;
        return Some(format!("the nearest is {}", quoted(meant)));
    };
    let wanted = request.body.multi_cluster.iter().chain([&request.options.required]).flat_map(named);
    let broken = policies.broken.iter().map(|it| &it.labels);
    first_missing("policy", wanted, policies.routes.iter().map(|it| &it.labels).chain(broken))
}

/// Only if every selector names such a label.
pub(crate) fn for_servers(request: &Request, clusters: &Clusters) -> Option<String> {
    let selectors = &request.body.selectors;
    if selectors.len() > MAX_LOOKED_AT || selectors.iter().any(|it| it.labels.match_labels.is_empty()) {
        return None;
    }
    let places = request.places(&clusters.planner, |_, _| 0.5);
    let reports = places.iter().take(MAX_LOOKED_AT).filter_map(|place| {
        let state = &clusters[place.endpoint].state;
        Some((
            place.namespace,
            state.capacity().filter(|it| !it.overflowed)?,
            state.scalable(),
            state.shortages(),
        ))
    });
    let reports = Vec::from_iter(reports);
    let groups = reports.iter().flat_map(|(namespace, summary, scalable, _)| {
        let fresh = scalable.iter().flat_map(|all| all.iter().map(|it| &it.fresh));
        summary.groups.iter().chain(fresh).filter(move |it| it.namespace == *namespace)
    });
    let empty_fleets = reports
        .iter()
        .flat_map(|(namespace, .., shortages)| shortages.iter().filter(move |it| it.namespace == *namespace));
    let known = groups.clone().map(|it| &it.labels).chain(empty_fleets.map(|it| &it.labels));
    // A cluster that does not report may well have the label, so then only a slip is pointed out.
    let is_whole = reports.len() == places.len();
    let is_likely = |(key, value): &Label<'_>| {
        is_whole || known.clone().filter_map(|it| it.get(*key)).take(MAX_KNOWN).any(|it| resembles(value, it))
    };
    let mut hints = selectors.iter().map(|selector| {
        let wanted = named(&selector.labels)
            .take(MAX_LOOKED_AT)
            .filter(|(key, _)| !groups.clone().any(|it| it.varies(key)));
        first_missing("reported server", wanted.filter(is_likely), known.clone())
    });
    hints.next()?.filter(|_| hints.all(|it| it.is_some()))
}

fn named(selector: &LabelSelector) -> impl Iterator<Item = Label<'_>> {
    let sets = selector.match_expressions.iter().filter(|it| it.operator == Operator::In);
    let sets = sets.flat_map(|it| it.values.iter().map(|value| (&*it.key, &**value)));
    selector.match_labels.iter().map(|(key, value)| (&**key, &**value)).chain(sets)
}

/// The first of `wanted` that no `holder` has, with the nearest that one has.
fn first_missing<'a>(
    holder: &str,
    wanted: impl Iterator<Item = Label<'a>>,
    known: impl Iterator<Item = &'a Labels> + Clone,
) -> Option<String> {
    let is_missing =
        |(key, value): &Label<'_>| known.clone().all(|it| it.get(*key).is_none_or(|it| it != value));
    let (key, value) = wanted.take(MAX_LOOKED_AT).find(is_missing)?;
    let values = |key| {
        BTreeSet::from_iter(known.clone().filter_map(|it| it.get(key)).map(String::as_str).take(MAX_KNOWN))
    };
    let (near_key, near_value) = match nearest(value, values(key)) {
        Some(near) => (key, near),
        None => {
            let all = known.clone().flatten().take(MAX_KNOWN).map(|(key, value)| (&**key, &**value));
            // People write `fleet` for `agones.dev/fleet`.
            let same_value = all.clone().filter(|(_, it)| *it == value).map(|(key, _)| key);
            let near = nearest(key, same_value).or_else(|| nearest(key, all.map(|(key, _)| key)))?;
            (near, nearest(value, values(near))?)
        }
    };
    Some(match (key, near_key) {
        (FLEET_LABEL, FLEET_LABEL) => {
            format!(
                "no {holder} is of the Fleet {}, and the nearest is {}",
                quoted(value),
                quoted(near_value)
            )
        }
        _ => format!(
            "no {holder} has the label {key}={value}, and the nearest is {near_key:.317}={near_value:.63}"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_value_is_offered_and_else_the_nearest_key() {
        let labels = |fleet: &str, mode: &str| {
            Labels::from([(FLEET_LABEL.into(), fleet.into()), ("mode".into(), mode.into())])
        };
        let known = [labels("demo", "duel"), labels("arena", "capture")];
        let cases = [
            ((FLEET_LABEL, "demo"), None),
            ((FLEET_LABEL, "Demo"), Some(r#"the Fleet "Demo", and the nearest is "demo""#)),
            (("mode", "captrue"), Some("mode=captrue, and the nearest is mode=capture")),
            (("mdoe", "dual"), Some("mdoe=dual, and the nearest is mode=duel")),
            (("fleet", "arena"), Some("the nearest is agones.dev/fleet=arena")),
        ];
        for (wanted, want) in cases {
            let hint = first_missing("server", [("mode", "duel"), wanted].into_iter(), known.iter());
            assert_eq!(hint.is_some(), want.is_some(), "{wanted:?}");
            assert!(hint.as_deref().unwrap_or_default().ends_with(want.unwrap_or_default()), "{hint:?}");
        }
        assert_eq!(first_missing("server", [("mode", "duel")].into_iter(), [].iter()), None);
    }
}
