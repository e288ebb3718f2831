//! The nodes' CPU, memory, disk size and network interfaces.

use std::collections::HashSet;

use crate::base::diagnostics::{Report, Severity, rules};
use crate::model::cluster::{Cluster, Node, Role};
use crate::model::install_config::InstallConfig;

rules! {
    NODE_SIZE = "node-size": "A node has fewer CPUs, less memory or a smaller disk than OpenShift's minimum for its role.";
    NODE_INTERFACE = "node-interface": "A VLAN has no parent interface, or a bond's members are missing or duplicated.";
    NODE_MTU = "node-mtu": "The nodes' MTUs differ, or are too small for the cluster network and its 100-byte encapsulation header.";
}

const OVERLAY_HEADER_BYTES: i64 = 100;
const MIN_IPV6_MTU: i64 = 1280;
const DEFAULT_MTU: u16 = 1500;
const MIN_DISK_GIB: u32 = 100;
/// With this much memory or less, the control plane does not start.
const FATAL_MASTER_MEMORY_GIB: u32 = 4;

pub(crate) fn check_hardware(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    for node in &cluster.inventory.nodes {
        check_node_size(cluster, node, report);
        check_interfaces(cluster, node, report);
    }
    check_mtus(cluster, config, report);
}

/// The subject of a message about the setting `key`. Nodes that inherit it get the same text, so
/// that their findings are merged.
pub(super) fn describe_owner(cluster: &Cluster, node: &Node, key: &str) -> String {
    let node_defaults = cluster.get_field("nodeDefaults").path;
    if cluster.get_node_field(node, key).path.0.starts_with(&node_defaults.0) {
        "`nodeDefaults`".to_owned()
    } else {
        format!("node {}", node.name)
    }
}

fn check_node_size(cluster: &Cluster, node: &Node, report: &mut Report) {
    let settings = &node.settings;
    let min_memory_gib = if matches!(node.role, Role::Worker | Role::Arbiter) { 8 } else { 16 };
    let fatal_memory_gib = if node.role == Role::Master { FATAL_MASTER_MEMORY_GIB } else { 0 };
    for (key, actual, minimum, fatal_limit) in [
        ("cpus", settings.cpus.map(u32::from), node.role.min_cpu_count().into(), 0),
        ("memoryGiB", settings.memory_gib, min_memory_gib, fatal_memory_gib),
        ("diskGiB", settings.disk_gib, MIN_DISK_GIB, 0),
    ] {
        let Some(actual) = actual.filter(|actual| *actual < minimum) else { continue };
        let message = format!(
            "`{key}` of {} is {actual}, but the minimum for role `{}` is {minimum}",
            describe_owner(cluster, node, key),
            node.role.name()
        );
        let severity = Severity::error_if(actual <= fatal_limit);
        let help = format!("set `{key}` to at least {minimum}");
        report.add_finding(severity, &NODE_SIZE, cluster.get_node_field(node, key), message, help);
    }
}

fn check_interfaces(cluster: &Cluster, node: &Node, report: &mut Report) {
    let settings = &node.settings;
    let Some(bond) = &settings.bond else {
        if let Some(vlan) = settings.vlan.filter(|_| settings.interface.is_none()) {
            let owner = describe_owner(cluster, node, "vlan");
            let message = format!("VLAN {vlan} of {owner} has no parent interface");
            let help = "add `interface` or `bond`";
            report.add_error(&NODE_INTERFACE, cluster.get_node_field(node, "vlan"), message, help);
        }
        return;
    };
    let field = cluster.get_node_field(node, "bond");
    let subject = format!("bond {} of {}", bond.name(), describe_owner(cluster, node, "bond"));
    let mut names = HashSet::from([bond.name()]);
    if bond.interfaces.is_empty() {
        let message = format!("{subject} has no members");
        report.add_error(&NODE_INTERFACE, field, message, "list them under `interfaces`");
    } else if let Some(duplicate) = bond.interfaces.iter().find(|member| !names.insert(member)) {
        let message = format!("{subject} uses the interface name {duplicate} twice");
        let help = "use a distinct name for the bond and for each member";
        report.add_error(&NODE_INTERFACE, field, message, help);
    }
}

/// The network operator probes one node's MTU and derives the cluster network's MTU from it.
fn check_mtus(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let has_ipv6 = config.cluster_networks().iter().any(|(cidr, _)| cidr.addr().is_ipv6());
    let configured_mtu =
        config.get_field("networking.clusterNetworkMTU").as_i64().unwrap_or_default();
    let overlay_mtu = configured_mtu.max(if has_ipv6 { MIN_IPV6_MTU } else { 0 });
    let min_mtu = overlay_mtu + OVERLAY_HEADER_BYTES;
    let masters = cluster.inventory.iter_role(Role::Master);
    let master_mtu = masters.map(get_effective_mtu).max().unwrap_or(DEFAULT_MTU);
    for node in cluster.inventory.nodes.iter().filter(|node| node.role != Role::Bootstrap) {
        let mtu = get_effective_mtu(node);
        let is_explicit = node.settings.mtu.is_some();
        let is_too_small = is_explicit && i64::from(mtu) < min_mtu;
        // DHCP may supply an MTU that is not known here.
        let is_inconsistent = mtu < master_mtu && (is_explicit || !node.uses_dhcp());
        if !is_too_small && !is_inconsistent {
            continue;
        }
        let field = cluster.get_node_field(node, "mtu");
        let subject = format!("MTU {mtu} of {}", describe_owner(cluster, node, "mtu"));
        if is_too_small {
            let message = format!(
                "{subject} is too small for a cluster network MTU of {overlay_mtu} plus the \
                 {OVERLAY_HEADER_BYTES}-byte encapsulation header"
            );
            report.add_error(&NODE_MTU, field, message, format!("set `mtu` to at least {min_mtu}"));
        } else {
            let message = format!("{subject} is lower than the masters' MTU {master_mtu}");
            let help = "set one `mtu` for all nodes, under `nodeDefaults`";
            report.add_warning(&NODE_MTU, field, message, help);
        }
    }
}

fn get_effective_mtu(node: &Node) -> u16 {
    node.settings.mtu.unwrap_or(DEFAULT_MTU)
}
