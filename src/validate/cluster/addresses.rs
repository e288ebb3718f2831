//! The nodes' IP addresses, compared with the machine network, gateways and external hosts.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::external_hosts::{HostPurpose, list_external_hosts};
use crate::base::diagnostics::{Report, rules};
use crate::base::format::format_truncated_list;
use crate::model::cluster::{Cluster, Node, Platform, Role};
use crate::model::install_config::InstallConfig;
use crate::model::topology::subnets::is_ipv6_link_local;
use crate::validate::install_config::networking::IpFamily;

rules! {
    NODE_ADDRESS = "node-address": "A node's IP address is missing, outside the machine network, a network or broadcast address, or already used by another host.";
    SERVER_ADDRESS = "server-address": "The IP address of a DNS, NTP or boot server or of a load balancer is the network or broadcast address of its subnet.";
    GATEWAY = "gateway": "A gateway is outside the machine network, or a subnet with static addresses has no gateway. Nodes require a default route even in a disconnected network.";
    NO_DNS_SERVER = "no-dns-server": "Nodes with static addresses have no DNS server, so they cannot resolve `api-int`.";
}

pub(crate) fn check_addresses(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let subnets: Vec<_> = config.machine_networks().into_iter().map(|(cidr, _)| cidr).collect();
    let service_networks = config.service_networks();
    let families: Vec<_> = service_networks.iter().map(|(cidr, _)| IpFamily::from(*cidr)).collect();
    let mut static_subnets = HashSet::new();
    for node in &cluster.inventory.nodes {
        check_addressing(cluster, node, &families, report);
        for index in 0..node.addresses.len() {
            check_address_in_subnet(cluster, node, index, &subnets, report);
        }
        if !node.uses_dhcp() {
            let addresses = node.addresses.iter();
            static_subnets.extend(addresses.filter_map(|address| find_subnet(&subnets, *address)));
        }
    }
    check_address_conflicts(cluster, report);
    if cluster.spec.platform.is_on_premises() {
        check_server_addresses(cluster, &subnets, report);
        check_gateways(cluster, &subnets, &static_subnets, report);
        if !static_subnets.is_empty() && cluster.spec.network.dns.is_empty() {
            let message = "nodes have static addresses, but `network.dns` is not set";
            let help = "set `network.dns` to a DNS server that resolves the cluster's names";
            report.add_warning(&NO_DNS_SERVER, cluster.get_field("network.dns"), message, help);
        }
    }
}

/// Checks that `node` gets exactly one address in each of the cluster's `families`.
fn check_addressing(cluster: &Cluster, node: &Node, families: &[IpFamily], report: &mut Report) {
    let name = &node.name;
    if node.addresses.is_empty() {
        if !node.uses_dhcp() {
            let message = format!("node {name} has `dhcp: false` but no `ip`");
            let help = "add `ip`, or enable DHCP";
            report.add_error(&NODE_ADDRESS, cluster.get_node_field(node, "dhcp"), message, help);
        }
        return;
    }
    if node.uses_dhcp() && node.mac.is_none() && cluster.spec.platform == Platform::BareMetal {
        let message = format!("node {name} has no `mac`, so DHCP cannot reserve its `ip`");
        report.add_warning(
            &NODE_ADDRESS,
            cluster.get_node_field(node, "mac"),
            message,
            "add `mac`",
        );
        return;
    }
    for family in [IpFamily::V4, IpFamily::V6] {
        let addresses = node.addresses.iter();
        let count = addresses.filter(|address| IpFamily::from(**address) == family).count();
        let field = cluster.get_node_field(node, "ip");
        if count > 1 {
            let message = format!("node {name} has {count} {family} addresses");
            let help = "keep one; otherwise the kubelet may select any of them";
            report.add_warning(&NODE_ADDRESS, field, message, help);
        } else if count == 0 && !node.uses_dhcp() && families.contains(&family) {
            let message =
                format!("node {name} has no {family} address, but the cluster uses {family}");
            report.add_warning(
                &NODE_ADDRESS,
                field,
                message,
                format!("add an {family} address to `ip`"),
            );
        }
    }
}

