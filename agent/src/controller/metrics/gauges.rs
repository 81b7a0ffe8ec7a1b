//! Gauges that are read from the cache at each scrape, so that an object's series go when it does.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use muster_model::resources::{Share, State};
use parking_lot::{Mutex, RwLock};
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntGaugeVec, Registry};

use crate::controller::cache::{
    AutoscalerView, Cache, Cached, FleetView, NO_FLEET, ServerView, SetView, fleet_of,
};
use crate::store::Key;

const SERVERS: (&str, &str) = ("agones_gameservers_count", "Servers in each state.");

#[derive(Clone)]
pub(in crate::controller) struct Gauges {
    cache: Arc<Mutex<Weak<RwLock<Cache>>>>,
    /// A registry tells collectors apart by what they describe, and one name is enough for that.
    described: Desc,
}

impl Gauges {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let described = Desc::new(SERVERS.0.into(), SERVERS.1.into(), Vec::new(), HashMap::new())?;
        let gauges = Self { cache: Arc::default(), described };
        registry.register(Box::new(gauges.clone()))?;
        Ok(gauges)
    }

    /// Until the cache is dropped, with the Lease.
    pub(in crate::controller) fn read_from(&self, cache: &Arc<RwLock<Cache>>) {
        *self.cache.lock() = Arc::downgrade(cache);
    }
}

impl Collector for Gauges {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.described]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let cache = self.cache.lock().upgrade();
        let snapshot = cache.and_then(|cache| Snapshot::of(&cache.read()));
        snapshot.and_then(|snapshot| snapshot.families().ok()).unwrap_or_default()
    }
}

/// Quick to take, so that jobs do not wait for a scrape.
struct Snapshot {
    servers: Vec<Arc<Cached<ServerView>>>,
    fleets: Vec<FleetWithSets>,
    autoscalers: Vec<Arc<Cached<AutoscalerView>>>,
    servers_per_node: Vec<u32>,
}

struct FleetWithSets {
    fleet: Arc<Cached<FleetView>>,
    sets: Vec<Arc<Cached<SetView>>>,
}

fn add_gauges(scrape: &Registry, name: &str, help: &str, labels: &[&str]) -> prometheus::Result<IntGaugeVec> {
    prometheus::register_int_gauge_vec_with_registry!(name, help, labels, scrape)
}

impl Snapshot {
    /// Half a first listing would look like a loss of servers.
    fn of(cache: &Cache) -> Option<Self> {
        let with_sets = |fleet: &Arc<Cached<FleetView>>| FleetWithSets {
            fleet: fleet.clone(),
            sets: cache.sets_of(&fleet.object),
        };
        cache.has_ever_synced.then(|| Self {
            servers: cache.servers.iter().map(|(_, it)| it.clone()).collect(),
            fleets: cache.fleets.iter().map(|(_, it)| with_sets(it)).collect(),
            autoscalers: cache.autoscalers.iter().map(|(_, it)| it.clone()).collect(),
            servers_per_node: cache.servers_per_node(),
        })
    }

    fn families(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let scrape = &Registry::new();
        self.write_servers(scrape)?;
        self.write_fleets(scrape)?;
        self.write_autoscalers(scrape)?;
        let nodes = add_gauges(
            scrape,
            "agones_nodes_count",
            "Nodes without and with servers, also those with an agones.dev/ taint.",
            &["empty"],
        )?;
        let [empty, used] = ["true", "false"].map(|label| nodes.with_label_values(&[label]));
        self.servers_per_node.iter().for_each(|servers| if *servers == 0 { empty.inc() } else { used.inc() });
        Ok(scrape.gather())
    }

    fn write_servers(&self, scrape: &Registry) -> prometheus::Result<()> {
        let gauges = add_gauges(scrape, SERVERS.0, SERVERS.1, &["type", "fleet_name", "namespace"])?;
        let fleets: BTreeSet<_> = self.fleets.iter().map(|it| it.fleet.object.key()).collect();
        let mut counts: HashMap<Key, HashMap<State, i64>> =
            fleets.iter().map(|fleet| (fleet.clone(), HashMap::new())).collect();
        for server in &self.servers {
            let fleet = fleet_of(&server.object, |fleet| fleets.contains(fleet));
            *counts.entry(fleet).or_default().entry(server.view.state()).or_default() += 1;
        }
        for (fleet, counts) in &counts {
            for state in State::ALL {
                let gauge =
                    gauges.with_label_values(&[&*format!("{state:?}"), &fleet.name, &fleet.namespace]);
                gauge.set(counts.get(&state).copied().unwrap_or_default());
            }
        }
        Ok(())
    }

