//! Asks a gateway where its regions can be pinged.

use std::time::Duration;

use anyhow::{Context, bail};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use muster_model::ping::{Region, RegionList};
use serde_json::Value;
use tonic::codegen::Service;

use crate::client::ConnectionArgs;
use crate::output::printable;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 4 << 20;

pub(super) async fn list(connection: &ConnectionArgs, namespace: &str) -> anyhow::Result<Vec<Region>> {
    let request = Request::get(format!("/regions?namespace={namespace}")).body(tonic::body::Body::empty())?;
    let mut connection = connection.client()?.connect().await?;
    let call = async {
        let (head, body) = connection.call(request).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
        anyhow::Ok((head.status, body.to_bytes()))
    };
    let (status, body): (_, Bytes) =
        tokio::time::timeout(TIMEOUT, call).await.context("the server does not answer")??;
    read(status, &body)
}

fn read(status: StatusCode, body: &[u8]) -> anyhow::Result<Vec<Region>> {
    const HINT: &str = "--server must be a Muster gateway";
    if status == StatusCode::OK {
        let list = serde_json::from_slice::<RegionList>(body);
        return Ok(list.with_context(|| format!("the reply is no list of regions: {HINT}"))?.regions);
    }
    let error: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = printable(error["message"].as_str().unwrap_or_default());
    if message.is_empty() {
        bail!("the server answered {status}: {HINT}");
    }
    if status == StatusCode::NOT_FOUND {
        bail!("the server answered {status} ({message}): {HINT}");
    }
    bail!("the server answered {status}: {message}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_its_cause() {
        let cases = [
            (400, r#"{"code":3,"message":"no policies"}"#, "400 Bad Request: no policies"),
            (404, "", "must be a Muster gateway"),
            (200, "<html>", "no list of regions"),
        ];
        for (status, body, want) in cases {
            let error = read(status.try_into().unwrap(), body.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(want), "{error}");
        }
    }
}
