//! Tracks downloads, and decides when they show that a node is being installed.
//!
//! A node is marked as installed when its installer has the last file that it needs. Until then
//! any download may fail, and the next boot tries again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::served_build::{NodeKey, ServedBuild};
use crate::model::boot_paths::{IsoResource, uses_network_boot};
use crate::model::cluster::Node;
use crate::render::ignition::nodes::is_in_place_node;
use crate::store::install_state::{InstallStatus, NodeEvent};

/// What a completed download means for an install. Nodes are identified by name.
pub(super) enum InstallStep {
    Kernel {
        node_name: String,
        has_disk_guard: bool,
    },
    /// The root file system or disk image that a node installs from.
    InstallSource,
    NodeConfig {
        node_name: String,
    },
    BootstrapConfig,
}

pub(crate) struct NodeSummary {
    pub name: String,
    pub is_installed: bool,
    pub downloaded_paths: BTreeSet<String>,
}

struct KernelDownload {
    /// The boot loader's address from DHCP, which may differ from the node's.
    client: IpAddr,
    /// Whether the entry also loads live.ign, whose guard reports the install itself.
    has_disk_guard: bool,
}

#[derive(Default)]
struct ClientProgress {
    /// The node whose kernel this client downloaded last.
    node_name: Option<String>,
    has_install_source: bool,
    /// Up to 4.5, the nodes whose configs it downloaded before the install source.
    pending_node_names: HashSet<String>,
}

#[derive(Default)]
struct ClusterProgress {
    cluster_id: String,
    clients: HashMap<IpAddr, ClientProgress>,
    /// By node name.
    kernel_downloads: HashMap<String, KernelDownload>,
    /// The in-place node has its config. Its request for bootstrap.ign may come from a proxy.
    has_in_place_config: bool,
    /// By node name.
    downloaded_paths: HashMap<String, BTreeSet<String>>,
    /// Each client that has read an ISO, with the name of that ISO's node.
    iso_clients: HashSet<(IpAddr, String)>,
}

impl ClusterProgress {
    /// Returns the nodes whose installers now have every file that they need.
    fn apply_step<'a>(
        &mut self,
        build: &'a ServedBuild,
        client: IpAddr,
        step: InstallStep,
    ) -> Vec<&'a Node> {
        let progress = self.clients.entry(client).or_default();
        match step {
            InstallStep::Kernel { node_name, has_disk_guard } => {
                progress.node_name = Some(node_name.clone());
                self.kernel_downloads.insert(node_name, KernelDownload { client, has_disk_guard });
                Vec::new()
            }
            InstallStep::InstallSource => {
                progress.has_install_source = true;
                (std::mem::take(&mut progress.pending_node_names).into_iter())
                    .filter_map(|name| build.find_node(&NodeKey::Name(name)))
                    .filter(|node| node.addresses.is_empty() || self.is_node_client(node, client))
                    .collect()
            }
            // A live system downloads the install source before the config; 4.5, after it.
            InstallStep::NodeConfig { node_name }
                if !build.context.resolved.release.has_live_boot_images() =>
            {
                progress.pending_node_names.insert(node_name);
                Vec::new()
            }
            InstallStep::NodeConfig { node_name } => {
                let node = build.find_node(&NodeKey::Name(node_name));
                match node.filter(|node| self.is_node_client(node, client)) {
                    Some(node) if is_in_place_node(&build.context, node) => {
                        self.has_in_place_config = true;
                        Vec::new()
                    }
                    node => Vec::from_iter(node),
                }
            }
            InstallStep::BootstrapConfig => {
                // A node that booted its ISO asks for the reinstall request after this download.
                let is_reinstall_requested = |node| {
                    build.install_state.get_status(node) == InstallStatus::ReinstallRequested
                };
                Vec::from_iter(build.find_bootstrap_node().filter(|node| {
                    is_in_place_node(&build.context, node)
                        && (std::mem::take(&mut self.has_in_place_config)
                            || self.is_node_client(node, client) && !is_reinstall_requested(node))
                }))
            }
        }
    }

    /// The node whose install `step` advances, with the event that it is for that node.
    fn find_event<'a>(
        &self,
        build: &'a ServedBuild,
        client: IpAddr,
        step: &InstallStep,
    ) -> Option<(&'a Node, NodeEvent)> {
        let find_node = |name: &String| build.find_node(&NodeKey::Name(name.clone()));
        let node = match step {
            InstallStep::Kernel { node_name, .. } => {
                return Some((find_node(node_name)?, NodeEvent::MediaRead));
            }
            InstallStep::InstallSource => None,
            InstallStep::NodeConfig { node_name } => {
                find_node(node_name).filter(|node| self.is_node_client(node, client))
            }
            // Only the node's addresses and those of `--allow` receive it.
            InstallStep::BootstrapConfig => build.find_bootstrap_node(),
        };
        Some((node?, NodeEvent::ConfigFetched))
    }

    /// Whether `client` is the machine of `node`, and not, for example, an administrator's curl.
    fn is_node_client(&self, node: &Node, client: IpAddr) -> bool {
        if node.addresses.contains(&client) {
            return true;
        }
        let Some(kernel) = self.kernel_downloads.get(&node.name) else { return false };
        // Behind NAT, a node with a guard reports its install; without one, this is the only sign.
        let may_have_other_address = node.addresses.is_empty() || !kernel.has_disk_guard;
        let has_install_source =
            self.clients.get(&client).is_some_and(|progress| progress.has_install_source);
        may_have_other_address && (kernel.client == client || has_install_source)
    }

    fn find_node_name(&self, build: &ServedBuild, client: IpAddr) -> Option<String> {
        let listed_node = build.find_node(&NodeKey::Address(client));
        listed_node
            .map(|node| node.name.clone())
            .or_else(|| self.clients.get(&client)?.node_name.clone())
    }
}

