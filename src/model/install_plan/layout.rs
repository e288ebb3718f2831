//! The sizes of a node's partitions.
//!
//! Ignition places a partition only from the start of a disk, so the root file system gets a fixed
//! size as soon as another partition follows it.

use crate::model::cluster::Node;
use crate::model::cluster::storage::Partition;

/// The first boot links the disk that it runs from here.
pub(crate) const BOOT_DISK_LINK: &str = "/dev/disk/by-id/coreos-boot-disk";

/// OpenShift's minimum disk size.
const DEFAULT_ROOT_SIZE_GIB: u64 = 100;
/// Covers the backup partition table, and is the least that a partition without a size gets.
const RESERVED_GIB: u64 = 1;

/// The node's partitions on `disk`, where `None` is the install disk.
pub(crate) fn iter_disk_partitions<'a>(
    node: &'a Node,
    disk: Option<&'a str>,
) -> impl Iterator<Item = &'a Partition> {
    let partitions = node.settings.storage.partitions().iter();
    partitions.filter(move |partition| partition.disk.as_deref() == disk)
}

/// The size that cluster.yaml states for the install disk.
pub(crate) fn get_stated_disk_size_gib(node: &Node) -> Option<u64> {
    let hinted_size = node.settings.storage.disk_hints().and_then(|hints| hints.min_size_gib);
    hinted_size.or(node.settings.disk_gib).map(u64::from)
}

/// The space before the first partition of the install disk. `None` if it has no partitions.
pub(crate) fn compute_root_size_gib(node: &Node) -> Option<u64> {
    let last_partition = iter_disk_partitions(node, None).last()?;
    if let Some(size) = node.settings.storage.root_size_gib {
        return Some(size.into());
    }
    let Some(disk_size) = get_stated_disk_size_gib(node) else {
        return Some(DEFAULT_ROOT_SIZE_GIB);
    };
    let free_size = disk_size.saturating_sub(compute_partition_space_gib(node, None));
    Some(match last_partition.size_gib {
        Some(_) => free_size,
        None => DEFAULT_ROOT_SIZE_GIB.min(free_size / 2),
    })
}

/// The space that the partitions on `disk` need, without the root file system.
pub(crate) fn compute_partition_space_gib(node: &Node, disk: Option<&str>) -> u64 {
    let sizes = iter_disk_partitions(node, disk).filter_map(|partition| partition.size_gib);
    sizes.map(u64::from).sum::<u64>() + RESERVED_GIB
}

/// The size that the install disk and each mirror disk need. 0 without partitions.
pub(crate) fn compute_min_disk_size_gib(node: &Node) -> u64 {
    compute_root_size_gib(node).map_or(0, |size| size + compute_partition_space_gib(node, None))
}
