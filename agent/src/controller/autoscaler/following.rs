//! A Buffer rule that follows demand: its target, and what gateways are told of its Fleet.

use muster_model::admission::game_server::apply_defaults;
use muster_model::capacity::{Availability, Census, Group};
use muster_model::demand::ScalableFleet;
use muster_model::demand_buffer::{FleetSize, Reason};
use muster_model::labels::FLEET_LABEL;
use muster_model::resources::{BufferRule, Counter, FleetSpec, GameServer, ServerTemplate, State};
use muster_model::server::Server;

use super::sizing::{self, Target};
use crate::controller::cache::{Cache, Follower};
use crate::store::{Key, Object};

/// Also notes that `autoscaler` follows the Fleet's demand. `None` if the Fleet has gone.
pub(super) fn evaluate(
    cache: &mut Cache,
    autoscaler: Key,
    rule: &BufferRule,
    fleet: &Object,
    spec: &FleetSpec,
) -> Option<(Target, Reason)> {
    let key = fleet.key();
    let allocated = cache.totals_of_fleet(fleet).allocated_replicas;
    let plain = sizing::for_buffer(rule, allocated);
    let [replicas, allocated, floor, ceiling] =
        [spec.replicas, allocated, plain.replicas, rule.max_replicas].map(|it| it.max(0).unsigned_abs());
    let estimate = cache.demand.estimate(&key, FleetSize { replicas, allocated, floor, ceiling })?;

    let fresh = fresh_server(&key, &spec.template).filter(|_| !is_crash_looping(cache, fleet, spec));
    let offer =
        fresh.map(|fresh| ScalableFleet { name: key.name.to_string(), max_replicas: ceiling.into(), fresh });
    cache.demand.follow(key, Follower { autoscaler, offer });

    let target = Target {
        replicas: estimate.replicas.try_into().unwrap_or(i32::MAX),
        is_limited: estimate.is_limited || plain.is_limited && estimate.replicas == floor,
    };
    Some((target, estimate.reason))
}

/// What a new server of the Fleet looks like once it is Ready.
pub(super) fn fresh_server(fleet: &Key, template: &ServerTemplate) -> Option<Group> {
    let mut created = GameServer::new("", template.spec.clone());
    apply_defaults(&mut created);
    let status = created.status?;
    let mut labels = template.metadata.clone().unwrap_or_default().labels;
    labels.insert(FLEET_LABEL.into(), fleet.name.to_string());
    let players =
        template.spec.players.and(status.players).map(|it| Counter { count: 0, capacity: it.capacity });
    let server =
        Server { state: State::Ready, labels, counters: status.counters, lists: status.lists, players };
    let mut census = Census::default();
    census.add(&fleet.namespace, &server, Availability::Available);
    census.summary().groups.pop()
}

/// Waiters are then better counted in another Fleet or cluster.
fn is_crash_looping(cache: &Cache, fleet: &Object, spec: &FleetSpec) -> bool {
    cache.sets_of(fleet).iter().any(|set| {
        let starting = || {
            let members = cache.members_of(&set.object);
            members.iter().filter(|it| it.view.state().is_before_ready() && !it.view.is_leaving()).count()
        };
        cache.crashes_of(&set.object).is_some_and(|it| it.is_crash_loop(starting()))
            && set.view.spec.as_ref().is_ok_and(|it| it.template.means_the_same(&spec.template))
    })
}
