//! What `helper install` has changed on a host, so that it can be updated and undone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::host::{HelperHost, omit_not_found, resolve_under_root};
use super::layout::Service;
use crate::base::atomic_file::write_atomically;

/// A new format gets a new file name.
const RECORD_PATH: &str = "/var/lib/oc-upi/helper-v1.json";
/// In an install directory: the `--root` that it was installed under.
const ALTERNATE_ROOT_PATH: &str = ".oc-upi/helper-v1.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct HelperRecord {
    /// By the cluster's domain.
    pub clusters: BTreeMap<String, ClusterRecord>,
    /// The files that were written. One that no cluster lists is left from an interrupted run.
    pub owned_files: BTreeSet<PathBuf>,
    /// The previous content of the user's files that were replaced, in base64.
    pub replaced_files: BTreeMap<PathBuf, String>,
    pub created_directories: BTreeSet<PathBuf>,
    /// The services that were disabled before the first install.
    pub enabled_services: BTreeSet<Service>,
    /// Whether SELinux's `haproxy_connect_any` was off before the first install.
    pub has_set_selinux_boolean: bool,
    /// The services whose files an interrupted run may have changed without restarting them.
    pub stale_services: BTreeSet<Service>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterRecord {
    pub install_directory: PathBuf,
    pub boot_server: Option<Url>,
    /// The services that have a fragment for this cluster.
    pub services: BTreeSet<Service>,
    pub skipped_services: BTreeSet<Service>,
    pub skips_serve_unit: bool,
    /// The ID of the cluster whose bootstrap node was dropped from the load balancer.
    pub bootstrapped_cluster_id: Option<String>,
    /// Includes the files that it shares with other clusters.
    pub files: BTreeSet<PathBuf>,
}

impl HelperRecord {
    /// Empty if nothing is installed under `root`.
    pub(crate) fn read(root: &Path) -> Result<Self> {
        Ok(read_json(&resolve_under_root(root, Path::new(RECORD_PATH)))?.unwrap_or_default())
    }

    /// The record is removed along with the last thing that it lists.
    pub(crate) fn write(&mut self, host: &HelperHost) -> Result<()> {
        let path = Path::new(RECORD_PATH);
        let is_empty = self.clusters.is_empty()
            && self.owned_files.is_empty()
            && self.stale_services.is_empty();
        if is_empty {
            host.write_file(path, None)?;
            self.remove_empty_directories(host);
            return Ok(());
        }
        self.created_directories.extend(host.list_missing_directories(path));
        host.write_file(path, Some(&serde_json::to_vec_pretty(self)?))
    }

    pub(crate) fn remove_empty_directories(&mut self, host: &HelperHost) {
        // In reverse order, a directory comes before its parent.
        let directories = std::mem::take(&mut self.created_directories).into_iter().rev();
        self.created_directories =
            directories.filter(|path| !host.remove_empty_directory(path)).collect();
    }

    pub(crate) fn find_cluster(&self, install_directory: &Path) -> Option<&ClusterRecord> {
        self.clusters.values().find(|cluster| cluster.install_directory == install_directory)
    }

    pub(crate) fn uses_service(&self, service: Service) -> bool {
        self.clusters.values().any(|cluster| cluster.services.contains(&service))
    }
}

#[derive(Serialize, Deserialize)]
struct AlternateRoot {
    root: PathBuf,
}

pub(crate) fn read_alternate_root(install_directory: &Path) -> Result<Option<PathBuf>> {
    Ok(read_json(&install_directory.join(ALTERNATE_ROOT_PATH))?.map(|AlternateRoot { root }| root))
}

pub(crate) fn write_alternate_root(install_directory: &Path, root: &Path) -> Result<()> {
    let path = install_directory.join(ALTERNATE_ROOT_PATH);
    let bytes = serde_json::to_vec(&AlternateRoot { root: root.to_owned() })?;
    // The directory's owner must be able to read what root writes.
    write_atomically(&path, &bytes, Permissions::from_mode(0o644))
        .with_context(|| format!("writing {}", path.display()))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes =
        omit_not_found(fs::read(path)).with_context(|| format!("reading {}", path.display()))?;
    let parsed = bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    parsed.with_context(|| format!("parsing {}", path.display()))
}
