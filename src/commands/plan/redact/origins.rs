//! Finds what the files of an install directory took from `{file:}` and `{env:}`.
//!
//! After a rotation the previous value is in no input any more. The stored cluster file still says
//! which fields had a source, so the value is recovered from, or hidden in, the generated files.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use url::Url;

use crate::base::diagnostics::Report;
use crate::base::file_set::FileSet;
use crate::base::secret::{
    is_secret_key, register_secret, register_secrets_in_tree, remove_public_material,
};
use crate::base::yaml::{self, Field, KeyPath, PathSegment, SourceFile};
use crate::base::{paths, text_file};
use crate::model::cluster::{Cluster, ClusterInputs, InputReader, Platform, SecretSource};
use crate::model::install_config::lower_cluster;

const EXTRA_MANIFEST_PREFIX: &str = "openshift/99_extra-";
/// Every source reads as this, which shows where lowering puts it.
const SOURCE_MARKER: &str = "oc-upi-source-marker";

/// The secrets of one or more states of an install directory.
#[derive(Default)]
pub(super) struct DirectorySecrets {
    /// The install-config values that came from a source and whose keys do not look secret.
    pub(super) install_config_values: BTreeSet<String>,
    /// A template may have put a secret anywhere in the extra manifests, in any encoding.
    pub(super) has_secret_variables: bool,
    /// If some unit or drop-in has a source: the text of those that are inline.
    pub(super) inline_unit_contents: Option<BTreeSet<String>>,
}

impl DirectorySecrets {
    /// Also registers the values that it recovers.
    pub(super) fn recover(states: &[&FileSet]) -> Self {
        let mut secrets = Self::default();
        let mut secret_paths = Vec::new();
        let mut inline_unit_contents = BTreeSet::new();
        let mut has_secret_units = false;
        let stored_clusters = states.iter().flat_map(|files| {
            [paths::STORED_CLUSTER, paths::SEALED_CLUSTER].map(|path| files.get(path))
        });
        for stored in stored_clusters.flatten().collect::<BTreeSet<_>>() {
            let Ok(cluster) = parse_stored_cluster(stored) else {
                // Nothing says where the sources were, so everything that can hide one does.
                secrets.has_secret_variables = true;
                continue;
            };
            secret_paths.extend(list_secret_install_config_paths(&cluster));
            secrets.has_secret_variables |= has_secret_variables(&cluster);
            let machine_configs = cluster.get_field("machineConfigs");
            has_secret_units |= !SecretSource::find_all(&machine_configs).is_empty();
            visit_strings(&machine_configs, &mut |field| {
                inline_unit_contents.insert(field.as_text().to_owned());
            });
        }
        secrets.inline_unit_contents = has_secret_units.then_some(inline_unit_contents);
        for files in states {
            for path in
                [&paths::to_rendered_path(paths::INSTALL_CONFIG), paths::APPLIED_INSTALL_CONFIG]
            {
                secrets.recover_install_config_values(files, path, &secret_paths);
            }
        }
        secrets
    }

    fn recover_install_config_values(
        &mut self,
        files: &FileSet,
        config_path: &str,
        secret_paths: &[KeyPath],
    ) {
        let Ok(config) = files.parse_value(config_path) else { return };
        register_secrets_in_tree(&config);
        for path in secret_paths {
            let value = remove_public_material(yaml::as_text(path.find_value(&config)));
            register_secret(&value);
            if !matches!(path.0.last(), Some(PathSegment::Key(key)) if is_secret_key(key)) {
                // The request files list a proxy by its host.
                let url = Url::parse(&value).ok();
                let host =
                    url.as_ref().and_then(Url::host_str).map(|host| host.trim_matches(['[', ']']));
                let is_public = |host: &&str| read_stored_cluster_text(files).contains(host);
                self.install_config_values
                    .extend(host.filter(|host| !is_public(host)).map(str::to_owned));
                self.install_config_values.insert(value);
            }
        }
    }
}

