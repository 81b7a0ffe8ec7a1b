//! `muster join`: makes a gateway and a region trust each other, and writes the policy between them.

mod access;
mod args;
mod check;
mod clients;
mod game_namespace;
mod identity;
mod installation;
mod policy;
mod print;
mod progress;

use crate::kubernetes::{Cluster, Object, POLICIES, secret_entry, text};
use anyhow::{Context, anyhow, ensure};
pub use args::Args;
use check::Check;
use clients::Clients;
use game_namespace::Offered;
use installation::{Component, Installation};
use muster_net::Address;
use policy::Region;
use progress::{Wait, say};
use serde_json::Value;

/// Everything that is read or decided before the first write.
struct Plan {
    policy_id: Object,
    policy: Value,
    endpoints: Vec<Address>,
    secret_id: Object,
    /// As the gateway's cluster has it now.
    secret: Option<Value>,
    access: Vec<(Object, Value)>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    args.check()?;
    let region = Cluster::connect(args.kubeconfig.as_deref(), Some(&args.region_context)).await?;
    let hub = Cluster::connect(args.kubeconfig.as_deref(), Some(&args.gateway_context)).await?;
    let agent = Installation::find(region, Component::Agent, args.agent.as_ref()).await?;
    let gateway = Installation::find(hub, Component::Gateway, args.gateway.as_ref()).await?;
    let plan = plan(&agent, &gateway, &args).await?;
    let clients = Clients::new(&agent, &gateway, &plan.policy_id);
    if args.only_prints() {
        print::print(&plan, &clients, &args).await
    } else {
        apply(&plan, &clients, &gateway, &args).await
    }
}

async fn plan(agent: &Installation, gateway: &Installation, args: &Args) -> anyhow::Result<Plan> {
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
        Some(all) => Offered::All(all),
        None => Offered::First(agent.annotation("game-namespace").unwrap_or("default")),
    };
    let stated = args.game_namespace.as_deref().or(existing.as_ref().and_then(policy::game_namespace));
    let games = game_namespace::choose(offered, stated, namespace, args.policy_namespace.is_some())?;

    let endpoints = match existing.as_ref().and_then(policy::fixed_endpoints) {
        _ if !args.endpoint.is_empty() => args.endpoint.clone(),
        Some(endpoints) => endpoints,
        None => service_addresses(agent, args).await?,
    };
    let mut region = Region {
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
    let policy = policy::build(&policy_id, existing, &secret_id.name, &region, args);
    let access = access::objects(gateway, &secret_id);
    Ok(Plan { policy_id, policy, endpoints: region.endpoints, secret_id, secret, access })
}

async fn service_addresses(agent: &Installation, args: &Args) -> anyhow::Result<Vec<Address>> {
    let mut wait = Wait::new(args.timeout);
    loop {
        if let Some(addresses) = installation::addresses(&agent.cluster.get(&agent.id).await?)? {
            return Ok(addresses);
        }
        let obstacle = "the agent's load balancer has no address yet".into();
        wait.again(obstacle).await.map_err(|obstacle| anyhow!("{obstacle}; give one with --endpoint"))?;
    }
}

/// Trust comes first and goes last, so a run that stops anywhere leaves a working gateway working.
async fn apply(
    plan: &Plan,
    clients: &Clients<'_>,
    gateway: &Installation,
    args: &Args,
) -> anyhow::Result<()> {
    let Plan { policy_id, policy, endpoints, secret_id, secret: existing, access } = plan;
    ensure!(existing.is_some() || !args.rotate, "there is nothing to rotate: {secret_id} does not exist");
    let secret = match existing {
        Some(secret) if !args.rotate => secret.clone(),
        _ => identity::generate(secret_id, existing.as_ref(), jiff::Timestamp::now())?,
    };
    let certificate = identity::certificate_in(secret_id, &secret)?;
    let tls =
        policy::tls(policy, &secret).with_context(|| format!("the gateway could not use {secret_id}"))?;

    clients.trust(&certificate).await?;
    access::grant(&gateway.cluster, access).await?;
    if args.rotate {
        clients.until_accepted(&certificate, &tls, endpoints, args.timeout).await?;
    }
    if existing.as_ref() != Some(&secret) {
        gateway.cluster.save(secret_id, &secret).await?;
    }
    say(format_args!("The gateway has that certificate, in {secret_id}"));
    gateway.cluster.save(policy_id, policy).await?;
    let addresses = endpoints.iter().map(Address::to_string).collect::<Vec<_>>().join(", ");
    let games = policy::game_namespace(policy).unwrap_or_default();
    say(format_args!(
        "Policy {}/{} leads to namespace {games} at {addresses}",
        policy_id.namespace, policy_id.name
    ));
    if args.no_check {
        return Ok(());
    }

    let cluster = text(&policy["spec"]["connectionInfo"]["clusterName"]);
    Check { gateway, policy: policy_id, cluster, endpoints, tls: &tls }.until_connected(args.timeout).await?;
    let replaced = existing.as_ref().and_then(|old| identity::certificate_in(secret_id, old).ok());
    clients.keep_only(&certificate, replaced.as_ref(), args.drain_time).await?;
    say(format_args!("Joined: the gateway is connected to {cluster}"));
    Ok(())
}
