//! The nodes' addresses on additional networks.

use std::collections::HashMap;
use std::net::IpAddr;

use url::Url;

use super::NetworkEntry;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::format::format_truncated_list;
use crate::model::cluster::{Cluster, Role};
use crate::validate::cluster::addresses::describe_reserved_address;
use crate::validate::cluster::external_hosts::list_external_hosts;
use crate::validate::install_config::networking::IpFamily;

rules! {
    NETWORK_ADDRESS = "network-address": "A node's `ip` on an additional network is outside its `subnet`, a network or broadcast address, already in use, or combined with DHCP.";
    NO_NETWORK_ADDRESS = "no-network-address": "A node has no `ip` on an additional network with a `subnet`, so it is not attached to that network.";
}

pub(super) fn check_addresses(cluster: &Cluster, entries: &[NetworkEntry], report: &mut Report) {
    let mut address_owners = describe_other_hosts(cluster, entries);
    for entry in entries {
        check_address_present(entry, report);
        for (index, &address) in entry.settings.ip.iter().enumerate() {
            let owner = format!("node {} on network `{}`", entry.node.name, entry.name);
            let fault = describe_address_fault(entry, index).or_else(|| {
                let other = address_owners.insert(address, owner)?;
                Some((format!("is also used by {other}"), "assign each node an unused address"))
            });
            if let Some((problem, help)) = fault {
                let problem = format!("address {address} {problem}");
                entry.report_error(
                    &NETWORK_ADDRESS,
                    &format!("ip[{index}]"),
                    problem,
                    help,
                    report,
                );
            }
        }
    }
}

/// The addresses that no node may have on an additional network, each with its host.
fn describe_other_hosts(cluster: &Cluster, entries: &[NetworkEntry]) -> HashMap<IpAddr, String> {
    let mut hosts = HashMap::new();
    for route in entries.iter().flat_map(|entry| entry.settings.routes()) {
        hosts.extend(route.gateway.map(|gateway| (gateway, "a route's gateway".to_owned())));
    }
    for host in list_external_hosts(cluster) {
        let purpose = host.purpose.display_name().to_owned();
        hosts.extend(host.parse_address().map(|address| (address, purpose)));
    }
    for node in &cluster.inventory.nodes {
        let addresses = node.addresses.iter();
        hosts.extend(addresses.map(|address| (*address, format!("node {}", node.name))));
    }
    hosts
}

/// What is wrong with the entry's address at `index`, and the fix.
fn describe_address_fault(entry: &NetworkEntry, index: usize) -> Option<(String, &'static str)> {
    let network = entry.settings;
    let address = network.ip[index];
    let family = IpFamily::from(address);
    if network.uses_dhcp() {
        return Some(("is combined with `dhcp: true`".to_owned(), "remove `ip` or `dhcp`"));
    }
    if network.subnet.is_empty() {
        return Some(("has no prefix length".to_owned(), "add the network's `subnet`"));
    }
    let Some(subnet) = network.find_subnet(address) else {
        let problem = format!("is outside subnet {}", format_truncated_list(&network.subnet));
        return Some((problem, "correct `ip` or `subnet`"));
    };
    if let Some(kind) = describe_reserved_address(subnet, address) {
        return Some((
            format!("is the {kind} of {subnet}"),
            "assign a host address in that subnet",
        ));
    }
    let is_second = network.ip[..index].iter().any(|other| IpFamily::from(*other) == family);
    is_second.then(|| (format!("is a second {family} address"), "keep one in each address family"))
}

fn leads_to_tang_server(entry: &NetworkEntry) -> bool {
    let servers = entry.node.settings.storage.tang_servers().iter();
    servers
        .filter_map(|server| Url::parse(&server.url).ok())
        .filter_map(|url| url.host_str()?.trim_matches(['[', ']']).parse().ok())
        .any(|address| entry.settings.has_route_to(address))
}

/// The bootstrap node is temporary, and needs such a network only to unlock its disk.
fn check_address_present(entry: &NetworkEntry, report: &mut Report) {
    if entry.settings.lacks_address()
        && (entry.node.role != Role::Bootstrap || leads_to_tang_server(entry))
    {
        let (node, name) = (&entry.node.name, entry.name);
        let problem = "`ip` is missing, so the node is not attached to this network";
        let help = format!(
            "set `networks.{name}.ip` on node {node}; or `networks.{name}.enabled: false` to \
             exclude it, or `dhcp: true`"
        );
        entry.report_finding(Severity::Warning, &NO_NETWORK_ADDRESS, "ip", problem, help, report);
    }
}
