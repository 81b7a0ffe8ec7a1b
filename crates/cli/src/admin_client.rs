//! How the client commands reach the admin ports of a gateway's replicas.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use http::uri::Authority;
use http::{HeaderMap, Request, StatusCode};
use muster_model::admin_api::Status;
use serde::de::DeserializeOwned;
use tokio::net::lookup_host;
use tokio::time::timeout;

/// Where `muster dev` listens.
pub(crate) const DEFAULT_ADMIN: &str = "127.0.0.1:9351";
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLICAS: usize = 256;

#[derive(Debug, clap::Args)]
pub(crate) struct AdminArgs {
    /// The gateway's admin port. Repeat it for more replicas; a name stands for all its addresses
    #[arg(long, env = "MUSTER_ADMIN", value_name = "ADDR", default_value = DEFAULT_ADMIN, value_delimiter = ',', value_parser = host_and_port)]
    admin: Vec<String>,
}

pub(crate) struct Replies<T> {
    pub(crate) replies: Vec<T>,
    /// Each replica that gave none, and why.
    pub(crate) missing: Vec<String>,
}

/// The gateway rejected the request, as every replica would.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadRequest(String);

impl AdminArgs {
    pub(crate) fn dev() -> Self {
        Self { admin: vec![DEFAULT_ADMIN.into()] }
    }

    pub(crate) fn is_dev(&self) -> bool {
        self.admin == [DEFAULT_ADMIN]
    }

    /// Only for a command that gives the flag no default.
    pub(crate) fn is_empty(&self) -> bool {
        self.admin.is_empty()
    }

    /// As the first replica to answer sees it.
    pub(crate) async fn status(&self) -> anyhow::Result<Status> {
        self.ask_any("/v1/status", &HeaderMap::new()).await
    }

    pub(crate) async fn ask_any<T: DeserializeOwned>(
        &self,
        path: &str,
        headers: &HeaderMap,
    ) -> anyhow::Result<T> {
        let (replicas, mut missing) = self.replicas().await;
        let mut calls: FuturesUnordered<_> =
            replicas.iter().map(|replica| ask(*replica, path, headers)).collect();
        while let Some(outcome) = calls.next().await {
            match outcome {
                Ok(reply) => return Ok(reply),
                Err(error) => match error.downcast::<BadRequest>() {
                    Ok(refusal) => bail!(refusal),
                    Err(error) => missing.push(format!("{error:#}")),
                },
            }
        }
        Err(self.nobody_answered(&missing))
    }

    /// Fails only if no replica answers.
    pub(crate) async fn ask_all<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Replies<T>> {
        let Replies { replies, missing } = self.ask_each(path).await?;
        Ok(Replies { replies: replies.into_iter().map(|(_, reply)| reply).collect(), missing })
    }

    /// The same, with who gave each reply, in the order of their addresses.
    pub(crate) async fn ask_each<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> anyhow::Result<Replies<(SocketAddr, T)>> {
        let (replicas, missing) = self.replicas().await;
        let mut answers = Replies { replies: Vec::new(), missing };
        let headers = HeaderMap::new();
        let outcomes = join_all(replicas.iter().map(|replica| ask(*replica, path, &headers))).await;
        for (replica, outcome) in replicas.into_iter().zip(outcomes) {
            match outcome {
                // `localhost` has two addresses for one replica, which may listen on either.
                _ if answers.replies.iter().any(|(other, _)| is_ipv6_twin(replica, *other)) => {}
                Ok(reply) => answers.replies.push((replica, reply)),
                Err(error) => answers.missing.push(format!("{error:#}")),
            }
        }
        ensure!(!answers.replies.is_empty(), self.nobody_answered(&answers.missing));
        Ok(answers)
    }

    /// Also returns the names that gave no address.
    async fn replicas(&self) -> (BTreeSet<SocketAddr>, Vec<String>) {
        let mut replicas = BTreeSet::new();
        let mut missing = Vec::new();
        let lookups = self.admin.iter().map(|name| timeout(TIMEOUT, lookup_host(name.as_str())));
        for (name, found) in self.admin.iter().zip(join_all(lookups).await) {
            match found {
                Ok(Ok(addresses)) => replicas.extend(addresses.take(MAX_REPLICAS)),
                Ok(Err(error)) => missing.push(format!("{name}: {error}")),
                Err(_) => missing.push(format!("{name}: looking up the name timed out")),
            }
        }
        (replicas, missing)
    }

    fn nobody_answered(&self, missing: &[String]) -> anyhow::Error {
        let hint = if self.is_dev() {
            "start `muster dev`, or pass --admin"
        } else {
            "--admin takes the address of a gateway's --admin-listen"
        };
        anyhow!("no gateway answered ({}); {hint}", missing.join("; "))
    }
}

fn is_ipv6_twin(replica: SocketAddr, other: SocketAddr) -> bool {
    replica.ip() == Ipv6Addr::LOCALHOST && other == (Ipv4Addr::LOCALHOST, replica.port()).into()
}

async fn ask<T: DeserializeOwned>(replica: SocketAddr, path: &str, headers: &HeaderMap) -> anyhow::Result<T> {
    let outcome = timeout(TIMEOUT, get(replica, path, headers)).await;
    outcome.unwrap_or_else(|_| Err(anyhow!("no answer within {} s", TIMEOUT.as_secs()))).context(replica)
}

async fn get<T: DeserializeOwned>(replica: SocketAddr, path: &str, headers: &HeaderMap) -> anyhow::Result<T> {
    let mut request = Request::get(path).body(String::new())?;
    request.headers_mut().extend(headers.clone());
    let (status, body) = crate::http1::send(replica, request).await?;
    match status {
        StatusCode::OK => serde_json::from_slice(&body).context("the reply is not a gateway's"),
        StatusCode::BAD_REQUEST if !body.is_empty() => {
            let words = String::from_utf8_lossy(&body);
            bail!(BadRequest(words.trim().chars().filter(|c| !c.is_control()).take(1000).collect()))
        }
        other => bail!("it answered {other}"),
    }
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    let is_valid = text.parse::<Authority>().is_ok_and(|it| it.port_u16().is_some() && !it.host().is_empty());
    if is_valid {
        Ok(text.into())
    } else {
        Err("expected HOST:PORT, such as 127.0.0.1:9351; the admin port has no TLS")
    }
}
