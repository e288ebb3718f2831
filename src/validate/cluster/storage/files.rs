//! Paths in a node's `files` that Ignition cannot write, or that another config overwrites.

use std::collections::HashSet;

use super::describe_field;
use crate::base::diagnostics::Report;
use crate::model::cluster::content::NODE_FILE;
use crate::model::cluster::{Cluster, Node};
use crate::model::ignition::paths::normalize_path;

/// All but `/etc` are in `/var`, or links into it.
const WRITABLE_DIRECTORIES: [&str; 8] =
    ["/etc/", "/var/", "/usr/local/", "/opt/", "/home/", "/root/", "/srv/", "/mnt/"];

const GENERATED_PATHS: [&str; 3] =
    ["/etc/hostname", "/etc/default/nodeip-configuration", "/etc/crypttab"];

/// The commonly customized files among those that every pool's config has. Source: `templates/` in
/// openshift/machine-config-operator 797edb937.
const OPERATOR_PATHS: [&str; 8] = [
    "/etc/containers/policy.json",
    "/etc/containers/registries.conf",
    "/etc/containers/storage.conf",
    "/etc/crio/crio.conf.d/00-default",
    "/etc/kubernetes/kubelet.conf",
    "/etc/mco/proxy.env",
    "/etc/node-sizing-enabled.env",
    "/var/lib/kubelet/config.json",
];

pub(super) fn check_file_paths(cluster: &Cluster, node: &Node, report: &mut Report) {
    let files = node.settings.storage.files();
    if files.is_empty() {
        return;
    }
    let all_paths: HashSet<_> = files.iter().map(|file| file.path.trim()).collect();
    let mut seen_paths = HashSet::new();
    for (file, field) in files.iter().zip(cluster.get_node_field(node, "files").iter_items()) {
        let path = file.path.trim();
        let mut parents = path.match_indices('/').map(|(index, _)| &path[..index]);
        let (problem, help) = if path != normalize_path(path) || path.contains(char::is_control) {
            (
                "is not a normalized absolute path",
                "start with `/`, and remove `..`, `//` and any trailing `/`",
            )
        } else if !WRITABLE_DIRECTORIES.iter().any(|directory| path.starts_with(directory)) {
            (
                "is not on a writable, persistent file system",
                "use a path under /etc, /var or /usr/local",
            )
        } else if GENERATED_PATHS.contains(&path) {
            ("is generated from the node's other settings", "remove it")
        } else if OPERATOR_PATHS.contains(&path) {
            (
                "is overwritten by the machine-config operator",
                "use a drop-in file, or a MachineConfig",
            )
        } else if !seen_paths.insert(path) {
            ("repeats the path of an earlier file", "remove one of the two")
        } else if parents.any(|parent| all_paths.contains(parent)) {
            ("is under the path of another file", "change one of the two paths")
        } else {
            continue;
        };
        let field = field.get_child("path");
        report.add_error(
            &NODE_FILE,
            &field,
            format!("{} {problem}", describe_field(node, &field)),
            help,
        );
    }
}