fn check_address_in_subnet(
    cluster: &Cluster,
    node: &Node,
    index: usize,
    subnets: &[IpNet],
    report: &mut Report,
) {
    let address = node.addresses[index];
    let field = cluster.get_node_field(node, &format!("ip[{index}]"));
    let subject = format!("address {address} of node {}", node.name);
    let Some(subnet) = find_subnet(subnets, address) else {
        let message =
            format!("{subject} is outside the machine network {}", format_truncated_list(subnets));
        let help = "correct the address, or add its subnet to `network.machine`";
        return report.add_error(&NODE_ADDRESS, field, message, help);
    };
    if let Some(kind) = describe_reserved_address(subnet, address) {
        let message = format!("{subject} is the {kind} of {subnet}");
        report.add_error(&NODE_ADDRESS, field, message, "assign a host address in that subnet");
    }
}

fn find_subnet(subnets: &[IpNet], address: IpAddr) -> Option<IpNet> {
    subnets.iter().copied().find(|subnet| subnet.contains(&address))
}

/// What `address` is in `subnet`, if it cannot be assigned to a host.
pub(super) fn describe_reserved_address(subnet: IpNet, address: IpAddr) -> Option<&'static str> {
    let is_point_to_point = subnet.prefix_len() + 1 >= subnet.max_prefix_len();
    if is_point_to_point {
        None
    } else if address == subnet.network() {
        Some("network address")
    } else {
        (address.is_ipv4() && address == subnet.broadcast()).then_some("broadcast address")
    }
}

pub(super) fn is_host_address(subnet: IpNet, address: IpAddr) -> bool {
    subnet.contains(&address) && describe_reserved_address(subnet, address).is_none()
}

fn check_address_conflicts(cluster: &Cluster, report: &mut Report) {
    let hosts = list_external_hosts(cluster);
    let has_single_master = cluster.inventory.master_count() == 1;
    for node in &cluster.inventory.nodes {
        // A single master needs no load balancer, so the DNS records may point directly at it.
        let may_be_load_balancer = has_single_master && node.role == Role::Master;
        let conflict = hosts.iter().find(|host| {
            host.parse_address().is_some_and(|address| node.addresses.contains(&address))
                && !(may_be_load_balancer && host.purpose.is_load_balancer())
        });
        if let Some(host) = conflict {
            let purpose = host.purpose.display_name();
            let message =
                format!("node {} and {purpose} both use address {}", node.name, host.host);
            let help = "assign the node an unused address";
            report.add_error(&NODE_ADDRESS, cluster.get_node_field(node, "ip"), message, help);
        }
    }
}

fn check_server_addresses(cluster: &Cluster, subnets: &[IpNet], report: &mut Report) {
    let hosts = list_external_hosts(cluster).into_iter();
    // Gateways have a separate rule.
    for host in hosts.filter(|host| host.purpose != HostPurpose::Gateway) {
        if let Some(address) = host.parse_address()
            && let Some(subnet) = find_subnet(subnets, address)
            && let Some(kind) = describe_reserved_address(subnet, address)
        {
            let purpose = host.purpose.display_name();
            let message = format!("address {address} of {purpose} is the {kind} of {subnet}");
            let help = "correct the address or `network.machine`";
            report.add_error(&SERVER_ADDRESS, host.field, message, help);
        }
    }
}

fn check_gateways(
    cluster: &Cluster,
    subnets: &[IpNet],
    static_subnets: &HashSet<IpNet>,
    report: &mut Report,
) {
    let list = cluster.get_field("network.gateway");
    let mut routed_subnets = HashSet::new();
    let mut has_invalid_gateway = false;
    for (gateway, field) in cluster.spec.network.gateway.iter().zip(list.iter_items()) {
        if let Some(subnet) = subnets.iter().find(|subnet| is_host_address(**subnet, *gateway)) {
            if !routed_subnets.insert(subnet) {
                let message = format!("{gateway} is a second gateway for subnet {subnet}");
                report.add_warning(&GATEWAY, field, message, "keep one gateway per subnet");
            }
        } else if is_ipv6_link_local(*gateway) {
            routed_subnets.extend(subnets.iter().filter(|subnet| subnet.addr().is_ipv6()));
        } else {
            has_invalid_gateway = true;
            let message = format!(
                "gateway {gateway} is not a host address in the machine network {}",
                format_truncated_list(subnets)
            );
            report.add_error(&GATEWAY, field, message, "correct the gateway or `network.machine`");
        }
    }
    if has_invalid_gateway {
        return;
    }
    for subnet in subnets {
        if static_subnets.contains(subnet) && !routed_subnets.contains(subnet) {
            let message = format!("nodes in {subnet} have static addresses, but no gateway");
            let help = "add the subnet's gateway to `network.gateway`; the cluster network \
                        requires a default route";
            report.add_warning(&GATEWAY, &list, message, help);
        }
    }
}
