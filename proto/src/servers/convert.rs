//! Between the model and the messages.

use muster_model::labels::{Expression, LabelSelector, Operator};
use muster_model::listing::{
    ListedServer, MAX_SERVERS, Page, PageRequest, ServerFilter, parse_state, state_name,
};
use muster_model::resources::StatusPort;
use muster_model::validation::Invalid;

use crate::generated::agent::list_servers_request::LabelRequirement;
use crate::generated::agent::list_servers_response::{Port, Server};
use crate::generated::agent::{ListServersRequest, ListServersResponse};

pub(super) fn request_to(request: &PageRequest) -> ListServersRequest {
    let ServerFilter { names, states, labels } = &request.filter;
    let exact = labels.match_labels.iter().map(|(key, value)| LabelRequirement {
        key: key.clone(),
        values: vec![value.clone()],
        negated: false,
    });
    let expressions = labels.match_expressions.iter().map(|it| LabelRequirement {
        key: it.key.clone(),
        values: it.values.clone(),
        negated: matches!(it.operator, Operator::NotIn | Operator::DoesNotExist),
    });
    ListServersRequest {
        namespace: request.namespace.clone(),
        names: names.clone(),
        states: states.iter().copied().map(state_name).collect(),
        labels: exact.chain(expressions).collect(),
        after: request.after.clone(),
        limit: request.limit.try_into().unwrap_or(u32::MAX),
    }
}

pub(super) fn request_from(message: ListServersRequest) -> Result<PageRequest, Invalid> {
    let expression = |LabelRequirement { key, values, negated }| {
        let operator = match (values.is_empty(), negated) {
            (false, false) => Operator::In,
            (false, true) => Operator::NotIn,
            (true, false) => Operator::Exists,
            (true, true) => Operator::DoesNotExist,
        };
        Expression { key, operator, values }
    };
    let states = message.states.iter().map(|it| parse_state(it)).collect::<Result<_, _>>();
    let match_expressions = message.labels.into_iter().map(expression).collect();
    let filter = ServerFilter {
        names: message.names,
        states: states.map_err(|reason| Invalid::new("states", reason))?,
        labels: LabelSelector { match_expressions, ..LabelSelector::default() },
    };
    filter.validate()?;
    let limit = (message.limit as usize).clamp(1, MAX_SERVERS);
    Ok(PageRequest { namespace: message.namespace, filter, after: message.after, limit })
}

pub(super) fn page_to(page: Page) -> ListServersResponse {
    let server = |ListedServer { name, state, address, ports, fleet, node, labels }| {
        let ports = ports.into_iter().map(|StatusPort { name, port }| Port { name, port }).collect();
        Server { name, state, address, ports, fleet, node, labels }
    };
    ListServersResponse { servers: page.servers.into_iter().map(server).collect(), next: page.next }
}

pub(super) fn page_from(message: ListServersResponse) -> Page {
    let server = |Server { name, state, address, ports, fleet, node, labels }| {
        let ports = ports.into_iter().map(|Port { name, port }| StatusPort { name, port }).collect();
        ListedServer { name, state, address, ports, fleet, node, labels }
    };
    Page { servers: message.servers.into_iter().map(server).collect(), next: message.next }
}

#[cfg(test)]
mod tests {
    use muster_model::resources::State;

    use super::*;
    use crate::allocation::parse_selector;

    #[test]
    fn a_request_arrives_as_it_was_sent_but_for_too_great_a_limit() {
        let match_expressions = parse_selector("a in (1,2),b!=3,c,!d").unwrap();
        let labels = LabelSelector { match_expressions, ..LabelSelector::default() };
        let filter = ServerFilter { names: vec!["x".into()], states: vec![State::RequestReady], labels };
        let request = PageRequest { namespace: "games".into(), filter, after: "w".into(), limit: usize::MAX };
        assert_eq!(request_from(request_to(&request)), Ok(PageRequest { limit: MAX_SERVERS, ..request }));
    }
}
