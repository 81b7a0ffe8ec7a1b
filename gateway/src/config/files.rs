//! Policies and Secrets in YAML files, polled for changes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use muster_model::manifest;
use muster_net::text_files::{self, FileError};

use super::configuration::{Configuration, Update};
use super::credentials::Credentials;
use super::documents::{self, POLICY_KIND};
use super::policy::Policy;

const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// Half of a file that is being written can be valid YAML, so a change must hold still first.
const SETTLE_TIME: Duration = Duration::from_millis(100);
const MAX_FILE_MIB: u64 = 64;

/// A file, or the `.yaml`, `.yml` and `.json` files of a directory.
pub struct PolicyFiles {
    path: PathBuf,
    has_local_agent: bool,
    last_read: Result<Texts, FileError>,
}

type Texts = Vec<(PathBuf, String)>;

impl PolicyFiles {
    /// It fails on a broken file, and when every policy in the files is broken.
    pub fn load(path: PathBuf, has_local_agent: bool) -> Result<(Self, Configuration), FileError> {
        let texts = Self::texts(&path)?;
        let configuration = check(&path, &texts, has_local_agent)?;
        Ok((Self { path, has_local_agent, last_read: Ok(texts) }, configuration))
    }

    /// The files that a gateway would read at `path`, each with its text.
    pub fn texts(path: &Path) -> Result<Vec<(PathBuf, String)>, FileError> {
        text_files::read_manifests(path, MAX_FILE_MIB)
    }

    /// The changes since [`Self::load`].
    pub fn watch(self) -> impl Stream<Item = Update> {
        stream::unfold(self, async |mut files| {
            tokio::time::sleep(POLL_INTERVAL).await;
            tokio::task::spawn_blocking(move || (stream::iter(files.reload()), files)).await.ok()
        })
        .flatten()
    }

    fn reload(&mut self) -> Vec<Update> {
        let texts = Self::texts(&self.path);
        if texts == self.last_read {
            return Vec::new();
        }
        std::thread::sleep(SETTLE_TIME);
        if texts != Self::texts(&self.path) {
            return Vec::new();
        }
        self.last_read = texts;
        match self
            .last_read
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|it| check(&self.path, it, self.has_local_agent))
        {
            Ok(configuration) => vec![Update::Configuration(configuration), Update::SourceHealth(Ok(()))],
            Err(error) => vec![Update::SourceHealth(Err(error.to_string()))],
        }
    }
}

fn check(path: &Path, texts: &Texts, has_local_agent: bool) -> Result<Configuration, FileError> {
    let configuration = parse(path, texts)?;
    let mut credentials = Credentials::new(&configuration.secrets);
    let mut problems = configuration.policies.iter().map(|(name, document)| {
        let policy = Policy::check(name, document, has_local_agent, &mut credentials);
        policy.err().map(|cause| document.problem(name, &cause))
    });
    if let Some(Some(first)) = problems.next()
        && problems.all(|problem| problem.is_some())
    {
        return Err(FileError::new(path, format_args!("no policy can be used: {first}")));
    }
    Ok(configuration)
}

fn parse(root: &Path, texts: &Texts) -> Result<Configuration, FileError> {
    let mut configuration = Configuration::default();
    for (path, text) in texts {
        for manifest in manifest::parse(text).map_err(|error| FileError::new(path, error))? {
            documents::add(&mut configuration, path, &manifest)
                .map_err(|cause| FileError::new(path, format_args!("line {}: {cause}", manifest.line)))?;
        }
    }
    // An emptied file is far more often an accident than a wish; an empty directory says it plainly.
    if configuration.policies.is_empty() && !texts.is_empty() {
        return Err(FileError::new(root, format_args!("found no {POLICY_KIND}")));
    }
    Ok(configuration)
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
        let gateway = crate::Gateway::new(crate::Settings::default(), &registry).unwrap();
        let load = |text: String| {
            check(Path::new("p.yaml"), &vec![("p.yaml".into(), text)], false).map(|it| gateway.configure(it))
        };
        load(format!("\u{feff}---\n{GOOD}---\n").replace('\n', "\r\n")).unwrap();

        let cases = [
            (GOOD.replace("100", "1OO"), "spec.weight"),
            (GOOD.replace("100", "-1"), "must not be negative"),
            (
                GOOD.replace("Endpoints", "Endpoint"),
                "allocationEndpoint: there is no such field; the nearest is allocationEndpoints",
            ),
            (GOOD.replace("'127", "'HTTPS://127"), "asks for TLS"),
            (GOOD.replace("'true'", "'false'"), "secretName is required"),
            (GOOD.replace(", allocationEndpoints: ['127.0.0.1:1']", ""), "--local-agent"),
            (format!("{GOOD}---\n{GOOD}"), "also defined at p.yaml: line 1"),
            (GOOD.replace("annotations", "anotations"), "metadata.anotations: there is no such field"),
            (format!("{GOOD}weight: 0"), "): weight: there is no such field"),
            (GOOD.replace("name: east", "name: 1"), "line 1: metadata.name is required, as text"),
            (
                format!("{GOOD}---\napiVersion: multicluster.agones.dev/v1\nkind: Policy"),
                "line 8: the only kind",
            ),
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
