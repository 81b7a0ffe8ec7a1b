//! Replays the recorded cases. tests/cases/README.md gives their format.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::support::{Caller, ControlPlane, Launch, Namespace, Policy, Reply, Server};

const AT_ONCE: usize = 8;

#[tokio::test]
async fn an_agent_gives_the_recorded_answers() {
    let plane = ControlPlane::shared().await;
    let replays = prepare(plane, Route::Direct).await;
    let agent = Launch::agent(plane).start().await;
    play(replays, &agent.caller()).await;
}

#[tokio::test]
async fn a_gateway_gives_the_recorded_answers() {
    let plane = ControlPlane::second().await;
    let replays = prepare(plane, Route::Gateway).await;
    let agent = Launch::agent(plane).start().await;
    for Replay { case, games, hub, .. } in &replays {
        let policy =
            Policy::new("lab", &[agent.address], games).with("spec.weight", case.weight.unwrap_or(100));
        hub.as_ref().unwrap().add_policy(policy).await;
    }
    let gateway = Launch::gateway(plane).start().await;
    play(replays, &gateway.caller()).await;
}

#[derive(Deserialize)]
struct Case {
    name: String,
    servers: Vec<CaseServer>,
    steps: Vec<Step>,
    #[serde(rename = "final")]
    stored: Stored,
    only: Option<Route>,
    weight: Option<i64>,
    #[serde(default)]
    any_of: Vec<String>,
    #[serde(default)]
    shuffled: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Route {
    Direct,
    Gateway,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CaseServer {
    name: String,
    node: Option<String>,
    labels: Value,
    annotations: Value,
    deleting: bool,
    elsewhere: bool,
    #[serde(flatten)]
    status: Map<String, Value>,
}

#[derive(Deserialize)]
struct Step {
    request: Option<Box<RawValue>>,
    raw: Option<String>,
    expect: Value,
}

#[derive(Deserialize)]
struct Stored {
    expect: Value,
}

async fn prepare(plane: &ControlPlane, route: Route) -> Vec<Replay> {
    let lines = include_str!("../cases/allocation.jsonl").lines();
    let cases = lines.map(|line| serde_json::from_str::<Case>(line).unwrap());
    let chosen = cases.filter(|case| case.only.is_none_or(|only| only == route));
    stream::iter(chosen).map(|case| Replay::seed(plane, case, route)).buffered(AT_ONCE).collect().await
}

async fn play(mut replays: Vec<Replay>, caller: &Caller) {
    assert!(!replays.is_empty());
    let results = stream::iter(&mut replays).map(|replay| replay.mismatches(caller)).buffered(AT_ONCE);
    let mismatches = results.concat().await;
    assert!(mismatches.is_empty(), "{} mismatches:\n{}", mismatches.len(), mismatches.join("\n"));
}

struct Replay {
    case: Case,
    games: Namespace,
    elsewhere: Option<Namespace>,
    /// Holds the policy, when the case goes through a gateway.
    hub: Option<Namespace>,
    /// The servers of `any_of` that have been given out, in order.
    drawn: Vec<String>,
    began: Timestamp,
}

impl Replay {
    async fn seed(plane: &ControlPlane, case: Case, route: Route) -> Self {
        let namespace_if =
            async |needed, prefix| if needed { Some(plane.namespace(prefix).await) } else { None };
        let replay = Self {
            games: plane.namespace("case").await,
            elsewhere: namespace_if(case.servers.iter().any(|server| server.elsewhere), "elsewhere").await,
            hub: namespace_if(route == Route::Gateway, "hub").await,
            case,
            drawn: Vec::new(),
            began: Timestamp::now(),
        };
        for given in &replay.case.servers {
            let mut server = Server::ready(&given.name)
                .with("metadata.labels", given.labels.clone())
                .with("metadata.annotations", given.annotations.clone())
                .with("metadata.finalizers", json!(given.deleting.then_some(["example.com/hold"])))
                .with("status.nodeName", replay.node_of(&given.name));
            for (field, value) in &given.status {
                server.0["status"][field] = value.clone();
            }
            let home = replay.elsewhere.as_ref().filter(|_| given.elsewhere).unwrap_or(&replay.games);
            home.add_servers([server]).await;
            if given.deleting {
                home.api.delete(&home.server_path(&given.name)).await;
            }
        }
        replay
    }

    async fn mismatches(&mut self, caller: &Caller) -> Vec<String> {
        let mut found = Vec::new();
        for (number, mut step) in (1..).zip(std::mem::take(&mut self.case.steps)) {
            let mut got = self.answer(caller.post(self.body(&step)).await.unwrap());
            if self.hub.is_some() {
                for answer in [&mut got, &mut step.expect] {
                    answer.get_mut("body").and_then(Value::as_object_mut).map(|body| body.remove("source"));
                }
            }
            found.extend(self.compare(&format!("step {number}"), &step.expect, &got));
        }
        found.extend(self.compare("stored", &self.case.stored.expect, &self.stored().await));
        if self.case.shuffled && self.drawn.is_sorted() {
            found.push(format!("{}: the servers were drawn in name order", self.case.name));
        }
        found
    }

    fn compare(&self, what: &str, want: &Value, got: &Value) -> Option<String> {
        (want != got).then(|| format!("{}, {what}:\n  want {want}\n  got  {got}", self.case.name))
    }

    fn body(&self, step: &Step) -> String {
        let text = step.raw.as_deref().unwrap_or_else(|| step.request.as_ref().unwrap().get());
        match (&self.hub, self.case.only) {
            (None, _) => text.replace("$NS", &self.games.name),
            (Some(hub), Some(_)) => text.replace("$NS", &hub.name),
            (Some(hub), None) => text
                .replacen(r#""$NS""#, r#""$NS","multiClusterSetting":{"enabled":true}"#, 1)
                .replace("$NS", &hub.name),
        }
    }

    /// A reply in the form of a step's `expect`.
    fn answer(&mut self, reply: Reply) -> Value {
        let mut answer = json!({ "status": reply.http_status, "code": i32::from(reply.code) });
        if !reply.is_allocated() {
            assert_ne!(reply.refusal(reply.code), "", "{}", self.case.name);
            return answer;
        }
        let name = reply.server().to_owned();
        if self.case.any_of.contains(&name) && !self.drawn.contains(&name) {
            self.drawn.push(name.clone());
        }
        let mut body = reply.body;
        let alias = self.alias(&name);
        if body["nodeName"] == self.node_of(&name) {
            body["nodeName"] = self.recorded_node_of(alias).into();
        }
        body["gameServerName"] = alias.into();
        self.settle(&mut body["metadata"]["annotations"]);
        answer["body"] = body;
        answer
    }

    /// The stored servers in the form of `final.expect`.
    async fn stored(&self) -> Value {
        let mut servers = BTreeMap::new();
        for namespace in self.elsewhere.iter().chain([&self.games]) {
            servers.extend(namespace.servers().await);
        }
        let facts = |mut server: Value| {
            self.settle(&mut server["metadata"]["annotations"]);
            let metadata = ["labels", "annotations"].map(|key| (key, server["metadata"][key].take()));
            let status = ["state", "counters", "lists"].map(|key| (key, server["status"][key].take()));
            let all = metadata.into_iter().chain(status);
            all.filter(|(_, fact)| !fact.is_null() && *fact != json!({})).collect::<Value>()
        };
        servers.into_iter().map(|(name, server)| (self.alias(&name).to_owned(), facts(server))).collect()
    }

    /// Takes out of annotations what differs from run to run.
    fn settle(&self, annotations: &mut Value) {
        let Some(annotations) = annotations.as_object_mut() else { return };
        annotations.retain(|key, _| !key.starts_with("muster.dev/"));
        let Some(stamp) = annotations.get_mut("agones.dev/last-allocated") else { return };
        let slack = SignedDuration::from_secs(2);
        let fresh = self.began - slack..Timestamp::now() + slack;
        if stamp.as_str().unwrap().parse().is_ok_and(|time: Timestamp| fresh.contains(&time)) {
            *stamp = "$TIME".into();
        }
    }

    /// The n-th server drawn from `any_of` goes by the n-th name.
    fn alias<'a>(&'a self, name: &'a str) -> &'a str {
        let undrawn = self.case.any_of.iter().filter(|name| !self.drawn.contains(name));
        let place = self.drawn.iter().chain(undrawn).position(|other| other == name);
        place.map_or(name, |place| &self.case.any_of[place])
    }

    fn recorded_node_of(&self, name: &str) -> &str {
        let server = self.case.servers.iter().find(|server| server.name == name);
        server.and_then(|server| server.node.as_deref()).unwrap_or("node-1")
    }

    /// Packed scheduling counts a node's servers across namespaces, so no two cases share a node.
    fn node_of(&self, name: &str) -> String {
        format!("{}.{}", self.games.name, self.recorded_node_of(name))
    }
}
