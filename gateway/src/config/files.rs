//! Policies and Secrets in YAML files, polled for changes.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use muster_model::manifest::{self, Manifest};
use muster_model::resources::PolicySpec;
use muster_model::validation::quoted;
use serde::Deserialize;
use serde_json::Value;

use super::{Configuration, Credentials, Name, Policy, PolicyDocument, secret_data};
use crate::Gateway;

const POLICY_KIND: &str = "GameServerAllocationPolicy";
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// Half of a file that is being written can be valid YAML, so a change must hold still first.
const SETTLE_TIME: Duration = Duration::from_millis(100);
const MAX_FILE_MIB: u64 = 64;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    path: PathBuf,
    cause: String,
}

/// A file, or the `.yaml`, `.yml` and `.json` files of a directory.
pub struct PolicyFiles {
    path: PathBuf,
    last_read: Result<Texts, FileError>,
}

type Texts = Vec<(PathBuf, String)>;

impl PolicyFiles {
    /// Configures `gateway`. It fails on a broken file, and when every policy in the files is broken.
    pub fn load(path: PathBuf, gateway: &Gateway) -> Result<Self, FileError> {
        let texts = read(&path)?;
        apply(&path, &texts, gateway)?;
        Ok(Self { path, last_read: Ok(texts) })
    }

    /// The files that a gateway would read at `path`, each with its text.
    pub fn texts(path: &Path) -> Result<Vec<(PathBuf, String)>, FileError> {
        read(path)
    }

    /// Applies each change. While the files are broken, the last good configuration stays.
    pub async fn follow(mut self, gateway: Arc<Gateway>) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let gateway = gateway.clone();
            match tokio::task::spawn_blocking(move || self.reload(&gateway)).await {
                Ok(files) => self = files,
                Err(_) => return,
            }
        }
    }

    fn reload(self, gateway: &Gateway) -> Self {
        let texts = read(&self.path);
        if texts == self.last_read {
            return self;
        }
        std::thread::sleep(SETTLE_TIME);
        if texts != read(&self.path) {
            return self;
        }
        let applied =
            texts.as_ref().map_err(Clone::clone).and_then(|texts| apply(&self.path, texts, gateway));
        gateway.report_source(applied);
        Self { last_read: texts, ..self }
    }
}

fn apply(path: &Path, texts: &Texts, gateway: &Gateway) -> Result<(), FileError> {
    let configuration = parse(path, texts)?;
    let mut credentials = Credentials::new(&configuration.secrets);
    let mut problems = configuration.policies.iter().map(|(name, document)| {
        let policy = Policy::check(name, document, gateway.has_local_agent(), &mut credentials);
        policy.err().map(|cause| document.problem(name, &cause))
    });
    if let Some(Some(first)) = problems.next()
        && problems.all(|problem| problem.is_some())
    {
        return Err(FileError::new(path, format_args!("no policy can be used: {first}")));
    }
    gateway.configure(&configuration);
    Ok(())
}

impl FileError {
    fn new(path: &Path, cause: impl Display) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

fn read(path: &Path) -> Result<Texts, FileError> {
    let paths = if path.is_dir() {
        list(path).map_err(|error| FileError::new(path, error))?
    } else {
        vec![path.into()]
    };
    let read_one = |path: PathBuf| {
        let (mut text, limit) = (String::new(), MAX_FILE_MIB << 20);
        match File::open(&path).and_then(|file| file.take(limit + 1).read_to_string(&mut text)) {
            Ok(size) if size as u64 > limit => {
                Err(FileError::new(&path, format_args!("larger than {MAX_FILE_MIB} MiB")))
            }
            Ok(_) => Ok((path, text)),
            Err(error) => Err(FileError::new(&path, error)),
        }
    };
    paths.into_iter().map(read_one).collect()
}

/// Leaves out hidden entries: editors' swap files, and the `..data` of a mounted ConfigMap.
fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.')
            && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
            && path.is_file()
    });
    paths.sort();
    Ok(paths)
}

fn parse(root: &Path, texts: &Texts) -> Result<Configuration, FileError> {
    let mut configuration = Configuration::default();
    for (path, text) in texts {
        for manifest in manifest::parse(text).map_err(|error| FileError::new(path, error))? {
            add(&mut configuration, path, &manifest)
                .map_err(|cause| FileError::new(path, format_args!("line {}: {cause}", manifest.line)))?;
        }
    }
    // An emptied file is far more often an accident than a wish; an empty directory says it plainly.
    if configuration.policies.is_empty() && !texts.is_empty() {
        return Err(FileError::new(root, format_args!("found no {POLICY_KIND}")));
    }
    Ok(configuration)
}

