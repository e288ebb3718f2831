//! Classifies the difference between a recorded cluster and a requested one.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    ClusterSnapshot, MASTERS_SCHEDULABLE_KEY, NO_PROXY_KEY, NodeRecord, RELEASE_KEY, SettingDigests,
};
use crate::model::cluster::Role;

/// The most severe kind of change, with the less severe changes that accompany it.
#[derive(Debug, PartialEq)]
pub(crate) enum ChangeClass {
    /// Both snapshots describe the same cluster.
    Equivalent,
    /// Only `boot/` and `infra/` are affected.
    Inventory(InventoryChanges),
    /// Values that bootstrap.ign contains have changed. `settings` lists their keys.
    ClusterSetting { settings: Vec<String>, inventory: InventoryChanges },
    /// An etcd member would be lost.
    Master { masters: Vec<MasterChange>, settings: Vec<String>, inventory: InventoryChanges },
    /// The request describes another cluster.
    Identity(Vec<IdentityChange>),
}

/// Node names, except those of masters that are added, removed or replaced.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct InventoryChanges {
    pub added: Vec<String>,
    pub removed_workers: Vec<String>,
    pub is_bootstrap_node_removed: bool,
    /// Nodes with another role, address, MAC address or placement.
    pub modified: Vec<String>,
    /// The workers among `modified` that have another placement.
    pub moved_workers: Vec<String>,
}

/// A master that is replaced. One side is `None` if the number of masters changes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MasterChange {
    pub recorded: Option<NodeRecord>,
    pub requested: Option<NodeRecord>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct IdentityChange {
    pub key: String,
    pub recorded: Option<String>,
    pub requested: Option<String>,
}

pub(crate) fn classify_changes(
    recorded: &ClusterSnapshot,
    requested: &ClusterSnapshot,
) -> ChangeClass {
    let identity = list_identity_changes(&recorded.identity, &requested.identity);
    if !identity.is_empty() {
        return ChangeClass::Identity(identity);
    }
    let masters = list_master_changes(&recorded.nodes, &requested.nodes);
    let settings = list_changed_settings(recorded, requested);
    let inventory = list_inventory_changes(&recorded.nodes, &requested.nodes, &masters);
    if !masters.is_empty() {
        ChangeClass::Master { masters, settings, inventory }
    } else if !settings.is_empty() {
        ChangeClass::ClusterSetting { settings, inventory }
    } else if inventory != InventoryChanges::default()
        || recorded.network_services != requested.network_services
    {
        ChangeClass::Inventory(inventory)
    } else {
        ChangeClass::Equivalent
    }
}

impl ChangeClass {
    /// The keys of the changed values that the manifests were rendered from.
    pub(crate) fn list_manifest_keys(&self) -> Vec<String> {
        match self {
            Self::Equivalent | Self::Inventory(_) => Vec::new(),
            Self::ClusterSetting { settings, .. } | Self::Master { settings, .. } => {
                settings.clone()
            }
            Self::Identity(changes) => changes.iter().map(|change| change.key.clone()).collect(),
        }
    }
}

impl MasterChange {
    /// The master's recorded and requested names, either of which identifies the change.
    pub(crate) fn iter_names(&self) -> impl Iterator<Item = &str> {
        self.recorded.iter().chain(&self.requested).map(|node| node.name.as_str())
    }
}

fn list_identity_changes(
    recorded: &BTreeMap<String, String>,
    requested: &BTreeMap<String, String>,
) -> Vec<IdentityChange> {
    let keys: BTreeSet<_> = recorded.keys().chain(requested.keys()).collect();
    let mut changes: Vec<_> = (keys.into_iter())
        .map(|key| IdentityChange {
            key: key.clone(),
            recorded: recorded.get(key).cloned(),
            requested: requested.get(key).cloned(),
        })
        .filter(|change| change.recorded != change.requested)
        .collect();
    // Another platform has other keys, which would only repeat that.
    if changes.iter().any(|change| change.key == "platform") {
        changes.retain(|change| change.recorded.is_some() && change.requested.is_some());
    }
    changes
}

fn list_changed_settings(recorded: &ClusterSnapshot, requested: &ClusterSnapshot) -> Vec<String> {
    let mut keys = Vec::new();
    if let (Some(old), Some(new)) = (&recorded.release, &requested.release)
        && !(old.overlaps_with(new) && old.is_okd() == new.is_okd())
    {
        keys.push(RELEASE_KEY.to_owned());
    }
    if let (Some(old), Some(new)) = (recorded.masters_schedulable, requested.masters_schedulable)
        && old != new
    {
        keys.push(MASTERS_SCHEDULABLE_KEY.to_owned());
    }
    keys.extend(list_changed_keys(&recorded.install_config, &requested.install_config));
    let boot_server_hosts = [&recorded.boot_server_host, &requested.boot_server_host];
    let is_boot_server =
        |entry: &String| boot_server_hosts.iter().any(|host| host.as_ref() == Some(entry));
    if !recorded.no_proxy.symmetric_difference(&requested.no_proxy).all(is_boot_server) {
        keys.push(NO_PROXY_KEY.to_owned());
    }
    keys.extend(list_changed_keys(&recorded.manifest_inputs, &requested.manifest_inputs));
    keys
}