    fn write_fleets(&self, scrape: &Registry) -> prometheus::Result<()> {
        let labels = ["name", "namespace", "type"];
        let replicas = add_gauges(
            scrape,
            "agones_fleets_replicas_count",
            "A Fleet's servers: desired, total, ready, reserved and allocated.",
            &labels,
        )?;
        let rollout = add_gauges(
            scrape,
            "agones_fleet_rollout_percent",
            "Two counts: current_replicas of the current template, and desired_replicas.",
            &labels,
        )?;
        let sums = |name, help, label| add_gauges(scrape, name, help, &["name", "namespace", "type", label]);
        let counters = sums(
            "agones_fleet_counters",
            "A Fleet's total_count, total_capacity, allocated_count and allocated_capacity.",
            "counter",
        )?;
        let lists = sums(
            "agones_fleet_lists",
            "The same sums of a Fleet's lists as agones_fleet_counters has.",
            "list",
        )?;
        for FleetWithSets { fleet, sets } in &self.fleets {
            let key = fleet.object.key();
            let totals = &fleet.view.status.totals;
            let set = |gauges: &IntGaugeVec, kind: &str, value: i32| {
                gauges.with_label_values(&[&*key.name, &key.namespace, kind]).set(value.into());
            };
            set(&replicas, "total", totals.replicas);
            set(&replicas, "ready", totals.ready_replicas);
            set(&replicas, "reserved", totals.reserved_replicas);
            set(&replicas, "allocated", totals.allocated_replicas);
            if let Ok(spec) = &fleet.view.spec {
                let active = sets.iter().rfind(|set| {
                    !set.object.is_terminating()
                        && set.view.spec.as_ref().is_ok_and(|it| it.template.means_the_same(&spec.template))
                });
                set(&replicas, "desired", spec.replicas);
                set(&rollout, "desired_replicas", spec.replicas);
                set(&rollout, "current_replicas", active.map_or(0, |set| set.view.status.totals.replicas));
            }
            for (gauges, all) in [(&counters, &totals.counters), (&lists, &totals.lists)] {
                for (name, sums) in all {
                    for (kind, value) in [
                        ("total_count", sums.count),
                        ("total_capacity", sums.capacity),
                        ("allocated_count", sums.allocated_count),
                        ("allocated_capacity", sums.allocated_capacity),
                    ] {
                        gauges.with_label_values(&[&*key.name, &key.namespace, kind, name]).set(value);
                    }
                }
            }
        }
        Ok(())
    }

    fn write_autoscalers(&self, scrape: &Registry) -> prometheus::Result<()> {
        let gauges = |end: &str, help, more: &[&str]| {
            let labels = [&["name", "fleet_name", "namespace"], more].concat();
            add_gauges(scrape, &format!("agones_fleet_autoscalers_{end}"), help, &labels)
        };
        let able = gauges("able_to_scale", "1 while the autoscaler can scale its Fleet.", &[])?;
        let limited = gauges("limited", "1 while a minimum or a maximum changes the result.", &[])?;
        let current = gauges("current_replicas_count", "Servers that the Fleet had.", &[])?;
        let desired = gauges("desired_replicas_count", "Servers that the Fleet should have.", &[])?;
        let limits = gauges("buffer_limits", "The min and max of the buffer in force.", &["type"])?;
        let size =
            gauges("buffer_size", "The size of the buffer in force, as a count or a percentage.", &["type"])?;
        for autoscaler in &self.autoscalers {
            let key = autoscaler.object.key();
            let AutoscalerView { spec, status, .. } = &autoscaler.view;
            let fleet = spec.as_ref().map_or(NO_FLEET, |spec| &spec.fleet_name);
            let set = |gauges: &IntGaugeVec, more: &[&str], value: i64| {
                gauges.with_label_values(&[&[&*key.name, fleet, &key.namespace], more].concat()).set(value);
            };
            set(&able, &[], status.able_to_scale.into());
            set(&limited, &[], status.scaling_limited.into());
            set(&current, &[], status.current_replicas.into());
            set(&desired, &[], status.desired_replicas.into());
            if let Some(buffer) =
                spec.as_ref().ok().and_then(|spec| spec.policy.buffer_in_force(&status.last_applied_policy))
            {
                set(&limits, &["min"], buffer.min_replicas.into());
                set(&limits, &["max"], buffer.max_replicas.into());
                match buffer.buffer_size {
                    Some(Share::Count(count)) => set(&size, &["count"], count),
                    Some(Share::Percent(percent)) => set(&size, &["percentage"], percent),
                    None => {}
                }
            }
        }
        Ok(())
    }
}
