//! Views without a stored object, for the planners' tests.

use muster_model::resources::State;

use super::{HasServerView, ServerView};

impl ServerView {
    pub(in crate::controller) fn sample(name: &str, state: State) -> Self {
        let object = serde_json::json!({ "metadata": { "name": name }, "status": { "state": state } });
        Self::from(&serde_json::from_str(&object.to_string()).unwrap())
    }
}

impl HasServerView for ServerView {
    fn view(&self) -> &ServerView {
        self
    }
}
