//! Kubernetes Events. Each is a second write, so they are paced, and shed under load.

use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use parking_lot::Mutex;
use prometheus::IntCounter;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::Environment;
use crate::store::{Kind, Object, Store, StoreError};
use crate::token_bucket::{Rate, TokenBucket};

const THROTTLED_PAUSE: Duration = Duration::from_secs(2);
/// Above this rate none is written, since a sample of them would tell nobody anything.
const ROUTINE: Rate = Rate { burst: 30, interval: Duration::from_millis(333) };

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) backlog: usize,
    /// After each write.
    pub(crate) pause: Duration,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Severity {
    /// A Normal one that every server's life brings.
    Routine,
    Normal,
    Warning,
}

pub(crate) struct Events {
    queue: mpsc::Sender<Value>,
    routine: Mutex<TokenBucket>,
    dropped: IntCounter,
    environment: Environment,
}

impl Events {
    /// The future writes them, and ends with the `Events`.
    pub(crate) fn new(
        store: Arc<dyn Store>,
        pace: Pace,
        dropped: IntCounter,
        environment: Environment,
    ) -> (Self, impl Future<Output = ()> + Send + 'static) {
        let (queue, mut queued) = mpsc::channel::<Value>(pace.backlog);
        let routine = Mutex::new(TokenBucket::full(ROUTINE, Instant::now()));
        let events = Self { queue, routine, dropped: dropped.clone(), environment };
        let writer = async move {
            while let Some(event) = queued.recv().await {
                let namespace = event["involvedObject"]["namespace"].as_str().unwrap_or_default().to_owned();
                if let Err(error) = store.create(Kind::Event, &namespace, event).await {
                    dropped.inc();
                    tracing::debug!(%error, "an Event was not written");
                    if error == StoreError::Throttled {
                        tokio::time::sleep(THROTTLED_PAUSE).await;
                    }
                }
                tokio::time::sleep(pace.pause).await;
            }
        };
        (events, writer)
    }

    pub(crate) fn record(
        &self,
        kind: Kind,
        object: &Object,
        severity: Severity,
        reason: &str,
        message: &str,
    ) {
        if matches!(severity, Severity::Routine) && !self.routine.lock().admit_if_calm(Instant::now()) {
            return self.dropped.inc();
        }
        let Ok(slot) = self.queue.try_reserve() else {
            return self.dropped.inc();
        };
        let meta = &object.metadata;
        let key = object.key();
        let now = format!("{:.0}", self.environment.now());
        slot.send(json!({
            "metadata": { "name": format!("{}.{:x}", key.name, self.environment.random::<u64>()) },
            "involvedObject": {
                "apiVersion": Object::api_version(&kind), "kind": Object::kind(&kind),
                "namespace": meta.namespace, "name": meta.name, "uid": meta.uid,
            },
            "type": match severity { Severity::Routine | Severity::Normal => "Normal", Severity::Warning => "Warning" },
            "reason": reason,
            "message": message,
            "source": { "component": "muster-agent" },
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        }));
    }
}
