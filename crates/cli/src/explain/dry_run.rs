//! A request that the gateway plans but does not send.

use anyhow::ensure;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use muster_model::admin_api::Decision;
use muster_model::labels::{Expression, LabelSelector, Operator};
use muster_model::request::{AllocationRequest, Selector, WantedState};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use crate::admin_client::AdminArgs;
use crate::allocate::RequestArgs;

const LONGEST_PATH: usize = 60_000;

#[derive(Debug, Args)]
pub(super) struct DryRun {
    /// Tell where a request would go, and allocate nothing. Any request flag implies it
    #[arg(long, env = "MUSTER_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,
    // Before `request`, which takes its flags out of the matches.
    #[command(flatten)]
    typed: RequestWasTyped,
    #[command(flatten)]
    request: RequestArgs,
}

impl DryRun {
    pub(super) fn is_wanted(&self) -> bool {
        self.dry_run || self.typed.0
    }

    pub(super) async fn ask(&self, admin: &AdminArgs) -> anyhow::Result<Decision> {
        let request = self.request.build()?;
        let mut headers = self.request.headers();
        // The REST form has no place for these.
        for expression in request.multi_cluster.iter().flat_map(|it| &it.match_expressions) {
            headers.append(muster_proto::allocation::REQUIRE, requirement(expression).try_into()?);
        }
        let request = routing_fields(&request).to_string();
        let path = format!("/v1/explain?request={}", utf8_percent_encode(&request, NON_ALPHANUMERIC));
        ensure!(path.len() <= LONGEST_PATH, "the request's selectors are too long for a dry run");
        admin.ask_any(&path, &headers).await
    }
}

/// A variable such as `MUSTER_NAMESPACE` shapes a dry run, but does not ask for one.
#[derive(Debug)]
struct RequestWasTyped(bool);

impl FromArgMatches for RequestWasTyped {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let request = RequestArgs::augment_args(Command::new("request"));
        let mut sources = request.get_arguments().map(|flag| matches.value_source(flag.get_id().as_str()));
        Ok(Self(sources.any(|source| source == Some(ValueSource::CommandLine))))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|typed| *self = typed)
    }
}

impl Args for RequestWasTyped {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

/// The REST form of what decides the route. Metadata may hold secrets, and so stays out of the URL.
fn routing_fields(request: &AllocationRequest) -> Value {
    let setting = request
        .multi_cluster
        .as_ref()
        .map(|it| json!({ "enabled": true, "policySelector": { "matchLabels": it.match_labels } }));
    let selectors: Vec<_> = request.selectors.iter().map(selector).collect();
    json!({ "namespace": request.namespace, "multiClusterSetting": setting, "gameServerSelectors": selectors })
}

fn selector(Selector { state, labels: wanted, counters, lists, players }: &Selector) -> Value {
    let counters = counters.iter().map(|(key, it)| {
        let bounds = json!({
            "minCount": it.count.min, "maxCount": it.count.max,
            "minAvailable": it.available.min, "maxAvailable": it.available.max,
        });
        (key.clone(), bounds)
    });
    let lists = lists.iter().map(|(key, it)| {
        let bounds = json!({ "containsValue": it.contains, "minAvailable": it.available.min, "maxAvailable": it.available.max });
        (key.clone(), bounds)
    });
    let mut fields = labels(wanted);
    fields["gameServerState"] = if *state == WantedState::Ready { "READY" } else { "ALLOCATED" }.into();
    fields["counters"] = Map::from_iter(counters).into();
    fields["lists"] = Map::from_iter(lists).into();
    fields["players"] =
        json!({ "minAvailable": players.min_available, "maxAvailable": players.max_available });
    fields
}

fn labels(selector: &LabelSelector) -> Value {
    let expressions = selector.match_expressions.iter();
    let expressions = expressions
        .map(|it| json!({ "key": it.key, "operator": format!("{:?}", it.operator), "values": it.values }));
    json!({ "matchLabels": selector.match_labels, "matchExpressions": Value::from_iter(expressions) })
}

fn requirement(Expression { key, operator, values }: &Expression) -> String {
    match operator {
        Operator::In => format!("{key} in ({})", values.join(",")),
        Operator::NotIn => format!("{key} notin ({})", values.join(",")),
        Operator::Exists => key.clone(),
        Operator::DoesNotExist => format!("!{key}"),
    }
}

#[cfg(test)]
mod tests {
    use muster_proto::allocation::request_from_json;

    use super::*;

    #[test]
    fn the_gateway_reads_back_all_that_decides_the_route_and_no_metadata() {
        let expressions = json!([
            { "key": "a", "operator": "In", "values": ["1"] }, { "key": "b", "operator": "NotIn", "values": ["2"] },
            { "key": "c", "operator": "Exists" }, { "key": "d", "operator": "DoesNotExist" },
        ]);
        let rich = json!({
            "namespace": "games",
            "multiClusterSetting": { "enabled": true, "policySelector": { "matchLabels": { "region": "eu" } } },
            "gameServerSelectors": [{
                "gameServerState": "ALLOCATED", "matchLabels": { "x": "y" }, "matchExpressions": expressions,
                "counters": { "c": { "minCount": 1, "maxCount": 2, "minAvailable": 3, "maxAvailable": 4 } },
                "lists": { "l": { "containsValue": "v", "minAvailable": 1 }, "m": { "maxAvailable": 2 } },
                "players": { "minAvailable": 1, "maxAvailable": 5 },
            }, {}],
        });
        let read = |body: &Value| request_from_json(body.to_string().as_bytes()).unwrap();
        for mut body in [json!({ "namespace": "games" }), rich] {
            let want = read(&body).0;
            body["metadata"] = json!({ "annotations": { "password": "secret" } });
            assert_eq!(read(&routing_fields(&read(&body).0)), (want, Vec::new()));
        }
    }
}
