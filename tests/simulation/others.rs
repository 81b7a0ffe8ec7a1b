//! Everyone else who writes to GameServers: games, a controller and a stock allocator.

use std::ops::Range;
use std::sync::Arc;

use muster_agent::store::{Key, Kind, Store};
use muster_model::labels::{FLEET_LABEL, LAST_ALLOCATED};
use muster_model::receipt::SDK_COUNTS;
use muster_model::resources::State;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::record::{KEYED, LIFE, Life, LifeId, PLAYERS, SEATS, UNKEYED, Writer, order_mark};
use crate::world::{BUSY, CLUSTERS, Dice, NAMESPACE, Time, World};

pub(crate) const CAPACITY: i64 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deed {
    NewServer,
    GameUpdate,
    StockAllocation,
    StockReallocation,
    /// A player whom no matchmaker sent arrives, and the game counts them.
    WalkIn,
    Shutdown,
    BackToReady,
}

/// Requests for a `Lobby` join an Allocated server if they can. Those for `Scarce` outnumber its servers, and wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fleet {
    Solo,
    Lobby,
    Scarce,
}

impl Deed {
    pub(crate) const ALL: [Self; 7] = [
        Self::NewServer,
        Self::GameUpdate,
        Self::StockAllocation,
        Self::StockReallocation,
        Self::WalkIn,
        Self::Shutdown,
        Self::BackToReady,
    ];

    fn suits(self, life: &Life) -> bool {
        match (self, life.state) {
            (Self::GameUpdate, State::Ready | State::Allocated) | (Self::StockAllocation, State::Ready) => {
                true
            }
            (Self::StockReallocation | Self::WalkIn, State::Allocated) => life.seats < CAPACITY,
            // A game that nobody was sent to waits for ever, so that no leak goes unseen.
            (Self::Shutdown | Self::BackToReady, State::Allocated) => life.has_players,
            _ => false,
        }
    }

    fn patch(self, id: &LifeId, life: &Life, now: Time) -> Value {
        match self {
            Self::NewServer | Self::GameUpdate => {
                json!({ "metadata": { "annotations": { "tick": format!("{now:?}") } } })
            }
            Self::StockAllocation | Self::StockReallocation => json!({
                "metadata": { "annotations": { LAST_ALLOCATED: format!("stock at {now:?}") } },
                "status": { "state": "Allocated", "counters": { SEATS: { "count": life.seats + 1 } } },
            }),
            Self::WalkIn => json!({
                "metadata": { "annotations": { SDK_COUNTS: json!({ format!("c:{SEATS}"): format!("{now:?}") }).to_string() } },
                "status": { "counters": { SEATS: { "count": life.seats + 1 } } },
            }),
            Self::Shutdown => json!({ "status": { "state": "Shutdown" } }),
            Self::BackToReady => {
                let mut annotations = json!({ LIFE: (id.number + 1).to_string() });
                life.orders.iter().for_each(|order| annotations[order_mark(*order)] = Value::Null);
                json!({ "metadata": { "annotations": annotations }, "status": ready_status() })
            }
        }
    }
}

impl Fleet {
    pub(crate) fn draw(dice: &Dice) -> Self {
        if dice.chance(0.7) { Self::Solo } else { Self::Lobby }
    }
}

fn ready_status() -> Value {
    let counter = |capacity| json!({ "count": 0, "capacity": capacity });
    json!({ "state": "Ready", "counters": { SEATS: counter(CAPACITY), KEYED: counter(99), UNKEYED: counter(99) }, "lists": { PLAYERS: { "values": [], "capacity": 99 } } })
}

pub(crate) async fn add_server(world: &World, cluster: usize, fleet: &str) {
    let name = format!("c{cluster}-gs{}", world.record().lives.len());
    let mut server = json!({
        "metadata": { "name": name, "labels": { "fleet": fleet }, "annotations": { LIFE: "0" } },
        "status": ready_status(),
    });
    if world.record().has_fleets {
        server["metadata"]["labels"][FLEET_LABEL] = fleet.into();
    }
    let created = world.stores[cluster].create(Kind::GameServer, NAMESPACE, server).await;
    world.record().commit(Writer::Other(Deed::NewServer), &created.expect("the name is new"));
}

pub(crate) async fn stock_the_clusters(world: &World) {
    for cluster in 0..CLUSTERS {
        for _ in 0..2 + world.dice.below(10) {
            add_server(world, cluster, &format!("{:?}", Fleet::draw(&world.dice))).await;
        }
    }
}

/// Adds a few `Scarce` servers, some together, within that many milliseconds from now.
pub(crate) async fn supply_scarce(world: &World, within: Range<u64>) {
    let (dice, start) = (world.dice.fork(), world.now());
    let mut times = Vec::from_iter((0..4).map(|_| start + dice.millis(within.clone())));
    times.sort();
    for time in times {
        world.until(time).await;
        for _ in 0..1 + usize::from(dice.chance(0.3)) {
            add_server(world, dice.below(CLUSTERS), &format!("{:?}", Fleet::Scarce)).await;
        }
    }
}

pub(crate) async fn write(world: &Arc<World>) {
    let dice = world.dice.fork();
    while world.now() < Time::from_millis(BUSY.end) {
        sleep(dice.millis(1..400)).await;
        let deed = if dice.chance(0.45) { Deed::NewServer } else { Deed::ALL[dice.below(Deed::ALL.len())] };
        if deed == Deed::NewServer {
            add_server(world, dice.below(CLUSTERS), &format!("{:?}", Fleet::draw(&dice))).await;
            continue;
        }
        let chosen = {
            let record = world.record();
            let suitable = record.lives.iter().filter(|(_, life)| life.ended.is_none() && deed.suits(life));
            dice.pick(suitable)
                .map(|(id, life)| (id.clone(), life.revision, deed.patch(id, life, world.now())))
        };
        if let Some((id, seen, patch)) = chosen {
            let key = Key::new(NAMESPACE, &id.server);
            let written = world.stores[id.cluster()].update(Kind::GameServer, &key, seen, patch).await;
            world.record().commit(Writer::Other(deed), &written.expect("the record has every commit"));
        }
    }
}
