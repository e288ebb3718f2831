//! The files that a cluster file includes through `extends` and `nodes`, and their merged values.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::ClusterInputs;
use crate::base::yaml::{Document, Location, SourceFile, SourceMap};

/// Where the relative paths of each included file start.
#[derive(Default)]
pub(super) struct PathBases {
    /// Relative to the cluster file's directory. Files in that directory are omitted.
    directories: Vec<(Arc<SourceFile>, PathBuf)>,
}

impl PathBases {
    /// Whether no included file is in another directory, so that no path needs to be rebased.
    pub(super) fn is_empty(&self) -> bool {
        self.directories.is_empty()
    }

    /// Converts `path`, as written at `location`, to be relative to the cluster file's directory.
    pub(super) fn rebase_path(&self, path: &str, location: &Location) -> String {
        let mut directories = self.directories.iter();
        match directories.find(|(source, _)| Arc::ptr_eq(source, &location.source)) {
            Some((_, directory)) if !Path::new(path).starts_with("~") => {
                directory.join(path).to_string_lossy().into_owned()
            }
            _ => path.to_owned(),
        }
    }
}

pub(super) struct IncludedFiles<'a> {
    pub(super) inputs: &'a ClusterInputs,
    /// The cluster file's directory as the user wrote it, for the file names in findings.
    display_directory: PathBuf,
    pub(super) bases: PathBases,
}

impl<'a> IncludedFiles<'a> {
    pub(super) fn new(inputs: &'a ClusterInputs, cluster_file_name: &str) -> Self {
        let display_directory = get_directory(Path::new(cluster_file_name));
        Self { inputs, display_directory, bases: PathBases::default() }
    }

    /// Reads the file at `path`, which is relative to the cluster file's directory.
    pub(super) fn read_source(
        &mut self,
        path: &Path,
        decode: impl FnOnce(&[u8]) -> Result<String>,
    ) -> Result<Arc<SourceFile>> {
        let text = decode(&self.inputs.read_included_file(path)?)?;
        let is_in_home = path.starts_with("~");
        let name = if is_in_home { path.to_owned() } else { self.display_directory.join(path) };
        let source = SourceFile::new(name.to_string_lossy(), text);
        let directory = get_directory(path);
        if !directory.as_os_str().is_empty() {
            self.bases.directories.push((source.clone(), directory));
        }
        Ok(source)
    }
}

fn get_directory(file: &Path) -> PathBuf {
    file.parent().map(Path::to_owned).unwrap_or_default()
}

/// A document under construction whose values come from several files.
pub(super) struct MergedDocument {
    pub(super) value: Value,
    pub(super) source_map: SourceMap,
    source: Arc<SourceFile>,
}

impl MergedDocument {
    /// An empty document, named after `cluster_file`.
    pub(super) fn new(cluster_file: &Document) -> Self {
        Self {
            value: Value::Null,
            source_map: SourceMap::new(cluster_file.root_field().location()),
            source: cluster_file.source.clone(),
        }
    }

    pub(super) fn into_document(self) -> Document {
        Document::from_merged(self.value, self.source, self.source_map)
    }
}
