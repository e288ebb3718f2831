//! The values that identify a node: its name, IP addresses and MAC address.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;

use crate::base::diagnostics::{Report, Severity, rules};
use crate::model::cluster::{Cluster, MacAddress, Node};
use crate::model::topology::records::MAX_HOST_NAME_LENGTH;

rules! {
    DUPLICATE_NODE = "duplicate-node": "Two nodes have the same name, IP address or MAC address.";
    NODE_NAME = "node-name": "A node's name is reserved, is too long for a hostname, or includes a domain that would be appended again.";
    NODE_MAC = "node-mac": "A node's MAC address is a multicast address or all zeros.";
}

const RESERVED_NAMES: [&str; 4] = ["api", "api-int", "apps", "localhost"];

pub(crate) fn check_node_identities(cluster: &Cluster, report: &mut Report) {
    check_unique_values(cluster, "name", |node| [&node.name], report);
    check_unique_values(cluster, "ip", |node| &node.addresses, report);
    check_unique_values(cluster, "mac", |node| node.mac, report);
    for node in &cluster.inventory.nodes {
        check_node_name(cluster, node, report);
        check_mac_address(cluster, node, report);
    }
}

fn check_unique_values<'a, Values: IntoIterator<Item: Copy + Display + Eq + Hash>>(
    cluster: &'a Cluster,
    key: &str,
    get_values: impl Fn(&'a Node) -> Values,
    report: &mut Report,
) {
    let nodes = &cluster.inventory.nodes;
    let mut first_indexes = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        for value in get_values(node) {
            let first_index = *first_indexes.entry(value).or_insert(index);
            if first_index != index {
                let message = format!(
                    "node {} has the same `{key}` as node {} (`nodes[{first_index}]`): {value}",
                    node.name, nodes[first_index].name
                );
                let help = format!("give each node a unique `{key}`");
                report.add_error(&DUPLICATE_NODE, cluster.get_node_field(node, key), message, help);
            }
        }
    }
}

fn check_node_name(cluster: &Cluster, node: &Node, report: &mut Report) {
    let name = node.name.as_str();
    let fqdn = &node.fqdn;
    // A node generated from a count has no field of its own.
    let field = match node.index {
        Some(_) => cluster.get_node_field(node, "name"),
        None => cluster.get_field("name"),
    };
    if RESERVED_NAMES.contains(&name) || name.ends_with(".apps") {
        let severity = Severity::error_if(matches!(name, "api" | "api-int"));
        let message = format!("node name `{name}` is reserved");
        report.add_finding(severity, &NODE_NAME, field, message, "rename the node");
    } else if name.ends_with(&format!(".{}", cluster.spec.base_domain)) {
        let message = format!("node name `{name}` includes the base domain, so its FQDN is {fqdn}");
        report.add_warning(&NODE_NAME, field, message, "use the short hostname");
    } else if fqdn.len() > MAX_HOST_NAME_LENGTH && cluster.spec.platform.is_on_premises() {
        let message = format!("hostname {fqdn} is longer than {MAX_HOST_NAME_LENGTH} characters");
        report.add_warning(&NODE_NAME, field, message, "shorten the node name or the cluster name");
    }
}

fn check_mac_address(cluster: &Cluster, node: &Node, report: &mut Report) {
    let Some(mac) = node.mac else { return };
    if !is_unicast_mac(mac) {
        let message = format!("MAC address {mac} of node {} is not a unicast address", node.name);
        let help = "copy it from `ip link`; the first byte of a unicast address is even";
        report.add_error(&NODE_MAC, cluster.get_node_field(node, "mac"), message, help);
    }
}

pub(super) fn is_unicast_mac(mac: MacAddress) -> bool {
    mac.0[0] & 1 == 0 && mac.0 != [0; 6]
}
