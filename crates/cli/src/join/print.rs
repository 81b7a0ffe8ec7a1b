//! The objects as YAML, for those who apply them from a repository.

use anyhow::bail;
use serde_json::{Value, json};

use super::clients::TrustedCertificates;
use super::plan::JoinPlan;
use super::{Args, identity};
use crate::output::show;

pub(super) async fn print(
    plan: &JoinPlan,
    clients: &TrustedCertificates<'_>,
    args: &Args,
) -> anyhow::Result<()> {
    let id = &plan.secret_id;
    let secret = match &plan.secret {
        None if args.print_key => Some(identity::generate(id, None, jiff::Timestamp::now())?),
        secret => secret.clone(),
    };
    let certificate = match (args.given_certificate()?, &secret) {
        (Some(given), _) => given,
        (None, Some(secret)) => identity::certificate_in(id, secret)?,
        (None, None) => bail!(
            "there is no client certificate yet. Add --print-key to make one and print it with its private key, \
             or supply Secret {}/{} yourself and give its certificate with --client-cert",
            id.namespace,
            id.name
        ),
    };
    let config_map = clients.printed(&certificate).await?;
    let mut text = document(&format!("the region, context {}", args.region_context), config_map)?;
    if let Some(targets) = &plan.link_targets {
        let destination =
            format!("the region, context {}. Restart its agents afterwards", args.region_context);
        text += &document(&destination, targets.config_map.clone())?;
    }
    let gateway = format!("the gateway, context {}", args.gateway_context);
    if let Some(secret) = secret.filter(|_| args.print_key) {
        text += &document(&format!("{gateway}. It holds a private key"), secret)?;
    }
    text += &document(&gateway, plan.policy.clone())?;
    for (_, object) in &plan.access {
        text += &document(&gateway, object.clone())?;
    }
    show(&text)?;
    Ok(())
}

/// Leaves out what an API server or kubectl added.
fn document(destination: &str, mut object: Value) -> anyhow::Result<String> {
    if let Some(annotations) = object["metadata"]["annotations"].as_object_mut() {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let is_written = |key: &str| ["name", "namespace", "labels", "annotations"].contains(&key);
        metadata.retain(|key, value| is_written(key) && !value.is_null() && *value != json!({}));
    }
    Ok(format!("---\n# For {destination}\n{}", serde_saphyr::to_string(&object)?))
}
