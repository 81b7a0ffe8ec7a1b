//! What a change writes to each policy, and when it is refused.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, ensure};
use muster_model::admin_api::PolicyStatus;
use muster_model::split::{MAX_BUILDS, SPLIT_ANNOTATION, Split};
use muster_model::validation::quoted;

use super::figures::text_of;
use crate::policies::{Edit, StoredPolicy};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Change {
    Set(Split),
    /// With the build that stays. The others keep weight 0, since without a split their servers would get matches.
    End(String),
    Remove,
}

pub(super) struct Planned {
    pub(super) policy: StoredPolicy,
    /// The annotation that it is to have.
    pub(super) text: Option<String>,
}

impl Change {
    /// Takes the annotation's own form, with or without its colon and commas.
    pub(super) fn set(words: &[String]) -> anyhow::Result<Self> {
        let text = words.join(" ");
        let mut parts = text.split([' ', '\t', '\n', ',', ':']).filter(|it| !it.is_empty());
        let label = parts.next().filter(|it| !it.contains('='));
        let label =
            label.context("name a label and its builds, as in `muster split set build 41=90 42=10`")?;
        let punctuated = format!("{label}: {}", Vec::from_iter(parts).join(", "));
        text.parse().or_else(|_| punctuated.parse()).map(Self::Set).map_err(|why: String| anyhow!(why))
    }

    pub(super) fn plan(&self, chosen: Vec<StoredPolicy>) -> anyhow::Result<Vec<Planned>> {
        let is_concerned = |it: &StoredPolicy| match self {
            Self::Set(_) => true,
            // One that cannot be read gives no match, and must not hold up a rollback.
            Self::End(_) => split_of(it).is_some(),
            Self::Remove => it.split.is_some(),
        };
        let policies = Vec::from_iter(chosen.into_iter().filter(is_concerned));
        ensure!(!policies.is_empty(), "none of these policies has a split that can be read");
        // Each namespace may be another team's, with builds of its own.
        let namespaces = BTreeSet::from_iter(policies.iter().map(|it| quoted(&it.namespace)));
        ensure!(
            namespaces.len() == 1,
            "the policies are in several namespaces: {}; say which, with --policy-namespace",
            Vec::from_iter(namespaces).join(", ")
        );
        if let Self::End(kept) = self {
            let has_it = |split: Split| split.builds().iter().any(|it| it.value == *kept);
            ensure!(
                policies.iter().filter_map(split_of).any(has_it),
                "{} is no build of these policies; use `muster split set`",
                quoted(kept)
            );
        }
        Ok(policies.into_iter().map(|policy| Planned { text: self.text_for(&policy), policy }).collect())
    }

    fn text_for(&self, policy: &StoredPolicy) -> Option<String> {
        match (self, split_of(policy)) {
            (Self::Set(split), _) => Some(split.to_string()),
            (Self::End(kept), Some(split)) => {
                // A cluster that was promoted early is rolled back too.
                let mut values = Vec::from_iter(split.builds().iter().map(|it| &it.value));
                if !values.contains(&kept) {
                    values.truncate(MAX_BUILDS - 1);
                    values.push(kept);
                }
                let builds = values.iter().map(|it| format!("{it}={}", if *it == kept { 100 } else { 0 }));
                Some(format!("{}: {}", split.label(), Vec::from_iter(builds).join(", ")))
            }
            (Self::End(_), None) | (Self::Remove, _) => None,
        }
    }

    /// Warnings of the namespace's other policies that an end does not reach.
    pub(super) fn left_out(&self, all: &[StoredPolicy], plan: &[Planned]) -> Vec<String> {
        let Self::End(kept) = self else { return Vec::new() };
        let is_beside = |it: &&StoredPolicy| {
            plan.iter().all(|planned| planned.policy.namespace == it.namespace && planned.policy != **it)
        };
        let has_ended = |split: Split| split.builds().iter().all(|it| it.weight == 0 || it.value == *kept);
        let open = all.iter().filter(is_beside).filter(|it| !split_of(it).is_some_and(has_ended));
        open.filter_map(|it| {
            Some(format!("{} still has the split {}", it.full_name(), quoted(it.split.as_ref()?)))
        })
        .collect()
    }
}

impl Planned {
    /// `None` if the policy has that annotation already.
    pub(super) fn edit(&self) -> Option<Edit<'_>> {
        (self.text != self.policy.split).then_some((&self.policy, self.text.as_deref()))
    }

    pub(super) fn is_shown_as(&self, shown: &PolicyStatus) -> bool {
        match &shown.problem {
            // A gateway shows no split of a policy that it skips.
            Some(problem) => !problem.contains(SPLIT_ANNOTATION),
            None => shown.split.as_ref().map(text_of) == self.text,
        }
    }
}

pub(super) fn split_of(policy: &StoredPolicy) -> Option<Split> {
    policy.split.as_ref()?.parse().ok()
}
