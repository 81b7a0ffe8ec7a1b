//! Kubernetes Events. Each is a second write, so they are paced, and shed when they pile up.

use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use prometheus::IntCounter;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::Environment;
use crate::store::{Kind, Object, Store, StoreError};

const THROTTLED_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) backlog: usize,
    /// After each write.
    pub(crate) pause: Duration,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Severity {
    Normal,
    Warning,
}

pub(crate) struct Events {
    queue: mpsc::Sender<Value>,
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
        let events = Self { queue, dropped: dropped.clone(), environment };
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
            "type": match severity { Severity::Normal => "Normal", Severity::Warning => "Warning" },
            "reason": reason,
            "message": message,
            "source": { "component": "muster-agent" },
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        }));
    }
}
