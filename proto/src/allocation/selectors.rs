//! A request message's selectors, in today's spelling and the older one, to the validated model.

use std::mem::take;

use muster_model::labels::{Expression, LabelSelector, Labels, Operator};
use muster_model::request::{
    Bounds, CounterSelector, ListSelector, MAX_SELECTORS, PlayerSelector, Selector, WantedState,
};
use muster_model::validation::Invalid;

use crate::generated::allocation as pb;

/// In each selector.
const MAX_EXPRESSIONS: usize = 256;

/// Never empty. As in Agones, the older selectors are validated even when they go unused.
pub(super) fn take_selectors(request: &mut pb::AllocationRequest) -> Result<Vec<Selector>, Invalid> {
    const PREFERRED: &str = "preferredGameServerSelectors";
    let current = selectors("gameServerSelectors", take(&mut request.game_server_selectors))?;
    // The required selector takes the last place.
    at_most(PREFERRED, request.preferred_game_server_selectors.len(), MAX_SELECTORS - 1)?;
    let mut older = selectors(PREFERRED, take(&mut request.preferred_game_server_selectors))?;
    let required = selector(request.required_game_server_selector.take().unwrap_or_default())
        .map_err(|error| error.within("requiredGameServerSelector"))?;
    if !current.is_empty() {
        return Ok(current);
    }
    older.push(required);
    Ok(older)
}

pub(super) fn at_most(field: &str, count: usize, limit: usize) -> Result<(), Invalid> {
    if count > limit {
        return Err(Invalid::new(field, format_args!("{count} entries is above the limit of {limit}")));
    }
    Ok(())
}

pub(super) fn each<M, T>(
    field: &str,
    items: Vec<M>,
    limit: usize,
    convert: impl Fn(M) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    at_most(field, items.len(), limit)?;
    let convert = |(n, item)| convert(item).map_err(|error| error.within(format_args!("{field}[{n}]")));
    items.into_iter().enumerate().map(convert).collect()
}

pub(super) fn label_selector(
    match_labels: Labels,
    expressions: Vec<pb::LabelMatchExpressions>,
) -> Result<LabelSelector, Invalid> {
    let match_expressions = each("matchExpressions", expressions, MAX_EXPRESSIONS, expression)?;
    let selector = LabelSelector { match_labels, match_expressions };
    selector.validate()?;
    Ok(selector)
}

fn selectors(field: &str, messages: Vec<pb::GameServerSelector>) -> Result<Vec<Selector>, Invalid> {
    each(field, messages, MAX_SELECTORS, selector)
}

fn selector(message: pb::GameServerSelector) -> Result<Selector, Invalid> {
    use pb::game_server_selector::GameServerState;
    let state = match GameServerState::try_from(message.game_server_state) {
        Ok(GameServerState::Ready) => WantedState::Ready,
        Ok(GameServerState::Allocated) => WantedState::Allocated,
        Err(unknown) => return Err(Invalid::new("gameServerState", unknown)),
    };
    let match_expressions = each("matchExpressions", message.match_expressions, MAX_EXPRESSIONS, expression)?;
    let counters = message.counters.into_iter().map(|(key, counter)| {
        let count = Bounds { min: counter.min_count, max: counter.max_count };
        let available = Bounds { min: counter.min_available, max: counter.max_available };
        (key, CounterSelector { count, available })
    });
    let lists = message.lists.into_iter().map(|(key, list)| {
        let contains = Some(list.contains_value).filter(|value| !value.is_empty());
        let available = Bounds { min: list.min_available, max: list.max_available };
        (key, ListSelector { contains, available })
    });
    let pb::PlayerSelector { min_available, max_available } = message.players.unwrap_or_default();
    let selector = Selector {
        state,
        labels: LabelSelector { match_labels: message.match_labels, match_expressions },
        counters: counters.collect(),
        lists: lists.collect(),
        players: PlayerSelector { min_available, max_available },
    };
    selector.validate()?;
    Ok(selector)
}

fn expression(message: pb::LabelMatchExpressions) -> Result<Expression, Invalid> {
    use pb::label_match_expressions::Operator as Wire;
    let operator = match Wire::try_from(message.operator) {
        Ok(Wire::In) => Operator::In,
        Ok(Wire::NotIn) => Operator::NotIn,
        Ok(Wire::Exists) => Operator::Exists,
        Ok(Wire::DoesNotExist) => Operator::DoesNotExist,
        Err(unknown) => return Err(Invalid::new("operator", unknown)),
    };
    Ok(Expression { key: message.key, operator, values: message.values })
}