fn add(configuration: &mut Configuration, path: &Path, manifest: &Manifest) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Head {
        metadata: ObjectMeta,
    }
    #[derive(Deserialize)]
    struct Body {
        spec: PolicySpec,
    }
    let name =
        Name { namespace: manifest.namespace().unwrap_or("default").into(), name: manifest.name().into() };
    if name.name.is_empty() && (manifest.is("Secret") || manifest.is(POLICY_KIND)) {
        return Err("metadata.name is required".into());
    }
    if manifest.is("Secret") {
        // The typed Secret insists on the exact `kind` and `apiVersion`, which matter to nobody here.
        let mut manifest = manifest.clone();
        (manifest.object["kind"], manifest.object["apiVersion"]) = ("Secret".into(), "v1".into());
        let data = manifest.decode().map(secret_data);
        let data = data.map_err(|error| format!("{}: line {}: {error}", path.display(), manifest.line));
        if configuration.secrets.insert(name.clone(), data.clone()).is_some_and(|other| other != data) {
            return Err(format!("Secret {name} is defined twice, with different contents"));
        }
    } else if manifest.is(POLICY_KIND) {
        let Head { metadata } = manifest.decode().map_err(|error| error.to_string())?;
        let document = PolicyDocument {
            origin: Some(format!("{}: line {}", path.display(), manifest.line)),
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            spec: check_spelling(&manifest.object["spec"]).and_then(|()| {
                manifest.decode().map(|Body { spec }| spec).map_err(|error| error.to_string())
            }),
        };
        if let Some(other) = configuration.policies.insert(name.clone(), document) {
            return Err(format!("policy {name} is also defined at {}", other.origin.unwrap_or_default()));
        }
    }
    Ok(())
}

/// `kubectl apply` refuses unknown fields too. A misspelt `allocationEndpoints` would mean the local agent.
fn check_spelling(spec: &Value) -> Result<(), String> {
    let connection = ["clusterName", "namespace", "allocationEndpoints", "secretName", "serverCa"];
    for (path, part, known) in [
        ("spec", spec, &["priority", "weight", "connectionInfo"][..]),
        ("spec.connectionInfo", &spec["connectionInfo"], &connection),
    ] {
        if let Some((key, _)) =
            part.as_object().into_iter().flatten().find(|(key, _)| !known.contains(&key.as_str()))
        {
            return Err(format!("{path} has no field {}; its fields are {}", quoted(key), known.join(", ")));
        }
    }
    Ok(())
}

/// Reads policies and Secrets from one YAML text, as from a file.
impl std::str::FromStr for Configuration {
    type Err = FileError;

    fn from_str(text: &str) -> Result<Self, FileError> {
        let path = Path::new("policies");
        parse(path, &vec![(path.to_owned(), text.to_owned())])
    }
}

#[cfg(test)]
mod tests {
    use prometheus::Registry;

    use super::*;

    const GOOD: &str = "\
kind: GameServerAllocationPolicy
metadata: { name: east, annotations: { muster.dev/plaintext: 'true' } }
spec:
  priority: 1
  weight: 100
  connectionInfo: { namespace: games, allocationEndpoints: ['127.0.0.1:1'] }
";

    #[tokio::test]
    async fn a_slip_in_the_only_policy_is_named_and_changes_nothing() {
        let registry = Registry::new();
        let gateway = Gateway::new(crate::testing::offline(), &registry).unwrap();
        let load = |text: String| apply(Path::new("p.yaml"), &vec![("p.yaml".into(), text)], &gateway);
        load(format!("\u{feff}---\n{GOOD}---\n").replace('\n', "\r\n")).unwrap();

        let cases = [
            (GOOD.replace("100", "1OO"), "spec.weight"),
            (GOOD.replace("100", "-1"), "must not be negative"),
            (GOOD.replace("Endpoints", "Endpoint"), r#"has no field "allocationEndpoint""#),
            (GOOD.replace("'127", "'HTTPS://127"), "asks for TLS"),
            (GOOD.replace("'true'", "'false'"), "secretName is required"),
            (GOOD.replace(", allocationEndpoints: ['127.0.0.1:1']", ""), "--local-agent"),
            (format!("{GOOD}---\n{GOOD}"), "also defined at p.yaml: line 1"),
            (String::new(), "found no GameServerAllocationPolicy"),
        ];
        for (text, want) in cases {
            let message = load(text).unwrap_err().to_string();
            assert!(message.starts_with("p.yaml: ") && message.contains(want), "{message}");
        }
        let in_use = registry.gather().into_iter().find(|family| family.name() == "muster_policies").unwrap();
        assert_eq!(in_use.get_metric()[0].get_gauge().get_value(), 1.0);
    }
}
