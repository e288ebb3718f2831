//! Decides what a command does with the cluster that a directory already describes.

use super::ChangePolicy;
use crate::model::cluster::Role;
use crate::model::snapshot::{
    ChangeClass, IdentityChange, InventoryChanges, MasterChange, NodeRecord,
};

/// How much of the recorded cluster may exist outside the directory.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum ClusterState {
    /// There is no bootstrap.ign yet, so nothing can have been installed.
    Unsealed,
    Sealed,
    /// Sealed, with evidence that machines were installed.
    Installed {
        /// The etcd members that an earlier build has replaced, and that have not booted since.
        pending_masters: Vec<String>,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum BuildAction {
    /// Render new manifests, keys and IDs because the values with these keys have changed.
    Regenerate(Vec<String>),
    /// Keep the cluster's identity and manifests.
    Update(ClusterUpdate),
    Reject(Rejection),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct ClusterUpdate {
    pub inventory: InventoryChanges,
    /// The keys of the changed settings that `--nodes-only` doesn't apply.
    pub skipped_settings: Vec<String>,
    /// The nodes that are installed again, by their requested names.
    pub reinstalled_nodes: Vec<String>,
    /// The recorded names of the masters whose etcd members must be removed.
    pub retired_masters: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Rejection {
    Identity(Vec<IdentityChange>),
    /// Master changes that `--replace-node` doesn't name.
    Masters(Vec<MasterChange>),
    Settings(Vec<String>),
    /// Replacing these masters together would lose the etcd quorum.
    SeveralMasters(Vec<String>),
    /// These masters must be reinstalled before another is replaced.
    PendingMasters(Vec<String>),
    OnlyMaster(String),
    /// Workers in another zone that `--replace-node` doesn't name.
    MovedWorkers(Vec<String>),
    UnknownNode(String),
}

/// `requested_nodes` is the inventory of the cluster file.
pub(super) fn decide_action(
    class: ChangeClass,
    state: &ClusterState,
    policy: &ChangePolicy,
    requested_nodes: &[NodeRecord],
) -> BuildAction {
    if *state == ClusterState::Unsealed {
        let changed_keys = class.list_manifest_keys();
        if changed_keys.is_empty() {
            return BuildAction::Update(ClusterUpdate::default());
        }
        return BuildAction::Regenerate(changed_keys);
    }
    let (masters, settings, inventory) = match class {
        ChangeClass::Equivalent => Default::default(),
        ChangeClass::Inventory(inventory) => (Vec::new(), Vec::new(), inventory),
        ChangeClass::ClusterSetting { settings, inventory } => (Vec::new(), settings, inventory),
        ChangeClass::Master { masters, settings, inventory } => (masters, settings, inventory),
        ChangeClass::Identity(changes) => return BuildAction::Reject(Rejection::Identity(changes)),
    };
    let result = plan_replacements(masters, policy, requested_nodes).and_then(|replacements| {
        let update = ClusterUpdate { inventory, skipped_settings: settings, ..replacements };
        if let ClusterState::Installed { pending_masters } = state {
            check_installed_cluster(&update, pending_masters, requested_nodes)?;
        }
        if !update.skipped_settings.is_empty() && !policy.is_nodes_only {
            return Err(Rejection::Settings(update.skipped_settings));
        }
        Ok(update)
    });
    result.map_or_else(BuildAction::Reject, BuildAction::Update)
}

fn plan_replacements(
    changes: Vec<MasterChange>,
    policy: &ChangePolicy,
    requested_nodes: &[NodeRecord],
) -> Result<ClusterUpdate, Rejection> {
    let is_named = |name: &str| policy.replaced_nodes.iter().any(|replaced| replaced == name);
    let is_changed_master =
        |name: &str| changes.iter().flat_map(MasterChange::iter_names).any(|master| master == name);
    let is_known = |name: &str| {
        is_changed_master(name) || requested_nodes.iter().any(|node| node.name == name)
    };
    if let Some(name) =
        policy.replaced_nodes.iter().chain(&policy.kept_nodes).find(|name| !is_known(name))
    {
        return Err(Rejection::UnknownNode(name.clone()));
    }
    let unconfirmed = changes.iter().filter(|change| !change.iter_names().any(is_named));
    let unconfirmed: Vec<_> = unconfirmed.cloned().collect();
    if !unconfirmed.is_empty() {
        return Err(Rejection::Masters(unconfirmed));
    }

    let mut update = ClusterUpdate::default();
    let recorded_masters = changes.iter().filter_map(|change| change.recorded.as_ref());
    update.retired_masters.extend(recorded_masters.map(|node| node.name.clone()));
    for node in requested_nodes {
        let is_successor = changes.iter().any(|change| change.requested.as_ref() == Some(node));
        if is_successor || is_named(&node.name) {
            update.reinstalled_nodes.push(node.name.clone());
        }
        if node.is_etcd_member() && !is_successor && is_named(&node.name) {
            update.retired_masters.push(node.name.clone());
        }
    }
    Ok(update)
}

/// Rejects replacements that are harmless before the install, but not after it.
fn check_installed_cluster(
    update: &ClusterUpdate,
    pending_masters: &[String],
    requested_nodes: &[NodeRecord],
) -> Result<(), Rejection> {
    let mut moved_workers = update.inventory.moved_workers.clone();
    moved_workers.retain(|name| !update.reinstalled_nodes.contains(name));
    if !moved_workers.is_empty() {
        return Err(Rejection::MovedWorkers(moved_workers));
    }
    let mut other_pending = pending_masters.to_vec();
    other_pending.retain(|name| !update.retired_masters.contains(name));
    let master_count = requested_nodes.iter().filter(|node| node.role == Role::Master).count();
    match &update.retired_masters[..] {
        [] => Ok(()),
        [name] if master_count == 1 => Err(Rejection::OnlyMaster(name.clone())),
        [_] if other_pending.is_empty() => Ok(()),
        [_] => Err(Rejection::PendingMasters(other_pending)),
        names => Err(Rejection::SeveralMasters(names.to_vec())),
    }
}
