//! Finds a running Agones controller. Two controllers would give out the same ports, and undo each other's scaling.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use kube::Api;
use kube::api::ListParams;

use super::{KubernetesRuntime, ROLE_LABEL, classify};
use crate::runtime::RuntimeError;
use crate::store::{Kind, Object};

const AGONES_LEASE: &str = "agones-controller-lock";
/// Muster's Pods may carry Agones' role label for the sake of dashboards. They carry this one too.
const MUSTER_LABEL: &str = "muster.dev/component";
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

impl KubernetesRuntime {
    /// What shows that one runs in this cluster, if anything does.
    pub async fn find_agones_controller(&self) -> Result<Option<String>, RuntimeError> {
        let pods = ListParams::default()
            .labels(&format!("{ROLE_LABEL}=controller,!{MUSTER_LABEL}"))
            .fields("status.phase=Running");
        if let Some(pod) = self.list(Kind::Pod, &pods).await?.first() {
            return Ok(Some(format!("Pod {}", pod.key())));
        }
        let leases = self
            .list(Kind::Lease, &ListParams::default().fields(&format!("metadata.name={AGONES_LEASE}")))
            .await?;
        Ok(leases.iter().find(|lease| is_held(lease)).map(|lease| format!("Lease {}", lease.key())))
    }

    async fn list(&self, kind: Kind, params: &ListParams) -> Result<Vec<Object>, RuntimeError> {
        let everywhere = Api::<Object>::all_with(self.client.clone(), &kind);
        let answer = tokio::time::timeout(LIST_TIMEOUT, everywhere.list(params)).await;
        let answer = answer.map_err(|_| RuntimeError::Unavailable("the API server is silent".into()))?;
        Ok(answer.map_err(classify)?.items)
    }
}

fn is_held(lease: &Object) -> bool {
    let spec: LeaseSpec = lease.spec().unwrap_or_default();
    let age = spec.renew_time.map(|renewed| Timestamp::now().as_second() - renewed.0.as_second());
    spec.holder_identity.is_some_and(|holder| !holder.is_empty())
        && age.zip(spec.lease_duration_seconds).is_some_and(|(age, seconds)| age <= seconds.into())
}
