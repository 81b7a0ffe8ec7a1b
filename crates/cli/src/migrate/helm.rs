//! Helm's records of a release, one for each revision.

use std::io::Read;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::Value;

use super::agones::Agones;
use crate::kubernetes::{Cluster, Object, secret_entry, text};

const MAX_RECORD_BYTES: u64 = 64 << 20;

/// Oldest first. Fails if Agones is only a part of the release, whose other parts would be orphaned.
pub(super) async fn records(cluster: &Cluster, agones: &Agones) -> anyhow::Result<Vec<Object>> {
    let Some(release) = agones.helm_release() else { return Ok(Vec::new()) };
    let mut all = Vec::new();
    for resource in ["secrets", "configmaps"] {
        let found = cluster.list(&agones.object(resource, ""), &format!("owner=helm,name={release}")).await?;
        all.extend(found.into_iter().map(|record| (Object::of(resource, &record), record)));
    }
    all.sort_by_key(|(_, record)| text(&record["metadata"]["labels"]["version"]).parse::<u64>().ok());
    if let Some((id, latest)) = all.last() {
        let chart = chart_of(latest).with_context(|| format!("cannot read {id}"))?;
        ensure!(
            chart == "agones",
            "Agones is a part of the chart {chart:?} in release {release}, so it cannot be removed alone"
        );
    }
    Ok(all.into_iter().map(|(id, _)| id).collect())
}

fn chart_of(record: &Value) -> anyhow::Result<String> {
    let encoded = match record["type"].is_string() {
        true => secret_entry(record, "release")?.unwrap_or_default(),
        false => text(&record["data"]["release"]).into(),
    };
    let mut json = Vec::new();
    GzDecoder::new(BASE64_STANDARD.decode(encoded)?.as_slice())
        .take(MAX_RECORD_BYTES)
        .read_to_end(&mut json)?;
    Ok(text(&serde_json::from_slice::<Value>(&json)?["chart"]["metadata"]["name"]).into())
}
