//! What the parts of one run share: the clock, chance, the stores and the running processes.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use muster_agent::store::MemoryStore;
use parking_lot::{Mutex, MutexGuard};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::TaskTracker;

use crate::faults::{self, Episode};
use crate::processes::Process;
use crate::record::Record;

pub(crate) const GATEWAYS: usize = 2;
pub(crate) const CLUSTERS: usize = 3;
pub(crate) const REPLICAS: usize = 2;
pub(crate) const NAMESPACE: &str = "games";
/// Calls, faults and other writers begin within this many milliseconds of the start.
pub(crate) const BUSY: Range<u64> = 1000..11_000;

/// Since the start of the run.
pub(crate) type Time = Duration;

/// A place where one process after another runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Node {
    Gateway(usize),
    Agent { cluster: usize, replica: usize },
}

/// Each activity has its own, so that a change to one leaves the draws of the others alone.
pub(crate) struct Dice(Mutex<SmallRng>);

pub(crate) struct World {
    pub(crate) dice: Dice,
    pub(crate) stores: [MemoryStore; CLUSTERS],
    pub(crate) episodes: Vec<Episode>,
    /// The latest process on each node.
    pub(crate) processes: Mutex<BTreeMap<Node, Arc<Process>>>,
    /// What a fault has held up, and the run must wait for.
    pub(crate) stragglers: TaskTracker,
    pub(crate) policies: tempfile::NamedTempFile,
    /// Whether each cluster's policy names one address that balances over its replicas, or both of theirs.
    pub(crate) is_balanced: [bool; CLUSTERS],
    record: Mutex<Record>,
    start: Instant,
}

impl Node {
    pub(crate) fn replicas_of(cluster: usize) -> impl Iterator<Item = Self> {
        (0..REPLICAS).map(move |replica| Self::Agent { cluster, replica })
    }

    pub(crate) fn gateways() -> impl Iterator<Item = Self> {
        (0..GATEWAYS).map(Self::Gateway)
    }

    pub(crate) fn cluster(self) -> Option<usize> {
        match self {
            Self::Gateway(_) => None,
            Self::Agent { cluster, .. } => Some(cluster),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gateway(n) => write!(f, "gateway{n}"),
            Self::Agent { cluster, replica } => write!(f, "c{cluster}-r{replica}"),
        }
    }
}

impl Dice {
    fn new(seed: u64) -> Self {
        Self(Mutex::new(SmallRng::seed_from_u64(seed)))
    }

    pub(crate) fn seed(&self) -> u64 {
        self.0.lock().random()
    }

    pub(crate) fn fork(&self) -> Self {
        Self::new(self.seed())
    }

    pub(crate) fn chance(&self, probability: f64) -> bool {
        self.0.lock().random_bool(probability)
    }

    pub(crate) fn below(&self, limit: usize) -> usize {
        self.0.lock().random_range(0..limit)
    }

    pub(crate) fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.0.lock().random_range(range))
    }

    pub(crate) fn pick<T>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items = Vec::from_iter(items);
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len())))
    }
}

impl World {
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        let dice = Dice::new(seed);
        let (episodes, is_balanced) = (faults::plan(&dice), [true, false, dice.chance(0.5)]);
        let has_fleets = dice.chance(0.7);
        Arc::new(Self {
            dice,
            stores: Default::default(),
            record: Mutex::new(Record { episodes: episodes.clone(), has_fleets, ..Record::default() }),
            episodes,
            processes: Mutex::default(),
            stragglers: TaskTracker::new(),
            policies: tempfile::NamedTempFile::new().expect("a temporary file can be made"),
            is_balanced,
            start: Instant::now(),
        })
    }

    pub(crate) fn now(&self) -> Time {
        self.start.elapsed()
    }

    pub(crate) async fn until(&self, time: Time) {
        sleep_until(self.start + time).await;
    }

    pub(crate) fn record(&self) -> MutexGuard<'_, Record> {
        let mut record = self.record.lock();
        record.now = self.now();
        record
    }

    pub(crate) fn process_on(&self, node: Node) -> Option<Arc<Process>> {
        self.processes.lock().get(&node).cloned()
    }

    /// One of those on `nodes` that a load balancer would send traffic to.
    pub(crate) fn balance(&self, nodes: impl Iterator<Item = Node>, dice: &Dice) -> Option<Arc<Process>> {
        dice.pick(nodes.filter_map(|node| self.process_on(node)).filter(|process| process.is_ready()))
    }

    pub(crate) fn end(&self) -> Record {
        let record = std::mem::take(&mut *self.record());
        // They refer back to the world, and would keep it alive.
        std::mem::take(&mut *self.processes.lock()).into_values().for_each(|process| process.end());
        record
    }
}
