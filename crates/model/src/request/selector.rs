//! Which servers a request accepts.

use std::collections::BTreeMap;

use crate::labels::LabelSelector;
use crate::resources::State;
use crate::server::Server;
use crate::validation::{Invalid, not_negative, validate_entries};

/// The default takes any Ready server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    pub state: WantedState,
    pub labels: LabelSelector,
    pub counters: BTreeMap<String, CounterSelector>,
    pub lists: BTreeMap<String, ListSelector>,
    pub players: PlayerSelector,
}

/// The two states from which a server can be allocated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WantedState {
    #[default]
    Ready,
    Allocated,
}

/// Inclusive. A maximum of 0 means none, but a minimum of 0 is a real bound.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Bounds {
    pub min: i64,
    pub max: i64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct CounterSelector {
    pub count: Bounds,
    pub available: Bounds,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct ListSelector {
    pub contains: Option<String>,
    pub available: Bounds,
}

/// Off when `max_available` is 0. Servers that do not track players always pass.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct PlayerSelector {
    pub min_available: u64,
    pub max_available: u64,
}

impl Selector {
    pub fn matches(&self, server: &Server) -> bool {
        WantedState::of(server.state) == Some(self.state)
            && self.labels.matches(&server.labels)
            && self.counters.iter().all(|(key, wanted)| {
                server.counters.get(key).is_some_and(|counter| {
                    wanted.count.hold(counter.count) && wanted.available.hold(counter.available())
                })
            })
            && self.lists.iter().all(|(key, wanted)| {
                server.lists.get(key).is_some_and(|list| {
                    wanted.available.hold(list.available())
                        && wanted.contains.as_ref().is_none_or(|value| list.values.contains(value))
                })
            })
            && server.players.is_none_or(|players| self.players.accepts(players.available()))
    }

    /// About how many comparisons it takes to match one server. Long text counts as several.
    pub fn weight(&self) -> usize {
        let text = |text: &String| 1 + text.len() / 64;
        let expressions = self.labels.match_expressions.iter().map(|it| 1 + it.values.len());
        // A value is looked for among all those of the server's list.
        let lists =
            self.lists.iter().map(|(key, it)| text(key) + it.contains.as_ref().map_or(0, |v| 8 + text(v)));
        1 + self.labels.match_labels.len()
            + expressions.chain(self.counters.keys().map(text)).chain(lists).sum::<usize>()
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        self.labels.validate()?;
        validate_entries("counters", &self.counters, |counter| {
            counter.count.validate("minCount", "maxCount")?;
            counter.available.validate("minAvailable", "maxAvailable")
        })?;
        validate_entries("lists", &self.lists, |list| list.available.validate("minAvailable", "maxAvailable"))
    }
}

impl WantedState {
    pub fn of(state: State) -> Option<Self> {
        match state {
            State::Ready => Some(Self::Ready),
            State::Allocated => Some(Self::Allocated),
            _ => None,
        }
    }
}

impl Bounds {
    pub(crate) fn hold(self, value: i64) -> bool {
        value >= self.min && (self.max == 0 || value <= self.max)
    }

    fn validate(self, min: &str, max: &str) -> Result<(), Invalid> {
        not_negative(min, Some(self.min))?;
        not_negative(max, Some(self.max))?;
        if self.max != 0 && self.max < self.min {
            return Err(Invalid::new(max, format_args!("must be 0 (no maximum) or at least {min}")));
        }
        Ok(())
    }
}

impl PlayerSelector {
    fn accepts(self, available: i64) -> bool {
        self.max_available == 0
            || u64::try_from(available)
                .is_ok_and(|free| (self.min_available..=self.max_available).contains(&free))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labels::{Expression, Operator};
    use crate::resources::{Counter, List};

    fn server() -> Server {
        Server {
            labels: [("mode".into(), "duel".into()), ("empty".into(), String::new())].into(),
            counters: [
                ("seats".into(), Counter { count: 3, capacity: 10 }),
                ("over".into(), Counter { count: 5, capacity: 4 }),
            ]
            .into(),
            lists: [("guests".into(), List { capacity: 3, values: vec!["a".into()] })].into(),
            players: Some(Counter { count: 2, capacity: 4 }),
            ..Server::new(State::Ready)
        }
    }

    fn expression(key: &str, operator: Operator, values: &[&str]) -> Selector {
        let values = values.iter().map(ToString::to_string).collect();
        let match_expressions = vec![Expression { key: key.into(), operator, values }];
        Selector { labels: LabelSelector { match_expressions, ..Default::default() }, ..Default::default() }
    }

    fn counter(key: &str, count: (i64, i64), available: (i64, i64)) -> Selector {
        let bounds = |(min, max)| Bounds { min, max };
        let wanted = CounterSelector { count: bounds(count), available: bounds(available) };
        Selector { counters: [(key.into(), wanted)].into(), ..Default::default() }
    }

    fn list(contains: Option<&str>, min: i64) -> Selector {
        let wanted = ListSelector { contains: contains.map(Into::into), available: Bounds { min, max: 0 } };
        Selector { lists: [("guests".into(), wanted)].into(), ..Default::default() }
    }

    fn players(min_available: u64, max_available: u64) -> Selector {
        Selector { players: PlayerSelector { min_available, max_available }, ..Default::default() }
    }

    #[test]
    fn every_part_must_hold() {
        let cases = [
            ("empty", Selector::default(), true),
            ("other state", Selector { state: WantedState::Allocated, ..Default::default() }, false),
            ("in", expression("mode", Operator::In, &["duel", "ctf"]), true),
            ("in needs the key", expression("map", Operator::In, &[""]), false),
            ("not in", expression("mode", Operator::NotIn, &["duel"]), false),
            ("not in passes a missing key", expression("map", Operator::NotIn, &["x"]), true),
            ("an empty value exists", expression("empty", Operator::Exists, &[]), true),
            ("does not exist", expression("mode", Operator::DoesNotExist, &[]), false),
            ("bounds are inclusive", counter("seats", (3, 3), (7, 7)), true),
            ("count too low", counter("seats", (4, 0), (0, 0)), false),
            ("too much room", counter("seats", (0, 0), (0, 6)), false),
            ("missing counter", counter("ghost", (0, 0), (0, 0)), false),
            ("a minimum of 0 rejects an over-full counter", counter("over", (0, 0), (0, 0)), false),
            ("list holds the value", list(Some("a"), 2), true),
            ("list lacks the value", list(Some("A"), 0), false),
            ("list lacks room", list(None, 3), false),
            ("players fit", players(2, 2), true),
            ("players do not fit", players(3, u64::MAX), false),
            ("no player maximum turns the filter off", players(3, 0), true),
        ];
        for (name, selector, want) in cases {
            assert_eq!(selector.matches(&server()), want, "{name}");
        }
    }

    #[test]
    fn refusals_name_the_field() {
        let cases = [
            (expression("mode", Operator::In, &[]), "matchExpressions[0].values"),
            (expression("mode", Operator::Exists, &["x"]), "matchExpressions[0].values"),
            (expression("mode", Operator::In, &["ok", "not ok"]), "matchExpressions[0].values[1]"),
            (expression("", Operator::Exists, &[]), "matchExpressions[0].key"),
            (counter("seats", (2, 1), (0, 0)), r#"counters["seats"].maxCount"#),
            (list(None, -1), r#"lists["guests"].minAvailable"#),
        ];
        for (selector, field) in cases {
            assert_eq!(selector.validate().unwrap_err().field, field);
        }
    }
}
