//! The static routes of additional networks.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::NetworkEntry;
use super::subnets::list_machine_networks;
use crate::base::diagnostics::{Report, rules};
use crate::base::format::format_truncated_list;
use crate::model::cluster::interfaces::{AdditionalNetwork, Route};
use crate::model::install_config::InstallConfig;
use crate::model::topology::subnets::is_ipv6_link_local;
use crate::validate::cluster::addresses::is_host_address;
use crate::validate::install_config::networking::IpFamily;

rules! {
    NETWORK_ROUTE = "network-route": "A route of an additional network has an unreachable gateway, is a default route or a duplicate, or diverts the machine, cluster or service network.";
}

pub(super) fn check_routes(entries: &[NetworkEntry], config: &InstallConfig, report: &mut Report) {
    let mut cluster_cidrs: Vec<_> =
        list_machine_networks(config).into_iter().map(|cidr| ("machine network", cidr)).collect();
    for (name, cidrs) in [
        ("cluster network", config.cluster_networks()),
        ("service network", config.service_networks()),
    ] {
        cluster_cidrs.extend(cidrs.into_iter().map(|(cidr, _)| (name, cidr)));
    }
    let mut seen_routes = HashSet::new();
    for entry in entries.iter().filter(|entry| !entry.settings.lacks_address()) {
        for (index, route) in entry.settings.routes().iter().enumerate() {
            let destination = route.destination;
            let is_duplicate = !seen_routes.insert((&entry.node.name, destination, route.metric));
            let mut report_fault = |key: &str, problem: &str, help: &str| {
                let path = format!("routes[{index}].{key}");
                let problem = format!("the route to {destination} {problem}");
                entry.report_error(&NETWORK_ROUTE, &path, problem, help, report);
            };
            if let Some((problem, help)) =
                describe_destination_fault(entry.settings, destination, &cluster_cidrs)
            {
                report_fault("destination", &problem, help);
            } else if let Some(problem) = describe_gateway_fault(entry.settings, route) {
                report_fault(
                    "gateway",
                    &problem,
                    "use the router's address in the network's `subnet`",
                );
            } else if is_duplicate {
                let help = "remove one of the routes, or give them different values of `metric`";
                report_fault("destination", "is specified twice", help);
            }
        }
    }
}

/// A wider destination is harmless, since the routes of `cluster_cidrs` are more specific.
fn describe_destination_fault(
    network: &AdditionalNetwork,
    destination: IpNet,
    cluster_cidrs: &[(&str, IpNet)],
) -> Option<(String, &'static str)> {
    if destination.prefix_len() == 0 {
        let help = "list specific destinations; OVN-Kubernetes selects a node's interface by its \
                    default route, which `network.gateway` sets";
        return Some(("is a default route".to_owned(), help));
    }
    if !network.has_family(destination.addr().is_ipv6()) {
        let problem =
            format!("requires an {} address on this network", IpFamily::from(destination));
        return Some((problem, "add `subnet` and `ip` of that family, or remove the route"));
    }
    let (name, cidr) = cluster_cidrs.iter().find(|(_, cidr)| cidr.contains(&destination))?;
    Some((
        format!("diverts traffic of the {name} {cidr}"),
        "correct `destination`, or remove the route",
    ))
}

fn describe_gateway_fault(network: &AdditionalNetwork, route: &Route) -> Option<String> {
    let gateway = route.gateway?;
    if IpFamily::from(gateway) != IpFamily::from(route.destination) {
        return Some(format!("has gateway {gateway} of another address family"));
    }
    (!is_on_link(network, gateway)).then(|| {
        let subnets = format_truncated_list(&network.subnet);
        format!("has gateway {gateway}, which is not a host address in {subnets}")
    })
}

/// Without `subnet`, only the DHCP server knows the network's addresses.
fn is_on_link(network: &AdditionalNetwork, address: IpAddr) -> bool {
    network.subnet.is_empty()
        || is_ipv6_link_local(address)
        || network.subnet.iter().any(|subnet| is_host_address(*subnet, address))
}
