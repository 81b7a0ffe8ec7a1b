//! `muster join`: makes a gateway and a region trust each other, and writes the policy between them.

mod access;
mod args;
mod check;
mod clients;
mod game_namespace;
mod identity;
mod installation;
mod link;
mod plan;
mod policy;
mod print;
mod trust;

use crate::kubernetes::{Cluster, text};
use crate::progress::say;
use anyhow::{Context, ensure};
pub use args::Args;
use check::ConnectionCheck;
use clients::TrustedCertificates;
use installation::{AGENT, GATEWAY, Installation};
use muster_net::EndpointAddress;
use plan::{JoinPlan, plan};
use trust::Trust;

pub async fn run(args: Args) -> anyhow::Result<()> {
    args.check()?;
    let region = Cluster::connect(args.kubeconfig.as_deref(), Some(&args.region_context)).await?;
    let hub = Cluster::connect(args.kubeconfig.as_deref(), Some(&args.gateway_context)).await?;
    let agent = Installation::find(region, AGENT, args.agent.as_ref()).await?;
    let gateway = Installation::find(hub, GATEWAY, args.gateway.as_ref()).await?;
    let plan = plan(&agent, &gateway, &args).await?;
    let clients = TrustedCertificates::new(&agent, &gateway, &plan.policy_id);
    if args.only_prints() {
        print::print(&plan, &clients, &args).await
    } else {
        apply(&plan, &clients, &agent, &gateway, &args).await
    }
}

/// New trust is added first and old trust removed last, so a run that stops anywhere leaves a working gateway working.
async fn apply(
    plan: &JoinPlan,
    clients: &TrustedCertificates<'_>,
    agent: &Installation,
    gateway: &Installation,
    args: &Args,
) -> anyhow::Result<()> {
    let JoinPlan {
        policy_id,
        policy,
        interim_policy,
        endpoints,
        link_targets,
        secret_id,
        secret: existing,
        access,
    } = plan;
    ensure!(existing.is_some() || !args.rotate, "there is nothing to rotate: {secret_id} does not exist");
    ensure!(
        existing.is_some() || args.gateway_ca.is_none(),
        "--gateway-ca needs {secret_id}, with a certificate of that CA"
    );
    let trusted = clients.own().await?;
    if let Some(existing) = existing.as_ref().filter(|_| args.rotate) {
        trust::check_rotation(&identity::certificate_in(secret_id, existing)?, &trusted)?;
    }
    let secret = match existing {
        Some(secret) if !args.rotate => secret.clone(),
        _ => identity::generate(secret_id, existing.as_ref(), jiff::Timestamp::now())?,
    };
    let chain = identity::chain_in(secret_id, &secret)?;
    let tls =
        policy::tls(policy, &secret).with_context(|| format!("the gateway could not use {secret_id}"))?;
    let certificate = match trust::choose(args.given_certificate()?, &chain, &trusted)? {
        Trust::Only(certificate) => certificate,
        Trust::Ahead(ca) => {
            clients.trust(&ca).await?;
            clients.until_accepted(&ca, &tls, endpoints, args.timeout).await?;
            say(format_args!("Now put a certificate of that CA in {secret_id}, and run this again"));
            return Ok(());
        }
    };

    clients.trust(&certificate).await?;
    if let Some(targets) = link_targets {
        targets.apply(agent).await?;
    }
    access::grant(&gateway.cluster, access).await?;
    if args.rotate {
        clients.until_accepted(&certificate, &tls, endpoints, args.timeout).await?;
    }
    if existing.as_ref() != Some(&secret) {
        gateway.cluster.save(secret_id, &secret).await?;
    }
    say(format_args!("The gateway has its certificate, in {secret_id}"));
    let cluster = text(&policy["spec"]["connectionInfo"]["clusterName"]);
    let mut policy = policy.clone();
    if let Some(interim) = interim_policy {
        gateway.cluster.save(policy_id, interim).await?;
        let saved = gateway.cluster.get(policy_id).await?;
        policy["metadata"]["resourceVersion"] = saved["metadata"]["resourceVersion"].clone();
        say("The gateway goes on dialling the region until it has linked");
        ConnectionCheck {
            gateway,
            policy: policy_id,
            cluster,
            endpoints,
            tls: &policy::tls(interim, &secret)?,
        }
        .until_connected(args.timeout)
        .await?;
    }
    gateway.cluster.save(policy_id, &policy).await?;
    let addresses = endpoints.iter().map(EndpointAddress::to_string).collect::<Vec<_>>().join(", ");
    let games = policy::game_namespace(&policy).unwrap_or_default();
    say(format_args!(
        "Policy {}/{} leads to namespace {games} at {addresses}",
        policy_id.namespace, policy_id.name
    ));
    if args.no_check {
        return Ok(());
    }

    ConnectionCheck { gateway, policy: policy_id, cluster, endpoints, tls: &tls }
        .until_connected(args.timeout)
        .await?;
    let replaced = existing.as_ref().and_then(|old| identity::certificate_in(secret_id, old).ok());
    clients.keep_only(&certificate, replaced.as_ref(), args.drain_time).await?;
    say(format_args!("Joined: the gateway is connected to {cluster}"));
    Ok(())
}
