//! Policies in a gateway's files.

use std::path::{Path, PathBuf};

use anyhow::Context;
use muster_gateway::config::PolicyFiles;
use muster_model::manifest;

use super::annotate::annotated;
use super::stored::StoredPolicy;

pub(super) struct Files(Vec<File>);

struct File {
    path: PathBuf,
    text: String,
    /// Each with its index among the file's objects, and its line.
    policies: Vec<(usize, usize, StoredPolicy)>,
}

impl Files {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let mut files = Vec::new();
        for (path, text) in PolicyFiles::texts(path)? {
            let objects =
                manifest::parse(&text).with_context(|| path.display().to_string())?.into_iter().enumerate();
            let policies = objects.filter(|(_, found)| found.is("GameServerAllocationPolicy"));
            let policies =
                policies.map(|(index, found)| (index, found.line, StoredPolicy::of(&found.object))).collect();
            files.push(File { path, text, policies });
        }
        Ok(Self(files))
    }

    pub(super) fn policies(&self) -> Vec<StoredPolicy> {
        self.0.iter().flat_map(|file| &file.policies).map(|(.., policy)| policy.clone()).collect()
    }

    /// Nothing is written unless every file can be edited.
    pub(super) fn annotate(&self, key: &str, values: &[(&StoredPolicy, Option<&str>)]) -> anyhow::Result<()> {
        let mut texts = Vec::new();
        for File { path, text, policies } in &self.0 {
            let mut after = text.clone();
            for (index, line, policy) in policies {
                let is_it =
                    |it: &StoredPolicy| (&it.namespace, &it.name) == (&policy.namespace, &policy.name);
                let Some((_, value)) = values.iter().find(|(it, _)| is_it(it)) else { continue };
                after = annotated(&after, *index, key, *value).with_context(|| {
                    format!(
                        "{}: line {line}: cannot edit this policy; change its {key} by hand",
                        path.display()
                    )
                })?;
            }
            texts.extend((after != *text).then_some((path, after)));
        }
        // In place, so that the owner, the mode and any link or mount of the file stay.
        for (path, text) in texts {
            std::fs::write(path, text).with_context(|| path.display().to_string())?;
        }
        Ok(())
    }
}
