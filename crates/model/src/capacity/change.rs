//! What turns one summary into the next. An allocation changes two counts, however many fleets there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Group, InUse, Summary};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Change {
    /// Positions among the old groups.
    pub removed: BTreeSet<u32>,
    /// By position among the old groups: the new count of one that is otherwise the same.
    pub counts: BTreeMap<u32, u64>,
    /// By position among the new groups.
    pub added: BTreeMap<u32, Group>,
    pub overflowed: bool,
    /// Whole, if it has changed.
    pub in_use: Option<Vec<InUse>>,
}

impl Change {
    pub fn between(old: &Summary, new: &Summary) -> Self {
        let uncounted = |group: &Group| Group { count: 0, ..group.clone() };
        let positions: HashMap<_, u32> = old.groups.iter().map(uncounted).zip(0..).collect();
        let mut change = Self {
            removed: (0..).take(old.groups.len()).collect(),
            overflowed: new.overflowed,
            in_use: (old.in_use != new.in_use).then(|| new.in_use.clone()),
            ..Self::default()
        };
        let mut next = 0;
        for (position, group) in (0..).zip(&new.groups) {
            // Groups that stay keep their order.
            let Some(&kept) = positions.get(&uncounted(group)).filter(|it| **it >= next) else {
                change.added.insert(position, group.clone());
                continue;
            };
            next = kept + 1;
            change.removed.remove(&kept);
            if old.groups[kept as usize].count != group.count {
                change.counts.insert(kept, group.count);
            }
        }
        change
    }

    /// `None` if it was not made for a summary like `old`.
    pub fn apply(mut self, old: &Summary) -> Option<Summary> {
        let mut kept = (0..).zip(&old.groups).filter(|(position, _)| !self.removed.remove(position));
        let mut groups = Vec::new();
        for position in 0.. {
            let recount = |(position, group): (u32, &Group)| Group {
                count: self.counts.remove(&position).unwrap_or(group.count),
                ..group.clone()
            };
            let Some(group) = self.added.remove(&position).or_else(|| kept.next().map(recount)) else {
                break;
            };
            groups.push(group);
        }
        let is_used_up = self.removed.is_empty() && self.counts.is_empty() && self.added.is_empty();
        let in_use = self.in_use.unwrap_or_else(|| old.in_use.clone());
        is_used_up.then_some(Summary { groups, overflowed: self.overflowed, in_use })
    }
}
