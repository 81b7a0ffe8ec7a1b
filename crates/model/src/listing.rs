//! Lists of servers: what an agent is asked and answers, and the JSON of a gateway's `GET /servers`.

use serde::{Deserialize, Serialize};

use crate::labels::{LabelSelector, Labels};
use crate::resources::{State, StatusPort};
use crate::server::Server;
use crate::validation::{Invalid, quoted};

/// In one page.
pub const MAX_SERVERS: usize = 5000;
/// Names, states, label keys and label values together. Each is compared with every server.
const MAX_TERMS: usize = 256;
/// A server counts once more toward a page's limit for each so many bytes of labels.
const BYTES_PER_SERVER: usize = 512;

/// A server must pass every part. An empty part passes all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ServerFilter {
    pub names: Vec<String>,
    pub states: Vec<State>,
    pub labels: LabelSelector,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PageRequest {
    pub namespace: String,
    pub filter: ServerFilter,
    /// The page starts after this name.
    pub after: String,
    pub limit: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Page {
    /// By name.
    pub servers: Vec<ListedServer>,
    /// The next page starts after this name. `None` on the last.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListedServer {
    pub name: String,
    /// Text, since a later agent may know more states.
    pub state: String,
    pub address: String,
    pub ports: Vec<StatusPort>,
    /// Empty outside a Fleet.
    pub fleet: String,
    pub node: String,
    pub labels: Labels,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerList {
    pub clusters: Vec<ClusterPage>,
    pub not_listed: Vec<NotListed>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterPage {
    pub cluster: String,
    /// The namespace in that cluster.
    pub namespace: String,
    pub servers: Vec<ListedServer>,
    /// Sent back with `cluster`, it gives the next page.
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

/// A cluster whose servers are unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NotListed {
    pub cluster: String,
    pub cause: String,
}

impl ServerFilter {
    pub fn matches(&self, name: &str, server: &Server) -> bool {
        (self.names.is_empty() || self.names.iter().any(|it| it == name))
            && (self.states.is_empty() || self.states.contains(&server.state))
            && self.labels.matches(&server.labels)
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let expressions: usize = self.labels.match_expressions.iter().map(|it| 1 + it.values.len()).sum();
        if self.names.len() + self.states.len() + self.labels.match_labels.len() + expressions > MAX_TERMS {
            let reason = format_args!("has more than {MAX_TERMS} names, states, labels and values");
            return Err(Invalid::new("filter", reason));
        }
        self.labels.validate()
    }
}

impl ListedServer {
    /// Toward a page's limit, which thus bounds its bytes too.
    pub fn weight(&self) -> usize {
        let bytes: usize = self.labels.iter().map(|(key, value)| key.len() + value.len()).sum();
        1 + bytes / BYTES_PER_SERVER
    }
}

pub fn state_name(state: State) -> String {
    format!("{state:?}")
}

/// In any letter case.
pub fn parse_state(text: &str) -> Result<State, String> {
    let found = State::ALL.into_iter().find(|it| state_name(*it).eq_ignore_ascii_case(text.trim()));
    found.ok_or_else(|| format!("{} is not one of {}", quoted(text), State::ALL.map(state_name).join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_must_pass_every_part_of_a_filter() {
        let server = Server { labels: [("map".into(), "dust".into())].into(), ..Server::new(State::Ready) };
        let cases: [(&[&str], &[State], _, _); 5] = [
            (&[], &[], None, true),
            (&["b", "a"], &[State::Error, State::Ready], Some("dust"), true),
            (&["b"], &[], None, false),
            (&[], &[State::Allocated], None, false),
            (&["a"], &[State::Ready], Some("snow"), false),
        ];
        for (names, states, map, want) in cases {
            let match_labels = map.map(|it| ("map".into(), it.into())).into_iter().collect();
            let filter = ServerFilter {
                names: names.iter().map(ToString::to_string).collect(),
                states: states.into(),
                labels: LabelSelector { match_labels, ..Default::default() },
            };
            assert_eq!(filter.matches("a", &server), want, "{filter:?}");
        }
    }

    #[test]
    fn a_filter_is_bounded_and_a_wrong_state_gets_the_right_ones() {
        let of = |count| ServerFilter { names: vec!["a".into(); count], ..Default::default() };
        assert_eq!([MAX_TERMS, MAX_TERMS + 1].map(|count| of(count).validate().is_ok()), [true, false]);
        assert_eq!(parse_state(" requestready"), Ok(State::RequestReady));
        assert!(parse_state("Running").unwrap_err().contains("Ready, Reserved"));
    }
}
