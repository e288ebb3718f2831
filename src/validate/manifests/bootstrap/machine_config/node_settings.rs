//! MachineConfigs that conflict with the settings of their pool's nodes in cluster.yaml.
//!
//! Ignition merges the pool's config over the node's own, so the pool's entries take effect.

use super::partitions::is_install_disk;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::cluster::storage::find_wwn_in_path;
use crate::model::cluster::{Cluster, Node};
use crate::model::ignition::machine_config::get_role;
use crate::model::ignition::paths::normalize_path;
use crate::model::install_plan::has_custom_network;
use crate::model::install_plan::pools::PoolRequirements;
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::release::Release;

rules! {
    SHARED_DISK_ID = "shared-disk-id": "Several nodes use one WWN or serial number, which belongs to a single disk.";
    NODE_SETTING_CONFLICT = "node-setting-conflict": "A MachineConfig writes a file, or sets up a disk, that a node of its pool also specifies in cluster.yaml.";
    INITRAMFS_NETWORK = "initramfs-network": "A MachineConfig needs the network in the initramfs at every boot, and the release cannot keep a node's static network arguments.";
}

/// `config` is the decoded Ignition config of `object`.
pub(super) fn check_against_nodes(
    object: &KubernetesObject,
    config: &Field,
    cluster: &Cluster,
    report: &mut Report,
) {
    let role = get_role(object.value());
    let nodes: Vec<_> =
        cluster.inventory.nodes.iter().filter(|node| node.role.name() == role).collect();
    let storage = config.get_child("storage");
    check_files(&storage, &nodes, report);
    check_file_systems(&storage, &nodes, report);
    check_disks(&storage, cluster, &nodes, report);
    if !cluster.spec.release.has_installer_config() && cluster.spec.platform.is_on_premises() {
        check_initramfs_network(object, &nodes, report);
    }
}

fn report_conflict(field: &Field, node: &Node, key: &str, report: &mut Report) {
    let message = format!("`{}` conflicts with `{key}` of node {}", field.path, node.name);
    let help = format!("remove it from the MachineConfig, or from `{key}` in cluster.yaml");
    report.add_error(&NODE_SETTING_CONFLICT, field, message, help);
}

fn check_files(storage: &Field, nodes: &[&Node], report: &mut Report) {
    for field in storage.get_child("files").iter_items().map(|file| file.get_child("path")) {
        let path = normalize_path(field.as_text());
        let has_file = |node: &&&Node| {
            node.settings.storage.files().iter().any(|file| file.path.trim() == path)
        };
        if let Some(node) = nodes.iter().find(has_file) {
            report_conflict(&field, node, "files", report);
        }
    }
}

fn check_file_systems(storage: &Field, nodes: &[&Node], report: &mut Report) {
    for file_system in storage.get_child("filesystems").iter_items() {
        let is_root = file_system.get_child("label").as_text() == "root";
        let path = normalize_path(file_system.get_child("path").as_text());
        let conflict = nodes.iter().find_map(|node| {
            let settings = &node.settings.storage;
            let key = if is_root && settings.active_encryption().is_some() {
                "encryption"
            } else if is_root && !settings.mirror_disks().is_empty() {
                "mirrorDisks"
            } else if settings.partitions().iter().any(|partition| partition.mount_path() == path) {
                "partitions"
            } else {
                return None;
            };
            Some((node, key))
        });
        if let Some((node, key)) = conflict {
            report_conflict(&file_system, node, key, report);
        }
    }
}

fn check_disks(storage: &Field, cluster: &Cluster, nodes: &[&Node], report: &mut Report) {
    for disk in storage.get_child("disks").iter_items() {
        let field = disk.get_child("device");
        let device = field.as_text();
        let is_install_disk = is_install_disk(&disk, Some(cluster));
        let conflict = nodes.iter().find_map(|node| {
            let settings = &node.settings.storage;
            let mirror_disks = settings.mirror_disks();
            let mut partition_disks =
                settings.partitions().iter().map(|partition| partition.disk.as_deref());
            let is_mirrored = (is_install_disk && !mirror_disks.is_empty())
                || mirror_disks.iter().any(|path| path == device);
            if is_mirrored {
                return Some((node, "mirrorDisks"));
            }
            partition_disks
                .any(|path| path.map_or(is_install_disk, |path| path == device))
                .then_some((node, "partitions"))
        });
        if let Some((node, key)) = conflict {
            report_conflict(&field, node, key, report);
        } else if nodes.len() > 1 && find_wwn_in_path(device).is_some() {
            let message =
                format!("{device} names one disk, but the pool has {} nodes", nodes.len());
            let help =
                "use a path under /dev/disk/by-path, or each node's `partitions` in cluster.yaml";
            report.add_warning(&SHARED_DISK_ID, &field, message, help);
        }
    }
}

fn check_initramfs_network(object: &KubernetesObject, nodes: &[&Node], report: &mut Report) {
    let mut requirements = PoolRequirements::default();
    requirements.add_machine_config(object.spec());
    if requirements.needs_network
        && let Some(node) = nodes.iter().find(|node| has_custom_network(node))
    {
        let message = format!(
            "the initramfs needs the network at every boot, but before release {} only an install \
             script keeps the network arguments of node {} after its first boot",
            Release::find_first_version(Release::has_installer_config),
            node.name
        );
        let help = "install the node with its script in boot/install/, or use DHCP";
        report.add_warning(&INITRAMFS_NETWORK, object.get_field("metadata.name"), message, help);
    }
}
