//! Request files: the REST form or a GameServerAllocation, as JSON or YAML.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use muster_model::manifest;
use muster_model::request::AllocationRequest;
use muster_wire::allocation::{request_from_json, request_from_resource};
use serde_json::Value;

const MAX_BYTES: usize = 4 << 20;

/// The REST reader would skip these as unknown, and then take any server.
const MANIFEST_KEYS: [&str; 6] = ["apiVersion", "kind", "spec", "selectors", "required", "preferred"];

pub(super) fn read(path: &Path, warnings: &mut Vec<String>) -> anyhow::Result<AllocationRequest> {
    let (name, source) = if path == Path::new("-") {
        ("standard input".into(), read_text(io::stdin()))
    } else {
        (path.display().to_string(), File::open(path).map_err(Into::into).and_then(read_text))
    };
    let (request, skipped) = source.and_then(|text| parse(&text)).context(name)?;
    warnings.extend(skipped);
    Ok(request)
}

fn read_text(source: impl Read) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "is larger than {} MiB", MAX_BYTES >> 20);
    String::from_utf8(bytes).context("is not UTF-8 text")
}

pub(super) fn parse(text: &str) -> anyhow::Result<(AllocationRequest, Vec<String>)> {
    // `on` and `no` are likelier to be label values than booleans.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)?;
    documents.retain(|document| !document.is_null());
    ensure!(!documents.iter().any(has_slash_comment), "has a `//` or `/*` comment; comments begin with `#`");
    if documents.iter().any(|document| document.get("kind").is_some()) {
        return match manifest::parse(text)?.as_slice() {
            [only] => Ok(request_from_resource(&serde_json::to_vec(&only.object)?)?),
            others => bail!("holds {} objects, and a request is one", others.len()),
        };
    }
    let fields = match documents.as_slice() {
        [Value::Object(fields)] => fields,
        [] => bail!("holds no request"),
        [_] => bail!("must be a mapping of request fields"),
        several => bail!("holds {} documents, and a request is one", several.len()),
    };
    let is_manifest_key = |key: &&String| MANIFEST_KEYS.iter().any(|known| key.eq_ignore_ascii_case(known));
    if let Some(key) = fields.keys().find(is_manifest_key) {
        bail!("`{key}` belongs to a manifest, and the file has no `kind: GameServerAllocation`");
    }
    Ok(request_from_json(&serde_json::to_vec(fields)?)?)
}

/// YAML reads such a comment as the start of the next key, which would hide that field.
fn has_slash_comment(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| key.starts_with("//") || key.starts_with("/*") || has_slash_comment(value)),
        Value::Array(items) => items.iter().any(has_slash_comment),
        _ => false,
    }
}