fn list_changed_keys(recorded: &SettingDigests, requested: &SettingDigests) -> Vec<String> {
    let is_changed = |key: &&String| match (recorded.get(*key), requested.get(*key)) {
        (Some(old), Some(new)) => !old.is_equivalent(new),
        _ => true,
    };
    let keys: BTreeSet<_> = recorded.keys().chain(requested.keys()).collect();
    keys.into_iter().filter(is_changed).cloned().collect()
}

/// Pairs each master that disappears with the one that takes over: the one with its name, else
/// with its MAC address or IP addresses, else the next.
fn list_master_changes(recorded: &[NodeRecord], requested: &[NodeRecord]) -> Vec<MasterChange> {
    let mut old_masters: Vec<_> = recorded.iter().filter(|node| node.is_etcd_member()).collect();
    let mut new_masters: Vec<_> = requested.iter().filter(|node| node.is_etcd_member()).collect();
    let matchers: [fn(&NodeRecord, &NodeRecord) -> bool; 4] = [
        |old, new| old.name == new.name,
        |old, new| old.mac.is_some() && old.mac == new.mac,
        |old, new| !old.addresses.is_disjoint(&new.addresses),
        |_, _| true,
    ];
    let mut changes = Vec::new();
    for is_successor in matchers {
        old_masters.retain(|old| {
            let Some(index) = new_masters.iter().position(|new| is_successor(old, new)) else {
                return true;
            };
            let new = new_masters.remove(index);
            if !is_same_member(old, new) || is_mac_reassigned(old, new, recorded, requested) {
                changes.push(MasterChange {
                    recorded: Some((*old).clone()),
                    requested: Some(new.clone()),
                });
            }
            false
        });
    }
    let removed = old_masters
        .into_iter()
        .map(|old| MasterChange { recorded: Some(old.clone()), requested: None });
    let added = new_masters
        .into_iter()
        .map(|new| MasterChange { recorded: None, requested: Some(new.clone()) });
    changes.extend(removed.chain(added));
    changes
}

/// A new MAC address is a replaced NIC. A first address only states what DHCP has assigned.
fn is_same_member(old: &NodeRecord, new: &NodeRecord) -> bool {
    old.name == new.name
        && old.role == new.role
        && old.placement == new.placement
        && (old.addresses.is_empty() || old.addresses == new.addresses)
}

/// A MAC address that moves between nodes is another machine, not a replaced NIC.
fn is_mac_reassigned(
    old: &NodeRecord,
    new: &NodeRecord,
    recorded: &[NodeRecord],
    requested: &[NodeRecord],
) -> bool {
    let is_used = |mac: &Option<String>, nodes: &[NodeRecord]| {
        mac.is_some() && nodes.iter().any(|node| node.mac == *mac)
    };
    old.mac != new.mac && (is_used(&new.mac, recorded) || is_used(&old.mac, requested))
}

fn list_inventory_changes(
    recorded: &[NodeRecord],
    requested: &[NodeRecord],
    masters: &[MasterChange],
) -> InventoryChanges {
    let mut old_nodes: BTreeMap<_, _> = recorded.iter().map(|node| (&node.name, node)).collect();
    let mut changes = InventoryChanges::default();
    for node in requested {
        match old_nodes.remove(&node.name) {
            None => changes.added.push(node.name.clone()),
            Some(old) if old != node => {
                changes.modified.push(node.name.clone());
                if node.role == Role::Worker
                    && old.role == Role::Worker
                    && old.placement != node.placement
                {
                    changes.moved_workers.push(node.name.clone());
                }
            }
            Some(_) => {}
        }
    }
    for node in old_nodes.into_values() {
        match node.role {
            Role::Bootstrap => changes.is_bootstrap_node_removed = true,
            Role::Worker => changes.removed_workers.push(node.name.clone()),
            Role::Master | Role::Arbiter => {}
        }
    }
    let master_names: BTreeSet<_> = masters.iter().flat_map(MasterChange::iter_names).collect();
    for names in [&mut changes.added, &mut changes.removed_workers, &mut changes.modified] {
        names.retain(|name| !master_names.contains(name.as_str()));
    }
    changes
}
