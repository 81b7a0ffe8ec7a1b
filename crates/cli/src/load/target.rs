//! Which servers a load may take, and how to find those that it leaves.

use muster_model::labels::Operator;
use muster_model::request::{AllocationRequest, Selector, WantedState};

const RUN_LABEL: &str = "muster-load";

/// Whether every selector asks for a label. One that only rules servers out still matches any Fleet.
pub(super) fn is_named(request: &AllocationRequest) -> bool {
    request.selectors.iter().all(|Selector { labels, .. }| {
        !labels.match_labels.is_empty()
            || labels.match_expressions.iter().any(|it| it.operator == Operator::In)
    })
}

/// Labels what the run takes, and gives the selector for it. Not for joins: deleting by it would end others' matches.
pub(super) fn label(request: &mut AllocationRequest) -> Option<String> {
    request.selectors.iter().all(|selector| selector.state == WantedState::Ready).then(|| {
        let run = format!("{:08x}", rand::random::<u32>());
        let value = request.actions.metadata.labels.entry(RUN_LABEL.into()).insert_entry(run);
        format!("{RUN_LABEL}={}", value.get())
    })
}

#[cfg(test)]
mod tests {
    use muster_proto::allocation::request_from_json;

    use super::*;

    #[test]
    fn every_selector_must_name_its_servers_and_joins_are_not_labelled() {
        let cases = [
            ("", false, true),
            (r#"{"matchLabels":{"a":"b"}}"#, true, true),
            (r#"{"matchLabels":{"a":"b"}},{}"#, false, true),
            (r#"{"matchExpressions":[{"key":"a","operator":"In","values":["b"]}]}"#, true, true),
            (r#"{"matchExpressions":[{"key":"a","operator":"NotIn","values":["b"]}]}"#, false, true),
            (r#"{"matchExpressions":[{"key":"agones.dev/fleet","operator":"Exists"}]}"#, false, true),
            (r#"{"gameServerState":"ALLOCATED"}"#, false, false),
        ];
        for (selectors, named, labelled) in cases {
            let body = format!(r#"{{"gameServerSelectors":[{selectors}]}}"#);
            let mut request = request_from_json(body.as_bytes()).unwrap().0;
            assert_eq!([is_named(&request), label(&mut request).is_some()], [named, labelled], "{selectors}");
            assert_eq!(request.actions.metadata.labels.contains_key(RUN_LABEL), labelled);
        }
    }
}
