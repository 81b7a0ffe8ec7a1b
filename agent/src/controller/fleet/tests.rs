//! Both planners together, over servers that they see late.

use jiff::Timestamp;
use muster_model::resources::{RollingUpdate, Scheduling, Share, State, Strategy as Rollout, StrategyKind};
use muster_model::strategies::seeded;
use proptest::prelude::*;

use super::*;
use crate::controller::cache::{NodeLoads, NodeStore, ServerView};
use crate::controller::set::{Crashes, RemovalOrder, plan};

/// Its servers never become Ready.
const BAD_TEMPLATE: usize = 3;

#[test]
fn a_pass_surges_and_keeps_the_floor() {
    let counts = |wanted, ready, busy| SetCounts { wanted, live: wanted.max(ready + busy), ready, busy };
    let none = SetCounts::default();
    type Case<'a> = (&'a str, SetCounts, &'a [SetCounts], i64, &'a [i64]);
    let cases: &[Case<'_>] = &[
        ("no rollout", none, &[], 10, &[]),
        ("the first pass", none, &[counts(10, 10, 0)], 3, &[8]),
        ("a bad image", counts(5, 0, 0), &[counts(8, 8, 0)], 5, &[8]),
        ("a bad image, and a rush", counts(5, 0, 0), &[counts(8, 0, 8)], 2, &[9]),
        ("a bad image, and the rush is over", counts(2, 0, 0), &[counts(9, 0, 0)], 4, &[8]),
        ("new servers are Ready", counts(5, 5, 0), &[counts(8, 8, 0)], 5, &[3]),
        ("mostly allocated", none, &[counts(10, 3, 7)], 3, &[9]),
        ("only matches are left", counts(3, 2, 0), &[counts(9, 2, 7)], 3, &[0]),
        ("more matches than replicas", counts(3, 3, 0), &[counts(0, 0, 12)], 0, &[0]),
        ("a bad set gives way first", none, &[counts(5, 0, 0), counts(8, 8, 0)], 0, &[0, 8]),
    ];
    for (name, active, old, wanted, left) in cases {
        assert_eq!(rollout::plan(10, &Rollout::default(), *active, old), (*wanted, left.to_vec()), "{name}");
    }
    let recreate = Rollout { kind: Some(StrategyKind::Recreate), rolling_update: None };
    assert_eq!(rollout::plan(10, &recreate, none, &[counts(10, 6, 4)]), (6, vec![0]));
}

#[derive(Debug, Clone)]
enum Step {
    Scale(i64),
    Template(usize),
    /// The game or a matchmaker moves a server on, if that is a step of its life.
    Move(usize, State),
    Watch(usize),
    RunSet(usize),
    RunFleet,
}

#[derive(Clone)]
struct Server {
    template: usize,
    state: State,
    seen: ServerView,
}

struct Model {
    replicas: i64,
    strategy: Rollout,
    template: usize,
    /// By template.
    wanted: [i64; BAD_TEMPLATE + 1],
    servers: Vec<Server>,
}

impl Model {
    fn seen(&self, template: usize) -> Vec<ServerView> {
        self.servers.iter().filter(|it| it.template == template).map(|it| it.seen.clone()).collect()
    }

    fn old_counts(&self) -> [SetCounts; BAD_TEMPLATE + 1] {
        std::array::from_fn(|n| {
            SetCounts::new(self.wanted[n].try_into().unwrap(), &totals(None, &self.seen(n)))
        })
    }

    fn count(&self, is_counted: impl Fn(&Server) -> bool) -> i64 {
        self.servers.iter().filter(|it| is_counted(it)).count().try_into().unwrap()
    }

    fn apply(&mut self, event: &Step) {
        let count = self.servers.len().max(1);
        match *event {
            Step::Scale(replicas) => self.replicas = replicas,
            Step::Template(template) => self.template = template,
            Step::Move(n, to) => self.servers.iter_mut().skip(n % count).take(1).for_each(|it| it.step(to)),
            Step::Watch(n) => {
                self.servers.iter_mut().skip(n % count).for_each(|it| it.seen.server.state = it.state)
            }
            Step::RunSet(template) => self.run_set(template),
            Step::RunFleet => self.run_fleet(),
        }
    }

    fn run_set(&mut self, template: usize) {
        let loads = NodeLoads::default();
        let keeps_ready = template != self.template;
        let order = RemovalOrder {
            scheduling: Scheduling::Distributed,
            priorities: &[],
            loads: &loads,
            keeps_ready,
            follows_demand: false,
        };
        let plan = plan(
            self.wanted[template].try_into().unwrap(),
            &self.seen(template),
            &order,
            &NodeStore::default(),
            Crashes::default(),
            Timestamp::MAX,
        );
        for chosen in plan.retire {
            let server = &mut self.servers[chosen.name.parse::<usize>().unwrap()];
            // The conditional write.
            if server.state == chosen.state() {
                assert!(!server.state.is_busy(), "a match was ended");
                (server.state, server.seen.server.state) = (State::Shutdown, State::Shutdown);
            }
        }
        for _ in 0..plan.create {
            let seen = ServerView::sample(&self.servers.len().to_string(), State::Starting);
            self.servers.push(Server { template, state: State::Starting, seen });
        }
    }

