//! Whether the gateway itself has connected, and if not, which side rejected what.

use std::time::Duration;

use anyhow::bail;
use muster_net::{Address, Channel, ClientSecurity, ClientTls, DialError, EndpointAddress};
use serde_json::Value;

use super::installation::Installation;
use crate::kubernetes::{Forbidden, Object, text};
use crate::progress::{Poller, say};

pub(super) struct ConnectionCheck<'a> {
    pub(super) gateway: &'a Installation,
    pub(super) policy: &'a Object,
    pub(super) cluster: &'a str,
    pub(super) endpoints: &'a [EndpointAddress],
    pub(super) tls: &'a ClientTls,
}

impl ConnectionCheck<'_> {
    /// Waits until every gateway Pod is connected to every endpoint, with exactly these TLS settings.
    pub(super) async fn until_connected(&self, limit: Duration) -> anyhow::Result<()> {
        let mut wait = Poller::new(limit);
        loop {
            let blocker = match self.blocker().await {
                Ok(None) => return Ok(()),
                Ok(Some(blocker)) => blocker,
                Err(error) if error.is::<Forbidden>() => {
                    bail!("the objects are written, but the connection cannot be checked: {error}")
                }
                Err(error) => error.to_string(),
            };
            if let Err(blocker) = wait.again(blocker).await {
                for endpoint in self.endpoints {
                    let Some(address) = endpoint.dialled() else { continue };
                    match dial(address, self.tls).await {
                        Ok(()) => say(format_args!(
                            "From this machine, {endpoint} works with the gateway's credentials"
                        )),
                        Err(error) => say(format_args!(
                            "From this machine, {}",
                            describe_dial_error(endpoint, &error.to_string())
                        )),
                    }
                }
                bail!("the objects are written, but {blocker}");
            }
        }
    }

    async fn blocker(&self) -> anyhow::Result<Option<String>> {
        let pods = self.gateway.pods().await?;
        if pods.is_empty() {
            return Ok(Some(format!(
                "no gateway Pod is running in context {}",
                self.gateway.cluster.context
            )));
        }
        for pod in &pods {
            let metrics = self.gateway.metrics(pod).await?;
            for endpoint in self.endpoints {
                let cause = match is_connected(&metrics, self.cluster, endpoint, &self.tls.fingerprint()) {
                    Some(true) => continue,
                    Some(false) => self.gateway.log(pod).await.map(|log| why_down(&log, endpoint)),
                    None => self.gateway.log(pod).await.map(|log| why_unused(&log, self.policy)),
                };
                let cause = cause.unwrap_or_else(|error| format!("its log is unreadable ({error})"));
                return Ok(Some(format!("gateway Pod {} is not connected: {cause}", pod.name)));
            }
        }
        Ok(None)
    }
}

pub(super) async fn dial(endpoint: &Address, tls: &ClientTls) -> Result<(), DialError> {
    Channel::new(endpoint.clone(), ClientSecurity::Tls(tls.clone())).connect().await.map(drop)
}

/// `muster_gateway_cluster_up` would not do: it starts at 1, and may speak of an earlier Secret or endpoint.
fn is_connected(metrics: &str, cluster: &str, endpoint: &EndpointAddress, credentials: &str) -> Option<bool> {
    let labels = [("cluster", cluster), ("endpoint", &endpoint.to_string()), ("credentials", credentials)]
        .map(|(name, value)| format!("{name}={value:?}"));
    let mut series = metrics.lines().filter(|line| line.starts_with("muster_gateway_endpoint_connected{"));
    series.find(|line| labels.iter().all(|label| line.contains(label))).map(|line| line.ends_with(" 1"))
}

fn why_down(log: &[Value], endpoint: &EndpointAddress) -> String {
    let address = endpoint.to_string();
    let cause =
        log.iter().filter(|entry| entry["endpoint"] == address).find_map(|entry| entry["cause"].as_str());
    cause.map_or_else(
        || format!("{endpoint} is down, and its log does not say why"),
        |cause| describe_dial_error(endpoint, cause),
    )
}

fn why_unused(log: &[Value], policy: &Object) -> String {
    let prefix = format!("policy {}/{}: ", policy.namespace, policy.name);
    let explain =
        |entry: &Value| match (text(&entry["problem"]).strip_prefix(&prefix), text(&entry["message"])) {
            (Some(problem), _) => Some(format!("it skipped the policy: {problem}")),
            (_, message) if message.starts_with("cannot load policies") => {
                Some(format!("it cannot load policies: {}", text(&entry["error"])))
            }
            _ => None,
        };
    let mut since_last_clean_load = log.iter().take_while(|entry| entry["broken"] != 0);
    since_last_clean_load
        .find_map(explain)
        .unwrap_or_else(|| "it has not yet tried this policy and Secret".into())
}

/// A dial's error speaks of "the server" and "our certificate".
fn describe_dial_error(endpoint: &EndpointAddress, cause: &str) -> String {
    let says = |words| cause.contains(words);
    if says("rejected our certificate") || says("requires a client certificate") {
        format!("the agent at {endpoint} refused the gateway's certificate ({cause})")
    } else if says("has the wrong name") {
        format!("the gateway rejects the name in the certificate of {endpoint} ({cause})")
    } else if says("the server's certificate") {
        format!("the gateway distrusts the certificate of {endpoint} ({cause})")
    } else if says("API server") || says("not serving") {
        format!("the agent at {endpoint} cannot allocate ({cause})")
    } else {
        format!("{endpoint} is unreachable ({cause})")
    }
}
