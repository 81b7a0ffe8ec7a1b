//! Matchmakers. Each order is one request, sent again under its key if it has one.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use muster_model::allocation::Allocation;
use muster_model::request::AllocationRequest;
use muster_proto::allocation::{Call, request_from_json};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::network::{Connection, SERVING};
use crate::others::{self, Fleet};
use crate::processes::Service;
use crate::record::{CallId, KEYED, Order, OrderId, PLAYERS, SEATS, UNKEYED, order_mark};
use crate::world::{BUSY, CLUSTERS, Dice, NAMESPACE, Node, World};

const ORDERS: usize = 36;
const SCARCE_ORDERS: usize = 10;
/// How much longer than its deadline a caller waits for the answer to cross the network.
const GRACE: Duration = Duration::from_millis(100);

pub(crate) async fn call(world: &Arc<World>) {
    let dice = world.dice.fork();
    // Orders come in bursts, so that they contend for servers and share writes.
    let bursts: Vec<_> = (0..ORDERS / 2).map(|_| dice.millis(BUSY)).collect();
    let place = |_| {
        let (world, dice) = (world.clone(), dice.fork());
        let start = bursts[dice.below(bursts.len())] + dice.millis(0..30);
        tokio::spawn(async move {
            world.until(start).await;
            let only_cluster = dice.chance(0.25).then(|| dice.below(CLUSTERS));
            let wait = (only_cluster.is_none() && dice.chance(0.2)).then(|| dice.millis(200..6000));
            let order = Order { fleet: Fleet::draw(&dice), is_keyed: dice.chance(0.5), only_cluster, wait };
            pursue(&world, &dice, order).await;
        })
    };
    join_all((0..ORDERS).map(place)).await;
}

/// Orders for `Scarce` servers, which begin within that many milliseconds from now and wait up to `longest`.
pub(crate) async fn queue_up(world: &Arc<World>, within: Range<u64>, longest: u64) {
    let dice = world.dice.fork();
    let place = |_| {
        let (world, dice) = (world.clone(), dice.fork());
        let (delay, wait) = (dice.millis(within.clone()), Some(dice.millis(500..longest)));
        let order = Order { fleet: Fleet::Scarce, is_keyed: dice.chance(0.4), only_cluster: None, wait };
        tokio::spawn(async move {
            sleep(delay).await;
            pursue(&world, &dice, order).await;
        })
    };
    join_all((0..SCARCE_ORDERS).map(place)).await;
}

async fn pursue(world: &Arc<World>, dice: &Dice, order: Order) {
    let id = world.record().place(order);
    let request = request(id, order, &format!("{:?}", order.fleet));
    let tries = if !order.is_keyed {
        1
    } else if order.wait.is_some() {
        2
    } else if dice.chance(0.1) {
        7
    } else {
        3
    };
    for _ in 0..tries {
        let allowed = match order.wait {
            Some(wait) => wait + dice.millis(1000..5000),
            None if dice.chance(0.3) => dice.millis(300..3000),
            None => dice.millis(3000..8000),
        };
        let patience = match order.wait {
            Some(wait) if dice.chance(0.25) => dice.millis(5..wait.as_millis() as u64),
            None if dice.chance(0.15) => dice.millis(5..90),
            _ => allowed + GRACE,
        };
        // A matchmaker that restarts asks again for what it was already given.
        if send(world, dice, id, &request, allowed, patience).await.is_some() && dice.chance(0.5) {
            return;
        }
        sleep(dice.millis(0..1000)).await;
    }
}

/// Asks for the one server of a new fleet, before any report can have told a gateway of it.
pub(crate) async fn outrun_the_reports(world: &Arc<World>) {
    let (dice, allowed) = (world.dice.fork(), Duration::from_secs(10));
    let order = Order { fleet: Fleet::Solo, is_keyed: false, only_cluster: None, wait: None };
    let id = world.record().place(order);
    others::add_server(world, dice.below(CLUSTERS), "novel").await;
    sleep(Duration::from_millis(10)).await;
    send(world, &dice, id, &request(id, order, "novel"), allowed, allowed).await;
}

fn request(id: OrderId, order: Order, fleet: &str) -> AllocationRequest {
    let ready = json!({ "matchLabels": { "fleet": fleet } });
    let join = json!({
        "matchLabels": { "fleet": fleet },
        "gameServerState": "ALLOCATED",
        "counters": { SEATS: { "minAvailable": 1 } },
    });
    let add_one = json!({ "action": "Increment", "amount": 1 });
    let kind = if order.is_keyed { KEYED } else { UNKEYED };
    let request = json!({
        "namespace": NAMESPACE,
        "gameServerSelectors": if order.fleet == Fleet::Lobby { vec![join, ready] } else { vec![ready] },
        "metadata": { "annotations": { order_mark(id): "" } },
        "counters": { SEATS: add_one, kind: add_one },
        "lists": { PLAYERS: { "addValues": [id.to_string()] } },
    });
    request_from_json(request.to_string().as_bytes()).expect("the request is valid").0
}

async fn send(
    world: &Arc<World>,
    dice: &Dice,
    id: OrderId,
    request: &AllocationRequest,
    allowed: Duration,
    patience: Duration,
) -> Option<Allocation> {
    let order = world.record().orders[id];
    let to = match order.only_cluster {
        Some(cluster) => world.balance(Node::replicas_of(cluster), dice),
        None => world.balance(Node::gateways(), dice),
    }?;
    let serving = world.record().call_sent(id, to.id, allowed);
    let wait = order.wait.map(|wait| format!("{}ms", wait.as_millis()).parse().expect("it is ASCII"));
    let call = Call {
        request: request.clone(),
        timeout: Some(allowed),
        idempotency_key: order.is_keyed.then(|| id.into()),
        attempt: None,
        headers: wait.map(|wait| ("muster-wait".parse().expect("it is a name"), wait)).into_iter().collect(),
        extensions: Default::default(),
    };
    let remote = world.clone();
    let handler = async move |service: Service| {
        let _handling = Handling { world: &remote, call: serving };
        let outcome = SERVING.scope(serving, service.allocate(call)).await.outcome;
        remote.record().call_answered(serving, &outcome);
        outcome
    };
    let answer = timeout(patience, Connection::new(world, None, to, dice.fork()).exchange(handler)).await;
    let allocation = answer.ok().and_then(Result::ok).and_then(Result::ok);
    world.record().call_ended(serving, allocation.as_ref(), patience < allowed);
    allocation
}

struct Handling<'a> {
    world: &'a World,
    call: CallId,
}

impl Drop for Handling<'_> {
    fn drop(&mut self) {
        if let Some(call) = self.world.record().calls.get_mut(self.call) {
            call.handled_until = Some(self.world.now());
        }
    }
}
