//! Policies and Secrets from manifests, checked as an API server would check them.

use std::path::Path;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use muster_model::fields;
use muster_model::manifest::Manifest;
use muster_model::resources::PolicySpec;
use muster_model::validation::quoted;
use serde::Deserialize;
use serde_json::Value;

use super::configuration::{Configuration, Name, PolicyDocument, SecretData, SecretError};
use super::credentials::{SECRET_KEYS, decode_base64};

pub(super) const POLICY_KIND: &str = "GameServerAllocationPolicy";
const POLICY_GROUP: &str = "multicluster.agones.dev";

#[derive(Deserialize)]
struct Head {
    metadata: ObjectMeta,
}

#[derive(Deserialize)]
struct Body {
    spec: PolicySpec,
}

/// Objects of unrelated kinds change nothing.
pub(super) fn add(configuration: &mut Configuration, path: &Path, manifest: &Manifest) -> Result<(), String> {
    let origin = format!("{}: line {}", path.display(), manifest.line);
    if manifest.is("Secret") {
        let (name, data) = (
            name_of(manifest)?,
            secret(manifest).map_err(|cause| SecretError::Malformed(format!("{origin}: {cause}"))),
        );
        if configuration.secrets.insert(name.clone(), data.clone()).is_some_and(|other| other != data) {
            return Err(format!("Secret {name} is defined twice, with different contents"));
        }
    } else if manifest.is(POLICY_KIND) {
        let name = name_of(manifest)?;
        if let Some(other) = configuration.policies.insert(name.clone(), policy(manifest, origin)?) {
            return Err(format!("policy {name} is also defined at {}", other.origin.unwrap_or_default()));
        }
    } else if manifest.object["apiVersion"].as_str().is_some_and(|version| version.starts_with(POLICY_GROUP))
    {
        return Err(format!(
            "the only kind in {POLICY_GROUP} is {POLICY_KIND}, not {}",
            quoted(manifest.kind())
        ));
    }
    Ok(())
}

fn name_of(manifest: &Manifest) -> Result<Name, &'static str> {
    match manifest.name() {
        "" => Err("metadata.name is required, as text"),
        name => Ok(Name { namespace: manifest.namespace().unwrap_or("default").into(), name: name.into() }),
    }
}

fn policy(manifest: &Manifest, origin: String) -> Result<PolicyDocument, String> {
    let Head { metadata } = manifest.decode().map_err(|error| error.to_string())?;
    Ok(PolicyDocument {
        origin: Some(origin),
        labels: metadata.labels.unwrap_or_default(),
        annotations: metadata.annotations.unwrap_or_default(),
        spec: check_spelling(&manifest.object)
            .and_then(|()| manifest.decode().map(|Body { spec }| spec).map_err(|error| error.to_string())),
    })
}

/// `kubectl apply` refuses unknown fields too. A misspelt `allocationEndpoints` would mean the local agent.
fn check_spelling(policy: &Value) -> Result<(), String> {
    fields::POLICY.unknown_fields(policy).first().map_or(Ok(()), |field| Err(field.refusal().to_string()))
}

/// Only the entries in use are read, and named in errors: after a slip, the name of another can be a private key.
fn secret(manifest: &Manifest) -> Result<SecretData, String> {
    manifest.decode::<Head>().map_err(|error| error.to_string())?;
    if let Some(field) = fields::SECRET.unknown_fields(&manifest.object).first() {
        let parent = if field.parent.is_empty() { "it" } else { &field.parent };
        return Err(format!("{parent} has an unknown field; the nearest is {}", field.nearest));
    }
    let entry = |field: &str, key: &str| match &manifest.object[field] {
        Value::Object(entries) if let Some(value) = entries.get(key) => {
            value.as_str().map(Some).ok_or_else(|| format!("{field}.{key} must be text"))
        }
        Value::Object(_) | Value::Null => Ok(None),
        _ => Err(format!("{field} must be a mapping")),
    };
    let mut data = SecretData::new();
    for key in SECRET_KEYS {
        // As in Kubernetes, `stringData` wins.
        let value = match (entry("stringData", key)?, entry("data", key)?) {
            (Some(plain), _) => plain.into(),
            (None, encoded) => decode_base64(encoded.unwrap_or_default())
                .ok_or_else(|| format!("data.{key} is not base64; plain text goes in stringData"))?,
        };
        data.extend((!value.is_empty()).then(|| (key.to_owned(), value)));
    }
    Ok(data)
}

#[cfg(test)]
mod tests {
    use muster_model::manifest;

    use super::*;

    #[test]
    fn a_secret_is_read_as_kubernetes_reads_it_and_its_faults_quote_nothing() {
        let cases = [
            ("data:\n  tls.key: |\r\n    aHVz\r\n    aA==\r\n  ca.crt: ''", Ok("hush")),
            ("data: {tls.key: b2xk}\nstringData: {tls.key: hush, tls.crt: null}", Ok("hush")),
            ("data: {tls.key:hush: 1}\nstringData: {tls.key: hush}", Ok("hush")),
            ("data: {tls.key: --hush--}", Err("data.tls.key is not base64; plain text goes in stringData")),
            ("stringData: {tls.key: [hush]}", Err("stringData.tls.key must be text")),
            ("stringDataHush: {}", Err("it has an unknown field; the nearest is stringData")),
            ("data:\n  tls.key:hush", Err("data must be a mapping")),
        ];
        for (text, want) in cases {
            let manifests = manifest::parse(&format!("kind: Secret\nmetadata: {{name: a}}\n{text}")).unwrap();
            let want = want.map(|key| SecretData::from([("tls.key".into(), key.into())]));
            assert_eq!(secret(&manifests[0]), want.map_err(String::from), "{text}");
        }
    }
}
