//! A set of files in memory: what every stage returns.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::base::{paths, yaml};

/// The permissions of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileMode {
    /// Contains no secret.
    Public,
    /// May contain a secret.
    Private,
    /// A script without secrets.
    Executable,
    /// For the user's additions: created if it is absent, and never replaced or removed.
    UserOwned,
}

impl FileMode {
    pub(crate) fn permission_bits(self) -> u32 {
        match self {
            Self::Public | Self::UserOwned => 0o644,
            Self::Private => 0o600,
            Self::Executable => 0o755,
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct FileEntry {
    /// Shared, since a run keeps the directory as it was read beside the edited copy.
    pub bytes: Arc<Vec<u8>>,
    pub mode: FileMode,
}

/// Files by their path below the install directory, such as `manifests/cvo-overrides.yaml`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct FileSet(BTreeMap<String, FileEntry>);

impl FileSet {
    pub(crate) fn add(
        &mut self,
        path: impl Into<String>,
        mode: FileMode,
        bytes: impl Into<Vec<u8>>,
    ) {
        self.add_entry(path, FileEntry { bytes: Arc::new(bytes.into()), mode });
    }

    pub(crate) fn add_entry(&mut self, path: impl Into<String>, entry: FileEntry) {
        self.0.insert(path.into(), entry);
    }

    /// Adds a Kubernetes object as YAML. Any manifest may contain a secret, so all are private.
    pub(crate) fn add_manifest(&mut self, path: impl Into<String>, object: &Value) {
        self.add(path, FileMode::Private, yaml::to_string(object));
    }

    /// Adds indented JSON.
    pub(crate) fn add_json(&mut self, path: impl Into<String>, mode: FileMode, value: &Value) {
        self.add(path, mode, format!("{value:#}\n"));
    }

    pub(crate) fn get(&self, path: &str) -> Option<&[u8]> {
        self.0.get(path).map(|file| file.bytes.as_slice())
    }

    pub(crate) fn get_entry(&self, path: &str) -> Option<&FileEntry> {
        self.0.get(path)
    }

    /// Parses a YAML or JSON file that must exist.
    pub(crate) fn parse_value(&self, path: &str) -> anyhow::Result<Value> {
        yaml::from_bytes(path, self.get(path).ok_or_else(|| anyhow::anyhow!("{path} is missing"))?)
    }

    pub(crate) fn make_private(&mut self, is_selected: impl Fn(&str) -> bool) {
        let files = self.0.iter_mut().filter(|(path, _)| is_selected(path));
        files.for_each(|(_, file)| file.mode = FileMode::Private);
    }

    pub(crate) fn contains(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub(crate) fn remove(&mut self, path: &str) -> Option<FileEntry> {
        self.0.remove(path)
    }

    pub(crate) fn retain(&mut self, mut is_retained: impl FnMut(&str, &FileEntry) -> bool) {
        self.0.retain(|path, file| is_retained(path, file));
    }

    /// A copy of the files whose paths `is_selected` accepts.
    pub(crate) fn filter_paths(&self, is_selected: impl Fn(&str) -> bool) -> Self {
        let selected = self.0.iter().filter(|(path, _)| is_selected(path));
        Self(selected.map(|(path, file)| (path.clone(), file.clone())).collect())
    }

    /// The files in order of their paths.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &FileEntry)> {
        self.0.iter().map(|(path, file)| (path.as_str(), file))
    }

    /// The files in `manifests/` and `openshift/`.
    pub(crate) fn iter_manifests(&self) -> impl Iterator<Item = (&str, &FileEntry)> {
        self.iter().filter(|(path, _)| is_manifest(path))
    }

    /// Adds the files of `other`, which replace those with equal paths.
    pub(crate) fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

pub(crate) fn is_manifest(path: &str) -> bool {
    path.split_once('/')
        .is_some_and(|(directory, _)| paths::MANIFEST_DIRECTORIES.contains(&directory))
}
