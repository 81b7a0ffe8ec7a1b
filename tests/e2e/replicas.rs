//! Several agents of one cluster, and rolling restarts.

use std::cell::Cell;
use std::collections::VecDeque;
use std::net::SocketAddr;

use futures::future::join_all;
use serde_json::json;

use crate::support::{
    Authority, Caller, ControlPlane, Launch, Muster, Namespace, Network, Proxy, Scratch, Server, TlsFiles,
    Transport, dialled_and_linked, eventually, multi_cluster, request,
};

const ACTIVE: &str = "muster_agent_allocator_active";
const RESTARTS: usize = 3;
const SERVERS_PER_RESTART: usize = 40;
const CALLERS: usize = 4;

dialled_and_linked!(
    a_rolling_restart_of_agents_fails_no_call_and_doubles_no_server,
    a_rolling_restart_of_gateways_fails_no_call_and_doubles_no_server,
);

/// What the agents of one cluster share: a name and a serving certificate.
struct Deployment {
    plane: &'static ControlPlane,
    network: Network,
    tls: TlsFiles,
    _folder: Scratch,
}

impl Deployment {
    async fn new(transport: Transport) -> Self {
        let (plane, folder) = (ControlPlane::shared().await, Scratch::new());
        Self {
            plane,
            network: Network::start(transport).await,
            tls: TlsFiles::write(&folder, Authority::usual()),
            _folder: folder,
        }
    }

    fn agent(&self) -> Launch {
        self.network.agent(Launch::agent(self.plane)).tls(&self.tls)
    }

    /// The active replica, and a standby that forwards to it.
    async fn pair(&self) -> [Muster; 2] {
        let active = self.agent().start().await;
        active.reports(ACTIVE, 1).await;
        let standby = self.agent().start().await;
        let forwarded = async || {
            standby.caller().grpc(&request("no-such-namespace")).await;
            active.metric("muster_agent_requests_total").await
        };
        eventually("the standby to forward", forwarded, |calls| *calls > Some(0)).await;
        [active, standby]
    }

    /// One lobby with seats for all, and Ready servers for each restart.
    async fn games_for_load(&self) -> Namespace {
        let games = self.plane.namespace("games").await;
        let lobby = Server::ready("lobby")
            .with("metadata.labels.role", "lobby")
            .with("status.state", "Allocated")
            .with("status.counters.seats", json!({ "count": 0, "capacity": 1_000_000 }));
        games.add_servers(Server::many("match", RESTARTS * SERVERS_PER_RESTART).chain([lobby])).await;
        games
    }
}

#[tokio::test]
async fn the_standby_forwards_and_takes_over_on_sigterm() {
    let deployment = Deployment::new(Transport::Dialled).await;
    let games = deployment.plane.namespace("games").await;
    games.add_servers(Server::many("server", 2)).await;
    let [mut active, standby] = deployment.pair().await;
    let (keyed, request) = (standby.caller().with_key("ticket"), request(&games.name));

    assert_eq!(keyed.grpc(&request).await.server(), "server-0");
    assert_eq!(active.caller().with_key("ticket").rest(&request).await.server(), "server-0");
    assert_eq!(active.metric("muster_agent_writes_total").await, Some(2));
    assert_eq!(standby.metric("muster_agent_writes_total").await.unwrap_or(0), 0);
    assert_eq!(standby.metric(ACTIVE).await, Some(0));

    // The Lease is given up, not left to expire.
    let lease = format!(
        "/apis/coordination.k8s.io/v1/namespaces/default/leases/muster-{}-allocator",
        deployment.network.cluster
    );
    let spec = async || games.api.get(&lease).await["spec"].take();
    let before = spec().await;
    active.terminate().await;
    assert!(active.exited().await.success());
    assert_ne!(spec().await["holderIdentity"], before["holderIdentity"]);

    standby.reports(ACTIVE, 1).await;
    let taken = spec().await;
    assert!(taken["leaseTransitions"].as_u64() > before["leaseTransitions"].as_u64(), "{taken}");
    assert!(taken["acquireTime"].as_str() > before["acquireTime"].as_str(), "{taken}");
    let renewed = eventually("a renewal", spec, |now| now["renewTime"] != taken["renewTime"]).await;
    for field in ["acquireTime", "leaseTransitions"] {
        assert_eq!(renewed[field], taken[field]);
    }
    assert_eq!(keyed.grpc(&request).await.server(), "server-0");
    assert_eq!(standby.caller().grpc(&request).await.server(), "server-1");
}

