//! Request files: the REST form or a GameServerAllocation, as JSON or YAML.

use std::io;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use muster_model::manifest;
use muster_model::request::AllocationRequest;
use muster_net::text_files;
use muster_proto::allocation::{request_from_json, request_from_resource};
use serde_json::Value;

const MAX_FILE_MIB: u64 = 4;
const STANDARD_INPUT: &str = "standard input";

/// In the REST form, these show that `kind` was left out.
const MANIFEST_KEYS: [&str; 6] = ["apiVersion", "kind", "spec", "selectors", "required", "preferred"];

pub(super) fn read(path: &Path) -> anyhow::Result<AllocationRequest> {
    let (name, text) = if path == Path::new("-") {
        (STANDARD_INPUT.into(), text_files::read_from(io::stdin(), MAX_FILE_MIB).context(STANDARD_INPUT)?)
    } else {
        (path.display().to_string(), text_files::read(path, MAX_FILE_MIB)?)
    };
    parse(&text).context(name)
}

/// As kubectl does, it refuses what a server would only warn of.
pub(super) fn parse(text: &str) -> anyhow::Result<AllocationRequest> {
    let (request, skipped) = parse_leniently(text)?;
    let faults: Vec<_> = skipped.iter().map(|warning| warning.trim_start_matches("skipped ")).collect();
    ensure!(faults.is_empty(), "{}", faults.join("; "));
    Ok(request)
}

fn parse_leniently(text: &str) -> anyhow::Result<(AllocationRequest, Vec<String>)> {
    // `on` and `no` are likelier to be label values than booleans.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)?;
    documents.retain(|document| !document.is_null());
    ensure!(!documents.iter().any(has_slash_comment), "has a `//` or `/*` comment; comments begin with `#`");
    if documents.iter().any(|document| document.get("kind").is_some()) {
        return match manifest::parse_literally(text)?.as_slice() {
            [] => bail!("holds no request"),
            [only] => request_from_resource(&serde_json::to_vec(&only.object)?)
                .with_context(|| format!("line {}", only.line)),
            [_, second, ..] => bail!("line {}: a second object, and a request is one", second.line),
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
