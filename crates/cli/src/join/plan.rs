//! Everything that is read or decided before the first write.

use anyhow::{Context, anyhow};
use muster_net::EndpointAddress;
use serde_json::Value;

use super::args::{self, Args};
use super::game_namespace::{self, GameNamespaces};
use super::installation::Installation;
use super::link::{self, LinkTargets};
use super::policy::{self, AgentConnection};
use super::{access, identity};
use crate::kubernetes::{Object, POLICIES, secret_entry};

pub(super) struct JoinPlan {
    pub(super) policy_id: Object,
    pub(super) policy: Value,
    /// Serves until a region that was dialled has linked.
    pub(super) interim_policy: Option<Value>,
    pub(super) endpoints: Vec<EndpointAddress>,
    /// Where the agent is to dial, if that is for this run to say.
    pub(super) link_targets: Option<LinkTargets>,
    pub(super) secret_id: Object,
    /// As the gateway's cluster has it now.
    pub(super) secret: Option<Value>,
    pub(super) access: Vec<(Object, Value)>,
}

pub(super) async fn plan(
    agent: &Installation,
    gateway: &Installation,
    args: &Args,
) -> anyhow::Result<JoinPlan> {
    let name = args.name.as_deref().or(agent.annotation("cluster-name")).unwrap_or_default();
    let name = args::name(name)
        .map_err(|_| anyhow!("the cluster name {name:?} cannot name a policy; give --name"))?;
    let watched = gateway.annotation("policy-namespaces").unwrap_or_default();
    let mut namespaces = watched.split(',').map(str::trim);
    let namespace = namespaces
        .find(|namespace| args.policy_namespace.as_ref().is_none_or(|wanted| wanted == namespace))
        .with_context(|| format!("the gateway reads policies only from: {watched}"))?;
    let policy_id = Object::new(POLICIES, namespace, &name);
    let secret_id = Object::new("secrets", namespace, &format!("muster-{name}"));
    let existing = gateway.cluster.find(&policy_id).await?;
    let secret = if args.client_cert.is_none() { gateway.cluster.find(&secret_id).await? } else { None };

    let offered = match agent.annotation("game-namespaces") {
        Some(all) => GameNamespaces::All(all),
        None => GameNamespaces::First(agent.annotation("game-namespace").unwrap_or("default")),
    };
    let stated = args.game_namespace.as_deref().or(existing.as_ref().and_then(policy::game_namespace));
    let games = game_namespace::choose(offered, stated, namespace, args.policy_namespace.is_some())?;

    let endpoints = match existing.as_ref().and_then(policy::fixed_endpoints) {
        _ if args.link => vec![link::endpoint(agent, gateway)?],
        _ if !args.endpoint.is_empty() => {
            args.endpoint.iter().cloned().map(EndpointAddress::Dialled).collect()
        }
        Some(endpoints) => endpoints,
        None => {
            let found = agent.service_addresses(&agent.id.name, ("the agent's", "--endpoint"), args.timeout);
            found.await?.into_iter().map(EndpointAddress::Dialled).collect()
        }
    };
    let link_targets = if args.link { LinkTargets::plan(agent, gateway, args).await? } else { None };
    let mut region = AgentConnection {
        endpoints,
        service_name: format!("{}.{}.svc", agent.id.name, agent.id.namespace),
        game_namespace: games.into(),
        certificate: None,
        ca: None,
    };
    if let Some(name) = agent.annotation("tls-secret") {
        let id = agent.beside("secrets", name);
        let serving = agent.cluster.get(&id).await?;
        region.certificate = Some(identity::certificate_in(&id, &serving)?);
        region.ca = secret_entry(&serving, "ca.crt")?;
    }
    let policy = policy::build(&policy_id, existing.clone(), &secret_id.name, &region, args)?;
    let link =
        region.endpoints.iter().find_map(EndpointAddress::link).filter(|_| args.link && !args.no_check);
    let interim_policy =
        existing.zip(link).and_then(|(existing, link)| policy::with_both(&policy, &existing, link));
    let access = access::objects(gateway, &secret_id);
    Ok(JoinPlan {
        policy_id,
        policy,
        interim_policy,
        endpoints: region.endpoints,
        link_targets,
        secret_id,
        secret,
        access,
    })
}
