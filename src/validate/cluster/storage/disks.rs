//! Which disks an install erases.

use std::collections::{HashMap, HashSet};

use super::describe_field;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::yaml::Field;
use crate::model::boot_paths::uses_network_boot;
use crate::model::cluster::storage::{DiskHints, find_wwn_in_path, normalize_wwn};
use crate::model::cluster::{Cluster, Node, Platform, Role};
use crate::model::install_plan::layout::BOOT_DISK_LINK;
use crate::validate::cluster::hardware::describe_owner;
use crate::validate::manifests::SHARED_DISK_ID;

rules! {
    INSTALL_DISK = "install-disk": "A disk of a node is a partition, has invalid hints, is listed twice, or contradicts `multipath`.";
    NO_INSTALL_DISK = "no-install-disk": "A node that boots from the network has no `disk`. The install disk is never selected automatically.";
    UNSTABLE_DISK_NAME = "unstable-disk-name": "A disk that the first boot erases has a kernel name such as /dev/sdb, which may be another disk at each boot.";
}

const MAX_HINT_LENGTH: usize = 128;

pub(super) fn check_disks(cluster: &Cluster, node: &Node, report: &mut Report) {
    let storage = &node.settings.storage;
    if let Some(hints) = storage.disk_hints() {
        check_hints(node, hints, &cluster.get_node_field(node, "disk"), report);
    } else if let Some(device) = storage.disk_path().filter(|path| find_parent_disk(path).is_some())
    {
        check_entire_disk(node, device, &cluster.get_node_field(node, "disk"), report);
    } else if storage.disk.is_none() && uses_network_boot(cluster) && node.mac.is_some() {
        let message =
            format!("node {} has no `disk`, so a network boot will not install it", node.name);
        let help = "add `disk` to the node or to `nodeDefaults`";
        report.add_warning(&NO_INSTALL_DISK, cluster.get_node_field(node, "disk"), message, help);
    }
    check_multipath(cluster, node, report);
    check_additional_disks(cluster, node, report);
    check_in_place_override(cluster, node, report);
}

fn check_hints(node: &Node, hints: &DiskHints, field: &Field, report: &mut Report) {
    if *hints == DiskHints::default() {
        let message =
            format!("{} has no hint, so every disk would match", describe_field(node, field));
        let help =
            "set a path, or any of `wwn`, `serialNumber`, `model`, `minSizeGiB` and `rotational`";
        report.add_error(&INSTALL_DISK, field, message, help);
    }
    if hints.wwn.as_deref().is_some_and(|wwn| normalize_wwn(wwn).is_none()) {
        let field = field.get_child("wwn");
        let message =
            format!("{} is not a WWN of 16 or 32 hexadecimal digits", describe_field(node, &field));
        let help = "copy it from `lsblk -o NAME,WWN`, such as 0x5000c500a1b2c3d4; in a spreadsheet, \
                    format the cell as text";
        report.add_error(&INSTALL_DISK, field, message, help);
    }
    for (key, text) in [("serialNumber", &hints.serial_number), ("model", &hints.model)] {
        if text.as_deref().is_some_and(|text| !is_valid_hint_text(text)) {
            let field = field.get_child(key);
            let message = format!("{} cannot match any disk", describe_field(node, &field));
            let help = format!(
                "copy it from `lsblk -o NAME,SERIAL,MODEL`: up to {MAX_HINT_LENGTH} printable ASCII \
                 characters, with a letter or digit and without a backslash"
            );
            report.add_error(&INSTALL_DISK, field, message, help);
        }
    }
}

fn is_valid_hint_text(text: &str) -> bool {
    text.len() <= MAX_HINT_LENGTH
        && text.bytes().any(|byte| byte.is_ascii_alphanumeric())
        && text.bytes().all(|byte| (byte.is_ascii_graphic() || byte == b' ') && byte != b'\\')
}

fn check_entire_disk(node: &Node, device: &str, field: &Field, report: &mut Report) {
    if let Some(disk) = find_parent_disk(device) {
        let message = format!("{} is the partition {device}", describe_field(node, field));
        report.add_error(&INSTALL_DISK, field, message, format!("use the entire disk, {disk}"));
    }
}

/// The disk that `device` is a partition of, according to the kernel's and udev's naming schemes.
fn find_parent_disk(device: &str) -> Option<&str> {
    let stem = device.trim_end_matches(|character: char| character.is_ascii_digit());
    if stem == device {
        None
    } else if has_any_prefix(device, &["/dev/sd", "/dev/vd", "/dev/xvd", "/dev/dasd"]) {
        Some(stem)
    } else if has_any_prefix(device, &["/dev/nvme", "/dev/mmcblk"]) {
        stem.strip_suffix('p')
    } else {
        stem.strip_suffix("-part")
    }
}

