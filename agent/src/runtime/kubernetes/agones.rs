//! Looks out for Agones' controller. Two controllers would give out the same ports, and undo each other's scaling.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use kube::api::ListParams;
use kube::{Api, Client};
use muster_model::labels::AGONES_REPLICAS;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{ROLE_LABEL, classify};
use crate::runtime::RuntimeError;
use crate::store::{Kind, Object};

const DEPLOYMENT: &str = "agones-controller";
const LEASE: &str = "agones-controller-lock";
/// Muster's Pods may carry Agones' role label for the sake of dashboards. They carry this one too.
const MUSTER_LABEL: &str = "muster.dev/component";
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

/// Each with what shows it.
#[derive(Debug, PartialEq, Eq)]
enum Presence {
    Active(String),
    /// It is starting, stopping or choosing a leader. Whichever controller was in charge stays so.
    Between(String),
    ScaledDown,
    Absent,
}

/// What, short of its removal, ends Agones' turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Handover {
    AnyScaleDown,
    /// Only one by `muster migrate takeover`, which has checked the cluster.
    Takeover,
}

pub struct AgonesWatch {
    client: Client,
    handover: Handover,
    /// Why Muster's controller must stand down, if it must.
    reason: watch::Sender<Option<String>>,
    pause: Duration,
}

impl AgonesWatch {
    /// Returns after its first look.
    pub async fn start(client: Client, handover: Handover) -> Result<Self, RuntimeError> {
        let mut watch =
            Self { client, handover, reason: watch::Sender::new(Some(String::new())), pause: Duration::ZERO };
        watch.look().await.map(|()| watch)
    }

    pub fn reasons(&self) -> watch::Receiver<Option<String>> {
        self.reason.subscribe()
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut has_failed = false;
        loop {
            sleep(self.pause).await;
            let error = self.look().await.err();
            if let Some(error) = error.as_ref().filter(|_| !has_failed) {
                tracing::warn!(%error, "cannot look for an Agones controller");
            }
            has_failed = error.is_some();
        }
    }

    async fn look(&mut self) -> Result<(), RuntimeError> {
        let named = |name| ListParams::default().fields(&format!("metadata.name={name}"));
        let deployments = match self.list(Kind::Deployment, None, named(DEPLOYMENT)).await {
            // Only a takeover needs that right.
            Err(RuntimeError::Refused(_)) => Vec::new(),
            deployments => deployments?,
        };
        let namespace =
            if let [only] = deployments.as_slice() { only.metadata.namespace.as_deref() } else { None };
        let controllers = ListParams::default().labels(&format!("{ROLE_LABEL}=controller,!{MUSTER_LABEL}"));
        let pods = self.list(Kind::Pod, namespace, controllers).await?;
        let leases = self.list(Kind::Lease, namespace, named(LEASE)).await?;

        let was_down = self.reason.borrow().is_some();
        let (reason, pause_ms) = match presence(&deployments, &pods, &leases, self.handover, Timestamp::now())
        {
            Presence::Active(sign) => (Some(sign), 500),
            Presence::Between(sign) => (was_down.then_some(sign), 250),
            Presence::ScaledDown => (None, 1000),
            Presence::Absent => (None, 5000),
        };
        self.pause = Duration::from_millis(pause_ms);
        self.reason.send_if_modified(|last| std::mem::replace(last, reason.clone()) != reason);
        Ok(())
    }

    async fn list(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<Object>, RuntimeError> {
        let api: Api<Object> = match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind),
            None => Api::all_with(self.client.clone(), &kind),
        };
        let answer = timeout(LIST_TIMEOUT, api.list(&params)).await;
        let answer = answer.map_err(|_| RuntimeError::Unavailable("the API server is silent".into()))?;
        Ok(answer.map_err(classify)?.items)
    }
}

