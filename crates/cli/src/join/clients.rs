//! The ConfigMap of certificates that a region's agents trust.

use std::time::Duration;

use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_net::{Certificate, ClientTls, EndpointAddress};
use serde_json::{Map, Value, json};

use super::check::dial;
use super::installation::Installation;
use crate::kubernetes::{Object, text};
use crate::progress::{Poller, say};

/// A load balancer chooses the replica, so one success says little about the others.
const DIALS_IN_A_ROW: usize = 20;
/// Not `data`: when the chart stops giving that, Helm 3 and `kubectl apply` erase all of it. Both are mounted.
const JOINED: &str = "binaryData";

pub(super) struct TrustedCertificates<'a> {
    agent: &'a Installation,
    id: Object,
    /// Begins the keys that belong to one policy of one gateway.
    prefix: String,
}

impl<'a> TrustedCertificates<'a> {
    pub(super) fn new(agent: &'a Installation, gateway: &Installation, policy: &Object) -> Self {
        let gateway = gateway.short_uid();
        let id = agent.beside("configmaps", agent.annotation("clients").unwrap_or_default());
        Self { agent, id, prefix: format!("gateway_{gateway}_{}_{}_", policy.namespace, policy.name) }
    }

    /// A ConfigMap for a repository, with `certificate` and the other gateways' that it holds already.
    pub(super) async fn printed(&self, certificate: &Certificate) -> anyhow::Result<Value> {
        let id = self
            .agent
            .annotation("gateways")
            .map_or(self.id.clone(), |it| self.agent.beside("configmaps", it));
        let mut data = self.agent.cluster.find(&id).await?.unwrap_or_default()["data"].take();
        data[self.key(certificate)] = certificate.pem().into();
        let metadata = json!({ "name": id.name, "namespace": id.namespace });
        Ok(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data }))
    }

    /// What earlier runs gave the region for this policy.
    pub(super) async fn own(&self) -> anyhow::Result<Vec<Certificate>> {
        let map = self.agent.cluster.get(&self.id).await?;
        let own = |part: &str| {
            map[part].as_object().into_iter().flatten().filter(|(key, _)| key.starts_with(&self.prefix))
        };
        let encoded = own(JOINED).filter_map(|(_, it)| BASE64_STANDARD.decode(text(it)).ok());
        let pems = encoded.chain(own("data").map(|(_, it)| text(it).into()));
        Ok(pems.filter_map(|pem| Certificate::from_pem("", &pem).ok()).collect())
    }

    pub(super) async fn trust(&self, certificate: &Certificate) -> anyhow::Result<()> {
        let (key, encoded) = (self.key(certificate), BASE64_STANDARD.encode(certificate.pem()));
        if self.agent.cluster.get(&self.id).await?[JOINED][&key] != encoded {
            self.change(json!({ "data": { &key: null }, JOINED: { &key: encoded } })).await?;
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
        let is_stale =
            |key: &&String| **key != self.key(current) && (key.starts_with(&self.prefix) || is_replaced(key));
        let map = self.agent.cluster.get(&self.id).await?;
        let keys = ["data", JOINED].into_iter().filter_map(|part| map[part].as_object()).flat_map(Map::keys);
        let stale = Map::from_iter(keys.filter(is_stale).map(|key| (key.clone(), Value::Null)));
        if !stale.is_empty() {
            say(format_args!("Giving calls made with the old certificate {drain:?} to finish"));
            tokio::time::sleep(drain).await;
            self.change(json!({ "data": stale, JOINED: stale })).await?;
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

    async fn change(&self, patch: Value) -> anyhow::Result<()> {
        self.agent.cluster.patch(&self.id, &patch).await?;
        self.agent.refresh_mounts().await;
        Ok(())
    }
}
