//! The subnets of additional networks, compared with each other and with the cluster's networks.

use ipnet::IpNet;

use super::NetworkEntry;
use crate::base::diagnostics::{Report, rules};
use crate::model::install_config::InstallConfig;
use crate::validate::install_config::networking::ReservedCidrs;

rules! {
    NETWORK_SUBNET = "network-subnet": "The `subnet` of an additional network overlaps the machine, cluster or service network, an OVN subnet, or another network of the node.";
}

pub(super) fn check_subnets(entries: &[NetworkEntry], config: &InstallConfig, report: &mut Report) {
    let reserved_cidrs = ReservedCidrs::from_config(config);
    let machine_networks = list_machine_networks(config);
    for entry in entries {
        for (index, &subnet) in entry.settings.subnet.iter().enumerate() {
            let path = format!("subnet[{index}]");
            let overlap = find_overlap(&machine_networks, subnet)
                .map(|cidr| format!("the machine network {cidr}"))
                .or_else(|| describe_sibling_overlap(entry, subnet));
            if let Some(overlap) = overlap {
                let problem = format!("subnet {subnet} overlaps {overlap}");
                let help = "give each network a separate subnet, and list only the nodes' primary \
                            subnets in `network.machine`";
                entry.report_error(&NETWORK_SUBNET, &path, problem, help, report);
            } else if let Some((severity, name, cidr)) = reserved_cidrs.find_overlap(subnet) {
                let problem = format!("subnet {subnet} overlaps the {name} {cidr}");
                let help = format!("correct `subnet`, or move the {name} to an unused CIDR");
                entry.report_finding(severity, &NETWORK_SUBNET, &path, problem, help, report);
            }
        }
    }
}

/// The installer's default and `/0` describe no real subnet.
pub(super) fn list_machine_networks(config: &InstallConfig) -> Vec<IpNet> {
    (config.machine_networks().into_iter().map(|(cidr, _)| cidr))
        .filter(|cidr| cidr.prefix_len() > 0 && !config.has_default_machine_network())
        .collect()
}

fn find_overlap(cidrs: &[IpNet], subnet: IpNet) -> Option<IpNet> {
    cidrs.iter().copied().find(|cidr| cidr.contains(&subnet) || subnet.contains(cidr))
}

/// Only earlier networks are compared, so that each pair is reported once.
fn describe_sibling_overlap(entry: &NetworkEntry, subnet: IpNet) -> Option<String> {
    if entry.settings.lacks_address() {
        return None;
    }
    let mut earlier = entry.node.iter_networks().take_while(|(name, _)| *name != entry.name);
    earlier.find_map(|(name, network)| {
        Some(format!("{} of network `{name}`", find_overlap(&network.subnet, subnet)?))
    })
}
