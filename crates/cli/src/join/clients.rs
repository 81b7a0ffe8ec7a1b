//! The ConfigMap of certificates that a region's agents trust.

use std::time::Duration;

use anyhow::anyhow;
use muster_net::{Certificate, ClientTls, EndpointAddress};
use serde_json::{Map, Value, json};

use super::check::dial;
use super::identity::pem;
use super::installation::Installation;
use crate::kubernetes::{Object, text};
use crate::progress::{Poller, say};

/// A load balancer chooses the replica, so one success says little about the others.
const DIALS_IN_A_ROW: usize = 20;

pub(super) struct TrustedCertificates<'a> {
    agent: &'a Installation,
    pub(super) id: Object,
    /// Begins the keys that belong to one policy of one gateway.
    prefix: String,
}

impl<'a> TrustedCertificates<'a> {
    pub(super) fn new(agent: &'a Installation, gateway: &Installation, policy: &Object) -> Self {
        let gateway = gateway.short_uid();
        let id = agent.beside("configmaps", agent.annotation("clients").unwrap_or_default());
        Self { agent, id, prefix: format!("gateway_{gateway}_{}_{}_", policy.namespace, policy.name) }
    }

    /// The ConfigMap's entries with `certificate` among them, and whether it was not there before.
    pub(super) async fn with(&self, certificate: &Certificate) -> anyhow::Result<(Map<String, Value>, bool)> {
        let mut entries = self.entries().await?;
        let pem = json!(pem(certificate));
        let is_new = entries.insert(self.key(certificate), pem.clone()) != Some(pem);
        Ok((entries, is_new))
    }

    pub(super) async fn trust(&self, certificate: &Certificate) -> anyhow::Result<()> {
        if self.with(certificate).await?.1 {
            self.change(json!({ self.key(certificate): pem(certificate) })).await?;
        }
        say(format_args!("The region trusts certificate {}, in {}", certificate.fingerprint(), self.id));
        Ok(())
    }

    /// Ends trust in this policy's earlier certificates, once their calls have had `drain` to finish.
    pub(super) async fn keep_only(
        &self,
        current: &Certificate,
        replaced: Option<&Certificate>,
        drain: Duration,
    ) -> anyhow::Result<()> {
        // A gateway that was reinstalled has another prefix than when `replaced` was added.
        let is_replaced =
            |key: &str| replaced.is_some_and(|old| key.ends_with(&format!("_{}.crt", old.fingerprint())));
        let mut stale = self.entries().await?;
        stale.retain(|key, _| {
            *key != self.key(current) && (key.starts_with(&self.prefix) || is_replaced(key))
        });
        if !stale.is_empty() {
            say(format_args!("Giving calls made with the old certificate {drain:?} to finish"));
            tokio::time::sleep(drain).await;
            self.change(stale.into_iter().map(|(key, _)| (key, Value::Null)).collect()).await?;
            say("Removed the old certificate from the region");
        }
        Ok(())
    }

    /// Waits until every agent admits `certificate`.
    pub(super) async fn until_accepted(
        &self,
        certificate: &Certificate,
        tls: &ClientTls,
        endpoints: &[EndpointAddress],
        limit: Duration,
    ) -> anyhow::Result<()> {
        let mut wait = Poller::new(limit);
        while let Some(blocker) = self.blocker(certificate, tls, endpoints).await? {
            let kept = "the gateway keeps its old certificate, since the new one is not known to work";
            wait.again(blocker).await.map_err(|blocker| anyhow!("{kept}: {blocker}"))?;
        }
        say("The agents accept the new certificate");
        Ok(())
    }

    async fn blocker(
        &self,
        certificate: &Certificate,
        tls: &ClientTls,
        endpoints: &[EndpointAddress],
    ) -> anyhow::Result<Option<String>> {
        let pods = self.agent.pods().await?;
        let mut doubt = pods.is_empty().then(|| "no agent Pod is running".to_owned());
        for pod in &pods {
            match self
                .agent
                .log(pod)
                .await
                .map(|log| log.into_iter().find(|entry| entry["message"] == "trusting"))
            {
                Ok(Some(entry)) if text(&entry["clients"]).contains(&certificate.fingerprint()) => {}
                Ok(Some(_)) => return Ok(Some(format!("agent Pod {} has not loaded it yet", pod.name))),
                Ok(None) => doubt = Some(format!("the log of agent Pod {} does not show it", pod.name)),
                Err(error) => doubt = Some(error.to_string()),
            }
        }
        let Some(doubt) = doubt else { return Ok(None) };
        for endpoint in endpoints.iter().flat_map(|endpoint| [endpoint; DIALS_IN_A_ROW]) {
            let Some(address) = endpoint.dialled() else { return Ok(Some(doubt)) };
            if let Err(cause) = dial(address, tls).await {
                return Ok(Some(format!("{doubt}, and from this machine {endpoint} gives: {cause}")));
            }
        }
        Ok(None)
    }

    fn key(&self, certificate: &Certificate) -> String {
        format!("{}{}.crt", self.prefix, certificate.fingerprint())
    }

    async fn entries(&self) -> anyhow::Result<Map<String, Value>> {
        Ok(self.agent.cluster.get(&self.id).await?["data"].as_object().cloned().unwrap_or_default())
    }

    async fn change(&self, data: Value) -> anyhow::Result<()> {
        self.agent.cluster.patch(&self.id, &json!({ "data": data })).await?;
        self.agent.refresh_mounts().await;
        Ok(())
    }
}
