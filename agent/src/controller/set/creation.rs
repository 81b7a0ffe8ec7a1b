//! How a set makes its servers.

use std::time::Duration;

use futures::{StreamExt, stream};
use muster_model::labels::{FLEET_LABEL, SET_LABEL};
use muster_model::resources::GameServer;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::reconciler::{SetReconciler, WRITES_AT_ONCE};
use crate::controller::{child, server};
use crate::events::Severity;
use crate::store::{Key, Kind, StoreError};

/// A set that lacks no more than this never waits for other sets.
pub(super) const SMALL_SCALE_UP: usize = 16;
/// After this long without places, the job ends, so that it acts on a fresh plan and writes its status.
const LONGEST_PASS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Form {
    /// With its defaults, finalizer and ports, which saves a write.
    Prepared,
    /// As its template has it, for admission rules that refuse a host port on a new server.
    Plain,
}

impl SetReconciler<'_> {
    /// Makes up to `count` servers, of which `replacements` stand in for servers that have just left.
    pub(super) async fn create(&self, count: usize, replacements: usize) -> Result<(), StoreError> {
        if count == 0 {
            return Ok(());
        }
        let deadline = Instant::now() + LONGEST_PASS;
        let wait_until = |index| (count > SMALL_SCALE_UP && index >= replacements).then_some(deadline);
        // One goes first, so that a template that is refused does not cost a whole batch of calls.
        let Some(form) = self.create_one(Form::Prepared, wait_until(0)).await? else { return Ok(()) };
        let rest = stream::iter(1..count).map(|index| self.create_one(form, wait_until(index)));
        let answers: Vec<_> = rest.buffer_unordered(WRITES_AT_ONCE).collect().await;
        let made = 1 + answers.iter().flatten().flatten().count();
        self.record(Severity::Routine, "SuccessfulCreate", &format!("Created {made} GameServers"));
        answers.into_iter().try_for_each(|answer| answer.map(drop))
    }

    /// Returns the form that was accepted, or `None` if no place among the scale-ups was free by `wait_until`.
    async fn create_one(&self, form: Form, wait_until: Option<Instant>) -> Result<Option<Form>, StoreError> {
        let places = self.cx.cache().scale_ups.places();
        let place = match wait_until {
            Some(deadline) => match timeout_at(deadline, places.acquire_owned()).await {
                Ok(place) => place.ok(),
                Err(_) => return Ok(None),
            },
            None => None,
        };
        let _turn = if place.is_none() { Some(self.cx.set_writes.acquire().await) } else { None };
        let plain = self.new_server();
        let key = Key::new(&self.set.key().namespace, plain["metadata"]["name"].as_str().unwrap_or_default());
        // Its draw would take the ports of the server that has the name.
        if self.cx.cache().servers.get(&key).is_some() {
            return Err(StoreError::Conflict);
        }
        let answer = self.send(form, &key, plain).await;
        self.cx.cache.write().creation_ended(&key, place);
        answer.map(Some)
    }

    /// Any one may be refused, since during an upgrade the webhook's replicas differ.
    async fn send(&self, form: Form, key: &Key, plain: Value) -> Result<Form, StoreError> {
        if let Form::Prepared = form
            && let Some(server) = self.prepared(key, &plain)
        {
            match self.cx.create(Kind::GameServer, &key.namespace, server).await {
                Err(StoreError::Refused(_)) => {}
                answer => return answer.map(|_| Form::Prepared),
            }
        }
        self.cx.create(Kind::GameServer, &key.namespace, plain).await.map(|_| Form::Plain)
    }

    fn new_server(&self) -> Value {
        let template = &self.spec.template;
        let mut marks = template.metadata.clone().unwrap_or_default();
        marks.labels.insert(FLEET_LABEL.into(), self.set.label(FLEET_LABEL).unwrap_or_default().into());
        marks.labels.insert(SET_LABEL.into(), self.set.key().name.to_string());
        let mut spec = template.spec.clone();
        spec.scheduling = self.spec.scheduling.or(spec.scheduling);
        let metadata =
            child::metadata(Kind::GameServerSet, self.set, marks, self.cx.deps.environment.random());
        json!({ "metadata": metadata, "spec": spec })
    }

    /// `None` if it cannot start. It is then made plain, and its own job says why.
    fn prepared(&self, key: &Key, plain: &Value) -> Option<Value> {
        let mut server: GameServer = serde_json::from_value(plain.clone()).ok()?;
        if server.dev_address().is_some() {
            return None;
        }
        server::prepare(self.cx, key, &mut server).ok()?;
        Some(json!(server))
    }
}
