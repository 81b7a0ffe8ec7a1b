//! Which rule of a policy applies, and what it answers.

use jiff::Timestamp;
use muster_model::resources::{
    Counter, GameServerSpec, List, RoomRule, ScalingKind, ScalingPolicy, ScalingRule, ScalingStep,
};
use muster_model::server::Server;
use muster_model::validation::quoted;

use super::sizing::{self, Supply, Target};
use crate::controller::cache::{Cache, Member};
use crate::controller::set::RemovalOrder;
use crate::store::Object;

/// The rules to try at `now`, in order, each with its name for `lastAppliedPolicy`.
pub(super) fn active_rules(policy: &ScalingPolicy, now: Timestamp) -> Vec<(String, &ScalingRule)> {
    policy.steps().into_iter().filter_map(|(name, step)| Some((name, active_rule(step, now)?))).collect()
}

fn active_rule(step: &ScalingStep, now: Timestamp) -> Option<&ScalingRule> {
    match (step.rule.kind, &step.schedule) {
        (ScalingKind::Schedule, Some(schedule)) => {
            schedule.window().ok()?.is_open(now).then_some(&schedule.policy)
        }
        _ => Some(&step.rule),
    }
}

/// For a rule that needs nothing but the Fleet.
pub(super) fn evaluate(
    rule: &ScalingRule,
    cache: &Cache,
    fleet: &Object,
    template: &GameServerSpec,
) -> Result<Target, String> {
    let totals = cache.totals_of_fleet(fleet);
    let for_room =
        |noun, rule: &RoomRule, sums: Option<_>, fresh: Option<_>, share: &dyn Fn(&Server) -> _| {
            let fault = |reason| format!("the {noun} {} {reason}", quoted(&rule.key));
            let (sums, fresh) = sums.zip(fresh).ok_or_else(|| fault("is not in the Fleet's template"))?;
            let mut supply = Supply { replicas: totals.replicas, sums, fresh, removable: Vec::new() };
            for server in removable_of_fleet(cache, fleet).iter().map(|it| &it.view.server) {
                supply.add_removable(server.state, share(server));
            }
            sizing::for_room(rule, &supply).map_err(fault)
        };
    match rule {
        ScalingRule { kind: ScalingKind::Buffer, buffer: Some(rule), .. } => {
            Ok(sizing::for_buffer(rule, totals.allocated_replicas))
        }
        ScalingRule { kind: ScalingKind::Counter, counter: Some(rule @ RoomRule { key, .. }), .. } => {
            let sums = totals.counters.get(key).copied();
            let fresh = template.counters.get(key).copied();
            for_room("counter", rule, sums, fresh, &|server| server.counters.get(key).copied())
        }
        ScalingRule { kind: ScalingKind::List, list: Some(rule @ RoomRule { key, .. }), .. } => {
            let size = |list: &List| Counter { count: list.count(), capacity: list.capacity };
            let sums = totals.lists.get(key).copied();
            let fresh = template.lists.get(key).map(size);
            for_room("list", rule, sums, fresh, &|server| server.lists.get(key).map(size))
        }
        other => Err(format!("a policy of type {:?} cannot be applied here", other.kind)),
    }
}

/// In the order in which a scale-down would take them.
fn removable_of_fleet(cache: &Cache, fleet: &Object) -> Vec<Member> {
    let mut servers = cache.servers_of_fleet(fleet);
    servers.retain(|server| server.view.is_removable());
    if let Some(spec) = cache.fleets.get(&fleet.key()).and_then(|cached| cached.view.spec.as_ref().ok()) {
        RemovalOrder {
            scheduling: spec.scheduling,
            priorities: &spec.priorities,
            loads: &cache.loads,
            keeps_ready: false,
            follows_demand: false,
        }
        .sort(&mut servers);
    }
    servers
}
