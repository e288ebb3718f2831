//! cluster.yaml: its schema, its parser, its inputs and the node inventory.

pub(crate) mod aro;
pub(crate) mod aws;
pub(crate) mod bmc;
pub(crate) mod cloud;
pub(crate) mod content;
pub(crate) mod examples;
mod extends;
pub(crate) mod gcp;
pub(crate) mod image_registry;
mod includes;
mod input;
pub(crate) mod interfaces;
mod inventory;
mod mac;
pub(crate) mod mirror;
mod node;
mod node_csv;
mod normalize;
mod parser;
pub(crate) mod schema;
mod spec;
pub(crate) mod storage;
pub(crate) mod untyped;
pub(crate) mod vsphere;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use input::{ClusterInputs, InputReader, MemoryReader, SecretSource, TextInput};
pub(crate) use inventory::{INFRA_LABEL, Inventory, Node};
pub(crate) use mac::MacAddress;
pub(crate) use node::{Bond, NodeSettings, NodeSpec, Role};
pub(crate) use parser::{MISSING_KEY, parse_with_schema};
pub(crate) use spec::{ClusterSpec, NetworkSpec, Platform, ProxiedHost, ProxySpec};

use crate::base::diagnostics::Report;
use crate::base::secret::Secret;
use crate::base::yaml::{self, Document, Field, SourceFile};

/// The first line of a cluster file that was merged from several.
pub(crate) const MERGED_FILE_HEADER: &str =
    "# oc-upi: merged from the cluster file and its includes\n";

/// A cluster file that matches the schema. `validate` checks whether its values make sense.
#[derive(Clone)]
pub(crate) struct Cluster {
    pub spec: ClusterSpec,
    pub inventory: Inventory,
    /// The values of the file and of those that it includes, with canonical keys, for findings to
    /// point at.
    pub document: Document,
    /// The absolute path of the user's file, even if `document` is from a directory's copy of it.
    pub path: PathBuf,
    /// The base of the file's relative paths.
    pub directory: PathBuf,
    pub inputs: Arc<ClusterInputs>,
    /// For `validate` to report along with its own findings.
    pub parse_warnings: Report,
}

impl Cluster {
    pub(crate) fn from_source(
        source: &Arc<SourceFile>,
        inputs: Arc<ClusterInputs>,
    ) -> Result<Self, Report> {
        Self::from_source_with_fallback(source, inputs, None)
    }

    /// As [`Self::from_source`], with `fallback` as the last base file.
    pub(crate) fn from_source_with_fallback(
        source: &Arc<SourceFile>,
        inputs: Arc<ClusterInputs>,
        fallback: Option<Document>,
    ) -> Result<Self, Report> {
        let (document, spec, parse_warnings) =
            parser::parse_cluster_spec(source, &inputs, fallback)?;
        let directory = inputs.directory().to_owned();
        Ok(Self {
            inventory: Inventory::new(&spec),
            spec,
            document,
            path: directory.join(Path::new(&source.name).file_name().unwrap_or_default()),
            directory,
            inputs,
            parse_warnings,
        })
    }

    /// A cluster file for the same directory that includes no other. Secrets remain references.
    pub(crate) fn to_standalone_text(&self) -> Cow<'_, str> {
        if self.document.is_merged() {
            format!("{MERGED_FILE_HEADER}{}", yaml::to_string(&self.document.value)).into()
        } else {
            self.document.source.text.as_str().into()
        }
    }

    /// `lab.example.com`.
    pub(crate) fn domain(&self) -> String {
        self.spec.domain()
    }

    /// The field at a path such as `nodes[2].ip`, for a finding to point at.
    pub(crate) fn get_field(&self, path: &str) -> Field<'_> {
        self.document.get_field(path)
    }

    /// The field of a node's setting, on the node or else in `nodeDefaults`.
    pub(crate) fn get_node_field(&self, node: &Node, key: &str) -> Field<'_> {
        let inherited = self.get_field("nodeDefaults").get_field(key);
        match node.index.map(|index| self.get_field(&format!("nodes[{index}].{key}"))) {
            Some(explicit) if explicit.is_set() || !inherited.is_set() => explicit,
            _ => inherited,
        }
    }

    /// See [`ClusterInputs::resolve_path`].
    pub(crate) fn resolve_path(&self, path: &Path) -> PathBuf {
        self.inputs.resolve_path(path)
    }

    /// Reads the secret that the field at `path` specifies, or reports why it is unreadable.
    pub(crate) fn read_secret(
        &self,
        source: &SecretSource,
        path: &str,
        report: &mut Report,
    ) -> Option<Secret> {
        self.inputs.read_source(source, &self.get_field(path), report).map(Secret::new)
    }

    /// Reads the text that the field at `path` contains or specifies, or reports why it is
    /// unreadable.
    pub(crate) fn read_text(
        &self,
        text: &TextInput,
        path: &str,
        report: &mut Report,
    ) -> Option<String> {
        match text {
            TextInput::Inline(text) => Some(text.clone()),
            TextInput::External(source) => {
                self.inputs.read_source(source, &self.get_field(path), report)
            }
        }
    }

    /// The absolute paths of the cluster file, of every file and directory that it specifies, and
    /// of those passed to [`ClusterInputs::register_path`] so far. They are not canonicalized.
    pub(crate) fn list_input_paths(&self) -> BTreeSet<PathBuf> {
        let mut specified = vec![self.path.clone()];
        for (_, source) in SecretSource::find_all(&self.document.root_field()) {
            if let SecretSource::File(path) = source {
                specified.push(path);
            }
        }
        specified.extend(self.spec.content.manifests.iter().map(|entry| entry.path().to_owned()));
        for path in ["ocMirrorResources", "aws.ccoctl", "gcp.ccoctl"] {
            specified.extend(self.get_field(path).as_str().map(PathBuf::from));
        }
        let mut paths = self.inputs.list_registered_paths();
        paths.extend(specified.iter().map(|path| self.resolve_path(path)));
        paths
    }
}
