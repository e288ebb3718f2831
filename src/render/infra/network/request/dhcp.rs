//! The DHCP subnets, reservations and boot files, for the nodes that use DHCP or PXE.

use std::collections::{BTreeMap, HashSet};

use super::table::{Table, UNKNOWN_VALUE, join_items, join_or_unknown};
use crate::model::boot_paths::uses_network_boot;
use crate::model::cluster::{Cluster, Node};
use crate::render::infra::network::dhcp::{DhcpConfig, DhcpScope};

pub(super) fn build_tables(cluster: &Cluster, dhcp: &DhcpConfig) -> Vec<Table> {
    let nodes = &cluster.inventory.nodes;
    let clients = nodes.iter().filter(|node| node.uses_dhcp() || boots_with_pxe(cluster, node));
    let client_names: HashSet<_> = clients.map(|node| node.fqdn.as_str()).collect();
    let scopes: Vec<_> = (dhcp.scopes.iter())
        .filter(|scope| scope.reservations.iter().any(|entry| client_names.contains(entry.fqdn)))
        .collect();
    let mut tables = vec![
        build_subnet_table(cluster, &scopes),
        build_reservation_table(cluster, &scopes, &client_names),
    ];
    if nodes.iter().any(|node| boots_with_pxe(cluster, node)) {
        tables.push(build_boot_file_table(dhcp));
    }
    tables
}

/// Whether the node has a boot entry, and no BMC that boots it from its ISO instead.
pub(super) fn boots_with_pxe(cluster: &Cluster, node: &Node) -> bool {
    uses_network_boot(cluster) && node.mac.is_some() && !node.boots_from_virtual_media()
}

fn build_subnet_table(cluster: &Cluster, scopes: &[&DhcpScope]) -> Table {
    let machine_rows = scopes.iter().map(|scope| {
        let [gateway, dns, ntp] =
            [scope.gateway.as_slice(), &scope.dns, &scope.ntp].map(join_items);
        [scope.subnet.to_string(), "machine".to_owned(), gateway, dns, ntp]
    });
    let networks = cluster.inventory.nodes.iter().flat_map(Node::iter_networks);
    let networks: BTreeMap<_, _> = networks.filter(|(_, network)| network.uses_dhcp()).collect();
    let additional_rows = networks.into_iter().map(|(name, network)| {
        [&join_or_unknown(&network.subnet), name, "", "", ""].map(str::to_owned)
    });
    let heading = ["SUBNET", "NETWORK", "GATEWAY", "DNS", "NTP"];
    Table::new("dhcp-subnets", "DHCP subnets", heading, machine_rows.chain(additional_rows))
}

fn build_reservation_table(
    cluster: &Cluster,
    scopes: &[&DhcpScope],
    client_names: &HashSet<&str>,
) -> Table {
    let reservations = scopes.iter().flat_map(|scope| &scope.reservations);
    let known_rows = reservations.filter(|entry| client_names.contains(entry.fqdn)).map(|entry| {
        [entry.mac.to_string(), join_or_unknown(entry.address), entry.fqdn.to_owned()]
    });
    let unknown_rows =
        (cluster.inventory.nodes.iter()).filter(|node| node.uses_dhcp() && node.mac.is_none()).map(
            |node| [UNKNOWN_VALUE.to_owned(), join_or_unknown(&node.addresses), node.fqdn.clone()],
        );
    let title = "DHCP reservations. A node with a static address needs one only to boot with PXE.";
    let heading = ["MAC", "ADDRESS", "HOST NAME"];
    Table::new("dhcp-reservations", title, heading, known_rows.chain(unknown_rows))
}

fn build_boot_file_table(dhcp: &DhcpConfig) -> Table {
    let rows = dhcp.boot.iter().flat_map(|boot| {
        let uefi = boot.uefi.iter().map(|uefi| {
            [format!("architecture {}", join_items(uefi.architectures)), uefi.program.to_owned()]
        });
        let other = boot.program.map(|program| ["any other".to_owned(), program.to_owned()]);
        [["user class iPXE".to_owned(), boot.ipxe_url.clone()]].into_iter().chain(uefi).chain(other)
    });
    let title = "DHCP boot files. The first match applies; paths are on TFTP.";
    Table::new("dhcp-boot-files", title, ["CLIENT", "FILE"], rows)
}
