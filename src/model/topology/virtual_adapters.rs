//! The network adapters of a vSphere machine.
//!
//! An adapter's name in the guest depends on the template's hardware version. So where a machine
//! has several and cluster.yaml names none, each gets a static MAC address that its profile matches.

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::devices::NodeDevices;
use crate::model::cluster::{MacAddress, Node};
use crate::model::install_config::ResolvedConfig;

/// An adapter that a node's `networks` add.
#[derive(Serialize)]
pub(crate) struct VirtualAdapter<'a> {
    pub port_group: &'a str,
    pub mac: Option<MacAddress>,
}

/// How many port groups the failure domains of install-config give a machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DomainAdapters {
    AtMostOne,
    Several,
}

impl DomainAdapters {
    pub(crate) fn from_largest_count(port_group_count: usize) -> Self {
        if port_group_count > 1 { Self::Several } else { Self::AtMostOne }
    }

    pub(crate) fn from_config(config: &ResolvedConfig) -> Self {
        let vsphere = config.platform.as_vsphere();
        let domains = vsphere.into_iter().flat_map(|vsphere| &vsphere.failure_domains);
        Self::from_largest_count(
            domains.map(|domain| domain.topology.networks.len()).fold(0, usize::max),
        )
    }

    /// The MAC address of the interface on the machine network: the node's `mac`, or a derived one
    /// if its profile could otherwise match another adapter.
    pub(crate) fn select_machine_mac(self, node: &Node) -> Option<MacAddress> {
        let has_port_group = node.iter_networks().any(|(_, network)| network.port_group.is_some());
        let has_profile = !node.uses_dhcp() || node.iter_networks().next().is_some();
        let is_ambiguous = node.settings.interface.is_none()
            && node.settings.bond.is_none()
            && (has_port_group || (self == Self::Several && has_profile));
        node.mac.or_else(|| is_ambiguous.then(|| derive_vmware_mac(node, "")))
    }
}

/// An address from 00:50:56:00:00:00 to 00:50:56:3f:ff:ff, which vCenter never assigns itself.
pub(super) fn derive_vmware_mac(node: &Node, network_name: &str) -> MacAddress {
    let hash = Sha256::digest(format!("{}/{network_name}", node.fqdn));
    MacAddress([0x00, 0x50, 0x56, hash[0] & 0x3f, hash[1], hash[2]])
}

/// One adapter for each interface that has a `portGroup`; VLANs on one interface share it.
pub(crate) fn list_virtual_adapters<'a>(devices: &NodeDevices<'a>) -> Vec<VirtualAdapter<'a>> {
    let mut adapters = indexmap::IndexMap::new();
    for network in &devices.additional {
        if let Some(port_group) = &network.settings.port_group {
            let link = network.attachment.link;
            let mac = network.settings.mac.or(devices.devices[link].mac);
            adapters.entry(link).or_insert(VirtualAdapter { port_group, mac });
        }
    }
    adapters.into_values().collect()
}