fn presence(
    deployments: &[Object],
    pods: &[Object],
    leases: &[Object],
    handover: Handover,
    now: Timestamp,
) -> Presence {
    let sign = |kind: Kind, object: &Object| format!("{kind:?} {}", object.key());
    let is_wanted = |deployment: &&Object| {
        deployment.spec::<Value>().is_ok_and(|spec| spec["replicas"] != 0)
            || handover == Handover::Takeover && deployment.annotation(AGONES_REPLICAS).is_none()
    };
    if let Some(pod) = pods.iter().find(|pod| is_running(pod) && !waits_for_lease(pod)) {
        Presence::Active(sign(Kind::Pod, pod))
    } else if let Some(lease) = leases.iter().find(|lease| is_held(lease, now)) {
        Presence::Active(sign(Kind::Lease, lease))
    } else if let Some(pod) = pods.iter().find(|pod| is_running(pod)) {
        Presence::Between(sign(Kind::Pod, pod))
    } else if let Some(deployment) = deployments.iter().find(is_wanted) {
        Presence::Between(sign(Kind::Deployment, deployment))
    } else if deployments.is_empty() {
        Presence::Absent
    } else {
        Presence::ScaledDown
    }
}

fn is_running(pod: &Object) -> bool {
    let status: Value = pod.status().unwrap_or_default();
    let mut containers = status["containerStatuses"].as_array().into_iter().flatten();
    status["phase"] == "Running" && containers.any(|container| container["state"]["running"].is_object())
}

fn waits_for_lease(pod: &Object) -> bool {
    let spec: Value = pod.spec().unwrap_or_default();
    let containers = spec["containers"].as_array().into_iter().flatten();
    let mut variables = containers.filter_map(|container| container["env"].as_array()).flatten();
    variables.any(|variable| variable["name"] == "LEADER_ELECTION" && variable["value"] == "true")
}

fn is_held(lease: &Object, now: Timestamp) -> bool {
    let spec: LeaseSpec = lease.spec().unwrap_or_default();
    let age = spec.renew_time.map(|renewed| now.as_second() - renewed.0.as_second());
    spec.holder_identity.is_some_and(|holder| !holder.is_empty())
        && age.zip(spec.lease_duration_seconds).is_some_and(|(age, seconds)| age <= seconds.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn agones_is_active_only_while_one_of_its_controllers_may_write() {
        let object = |spec: Value, status: Value| -> Vec<Object> {
            let object =
                json!({ "metadata": { "name": "a", "namespace": "b" }, "spec": spec, "status": status });
            vec![serde_json::from_str(&object.to_string()).unwrap()]
        };
        let deployment = |replicas| object(json!({ "replicas": replicas }), json!({}));
        let pod = |elects: &str, state: &str| {
            let spec = json!({ "containers": [{ "env": [{ "name": "LEADER_ELECTION", "value": elects }] }] });
            object(spec, json!({ "phase": "Running", "containerStatuses": [{ "state": { state: {} } }] }))
        };
        let lease = |holder: &str, renewed: &str| {
            let renewed = format!("2030-01-01T00:00:{renewed}.000000Z");
            object(
                json!({ "holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed }),
                json!({}),
            )
        };
        let cases = [
            (vec![], vec![], vec![], "Absent"),
            (deployment(0), pod("false", "terminated"), lease("a", "00"), "ScaledDown"),
            (deployment(2), vec![], vec![], "Between(\"Deployment"),
            (deployment(0), pod("true", "running"), lease("", "20"), "Between(\"Pod"),
            (deployment(2), pod("true", "running"), lease("a", "20"), "Active(\"Lease"),
            (deployment(0), pod("false", "running"), vec![], "Active(\"Pod"),
        ];
        for (deployments, pods, leases, want) in cases {
            let seen = presence(
                &deployments,
                &pods,
                &leases,
                Handover::AnyScaleDown,
                "2030-01-01T00:00:30Z".parse().unwrap(),
            );
            assert!(format!("{seen:?}").starts_with(want), "{seen:?}, not {want}");
        }

        let awaiting =
            |deployments: &[Object]| presence(deployments, &[], &[], Handover::Takeover, Timestamp::MIN);
        let mut stopped = deployment(0);
        assert!(matches!(awaiting(&stopped), Presence::Between(_)));
        stopped[0].metadata.annotations = Some([(AGONES_REPLICAS.into(), "2".into())].into());
        assert_eq!([awaiting(&stopped), awaiting(&[])], [Presence::ScaledDown, Presence::Absent]);
    }
}
