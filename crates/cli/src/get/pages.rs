//! Follows a gateway's `GET /servers` to the last page of each cluster.

use std::collections::BTreeSet;

use anyhow::ensure;
use futures::{StreamExt, stream};
use muster_model::listing::{ClusterPage, NotListed, ServerList};

use crate::client::Client;

/// A gateway takes only a few listings at once, from all its callers.
const CLUSTERS_AT_ONCE: usize = 4;
const MAX_SERVERS_PER_CLUSTER: usize = 1_000_000;

type Parameters = [(&'static str, String)];

/// With no `clusters`, of them all.
pub(super) async fn list(
    client: &Client,
    parameters: &Parameters,
    clusters: &[String],
) -> anyhow::Result<ServerList> {
    let mut list =
        if clusters.is_empty() { get(client, parameters, &[]).await? } else { ServerList::default() };
    for cluster in BTreeSet::from_iter(clusters.iter().map(|it| it.trim())) {
        let first = get(client, parameters, &[("cluster", cluster.into())]).await?;
        list.clusters.extend(first.clusters);
        list.not_listed.extend(first.not_listed);
    }
    let rests = std::mem::take(&mut list.clusters).into_iter().map(|first| async move {
        let cluster = first.cluster.clone();
        let outcome = follow(client, parameters, first).await;
        outcome.map_err(|error| NotListed { cluster, cause: format!("{error:#}") })
    });
    for outcome in stream::iter(rests).buffer_unordered(CLUSTERS_AT_ONCE).collect::<Vec<_>>().await {
        match outcome {
            Ok(whole) => list.clusters.push(whole),
            Err(cluster) => list.not_listed.push(cluster),
        }
    }
    list.clusters.sort_by(|a, b| (&a.cluster, &a.namespace).cmp(&(&b.cluster, &b.namespace)));
    list.not_listed.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    Ok(list)
}

async fn follow(
    client: &Client,
    parameters: &Parameters,
    mut all: ClusterPage,
) -> anyhow::Result<ClusterPage> {
    while let Some(token) = all.next.take() {
        let position = [("cluster", all.cluster.clone()), ("continue", token.clone())];
        let ServerList { mut clusters, mut not_listed } = get(client, parameters, &position).await?;
        let Some(page) = clusters.pop() else {
            anyhow::bail!(not_listed.pop().map_or_else(|| "its policy has changed".into(), |it| it.cause));
        };
        ensure!(page.next.as_ref().is_none_or(|next| *next > token), "its pages do not advance");
        all.servers.extend(page.servers);
        all.next = page.next;
        ensure!(all.servers.len() <= MAX_SERVERS_PER_CLUSTER, "it has too many servers; add a filter");
    }
    Ok(all)
}

async fn get(client: &Client, parameters: &Parameters, more: &Parameters) -> anyhow::Result<ServerList> {
    Ok(client.get("/servers", &[parameters, more].concat()).await?)
}
