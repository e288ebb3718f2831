//! The nodes' disks, encryption, partitions, kernel arguments and files.

mod disks;
mod encryption;
mod files;
mod kernel_arguments;
mod partitions;
mod support;

use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, Node};

pub(super) fn check_storage(cluster: &Cluster, report: &mut Report) {
    for node in &cluster.inventory.nodes {
        if support::check_support(cluster, node, report) {
            disks::check_disks(cluster, node, report);
            encryption::check_encryption(cluster, node, report);
            partitions::check_partitions(cluster, node, report);
            kernel_arguments::check_kernel_arguments(cluster, node, report);
            files::check_file_paths(cluster, node, report);
        }
    }
    disks::check_disk_ids(cluster, report);
}

/// The subject of a message about `field`, a setting of `node`. Nodes that inherit it get the same
/// text, so that their findings are merged.
fn describe_field(node: &Node, field: &Field) -> String {
    let path = field.path.to_string();
    match path.strip_prefix("nodes[").and_then(|rest| rest.split_once("].")) {
        Some((_, setting)) => format!("`{setting}` of node {}", node.name),
        None => format!("`{path}`"),
    }
}
