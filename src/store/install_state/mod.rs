//! Which nodes of a cluster are installed, as empty marker files, and the other state of `serve`.
//!
//! ```text
//! .oc-upi/installed-v1/CLUSTER_ID/
//!   mac-MAC  node-NAME     either one means that the node is installed
//!   reinstall-NAME-MAC     the user has requested that this machine's disk be erased
//!   event-KIND-NAME        when `serve` last saw that step of the node's install
//!   url-key                the secret from which the paths of the nodes' ISOs are derived
//!   running-cluster.json   the worker config and boot images that the running cluster names
//! ```
//!
//! A lost marker offers the installer to a running node, so an I/O error counts as installed.

mod events;
mod running_cluster;
mod url_key;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

pub(crate) use self::events::NodeEvent;
pub(crate) use self::running_cluster::RunningClusterInputs;
pub(crate) use self::url_key::UrlKey;
use crate::base::atomic_file::sync_directory;
use crate::base::environment::Environment;
use crate::base::paths::STATE_DIRECTORY;
use crate::model::build_context::BuildContext;
use crate::model::cluster::{Inventory, Node};

/// A new format gets a new directory name.
const FORMAT_DIRECTORY: &str = "installed-v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InstallStatus {
    NotInstalled,
    /// Like `NotInstalled`, and an existing install of this cluster may be erased.
    ReinstallRequested,
    Installed,
}

pub(crate) struct InstallState {
    cluster_id: String,
    primary_directory: PathBuf,
    /// Written if `primary_directory` is read-only, and always read.
    fallback_directory: Option<PathBuf>,
}

impl InstallState {
    /// The state of cluster `cluster_id` in the install directory `root`. Creates nothing.
    pub(crate) fn new(root: &Path, cluster_id: &str) -> Self {
        Self {
            cluster_id: cluster_id.to_owned(),
            primary_directory: root.join(STATE_DIRECTORY).join(FORMAT_DIRECTORY).join(cluster_id),
            fallback_directory: None,
        }
    }

    /// The state that `serve` uses for the build in `root`. Creates nothing.
    pub(crate) fn for_build(
        root: &Path,
        context: &BuildContext,
        environment: &Environment,
    ) -> Self {
        Self::new(root, &context.identity.cluster_id)
            .with_fallback(get_fallback_root(environment).as_deref())
    }

    /// Uses a directory under `fallback_root` when the install directory is read-only.
    pub(crate) fn with_fallback(mut self, fallback_root: Option<&Path>) -> Self {
        self.fallback_directory =
            fallback_root.map(|root| root.join(FORMAT_DIRECTORY).join(&self.cluster_id));
        self
    }

    pub(crate) fn get_status(&self, node: &Node) -> InstallStatus {
        let records = self.iter_directories().map(|directory| read_status(directory, node));
        match records.collect::<io::Result<Vec<_>>>() {
            Ok(records) => {
                let newest = records.into_iter().flatten().max_by_key(|(modified, status)| {
                    (*modified, *status == InstallStatus::Installed)
                });
                newest.map_or(InstallStatus::NotInstalled, |(_, status)| status)
            }
            Err(_) => InstallStatus::Installed,
        }
    }

    pub(crate) fn is_installed(&self, node: &Node) -> bool {
        self.get_status(node) == InstallStatus::Installed
    }

    pub(crate) fn list_installed_nodes<'a>(&self, inventory: &'a Inventory) -> Vec<&'a Node> {
        inventory.nodes.iter().filter(|node| self.is_installed(node)).collect()
    }

    pub(crate) fn mark_installed(&self, node: &Node) -> Result<()> {
        self.replace_markers(&list_installed_markers(node), &[format_reinstall_marker(node)])
    }

    /// Offers `node` the installer again, even if its disk contains this cluster's install.
    pub(crate) fn forget_node(&self, node: &Node) -> Result<()> {
        self.replace_markers(&[format_reinstall_marker(node)], &list_installed_markers(node))
    }

    /// Keeps each installed node installed when an edit changes its name or its MAC address, by
    /// marking it under both. oc-upi 0.1.0 marked only the MAC address.
    pub(crate) fn preserve_installed_nodes(
        &self,
        previous: &Inventory,
        next: &Inventory,
    ) -> Result<()> {
        for node in previous.nodes.iter().chain(&next.nodes) {
            let markers = list_installed_markers(node);
            let is_complete = markers.iter().all(|name| self.primary_directory.join(name).exists());
            if !is_complete && self.is_installed(node) {
                self.mark_installed(node)?;
            }
        }
        Ok(())
    }

    /// Creates and returns the directory that markers are written to.
    pub(crate) fn prepare_writable_directory(&self) -> Result<&Path> {
        let primary_error = match ensure_writable(&self.primary_directory) {
            Ok(()) => return Ok(&self.primary_directory),
            Err(error) => error,
        };
        let fallback = self.fallback_directory.as_deref();
        fallback
            .filter(|directory| ensure_writable(directory).is_ok())
            .ok_or(primary_error)
            .with_context(|| {
                format!("writing the install state to {}", self.primary_directory.display())
            })
    }

    fn iter_directories(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.primary_directory].into_iter().chain(&self.fallback_directory)
    }

    /// The most recently modified of the files named `name`, with that time.
    fn find_newest_file(&self, name: &str) -> Option<(SystemTime, PathBuf)> {
        let paths = self.iter_directories().map(|directory| directory.join(name));
        paths.filter_map(|path| Some((fs::metadata(&path).ok()?.modified().ok()?, path))).max()
    }

    fn replace_markers(&self, created: &[String], removed: &[String]) -> Result<()> {
        let directory = self.prepare_writable_directory()?;
        for path in created.iter().map(|name| directory.join(name)) {
            File::create(&path).with_context(|| format!("creating {}", path.display()))?;
        }
        for path in removed.iter().map(|name| directory.join(name)) {
            remove_file_if_present(&path)?;
        }
        // The directory and its parent may be new too.
        for ancestor in directory.ancestors().take(3) {
            sync_directory(ancestor).with_context(|| format!("syncing {}", ancestor.display()))?;
        }
        Ok(())
    }
}

