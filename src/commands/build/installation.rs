//! What is known about the machines that were installed from a directory.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde_json::json;

use super::action::{ClusterState, ClusterUpdate};
use super::stored;
use super::workspace::Workspace;
use crate::base::format::format_truncated_list;
use crate::base::paths;
use crate::model::cluster::{Cluster, Inventory, Node, Platform, Role};
use crate::store::install_state::{InstallState, InstallStatus, get_fallback_root};
use crate::store::terraform_state::TerraformState;

/// `cluster` is the recorded one.
pub(super) fn detect_sealed_state(workspace: &Workspace, cluster: &Cluster) -> ClusterState {
    let inventory = &cluster.inventory;
    // The bootstrap node is removed once the control plane runs.
    let is_bootstrap_node_removed =
        inventory.bootstrap_node().is_none() && !inventory.bootstraps_in_place();
    let state = open_install_state(workspace);
    let is_installed = is_bootstrap_node_removed
        || !has_valid_bootstrap_ign(workspace)
        || state
            .as_ref()
            .is_some_and(|state| inventory.nodes.iter().any(|node| state.is_installed(node)))
        || TerraformState::read(workspace.root).may_have_resources();
    if !is_installed {
        return ClusterState::Sealed;
    }
    let mut pending_masters = Vec::new();
    // Only `serve` notices that a reinstall has happened.
    if let Some(state) = state.filter(|_| {
        cluster.spec.platform == Platform::BareMetal && cluster.spec.boot_server.is_some()
    }) {
        let members = inventory.iter_role(Role::Master).chain(inventory.iter_role(Role::Arbiter));
        let pending =
            members.filter(|node| state.get_status(node) == InstallStatus::ReinstallRequested);
        pending_masters.extend(pending.map(|node| node.name.clone()));
        pending_masters.retain(|name| !workspace.options.policy.kept_nodes.contains(name));
    }
    ClusterState::Installed { pending_masters }
}

/// The install state of the cluster that the directory described when it was opened.
pub(super) fn open_install_state(workspace: &Workspace) -> Option<InstallState> {
    let metadata = workspace.before.files.parse_value(paths::METADATA).ok()?;
    let cluster_id = stored::get_metadata_id(&metadata, "clusterID").ok()?;
    let fallback_root = get_fallback_root(&workspace.options.environment);
    Some(InstallState::new(workspace.root, &cluster_id).with_fallback(fallback_root.as_deref()))
}

pub(super) fn list_installed_nodes(workspace: &Workspace, inventory: &Inventory) -> Vec<String> {
    let Some(state) = open_install_state(workspace) else { return Vec::new() };
    state.list_installed_nodes(inventory).into_iter().map(|node| node.name.clone()).collect()
}

fn has_valid_bootstrap_ign(workspace: &Workspace) -> bool {
    let bootstrap = workspace.before.parse_bootstrap_ign().ok().flatten();
    let validity = bootstrap.and_then(|bootstrap| bootstrap.find_shortest_validity());
    validity.is_some_and(|(_, expires)| expires > workspace.options.now)
}

/// Keeps the installed nodes installed. It runs before the commit, and [`request_reinstalls`] after
/// it, so that a run that is killed in between offers the installer to no additional node.
pub(super) fn preserve_installed_nodes(
    workspace: &Workspace,
    previous: Option<&Inventory>,
    inventory: &Inventory,
) -> Result<()> {
    let Some(state) = open_install_state(workspace) else { return Ok(()) };
    if let Some(previous) = previous {
        state.preserve_installed_nodes(previous, inventory)?;
    }
    select_nodes(inventory, &workspace.options.policy.kept_nodes)
        .try_for_each(|node| state.mark_installed(node))
}

/// The node settings that can change without a reinstall.
const RUNTIME_SETTINGS: [&str; 5] = ["labels", "cpus", "memoryGiB", "diskGiB", "dataDisks"];

/// Notes the changed settings that installed nodes don't get, as only an install applies them.
pub(super) fn note_unapplied_settings(
    workspace: &mut Workspace,
    previous: &Inventory,
    inventory: &Inventory,
    update: &ClusterUpdate,
) {
    let Some(state) = open_install_state(workspace) else { return };
    let previous_nodes: HashMap<_, _> =
        previous.nodes.iter().map(|node| (&node.name, node)).collect();
    let mut node_names = Vec::new();
    let mut changed_keys = BTreeSet::new();
    for node in state.list_installed_nodes(inventory) {
        let Some(previous_node) = previous_nodes.get(&node.name) else { continue };
        let keys = list_changed_install_settings(previous_node, node);
        if !keys.is_empty() && !update.reinstalled_nodes.contains(&node.name) {
            node_names.push(&node.name);
            changed_keys.extend(keys.into_iter().map(|key| format!("`{key}`")));
        }
    }
    if !node_names.is_empty() {
        workspace.report.add_note(format!(
            "the change to {} does not reach the installed nodes {}; reconfigure them on the \
             running cluster, or pass --replace-node NAME to erase and reinstall one",
            format_truncated_list(changed_keys),
            format_truncated_list(node_names)
        ));
    }
}

fn list_changed_install_settings(previous: &Node, node: &Node) -> Vec<String> {
    let previous_settings = json!(previous.settings);
    let settings = json!(node.settings);
    let entries = settings.as_object().into_iter().flatten();
    entries
        .filter(|(key, value)| {
            previous_settings[key] != **value && !RUNTIME_SETTINGS.contains(&key.as_str())
        })
        .map(|(key, _)| key.clone())
        .collect()
}

/// Returns the added nodes that boot from their disks, since their name or MAC address is recorded
/// as installed.
pub(super) fn request_reinstalls(
    workspace: &Workspace,
    inventory: &Inventory,
    update: &ClusterUpdate,
) -> Result<Vec<String>> {
    if update.reinstalled_nodes.is_empty() && update.inventory.added.is_empty() {
        return Ok(Vec::new());
    }
    let Some(state) = open_install_state(workspace) else { return Ok(Vec::new()) };
    select_nodes(inventory, &update.reinstalled_nodes)
        .try_for_each(|node| state.forget_node(node))?;
    let installed =
        select_nodes(inventory, &update.inventory.added).filter(|node| state.is_installed(node));
    Ok(installed.map(|node| node.name.clone()).collect())
}

fn select_nodes<'a>(
    inventory: &'a Inventory,
    names: &'a [String],
) -> impl Iterator<Item = &'a Node> {
    inventory.nodes.iter().filter(|node| names.contains(&node.name))
}