async fn a_rolling_restart_of_agents_fails_no_call_and_doubles_no_server(transport: Transport) {
    let deployment = Deployment::new(transport).await;
    let games = deployment.games_for_load().await;
    let agents = deployment.pair().await;
    let network = &deployment.network;
    network.lead_to(&agents[0]);
    // With one cluster and one endpoint, no failover can hide a failure.
    let gateway = network.gateway(Launch::gateway_for(&[network.policy("east", &games)])).start().await;

    restart_under_load(
        agents,
        || deployment.agent(),
        |agent| network.lead_to(agent),
        gateway.address,
        &games,
    )
    .await;
    assert_eq!(gateway.attempts("outcome=unknown").await, 0);
}

async fn a_rolling_restart_of_gateways_fails_no_call_and_doubles_no_server(transport: Transport) {
    let deployment = Deployment::new(transport).await;
    let games = deployment.games_for_load().await;
    let network = &deployment.network;
    let _agent = network.start_agent(deployment.agent()).await;
    let gateway = || network.gateway(Launch::gateway_for(&[network.policy("east", &games)]));
    let gateways = [gateway().start().await, gateway().start().await];
    let service = Proxy::start(gateways[0].address).await;

    restart_under_load(gateways, gateway, |next| service.redirect(next.address), service.address(), &games)
        .await;
}

/// Replaces the replicas one by one, oldest first. `turn_to` sends new connections to the next.
///
/// Callers take Ready servers as each one stops. In between they join the lobby, which never runs out.
async fn restart_under_load(
    replicas: [Muster; 2],
    launch: impl Fn() -> Launch,
    turn_to: impl Fn(&Muster),
    entrance: SocketAddr,
    games: &Namespace,
) {
    let (matches_due, joins, is_over) = (Cell::new(0), Cell::new(0), Cell::new(false));
    let (start_match, mut join) = (multi_cluster("default"), multi_cluster("default"));
    join["gameServerSelectors"] =
        json!([{ "gameServerState": "ALLOCATED", "matchLabels": { "role": "lobby" } }]);
    join["counters"] = json!({ "seats": { "action": "Increment", "amount": 1 } });
    let keep_calling = async |_| {
        let (caller, mut given) = (Caller::usual(entrance), Vec::new());
        while !is_over.get() {
            if matches_due.get() > 0 {
                matches_due.update(|due| due - 1);
                given.push(caller.grpc(&start_match).await.server().to_owned());
            }
            assert_eq!(caller.grpc(&join).await.server(), "lobby");
            joins.update(|joins| joins + 1);
        }
        given
    };
    let steady_load = async || {
        let target = joins.get() + 10 * CALLERS;
        let progress = async || (matches_due.get(), joins.get());
        eventually("calls to flow", progress, |(due, joins)| *due == 0 && *joins >= target).await;
    };
    let mut replicas = VecDeque::from(replicas);
    let roll = async {
        steady_load().await;
        for _ in 0..RESTARTS {
            replicas.push_back(launch().start().await);
            let mut oldest = replicas.pop_front().unwrap();
            turn_to(&replicas[0]);
            matches_due.set(SERVERS_PER_RESTART);
            oldest.terminate().await;
            assert!(oldest.exited().await.success());
            steady_load().await;
        }
        is_over.set(true);
    };
    let (given, ()) = tokio::join!(join_all((0..CALLERS).map(keep_calling)), roll);

    let mut given = given.concat();
    given.push("lobby".into());
    given.sort();
    assert_eq!(games.allocated().await, given);
    assert_eq!(games.servers().await["lobby"]["status"]["counters"]["seats"]["count"], joins.get());
}
