//! Partitions that CoreOS cannot mount, or that do not fit their disk.

use std::collections::HashSet;

use super::describe_field;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::yaml::Field;
use crate::model::cluster::storage::Partition;
use crate::model::cluster::{Cluster, Node, Platform};
use crate::model::ignition::paths::normalize_path;
use crate::model::install_plan::layout::{
    compute_min_disk_size_gib, compute_root_size_gib, get_stated_disk_size_gib,
};
use crate::validate::manifests::{MIN_ROOT_SIZE_MIB, ROOT_PARTITION_SIZE};

rules! {
    PARTITION_LAYOUT = "partition-layout": "An entry of `partitions` is not under /var, repeats a path, lacks a size, or does not fit the disk.";
}

const MAX_PARTITION_COUNT: usize = 16;
/// Even with every character escaped, the mount unit's name stays within systemd's limit.
const MAX_MOUNT_PATH_LENGTH: usize = 60;
const MIN_ROOT_SIZE_GIB: u64 = MIN_ROOT_SIZE_MIB.unsigned_abs().div_ceil(1024);
/// CoreOS's own minimum. Source: `coreos-check-rootfs-size` in coreos/fedora-coreos-config 3ac1147b7.
const FATAL_ROOT_SIZE_GIB: u64 = 8;

pub(super) fn check_partitions(cluster: &Cluster, node: &Node, report: &mut Report) {
    let partitions = node.settings.storage.partitions();
    if partitions.is_empty() {
        return check_unused_root_size(cluster, node, report);
    }
    let list_field = cluster.get_node_field(node, "partitions");
    if partitions.len() > MAX_PARTITION_COUNT {
        let message =
            format!("{} has {} entries", describe_field(node, &list_field), partitions.len());
        let help = format!("list at most {MAX_PARTITION_COUNT}");
        return report.add_error(&PARTITION_LAYOUT, list_field, message, help);
    }
    let mut paths = HashSet::new();
    for (index, (partition, field)) in partitions.iter().zip(list_field.iter_items()).enumerate() {
        check_mount_path(node, partition, &field.get_child("mountPath"), &mut paths, report);
        let is_last = partitions[index + 1..].iter().all(|later| later.disk != partition.disk);
        if partition.size_gib.is_none() && !is_last {
            let message = format!(
                "{} has no size, but another partition follows it",
                describe_field(node, &field)
            );
            let help = "set `sizeGiB`, or list it last for its disk";
            report.add_error(&PARTITION_LAYOUT, field, message, help);
        }
    }
    match compute_root_size_gib(node) {
        Some(root_size) => check_sizes(cluster, node, root_size, report),
        None => check_unused_root_size(cluster, node, report),
    }
}

fn check_mount_path<'a>(
    node: &Node,
    partition: &'a Partition,
    field: &Field,
    used_paths: &mut HashSet<&'a str>,
    report: &mut Report,
) {
    let path = partition.mount_path();
    let (problem, help) = if path != "/var" && !path.starts_with("/var/") {
        let help = "use /var or a directory under it: /home is /var/home, and /opt is /var/opt";
        ("is outside /var, where CoreOS allows no separate file system", help.to_owned())
    } else if path != normalize_path(path)
        || path.len() > MAX_MOUNT_PATH_LENGTH
        || !path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/_-.".contains(&byte))
    {
        let help = format!(
            "use up to {MAX_MOUNT_PATH_LENGTH} letters, digits and `/_-.`, without `..` or `//`"
        );
        ("is not a valid mount path", help)
    } else if !used_paths.insert(path) {
        ("repeats the path of an earlier partition", "remove one of the two".to_owned())
    } else {
        return;
    };
    report.add_error(
        &PARTITION_LAYOUT,
        field,
        format!("{} {problem}", describe_field(node, field)),
        help,
    );
}

fn check_sizes(cluster: &Cluster, node: &Node, root_size: u64, report: &mut Report) {
    let has_root_size = node.settings.storage.root_size_gib.is_some();
    let field =
        cluster.get_node_field(node, if has_root_size { "rootSizeGiB" } else { "partitions" });
    let required_size = compute_min_disk_size_gib(node);
    let is_virtual = cluster.spec.platform == Platform::Vsphere;
    // A hint is only a lower bound, and the live system checks the actual size.
    let exact_size = node.settings.disk_gib.map(u64::from).filter(|_| is_virtual);
    if is_virtual && exact_size.is_none() {
        let message = "`partitions` needs the size of the virtual disk";
        let help = "set `diskGiB` on the node or in `nodeDefaults`";
        report.add_error(
            &PARTITION_LAYOUT,
            cluster.get_node_field(node, "partitions"),
            message,
            help,
        );
    } else if let Some(disk_size) = exact_size.filter(|size| *size < required_size) {
        let message = format!(
            "the root file system and the partitions need {required_size} GiB, but `diskGiB` is \
             {disk_size}"
        );
        let help = "increase `diskGiB`, or reduce `rootSizeGiB` or a partition's `sizeGiB`";
        report.add_error(&PARTITION_LAYOUT, field, message, help);
    } else if root_size < MIN_ROOT_SIZE_GIB {
        let disk_size = get_stated_disk_size_gib(node).filter(|_| !has_root_size);
        let message = format!(
            "{} leaves the root file system {root_size} GiB{}, but it needs {MIN_ROOT_SIZE_GIB}",
            describe_field(node, &field),
            disk_size.map(|size| format!(" of the disk's {size}")).unwrap_or_default()
        );
        let help = format!(
            "set `rootSizeGiB` to at least {MIN_ROOT_SIZE_GIB}, on a disk that has the space"
        );
        let severity = Severity::error_if(root_size < FATAL_ROOT_SIZE_GIB);
        report.add_finding(severity, &ROOT_PARTITION_SIZE, field, message, help);
    }
}

fn check_unused_root_size(cluster: &Cluster, node: &Node, report: &mut Report) {
    let storage = &node.settings.storage;
    if storage.root_size_gib.is_none() {
        return;
    }
    let field = cluster.get_node_field(node, "rootSizeGiB");
    let is_inherited = field.path == cluster.get_field("nodeDefaults.rootSizeGiB").path;
    let mut nodes = cluster.inventory.nodes.iter();
    // A default may be meant for the other nodes.
    if !is_inherited || !nodes.any(|other| compute_root_size_gib(other).is_some()) {
        let message = format!(
            "{} has no effect without a partition on the install disk",
            describe_field(node, &field)
        );
        let help = "remove it, so that the root file system fills the disk, or add `partitions`";
        report.add_error(&PARTITION_LAYOUT, field, message, help);
    }
}
