//! A request's selectors for people to read.

use std::fmt::Write;

use super::AllocationRequest;

const MAX_BYTES: usize = 200;

impl AllocationRequest {
    /// It leaves out the values of lists, which may name players.
    pub fn selectors_in_short(&self) -> String {
        let mut text = String::new();
        for (n, selector) in self.selectors.iter().take(4).enumerate() {
            _ = write!(text, "{}{:?}", if n == 0 { "" } else { "; or " }, selector.state);
            let labels = selector.labels.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
            let expressions = selector.labels.match_expressions.iter().map(|it| {
                format!("{} {:?} ({})", it.key, it.operator, it.values[..it.values.len().min(64)].join(","))
            });
            let counters = selector.counters.keys().map(|key| format!("counter {key:.64}"));
            let lists = selector.lists.keys().map(|key| format!("list {key:.64}"));
            for (n, term) in labels.chain(expressions).chain(counters).chain(lists).take(8).enumerate() {
                text.extend([if n == 0 { " " } else { ", " }, &term]);
            }
        }
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text.shrink_to_fit();
        text
    }
}
