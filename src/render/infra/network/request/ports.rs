//! The switch ports of physical machines, and the port groups of virtual ones.

use anyhow::Result;
use indexmap::IndexSet;

use super::dhcp::boots_with_pxe;
use super::table::{Table, UNKNOWN_VALUE, join_items, join_or_unknown};
use crate::model::cluster::{Cluster, Node, Platform};
use crate::model::topology::devices::{DeviceKind, NetworkDevice, NodeDevices};
use crate::model::topology::virtual_adapters::DomainAdapters;
use crate::render::infra::network::NetworkInputs;

pub(super) fn build_port_table(inputs: &NetworkInputs) -> Result<Table> {
    match inputs.cluster.spec.platform {
        Platform::Vsphere => build_port_group_table(inputs),
        Platform::BareMetal | Platform::Aws | Platform::Gcp | Platform::Aro => {
            build_switch_port_table(inputs.cluster)
        }
    }
}

fn build_switch_port_table(cluster: &Cluster) -> Result<Table> {
    let mut rows = Vec::new();
    let mut title = "Switch ports. The ports of one node and bond are one link aggregation group, \
                     unless AGGREGATION is none. MTU is the IP MTU, without Ethernet headers."
        .to_owned();
    let nodes = &cluster.inventory.nodes;
    for node in nodes {
        let devices = NodeDevices::new(node, node.mac)?;
        let ports = (0..devices.devices.len())
            .filter(|index| matches!(devices.devices[*index].kind, DeviceKind::Ethernet { .. }));
        rows.extend(ports.map(|index| build_switch_port_row(node, &devices, index)));
    }
    let is_plain = |node: &Node| node.settings.bond.is_none() && node.settings.vlan.is_none();
    if nodes.iter().any(|node| !is_plain(node) && boots_with_pxe(cluster, node)) {
        title += "\nPXE firmware has no bond and by default no VLAN: for a network boot, enable LACP \
                  fallback and make the machine network's VLAN the native one during the install.";
    }
    let heading = [
        "NODE",
        "INTERFACE",
        "MAC",
        "BOND",
        "AGGREGATION",
        "MODE",
        "UNTAGGED NETWORK",
        "TAGGED VLANS",
        "MTU",
    ];
    Ok(Table::new("switch-ports", &title, heading, rows))
}

fn build_switch_port_row(node: &Node, devices: &NodeDevices, port_index: usize) -> [String; 9] {
    let port = &devices.devices[port_index];
    let bond_index =
        (devices.devices.iter()).position(|bond| port.is_member_of(bond.name.as_deref()));
    let bond = bond_index.map(|index| &devices.devices[index]);
    let link_index = bond_index.unwrap_or(port_index);
    let vlans = list_vlans(devices, link_index);
    let mac = if port_index == devices.machine.link {
        node.mac
    } else {
        let mut networks = devices.additional.iter();
        networks.find_map(|network| {
            network.settings.mac.filter(|_| network.attachment.link == port_index)
        })
    };
    [
        node.fqdn.clone(),
        port.name.as_deref().unwrap_or(UNKNOWN_VALUE).to_owned(),
        mac.map(String::from).unwrap_or_default(),
        bond.map(NetworkDevice::format_name).unwrap_or_default(),
        bond.map_or("none", describe_aggregation).to_owned(),
        if vlans.is_empty() { "access" } else { "trunk" }.to_owned(),
        devices.find_network_name(link_index).unwrap_or_default().to_owned(),
        join_items(vlans),
        port.get_effective_mtu().to_string(),
    ]
}

/// `30 (storage)` for each VLAN on the device at `link_index`.
fn list_vlans(devices: &NodeDevices, link_index: usize) -> Vec<String> {
    let link_name = devices.devices[link_index].name.as_ref();
    let vlans =
        devices.devices.iter().enumerate().filter_map(|(index, device)| match &device.kind {
            DeviceKind::Vlan { id, parent } if Some(parent) == link_name => {
                Some(format!("{id} ({})", devices.find_network_name(index)?))
            }
            _ => None,
        });
    vlans.collect()
}

/// What the bond's mode requires of the switch (torvalds/linux,
/// `Documentation/networking/bonding.rst`, "Switch Configuration"). The default is `balance-rr`.
fn describe_aggregation(bond: &NetworkDevice) -> &'static str {
    let DeviceKind::Bond { options, .. } = &bond.kind else { return "none" };
    let get_option = |prefix| options.iter().rev().find_map(|option| option.strip_prefix(prefix));
    match (get_option("mode="), get_option("lacp_rate=")) {
        (Some("802.3ad" | "4"), Some("fast" | "1")) => "LACP fast",
        (Some("802.3ad" | "4"), _) => "LACP",
        (None | Some("balance-rr" | "0" | "balance-xor" | "2" | "broadcast" | "3"), _) => "static",
        (Some(_), _) => "none",
    }
}

/// Nodes with the same settings for a network share a row.
fn build_port_group_table(inputs: &NetworkInputs) -> Result<Table> {
    let domain_adapters = DomainAdapters::from_config(inputs.config);
    let vsphere = inputs.config.platform.as_vsphere();
    let domains = vsphere.into_iter().flat_map(|vsphere| &vsphere.failure_domains);
    let machine_port_groups: IndexSet<_> =
        domains.filter_map(|domain| domain.topology.networks.first()).collect();
    let machine_port_groups = join_or_unknown(machine_port_groups);
    let mut rows = IndexSet::new();
    for node in &inputs.cluster.inventory.nodes {
        let devices = NodeDevices::new(node, domain_adapters.select_machine_mac(node))?;
        let additional =
            devices.additional.iter().map(|network| (network.name, network.attachment));
        for (name, attachment) in [("machine", devices.machine)].into_iter().chain(additional) {
            let port_group = if attachment.link == devices.machine.link {
                &machine_port_groups
            } else {
                devices.find_port_group(attachment.link).unwrap_or(UNKNOWN_VALUE)
            };
            let top = &devices.devices[attachment.top];
            let vlan = match top.kind {
                DeviceKind::Vlan { id, .. } => id.to_string(),
                DeviceKind::Ethernet { .. } | DeviceKind::Bond { .. } => String::new(),
            };
            rows.insert([
                name.to_owned(),
                port_group.to_owned(),
                vlan,
                top.get_effective_mtu().to_string(),
            ]);
        }
    }
    let title = "Port groups. One with a guest VLAN must be a trunk that includes it. The virtual \
                 and physical switches must allow the MTU.";
    Ok(Table::new("port-groups", title, ["NETWORK", "PORT GROUP", "GUEST VLAN", "MTU"], rows))
}
