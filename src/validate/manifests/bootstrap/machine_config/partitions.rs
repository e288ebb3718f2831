//! Partitions that leave the root file system too little space.
//!
//! At the first boot, the root partition grows only up to the next partition.

use super::rule::is_nonzero;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::cluster::Cluster;
use crate::model::install_plan::layout::BOOT_DISK_LINK;

rules! {
    ROOT_PARTITION_SIZE = "root-partition-size": "A partition leaves the root file system less than 25,000 MiB, which is too little for the release's images and updates.";
}

/// The minimum in Red Hat's guide to a separate `/var`.
pub(crate) const MIN_ROOT_SIZE_MIB: i64 = 25_000;
/// A partition that starts earlier would overlap the image, so it must be on another disk.
const MIN_IMAGE_SIZE_MIB: i64 = 2048;
const ROOT_PARTITION_NUMBER: i64 = 4;

pub(super) fn check_root_size(config: &Field, cluster: Option<&Cluster>, report: &mut Report) {
    for disk in config.get_field("storage.disks").iter_items() {
        if let Some(limit) = find_root_limit(&disk, cluster) {
            report_small_root(&limit, report);
        }
    }
}

/// The field that ends the root partition, if `disk` seems to have that partition.
fn find_root_limit<'a>(disk: &Field<'a>, cluster: Option<&Cluster>) -> Option<Field<'a>> {
    let keeps_table = !disk.get_child("wipeTable").is_true();
    let has_image = keeps_table && is_install_disk(disk, cluster);
    let is_root = |partition: &Field| {
        is_root_label(partition.get_child("label").as_text())
            || (has_image && partition.value["number"] == ROOT_PARTITION_NUMBER)
    };
    let mut partitions: Vec<_> = disk.get_child("partitions").iter_items().collect();
    partitions.retain(|partition| partition.value["shouldExist"] != false);
    let root_index = partitions.iter().position(is_root);
    let root_size = root_index.map(|index| partitions[index].get_child("sizeMiB"));
    if let Some(size) = root_size.filter(is_nonzero) {
        return Some(size);
    }
    let later_partitions = &partitions[root_index.map_or(0, |index| index + 1)..];
    let starts = later_partitions.iter().map(|partition| partition.get_child("startMiB"));
    // Without a start, only the first of them is certain to follow the root partition.
    let starts = starts.enumerate().filter(|(index, start)| *index == 0 || is_nonzero(start));
    let start = starts.map(|(_, start)| start).min_by_key(Field::as_i64)?;
    let follows_image = keeps_table && start.as_i64() >= Some(MIN_IMAGE_SIZE_MIB);
    (has_image || root_index.is_some() || follows_image).then_some(start)
}

/// `limit` is the root partition's size, or the start of the partition after it.
fn report_small_root(limit: &Field, report: &mut Report) {
    let message = match limit.as_i64().unwrap_or(0) {
        0 => format!(
            "without `{}`, the partition directly follows the image, and the root file system \
             cannot grow",
            limit.path
        ),
        size @ ..MIN_ROOT_SIZE_MIB => format!(
            "`{}` limits the root file system to {size} MiB, but it needs {MIN_ROOT_SIZE_MIB}",
            limit.path
        ),
        _ => return,
    };
    let help = format!("set it to at least {MIN_ROOT_SIZE_MIB}");
    report.add_warning(&ROOT_PARTITION_SIZE, limit, message, help);
}

/// `root`, or `root-N` on a mirror's disk.
fn is_root_label(label: &str) -> bool {
    label == "root" || label.strip_prefix("root-").is_some_and(|rest| rest.parse::<u8>().is_ok())
}

/// Whether `disk`, an entry of `storage.disks`, is known to be the one that a node boots from.
pub(super) fn is_install_disk(disk: &Field, cluster: Option<&Cluster>) -> bool {
    let device = disk.get_child("device").as_text();
    let mut nodes = cluster.iter().flat_map(|cluster| &cluster.inventory.nodes);
    device == BOOT_DISK_LINK || nodes.any(|node| node.settings.storage.disk_path() == Some(device))
}
