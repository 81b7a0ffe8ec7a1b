//! `muster join --link`: the link's name, and where the region's agents dial.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use muster_net::{Address, EndpointAddress};
use serde_json::{Value, json};

use super::Args;
use super::installation::Installation;
use crate::kubernetes::{Object, text};
use crate::progress::say;

/// The agent's chart gives this entry to its Pods as a variable.
const ALL_GATEWAYS: &str = "MUSTER_LINK_TO";
/// On the Pods' template, since only a new Pod gets a new variable.
const POD_ANNOTATION: &str = "muster.dev/link-to";
const MAX_ADDRESSES: usize = 16;

pub(super) fn endpoint(agent: &Installation, gateway: &Installation) -> anyhow::Result<EndpointAddress> {
    let off = |side: &Installation, chart| {
        format!(
            "context {}: links are off; upgrade the {chart} chart with link.enabled=true",
            side.cluster.context
        )
    };
    gateway.annotation("link-service").with_context(|| off(gateway, "muster-gateway"))?;
    agent
        .annotation("link-config")
        .or(agent.annotation("link-to"))
        .with_context(|| off(agent, "muster-agent"))?;
    Ok(EndpointAddress::Link(agent.annotation("cluster-name").unwrap_or_default().parse()?))
}

/// The ConfigMap that tells a region's agents where to dial. Each gateway has an entry, so several can be joined.
pub(super) struct LinkTargets {
    id: Object,
    pub(super) config_map: Value,
}

impl LinkTargets {
    /// `None` if the agent's chart gives the addresses.
    pub(super) async fn plan(
        agent: &Installation,
        gateway: &Installation,
        args: &Args,
    ) -> anyhow::Result<Option<Self>> {
        let Some(name) = agent.annotation("link-config") else {
            ensure!(
                args.link_to.is_empty(),
                "the agent's chart has link.to, so --link-to would have no effect"
            );
            return Ok(None);
        };
        let addresses = if args.link_to.is_empty() {
            let service = gateway.annotation("link-service").unwrap_or_default();
            gateway.service_addresses(service, ("the gateway's link", "--link-to"), args.timeout).await?
        } else {
            args.link_to.clone()
        };
        let id = agent.beside("configmaps", name);
        let mut config_map = agent.cluster.find(&id).await?.unwrap_or_else(|| {
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": id.name, "namespace": id.namespace } })
        });
        let data = &mut config_map["data"];
        data[format!("gateway_{}", gateway.short_uid())] =
            json!(Vec::from_iter(addresses.iter().map(Address::to_string)).join(","));
        let entries = data.as_object().into_iter().flatten().filter(|(key, _)| *key != ALL_GATEWAYS);
        let all = BTreeSet::from_iter(entries.flat_map(|(_, list)| text(list).split(',')));
        ensure!(all.len() <= MAX_ADDRESSES, "an agent dials at most {MAX_ADDRESSES} addresses; see {id}");
        data[ALL_GATEWAYS] = json!(Vec::from_iter(all).join(","));
        Ok(Some(Self { id, config_map }))
    }

    /// If the addresses have changed, this replaces the agent's Pods one by one.
    pub(super) async fn apply(&self, agent: &Installation) -> anyhow::Result<()> {
        let all = text(&self.config_map["data"][ALL_GATEWAYS]);
        agent.cluster.save(&self.id, &self.config_map).await?;
        let patch =
            json!({ "spec": { "template": { "metadata": { "annotations": { POD_ANNOTATION: all } } } } });
        agent.cluster.patch(&agent.beside("deployments", &agent.id.name), &patch).await?;
        say(format_args!("The region's agents dial {all}, as {} says", self.id));
        Ok(())
    }
}
