//! Which fleets have servers, in whatever state.

use std::collections::HashMap;

use muster_model::labels::FLEET_LABEL;

use super::stored::Stored;

#[derive(Default)]
pub(super) struct Fleets {
    sizes: HashMap<String, usize>,
}

impl Fleets {
    pub(super) fn has_servers(&self, fleet: &str) -> bool {
        self.sizes.contains_key(fleet)
    }

    pub(super) fn replace(&mut self, old: Option<&Stored>, new: Option<&Stored>) {
        let [old, new] = [old, new].map(|stored| stored?.entry.server.labels.get(FLEET_LABEL));
        if old == new {
            return;
        }
        if let Some(fleet) = new {
            *self.sizes.entry(fleet.clone()).or_default() += 1;
        }
        if let Some((fleet, size @ 2..)) = old.and_then(|fleet| self.sizes.remove_entry(fleet)) {
            self.sizes.insert(fleet, size - 1);
        }
    }
}