/// Registers the secrets that are left in `previous`, the files of an earlier build, so that no
/// message about them shows one. `current` contains the extra manifests of this run.
pub(crate) fn register_previous_secrets(previous: &FileSet, current: &FileSet) {
    if DirectorySecrets::recover(&[previous]).has_secret_variables {
        register_retired_object_names(previous, current);
    }
}

/// An object that is named after a secret moves to another file when the secret is rotated, and
/// the previous file's name still contains the previous value.
pub(super) fn register_retired_object_names(previous: &FileSet, current: &FileSet) {
    let previous_paths = list_addon_paths(previous);
    let current_paths = list_addon_paths(current);
    if current_paths.is_subset(&previous_paths) {
        return;
    }
    let stored_cluster = read_stored_cluster_text(previous);
    for path in previous_paths.difference(&current_paths) {
        let parsed = previous.parse_value(&paths::to_rendered_path(path));
        let object: Value = parsed.or_else(|_| previous.parse_value(path)).unwrap_or_default();
        for key in ["name", "namespace"] {
            let name = yaml::as_text(&object["metadata"][key]);
            if !stored_cluster.contains(name)
                && !current_paths.iter().any(|path| path.contains(name))
            {
                register_secret(name);
            }
        }
    }
}

/// Whether the file at `path` is generated from `manifests`, `machineConfigs` or `operators`.
pub(super) fn is_addon_path(path: &str) -> bool {
    let path = path.strip_prefix(paths::RENDERED).unwrap_or(path);
    path.starts_with(EXTRA_MANIFEST_PREFIX) || path.starts_with(paths::POST_INSTALL)
}

fn list_addon_paths(files: &FileSet) -> BTreeSet<&str> {
    let addon_paths = files.iter().map(|(path, _)| path).filter(|path| is_addon_path(path));
    addon_paths.map(|path| path.strip_prefix(paths::RENDERED).unwrap_or(path)).collect()
}

fn read_stored_cluster_text(files: &FileSet) -> Cow<'_, str> {
    String::from_utf8_lossy(files.get(paths::STORED_CLUSTER).unwrap_or_default())
}

fn parse_stored_cluster(bytes: &[u8]) -> Result<Cluster> {
    let source = SourceFile::new(paths::STORED_CLUSTER, text_file::decode_text(bytes)?);
    Ok(Cluster::from_source(&source, ClusterInputs::new(PathBuf::new(), MarkerReader))?)
}

fn has_secret_variables(cluster: &Cluster) -> bool {
    let keys = ["variables", "manifests"];
    keys.iter().any(|key| !SecretSource::find_all(&cluster.get_field(key)).is_empty())
}

fn list_secret_install_config_paths(cluster: &Cluster) -> Vec<KeyPath> {
    let mut secret_paths = Vec::new();
    if cluster.spec.platform != Platform::Aro {
        let config = lower_cluster(cluster, &mut Report::default());
        visit_strings(&config.root_field(), &mut |field| {
            if field.as_text().contains(SOURCE_MARKER) {
                secret_paths.push(field.path.clone());
            }
        });
    }
    secret_paths
}

fn visit_strings(field: &Field, visit: &mut impl FnMut(&Field)) {
    if field.value.is_string() {
        visit(field);
    }
    for child in field.iter_items().chain(field.iter_entries().map(|(_, child)| child)) {
        visit_strings(&child, visit);
    }
}

struct MarkerReader;

impl InputReader for MarkerReader {
    fn read_file(&self, _path: &Path) -> Result<Vec<u8>> {
        Ok(SOURCE_MARKER.into())
    }

    fn read_variable(&self, _name: &str) -> Result<String> {
        Ok(SOURCE_MARKER.into())
    }

    fn get_home_directory(&self) -> Option<PathBuf> {
        None
    }
}