/// Stores `event` for `status` and `deploy`. No response depends on it, so a failure is ignored:
/// an unwritable state directory is reported when the build is loaded.
pub(super) fn record_event(build: &ServedBuild, node: &Node, event: NodeEvent, description: &str) {
    let _ = build.install_state.record_event(node, event, description);
}

pub(super) struct ProgressTracker {
    progress: Mutex<ClusterProgress>,
    write_access_log: fn(&str),
}

impl ProgressTracker {
    pub(crate) fn new(write_access_log: fn(&str)) -> Self {
        Self { progress: Mutex::default(), write_access_log }
    }

    /// Logs `event` with the client's address and, if it is known, its node's name.
    pub(crate) fn log_client_event(
        &self,
        build: &ServedBuild,
        client: IpAddr,
        event: impl Display,
    ) {
        let node_name = self.lock_progress(build).find_node_name(build, client);
        (self.write_access_log)(&match node_name {
            Some(name) => format!("{name} ({client}) {event}"),
            None => format!("{client} {event}"),
        });
    }

    pub(crate) fn record_download(
        &self,
        build: &ServedBuild,
        client: IpAddr,
        path: &str,
        step: Option<InstallStep>,
    ) {
        let mut progress = self.lock_progress(build);
        let event = step.as_ref().and_then(|step| progress.find_event(build, client, step));
        let installed_nodes = step.map(|step| progress.apply_step(build, client, step));
        if let Some(name) = progress.find_node_name(build, client) {
            progress.downloaded_paths.entry(name).or_default().insert(path.to_owned());
        }
        drop(progress);
        if let Some((node, event)) = event {
            record_event(build, node, event, "");
        }
        self.log_client_event(build, client, format_args!("fetched {path}"));
        for node in installed_nodes.into_iter().flatten() {
            self.record_install(build, node);
        }
    }

    /// Records a request for a part of the ISO of `node`, and logs each client's first.
    pub(crate) fn record_iso_read(&self, build: &ServedBuild, client: IpAddr, node: &Node) {
        record_event(build, node, NodeEvent::MediaRead, "");
        let mut progress = self.lock_progress(build);
        if progress.iso_clients.insert((client, node.name.clone())) {
            let file_name = IsoResource::Image.format_file_name(node);
            progress
                .downloaded_paths
                .entry(node.name.clone())
                .or_default()
                .insert(file_name.clone());
            drop(progress);
            self.log_client_event(build, client, format_args!("is reading {file_name}"));
        }
    }

    pub(crate) fn record_install(&self, build: &ServedBuild, node: &Node) {
        if build.install_state.is_installed(node) {
            return;
        }
        let name = &node.name;
        match build.record_install(node) {
            Ok(()) if node.mac.is_some() && uses_network_boot(&build.context.cluster) => {
                (self.write_access_log)(&format!(
                    "{name} is marked as installed, and boots from its disk from now on"
                ));
            }
            Ok(()) => {}
            Err(error) => log::warn!(
                "cannot mark node {name} as installed: {error:#}; every node boots from its disk \
                 until `oc-upi serve` is restarted"
            ),
        }
    }

    pub(crate) fn summarize_nodes(&self, build: &ServedBuild) -> Vec<NodeSummary> {
        let progress = self.lock_progress(build);
        (build.context.cluster.inventory.nodes.iter())
            .map(|node| NodeSummary {
                name: node.name.clone(),
                is_installed: build.install_state.is_installed(node),
                downloaded_paths: progress
                    .downloaded_paths
                    .get(&node.name)
                    .cloned()
                    .unwrap_or_default(),
            })
            .collect()
    }

    /// Locks the progress, and resets it if `build` is a new cluster.
    fn lock_progress(&self, build: &ServedBuild) -> MutexGuard<'_, ClusterProgress> {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let cluster_id = &build.context.identity.cluster_id;
        if progress.cluster_id != *cluster_id {
            *progress =
                ClusterProgress { cluster_id: cluster_id.clone(), ..ClusterProgress::default() };
        }
        progress
    }
}
