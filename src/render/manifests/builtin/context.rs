//! The inputs and the output that the renderer's modules share.

use indexmap::IndexMap;
use serde_json::Value;

use crate::base::file_set::{FileMode, FileSet};
use crate::base::yaml;
use crate::model::install_config::ResolvedConfig;
use crate::model::installer_state::ClusterIdentity;
use crate::model::release::Release;
use crate::render::manifests::CloudInputs;

pub(crate) struct RenderContext<'a> {
    pub config: &'a ResolvedConfig,
    pub release: &'a Release,
    pub cloud: &'a CloudInputs,
    pub identity: &'a ClusterIdentity,
}

impl RenderContext<'_> {
    /// The public DNS zone of the base domain, unless the cluster is private.
    pub(crate) fn get_public_zone(&self) -> Option<&str> {
        self.cloud.public_zone.as_deref().filter(|_| !self.config.is_private()).map(str::trim)
    }
}

/// Kubernetes objects by file path. A `null` field is omitted, and a list is a file with several
/// YAML documents.
#[derive(Default)]
pub(crate) struct ManifestSet(IndexMap<String, Value>);

impl ManifestSet {
    pub(crate) fn insert(&mut self, path: impl Into<String>, object: Value) {
        self.0.insert(path.into(), yaml::remove_nulls(object));
    }

    pub(crate) fn remove(&mut self, path: &str) -> Option<Value> {
        self.0.shift_remove(path)
    }

    /// Applies a JSON merge patch to the object at `path`, if there is one.
    pub(crate) fn patch_object(&mut self, path: &str, patch: &Value) {
        if let Some(object) = self.0.get_mut(path) {
            yaml::apply_merge_patch(object, patch);
        }
    }

    pub(crate) fn into_files(self) -> FileSet {
        let mut files = FileSet::default();
        for (path, value) in self.0 {
            match value {
                Value::Array(documents) => {
                    files.add(path, FileMode::Private, serialize_documents(&documents));
                }
                object => files.add_manifest(path, &object),
            }
        }
        files
    }
}

pub(crate) fn serialize_documents(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("---\n{}", yaml::to_string(document))).collect()
}