fn has_any_prefix(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

fn check_multipath(cluster: &Cluster, node: &Node, report: &mut Report) {
    let storage = &node.settings.storage;
    if storage.multipath == Some(false) && storage.has_multipath_device_path() {
        let owner = describe_owner(cluster, node, "disk");
        let message = format!("`multipath` is false, but `disk` of {owner} is a multipath device");
        let help = "remove `multipath`, or set `disk` to a disk with one path";
        report.add_error(&INSTALL_DISK, cluster.get_node_field(node, "multipath"), message, help);
    } else if storage.uses_multipath() && !storage.mirror_disks().is_empty() {
        let field = cluster.get_node_field(node, "mirrorDisks");
        let message = format!("{} cannot mirror a multipath device", describe_field(node, &field));
        let help = "set `mirrorDisks: []` on multipath nodes";
        report.add_error(&INSTALL_DISK, field, message, help);
    }
}

/// The disks that Ignition erases by their paths at the first boot, where no guard runs.
fn check_additional_disks(cluster: &Cluster, node: &Node, report: &mut Report) {
    let storage = &node.settings.storage;
    let mut used_paths: HashSet<_> =
        storage.disk_path().into_iter().chain([BOOT_DISK_LINK]).collect();
    let install_wwn = storage.find_disk_id();
    for field in list_additional_disk_fields(cluster, node) {
        let path = field.as_text();
        check_entire_disk(node, path, &field, report);
        check_stable_name(cluster, &field, report);
        let has_install_wwn = install_wwn.is_some() && find_wwn_in_path(path) == install_wwn;
        if !used_paths.insert(path) || has_install_wwn {
            let message =
                format!("{} is {path}, which the node already uses", describe_field(node, &field));
            let help = "list each disk once, and omit a partition's `disk` for the install disk";
            report.add_error(&INSTALL_DISK, field, message, help);
        }
    }
    if !storage.mirror_disks().is_empty() && storage.disk_path().is_some() {
        check_stable_name(cluster, &cluster.get_node_field(node, "disk"), report);
    }
}

/// The entries of `mirrorDisks`, and the first `disk` under `partitions` for each path.
fn list_additional_disk_fields<'a>(cluster: &'a Cluster, node: &Node) -> Vec<Field<'a>> {
    let storage = &node.settings.storage;
    let mut fields = Vec::new();
    if !storage.mirror_disks().is_empty() {
        fields.extend(cluster.get_node_field(node, "mirrorDisks").iter_items());
    }
    let mut paths = storage.list_partition_disks();
    if !paths.is_empty() {
        let partitions = cluster.get_node_field(node, "partitions").iter_items();
        let disks = partitions.map(|partition| partition.get_child("disk"));
        fields.extend(disks.filter(|disk| paths.remove(disk.as_text())));
    }
    fields
}

fn check_stable_name(cluster: &Cluster, field: &Field, report: &mut Report) {
    let path = field.as_text();
    let prefixes = ["/dev/sd", "/dev/nvme", "/dev/dm-", "/dev/mapper/mpath"];
    // A new virtual machine has no data to lose.
    if has_any_prefix(path, &prefixes) && cluster.spec.platform == Platform::BareMetal {
        let message = format!(
            "the first boot erases {path}, but the kernel may give that name to another disk"
        );
        let help = "use the disk's path under /dev/disk/by-path or /dev/disk/by-id";
        report.add_warning(&UNSTABLE_DISK_NAME, field, message, help);
    }
}

/// The installer of a single node writes to the disk that the guard selects only through the value
/// that `disk` generates.
fn check_in_place_override(cluster: &Cluster, node: &Node, report: &mut Report) {
    let storage = &node.settings.storage;
    let selects_disk = storage.disk_hints().is_some() || storage.multipath == Some(true);
    if !selects_disk || node.role != Role::Master || !cluster.inventory.bootstraps_in_place() {
        return;
    }
    let field = cluster.get_field("installConfig.bootstrapInPlace.installationDisk");
    if field.is_set() {
        let message =
            format!("`{}` overrides `disk` and `multipath` of node {}", field.path, node.name);
        report.add_error(&INSTALL_DISK, field, message, "remove it");
    }
}

pub(super) fn check_disk_ids(cluster: &Cluster, report: &mut Report) {
    let mut first_node_by_id = HashMap::new();
    let mut reported_paths = HashSet::new();
    for node in &cluster.inventory.nodes {
        for (id, field) in list_disk_ids(cluster, node) {
            let first_node: &Node = first_node_by_id.entry(id.clone()).or_insert(node);
            if first_node.name == node.name || !reported_paths.insert(field.path.to_string()) {
                continue;
            }
            let message = format!(
                "nodes {} and {} both use the disk {id}: either only one of them has it, or they \
                 overwrite each other's install",
                first_node.name, node.name
            );
            let help = "give each node its own disk, or use `model`, `minSizeGiB` or a path under \
                        /dev/disk/by-path in `nodeDefaults`";
            // Virtual disks may repeat a serial number, and oc-upi 0.1 accepted any path.
            let severity = Severity::error_if(field.get_child("wwn").is_set());
            report.add_finding(severity, &SHARED_DISK_ID, field, message, help);
        }
    }
}

fn list_disk_ids<'a>(cluster: &'a Cluster, node: &Node) -> Vec<(String, Field<'a>)> {
    let install_disk = node.settings.storage.find_disk_id();
    let install_disk = install_disk.map(|id| (id, cluster.get_node_field(node, "disk")));
    let additional_disks = list_additional_disk_fields(cluster, node).into_iter();
    let additional_disks =
        additional_disks.filter_map(|field| Some((find_wwn_in_path(field.as_text())?, field)));
    install_disk.into_iter().chain(additional_disks).collect()
}
