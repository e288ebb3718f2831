//! The nodes' `labels`, and the infra nodes that they define.

use super::node_fields::{NodeField, locate_entry};
use crate::base::diagnostics::{Report, rules};
use crate::model::cluster::{Cluster, INFRA_LABEL, Node, Role};
use crate::model::kubernetes::names::{is_label_key, is_label_value};

rules! {
    NODE_LABEL = "node-label": "A node label has an invalid key or value, is one that the kubelet manages, or contradicts the node's `role`.";
    INFRA_NODES = "infra-nodes": "The nodes with the label `node-role.kubernetes.io/infra` can't all be selected for the routers, or there is only one.";
}

/// The kubelet resets these when it starts.
const KUBELET_LABELS: [&str; 3] =
    ["kubernetes.io/hostname", "kubernetes.io/os", "kubernetes.io/arch"];

pub(super) fn check_labels(cluster: &Cluster, report: &mut Report) {
    if !cluster.spec.platform.is_on_premises() {
        return;
    }
    for node in &cluster.inventory.nodes {
        for (key, value) in node.list_labels() {
            if let Some((problem, help)) = describe_label_fault(node, key, value) {
                let NodeField { field, owner } = locate_entry(cluster, node, ["labels", key], "");
                let message = format!("label `{}` of {owner} {problem}", key.escape_debug());
                report.add_error(&NODE_LABEL, field, message, help);
            }
        }
    }
    check_bootstrap_labels(cluster, report);
    check_infra_nodes(cluster, report);
}

fn describe_label_fault(node: &Node, key: &str, value: &str) -> Option<(String, &'static str)> {
    let matches_role = match key.strip_prefix("node-role.kubernetes.io/") {
        Some("master" | "control-plane") => node.role == Role::Master,
        Some("arbiter") => node.role == Role::Arbiter,
        _ => true,
    };
    if !is_label_key(key) {
        let help =
            "use `[DNS-NAME/]NAME`, where NAME has at most 63 letters, digits, and inner `-_.`";
        Some(("has an invalid key".to_owned(), help))
    } else if !is_label_value(value) {
        let help = "use \"\", or at most 63 letters, digits, and inner `-_.`";
        Some((format!("has the invalid value {value:?}"), help))
    } else if KUBELET_LABELS.contains(&key) {
        Some(("is managed by the kubelet".to_owned(), "remove it"))
    } else if !matches_role {
        Some((format!("contradicts `role: {}`", node.role.name()), "remove it, or change `role`"))
    } else {
        None
    }
}

fn check_bootstrap_labels(cluster: &Cluster, report: &mut Report) {
    let Some(index) = cluster.inventory.bootstrap_node().and_then(|node| node.index) else {
        return;
    };
    let field = cluster.get_field(&format!("nodes[{index}].labels"));
    if field.is_set() {
        let message = "`labels` has no effect on the bootstrap node, which never joins the cluster";
        report.add_warning(&NODE_LABEL, field, message, "remove it");
    }
}

fn check_infra_nodes(cluster: &Cluster, report: &mut Report) {
    let infra_nodes: Vec<_> = cluster.inventory.iter_infra_nodes().collect();
    let Some((first, others)) = infra_nodes.split_first() else { return };
    let locate_label = |node| locate_entry(cluster, node, ["labels", INFRA_LABEL], "").field;
    for node in others.iter().filter(|node| node.get_infra_label() != first.get_infra_label()) {
        let message = format!(
            "`{INFRA_LABEL}` is {:?} on node {}, but {:?} on node {}",
            node.get_infra_label().unwrap_or_default(),
            node.name,
            first.get_infra_label().unwrap_or_default(),
            first.name
        );
        let help = "use one value, usually \"\"; the routers' node selector can match only one";
        report.add_error(&INFRA_NODES, locate_label(node), message, help);
    }
    if others.is_empty() && cluster.inventory.master_count() > 1 {
        let message = format!(
            "node {} is the only infra node, so all routes are down while it restarts",
            first.name
        );
        let help = format!("add `{INFRA_LABEL}` to at least 2 nodes");
        report.add_warning(&INFRA_NODES, locate_label(first), message, help);
    }
}
