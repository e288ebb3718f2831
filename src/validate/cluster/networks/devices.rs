//! The interfaces, bonds, VLANs and virtual adapters of additional networks.

use std::collections::HashMap;

use super::{NetworkEntry, list_entries};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::model::cluster::{Cluster, MacAddress, Node, Platform};
use crate::model::install_config::InstallConfig;
use crate::model::topology::device_conflict::{ConflictCause, DeviceConflict};
use crate::model::topology::devices::{AttachedNetwork, NodeDevices};
use crate::model::topology::virtual_adapters::{DomainAdapters, list_virtual_adapters};
use crate::validate::cluster::bond::check_bond_options;
use crate::validate::cluster::node_identity::is_unicast_mac;

rules! {
    NETWORK_INTERFACE = "network-interface": "An additional network has no interface, or uses an interface, VLAN or MAC address that is already in use.";
    NETWORK_MTU = "network-mtu": "A VLAN's MTU exceeds that of its parent, the nodes of one network have different MTUs, or an MTU is too small for IPv6.";
    PORT_GROUP = "network-port-group": "On vSphere, an additional network's interface has no `portGroup`, or a machine would have more than 10 adapters.";
}

const MAX_ADAPTER_COUNT: usize = 10;
const MIN_IPV6_MTU: u16 = 1280;

struct DeviceChecker<'a> {
    cluster: &'a Cluster,
    domain_adapters: DomainAdapters,
    /// The largest number of port groups of a failure domain.
    domain_adapter_count: usize,
    nodes_by_mac: HashMap<MacAddress, &'a Node>,
    /// For each network, the first node on it and that node's MTU.
    first_mtus: HashMap<&'a str, (&'a Node, u16)>,
}

pub(super) fn check_devices(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    let nodes = &cluster.inventory.nodes;
    let domain_adapter_count = (config.get_field("platform.vsphere.failureDomains").iter_items())
        .map(|domain| domain.get_field("topology.networks").iter_items().count())
        .fold(1, usize::max);
    let domain_adapters = DomainAdapters::from_largest_count(domain_adapter_count);
    let nodes_by_mac = (nodes.iter())
        .filter_map(|node| Some((domain_adapters.select_machine_mac(node)?, node)))
        .collect();
    let mut checker = DeviceChecker {
        cluster,
        domain_adapters,
        domain_adapter_count,
        nodes_by_mac,
        first_mtus: HashMap::new(),
    };
    nodes.iter().for_each(|node| checker.check_node(node, report));
}

impl<'a> DeviceChecker<'a> {
    fn check_node(&mut self, node: &'a Node, report: &mut Report) {
        let devices = match NodeDevices::new(node, self.domain_adapters.select_machine_mac(node)) {
            Ok(devices) => devices,
            Err(conflict) => return report_conflict(self.cluster, node, &conflict, report),
        };
        for network in &devices.additional {
            let (name, settings) = (network.name, network.settings);
            let entry = NetworkEntry { cluster: self.cluster, node, name, settings };
            if let Some(options) = settings.bond.as_ref().and_then(|bond| bond.options.as_ref()) {
                check_bond_options(options, &entry.locate_field("bond.options"), report);
            }
            if let Some(mac) = settings.mac.or(devices.devices[network.attachment.link].mac) {
                self.check_mac(entry, mac, report);
            }
            self.check_mtu(
                entry,
                devices.devices[network.attachment.top].get_effective_mtu(),
                report,
            );
            match self.cluster.spec.platform {
                Platform::Vsphere => self.check_port_group(entry, &devices, network, report),
                Platform::BareMetal | Platform::Aws | Platform::Gcp | Platform::Aro => {}
            }
        }
    }

    fn check_mac(&mut self, entry: NetworkEntry<'a>, mac: MacAddress, report: &mut Report) {
        let first_node = *self.nodes_by_mac.entry(mac).or_insert(entry.node);
        if first_node.name != entry.node.name {
            let problem = format!("MAC address {mac} is also that of node {}", first_node.name);
            let help = "set each node's own `mac` for this network";
            entry.report_error(&NETWORK_INTERFACE, "mac", problem, help, report);
        } else if !is_unicast_mac(mac) {
            let problem = format!("MAC address {mac} is not a unicast address");
            let help = "copy it from `ip link`; the first byte of a unicast address is even";
            entry.report_error(&NETWORK_INTERFACE, "mac", problem, help, report);
        }
    }

    fn check_mtu(&mut self, entry: NetworkEntry<'a>, mtu: u16, report: &mut Report) {
        let (first_node, first_mtu) =
            *self.first_mtus.entry(entry.name).or_insert((entry.node, mtu));
        if mtu < MIN_IPV6_MTU && entry.settings.has_family(true) {
            let problem = format!("MTU {mtu} is too small for IPv6");
            let help = format!("set `mtu` to at least {MIN_IPV6_MTU}");
            entry.report_error(&NETWORK_MTU, "mtu", problem, help, report);
        } else if mtu != first_mtu {
            let problem =
                format!("MTU {mtu} differs from MTU {first_mtu} of node {}", first_node.name);
            let help = "set one `mtu` for the network, under `nodeDefaults`";
            entry.report_finding(Severity::Warning, &NETWORK_MTU, "mtu", problem, help, report);
        }
    }

    fn check_port_group(
        &self,
        entry: NetworkEntry,
        devices: &NodeDevices,
        network: &AttachedNetwork,
        report: &mut Report,
    ) {
        let link = network.attachment.link;
        // A failure domain's further adapters have MAC addresses that vCenter assigns.
        let may_be_domain_adapter = self.domain_adapter_count > 1 && entry.settings.mac.is_none();
        let adapter_count = self.domain_adapter_count + list_virtual_adapters(devices).len();
        let (problem, help) =
            match (entry.settings.port_group.as_deref(), devices.find_port_group(link)) {
                (None, None) if link != devices.machine.link && !may_be_domain_adapter => (
                    "the virtual machine has no adapter for it".to_owned(),
                    "add `portGroup`; instead of a `bond`, use the teaming of the virtual switch",
                ),
                (Some(own), Some(first)) if own != first => (
                    format!("its interface is already connected to port group {first:?}"),
                    "use a separate interface for each port group",
                ),
                (Some(own), _) if own.trim().is_empty() || own.contains(char::is_control) => (
                    format!("{own:?} is not the name of a port group"),
                    "use the port group's name in vCenter",
                ),
                (Some(_), _) if adapter_count > MAX_ADAPTER_COUNT => (
                    format!(
                        "the machine would have {adapter_count} adapters, but vSphere allows \
                     {MAX_ADAPTER_COUNT}"
                    ),
                    "put several networks on one trunk port group, with `interface` and `vlan`",
                ),
                _ => return,
            };
        let path = if entry.settings.port_group.is_some() { "portGroup" } else { "" };
        entry.report_error(&PORT_GROUP, path, problem, help, report);
    }
}

/// A conflict within the machine network has a rule of its own.
fn report_conflict(cluster: &Cluster, node: &Node, conflict: &DeviceConflict, report: &mut Report) {
    let mut entries = list_entries(cluster, node).into_iter();
    let Some(entry) = entries.find(|entry| conflict.network.as_deref() == Some(entry.name)) else {
        return;
    };
    let cause = &conflict.cause;
    let rule = match cause {
        ConflictCause::MtuAboveParent { .. } => &NETWORK_MTU,
        _ => &NETWORK_INTERFACE,
    };
    let key = cause.list_keys().iter().find(|key| entry.locate_field(key).field.is_set());
    entry.report_error(rule, key.unwrap_or(&""), cause, cause.suggest_fix(), report);
}
