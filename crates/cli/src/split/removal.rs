//! Whether a split can be removed. Without it, a policy gives matches to any Ready server.

use anyhow::bail;
use muster_model::admin_api::Status;

use super::change::{Planned, split_of};
use super::figures::{ready_other, text_of};
use crate::policies::StoredPolicy;

pub(super) fn check(plan: &[Planned], status: &Status) -> anyhow::Result<()> {
    for Planned { policy, .. } in plan {
        if let Some(obstacle) = obstacle_at(policy, status) {
            bail!("{}: {obstacle}, or pass --skip-server-check", policy.full_name());
        }
    }
    Ok(())
}

fn obstacle_at(policy: &StoredPolicy, status: &Status) -> Option<String> {
    let Some(stored) = split_of(policy) else {
        return Some("its split cannot be read; set another".into());
    };
    if stored.builds().iter().filter(|it| it.weight > 0).count() > 1 {
        return Some("several builds still have weight; run `muster split end BUILD` first".into());
    }
    let shown = policy.shown_in(status).and_then(|it| it.split.as_ref());
    let Some(shown) = shown.filter(|it| text_of(it) == stored.to_string()) else {
        return Some("the gateway does not show its split; check --admin".into());
    };
    let held_back = shown.builds.iter().filter(|it| it.weight == 0).find_map(|build| {
        let name = format!("{}={}", shown.label, build.value);
        match &build.servers {
            None => Some(format!("the servers of {name} cannot be counted; check that its Fleet is gone")),
            // A Fleet whose servers are all in matches makes Ready ones as those end.
            Some(servers) if servers.ready > 0 || servers.allocated > 0 => Some(format!(
                "{name} has {} Ready and {} Allocated servers, and would get matches again; delete its Fleet first",
                servers.ready, servers.allocated
            )),
            Some(_) => None,
        }
    });
    held_back.or_else(|| {
        let count = ready_other(status, policy.shown_in(status)?, shown).filter(|count| *count > 0)?;
        Some(format!(
            "Ready servers of none of its builds would get matches, {count} in all; delete them first"
        ))
    })
}
