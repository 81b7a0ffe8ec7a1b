//! An API server with a stock of Ready servers, two agent replicas, and the link that stands for their Service.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use muster_rig::{
    Api, Authority, ControlPlane, Launch, Muster, Namespace, Proxy, ReservedPort, Scratch, Server, TlsFiles,
};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::load::{LATEST_CALL, MARK, SEATS};
use crate::record::{CallId, ServerId, Servers, Stored};

const STOCK: usize = 60;
/// Each has room for about a quarter of an hour of joins.
const LOBBIES: usize = 16;
const RESTOCK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Region {
    pub(crate) name: &'static str,
    pub(crate) link: Proxy,
    pub(crate) agents: [Muster; 2],
    /// The replica to which the link sends new connections.
    pub(crate) serving: usize,
    pub(crate) games: Namespace,
    pub(crate) plane: ControlPlane,
    deployment: Deployment,
    _restocking: AbortOnDropHandle<()>,
}

struct Deployment {
    ports: [ReservedPort; 2],
    /// Replicas know each other by their certificate.
    tls: TlsFiles,
    _folder: Scratch,
}

impl Deployment {
    async fn start(&self, plane: &ControlPlane, cluster: &str, replica: usize) -> Muster {
        let agent = Launch::agent(plane).default_timeouts().flag("--cluster-name", cluster).tls(&self.tls);
        agent.flag("--listen", self.ports[replica].address.to_string()).start().await
    }
}

impl Region {
    pub(crate) async fn start(name: &'static str) -> Self {
        let plane = ControlPlane::start().await;
        let games = plane.namespace("games").await;
        let lobby = |server: Server| {
            let server = server.with("metadata.labels.role", "lobby").with("status.state", "Allocated");
            server.with("status.lists", json!({ SEATS: { "capacity": 1000 } }))
        };
        games
            .add_servers(Server::many("first", STOCK).chain(Server::many("lobby", LOBBIES).map(lobby)))
            .await;
        let restocking = tokio::spawn(restock(games.api.clone(), games.server_path("")));

        let folder = Scratch::new();
        let (ports, tls) =
            ([(); 2].map(|()| ReservedPort::new()), TlsFiles::write(&folder, Authority::usual()));
        let deployment = Deployment { ports, tls, _folder: folder };
        let agents = [deployment.start(&plane, name, 0).await, deployment.start(&plane, name, 1).await];
        // The later one has to forward its calls.
        let serving = 1;
        let link = Proxy::start(agents[serving].address).await;
        let _restocking = AbortOnDropHandle::new(restocking);
        Self { name, link, agents, serving, games, plane, deployment, _restocking }
    }

    pub(crate) async fn leader(&self) -> Option<usize> {
        let active = join_all(self.agents.iter().map(|agent| agent.metric("muster_agent_allocator_active")));
        active.await.iter().position(|active| *active == Some(1))
    }

    pub(crate) fn turn_away_from(&mut self, replica: usize) {
        self.serving = 1 - replica;
        self.link.redirect(self.agents[self.serving].address);
    }

    pub(crate) async fn restart_agent(&mut self, replica: usize) {
        assert_no_panic(&self.agents[replica]);
        self.agents[replica] = self.deployment.start(&self.plane, self.name, replica).await;
    }

    /// `None` if the API server cannot say.
    pub(crate) async fn servers(&self) -> Option<Servers> {
        self.read("").await
    }

    /// From the API server's cache, which is cheap and may lag.
    pub(crate) async fn servers_taken_after(&self, call: CallId) -> Option<Servers> {
        self.read(&format!("resourceVersion=0&labelSelector={LATEST_CALL}%3E{call}")).await
    }

    async fn read(&self, query: &str) -> Option<Servers> {
        let read_one = |item: &Value| {
            let (metadata, state) = (&item["metadata"], item["status"]["state"].as_str().unwrap().into());
            let annotations = metadata["annotations"].as_object().into_iter().flat_map(|all| all.keys());
            let seats = item["status"]["lists"][SEATS]["values"].as_array().into_iter().flatten();
            let marks =
                annotations.filter_map(|key| key.strip_prefix(MARK)).chain(seats.filter_map(Value::as_str));
            let marks: BTreeSet<_> = marks.filter_map(|call| call.parse().ok()).collect();
            let is_empty_lobby = metadata["labels"]["role"] == "lobby" && marks.is_empty();
            let id = ServerId { region: self.name.into(), name: metadata["name"].as_str().unwrap().into() };
            (!is_empty_lobby).then_some((id, Stored { state, marks }))
        };
        Some(
            list(&self.games.api, &self.games.server_path(""), query)
                .await?
                .iter()
                .filter_map(read_one)
                .collect(),
        )
    }
}

/// A task that panics leaves its process running.
pub(crate) fn assert_no_panic(process: &Muster) {
    assert_eq!(process.log().lines().find(|line| line.contains("panicked")), None);
}

/// Does a fleet's job. What fails during an outage is made up for in the next round.
async fn restock(api: Api, path: String) {
    let server = Server::ready("").with("metadata", json!({ "generateName": "server-" })).0;
    let unused = format!("resourceVersion=0&labelSelector=!{LATEST_CALL},!role");
    loop {
        sleep(RESTOCK_INTERVAL).await;
        let in_stock = list(&api, &path, &unused).await.map_or(STOCK, |servers| servers.len());
        join_all((in_stock..STOCK).map(|_| api.status_of(Method::POST, &path, &server))).await;
    }
}

async fn list(api: &Api, path: &str, query: &str) -> Option<Vec<Value>> {
    let mut answer = api.call(Method::GET, &format!("{path}?{query}"), &Value::Null).await.ok()?;
    answer.body.get_mut("items")?.as_array_mut().map(std::mem::take)
}