    fn run_fleet(&mut self) {
        let before = self.old_counts();
        let mut old = before.to_vec();
        let active = old.remove(self.template);
        let (wanted, mut all) = rollout::plan(self.replicas, &self.strategy, active, &old);
        let may_grow = |set: &SetCounts| set.wanted > 0 && !active.has_started();
        assert!(
            all.iter().zip(&old).all(|(now, was)| *now <= was.wanted || may_grow(was)),
            "an old set grew"
        );
        if self.strategy.kind.is_none() && old.iter().any(|set| set.wanted > 0) {
            let room = self.replicas + rollout::surge(&self.strategy, self.replicas)
                - old.iter().map(|it| it.live).sum::<i64>();
            assert!(wanted <= active.wanted.max(room), "the surge was passed");
        }
        all.insert(self.template, wanted);
        self.wanted = all.try_into().unwrap();

        let staying =
            |sets: &[SetCounts]| sets.iter().map(|it| it.ready.min(it.wanted - it.busy).max(0)).sum::<i64>();
        let floor =
            rollout::floor(&self.strategy, self.replicas - before.iter().map(|it| it.busy).sum::<i64>());
        assert!(
            self.strategy.kind.is_some() || staying(&self.old_counts()) >= floor.min(staying(&before)),
            "the floor was broken"
        );
    }

    /// With no lag and no new matches.
    fn settle(&mut self) {
        for _ in 0..30 {
            self.servers
                .iter_mut()
                .filter(|it| it.state == State::Starting)
                .for_each(|it| it.step(State::Ready));
            [Step::Watch(0), Step::RunFleet].iter().for_each(|event| self.apply(event));
            (0..=BAD_TEMPLATE).for_each(|template| self.run_set(template));
        }
    }
}

impl Server {
    fn step(&mut self, to: State) {
        let is_possible = match (self.state, to) {
            (State::Shutdown | State::Unhealthy, _) => false,
            (_, State::Ready) => self.template != BAD_TEMPLATE,
            (from, State::Reserved | State::Allocated) => from == State::Ready,
            _ => true,
        };
        self.state = if is_possible { to } else { self.state };
    }
}

fn event() -> impl Strategy<Value = Step> {
    use State::*;
    let state = prop::sample::select(vec![
        Ready, Ready, Allocated, Allocated, Allocated, Reserved, Unhealthy, Shutdown,
    ]);
    prop_oneof![
        1 => (0..16_i64).prop_map(Step::Scale),
        2 => (0..=BAD_TEMPLATE).prop_map(Step::Template),
        16 => (0..64_usize, state).prop_map(|(n, state)| Step::Move(n, state)),
        4 => (0..64_usize).prop_map(Step::Watch),
        8 => (0..=BAD_TEMPLATE).prop_map(Step::RunSet),
        5 => Just(Step::RunFleet),
    ]
}

fn strategy() -> impl Strategy<Value = Rollout> {
    let step = || {
        prop_oneof![(1..5_i64).prop_map(Share::Count), (1..100_i64).prop_map(Share::Percent)].prop_map(Some)
    };
    let steps = (step(), step())
        .prop_map(|(max_surge, max_unavailable)| RollingUpdate { max_surge, max_unavailable });
    let kind = prop::option::weighted(0.2, Just(StrategyKind::Recreate));
    (kind, steps).prop_map(|(kind, steps)| Rollout { kind, rolling_update: Some(steps) })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn rollouts_keep_their_rules_under_lag_and_always_finish(
        strategy in strategy(), events in prop::collection::vec(event(), 0..150), last in 0..BAD_TEMPLATE,
    ) {
        let mut model = Model { replicas: 10, strategy, template: 0, wanted: Default::default(), servers: Vec::new() };
        model.settle();
        events.iter().for_each(|event| model.apply(event));
        let busy = model.count(|it| it.state.is_busy());
        model.template = last;
        model.settle();

        prop_assert_eq!(model.count(|it| it.state.is_busy()), busy);
        prop_assert_eq!(model.count(|it| it.state == State::Ready && it.template == last), (model.replicas - busy).max(0));
        prop_assert_eq!(model.count(|it| it.state != State::Shutdown), model.replicas.max(busy));
        prop_assert!((0..=BAD_TEMPLATE).all(|template| template == last || model.wanted[template] == 0));
    }
}