/// `$XDG_STATE_HOME/oc-upi`, for [`InstallState::with_fallback`].
pub(crate) fn get_fallback_root(environment: &Environment) -> Option<PathBuf> {
    let state_home = (environment.get_path("XDG_STATE_HOME"))
        .or_else(|| Some(environment.get_home_directory()?.join(".local/state")))?;
    Some(state_home.join("oc-upi"))
}

fn list_installed_markers(node: &Node) -> Vec<String> {
    let mac_marker = node.mac.map(|mac| format!("mac-{}", mac.format_with_separator("-")));
    mac_marker.into_iter().chain([format!("node-{}", node.name)]).collect()
}

/// Has both the name and the MAC address, so that no later edit passes it to another machine.
fn format_reinstall_marker(node: &Node) -> String {
    let mac = node.mac.map(|mac| mac.format_with_separator("-")).unwrap_or_default();
    format!("reinstall-{}-{mac}", node.name)
}

/// What `directory` records for `node`, and when that was written.
fn read_status(directory: &Path, node: &Node) -> io::Result<Option<(SystemTime, InstallStatus)>> {
    let installed = list_installed_markers(node).into_iter();
    let markers = installed
        .map(|name| (name, InstallStatus::Installed))
        .chain([(format_reinstall_marker(node), InstallStatus::ReinstallRequested)]);
    for (name, status) in markers {
        match fs::metadata(directory.join(name)) {
            Ok(metadata) => return Ok(Some((metadata.modified()?, status))),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

fn remove_file_if_present(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("removing {}", path.display())),
    }
}

fn ensure_writable(directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    tempfile::tempfile_in(directory).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::yaml::SourceFile;
    use crate::store::cluster_file::parse_cluster;

    /// An inventory of workers, each with a name and the last byte of its MAC address.
    fn build_inventory(workers: &[(&str, u8)]) -> Inventory {
        let mut text = "apiVersion: oc-upi/v1\nname: a\nbaseDomain: example.com\nrelease: 4.20.0\n\
                        platform: bare-metal\npullSecret: {env: SECRET}\nnodes:\n"
            .to_owned();
        for (name, byte) in workers {
            text +=
                &format!("- {{name: {name}, role: worker, mac: '52:54:00:00:00:{byte:02x}'}}\n");
        }
        let source = SourceFile::new("cluster.yaml", text);
        parse_cluster(&source, PathBuf::new(), &Environment::default()).ok().unwrap().inventory
    }

    #[test]
    fn markers_of_version_0_1_0_survive_mac_and_name_changes() {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join(".oc-upi/installed-v1/id");
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("mac-52-54-00-00-00-01"), "").unwrap();
        let state = InstallState::new(root.path(), "id");
        let inventories = [("a", 1), ("a", 2), ("b", 2), ("b", 3)]
            .map(|installed_node| build_inventory(&[installed_node, ("new", 9)]));
        for pair in inventories.windows(2) {
            state.preserve_installed_nodes(&pair[0], &pair[1]).unwrap();
            let installed = state.list_installed_nodes(&pair[1]);
            let names: Vec<_> = installed.iter().map(|node| &node.name).collect();
            assert_eq!(names, [&pair[1].nodes[0].name]);
        }
    }

    #[test]
    fn reinstall_request_applies_to_one_machine_once() {
        let root = tempfile::tempdir().unwrap();
        let state = InstallState::new(root.path(), "id");
        let inventory = build_inventory(&[("a", 1)]);
        let node = &inventory.nodes[0];
        state.mark_installed(node).unwrap();
        state.forget_node(node).unwrap();
        state.preserve_installed_nodes(&inventory, &inventory).unwrap();
        assert_eq!(state.get_status(node), InstallStatus::ReinstallRequested);
        let other_machine = &build_inventory(&[("a", 2)]).nodes[0];
        assert_eq!(state.get_status(other_machine), InstallStatus::NotInstalled);
        state.mark_installed(node).unwrap();
        assert_eq!(state.get_status(node), InstallStatus::Installed);
    }
}
