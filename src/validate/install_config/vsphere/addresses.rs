//! Virtual IPs, static hosts and the selection of node addresses.

use std::net::IpAddr;

use super::topology::{check_failure_domain_reference, list_failure_domain_names};
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::install_config::{InstallConfig, fields};
use crate::validate::install_config::constraints::{
    check_format, check_max_entries, reject_field, require_dependency, require_enum,
    require_fields, select_fields,
};
use crate::validate::install_config::networking::IpFamily;

rules! {
    VSPHERE_VIPS = "vsphere-vips": "The API and ingress VIPs are identical, or do not match the cluster's IP families.";
    VSPHERE_HOSTS = "vsphere-hosts": "The static `hosts` list does not have exactly one bootstrap host and one host per replica.";
}

const IP_ADDRESS_PATTERNS: [&str; 4] = [
    "apiVIPs[]",
    "ingressVIPs[]",
    "hosts[].networkDevice.gateway",
    "hosts[].networkDevice.nameservers[]",
];
const CIDR_PATTERNS: [&str; 5] = [
    "nodeNetworking.external.networkSubnetCidr[]",
    "nodeNetworking.external.excludeNetworkSubnetCidr[]",
    "nodeNetworking.internal.networkSubnetCidr[]",
    "nodeNetworking.internal.excludeNetworkSubnetCidr[]",
    "hosts[].networkDevice.ipAddrs[]",
];

pub(crate) fn check_addresses(config: &InstallConfig, vsphere: &Field, report: &mut Report) {
    check_address_formats(vsphere, report);
    check_load_balancer(config, vsphere, report);
    if config.release.converts_vips() {
        check_vips(config, vsphere, report);
    }
    if vsphere.get_child("hosts").is_set() {
        check_host_counts(config, &vsphere.get_child("hosts"), report);
        check_hosts(config, vsphere, report);
    }
    let networks = select_fields(vsphere, "failureDomains[].topology.networks[]");
    for (_, selector) in vsphere.get_child("nodeNetworking").iter_entries() {
        check_format(
            &selector.get_child("network"),
            |name| networks.iter().any(|network| network.as_text() == name),
            "one of the `networks` of a failure domain",
            report,
        );
    }
}

fn check_address_formats(vsphere: &Field, report: &mut Report) {
    for field in IP_ADDRESS_PATTERNS.iter().flat_map(|pattern| select_fields(vsphere, pattern)) {
        check_format(&field, |text| text.parse::<IpAddr>().is_ok(), "an IP address", report);
    }
    for field in CIDR_PATTERNS.iter().flat_map(|pattern| select_fields(vsphere, pattern)) {
        let expected = "an address with a prefix length, such as 192.168.22.11/24";
        check_format(&field, |text| fields::parse_cidr(text).is_some(), expected, report);
    }
}

fn has_user_managed_load_balancer(vsphere: &Field) -> bool {
    vsphere.get_field("loadBalancer.type").as_text() == "UserManaged"
}

fn check_load_balancer(config: &InstallConfig, vsphere: &Field, report: &mut Report) {
    if vsphere.get_child("loadBalancer").is_set() {
        let types = ["OpenShiftManagedDefault", "UserManaged"];
        require_enum(config, &vsphere.get_field("loadBalancer.type"), &types, report);
    }
    let records_type = vsphere.get_child("dnsRecordsType");
    if records_type.as_text() == "External" && !has_user_managed_load_balancer(vsphere) {
        let condition = "with the value `External` and a cluster-managed load balancer";
        reject_field(&records_type, condition, "set `loadBalancer: {type: UserManaged}`", report);
    }
}

fn parse_addresses(list: &Field) -> Vec<IpAddr> {
    list.iter_items().filter_map(|address| address.as_text().parse().ok()).collect()
}

fn check_vips(config: &InstallConfig, vsphere: &Field, report: &mut Report) {
    for (key, deprecated_key, other_key) in
        [("apiVIPs", "apiVIP", "ingressVIPs"), ("ingressVIPs", "ingressVIP", "apiVIPs")]
    {
        let vips = vsphere.get_child(key);
        require_dependency(&vips, &vsphere.get_child(other_key), report);
        check_max_entries(&vips, 2, report);
        let deprecated_vip = vsphere.get_child(deprecated_key);
        if !vips.iter_items().any(|vip| vip.value == deprecated_vip.value) {
            let condition = format!("with an address that is not in `{key}`");
            reject_field(&deprecated_vip, condition, &format!("keep only `{key}`"), report);
        }
        check_vip_families(config, &vips, report);
    }
    if has_user_managed_load_balancer(vsphere) && config.release.shares_user_managed_vips() {
        return;
    }
    let api_vips = vsphere.get_child("apiVIPs");
    let ingress_addresses = parse_addresses(&vsphere.get_child("ingressVIPs"));
    let mut api_addresses = parse_addresses(&api_vips).into_iter().take(2);
    if let Some(address) = api_addresses.find(|address| ingress_addresses.contains(address)) {
        let message = format!("{address} is both an API VIP and an ingress VIP");
        let help = "use two different addresses, or remove both if the load balancer is external";
        report.add_error(&VSPHERE_VIPS, api_vips, message, help);
    }
}

fn check_vip_families(config: &InstallConfig, vips: &Field, report: &mut Report) {
    let families: Vec<_> = parse_addresses(vips).into_iter().map(IpFamily::from).collect();
    let is_dual_stack = config.service_networks().len() == 2;
    let primary = config.machine_networks().first().map(|(cidr, _)| IpFamily::from(*cidr));
    let is_sdn = config.get_field("networking.networkType").as_text() == "OpenShiftSDN";
    let (problem, help) = match families[..] {
        [first, second] if first == second => {
            (format!("has two {first} addresses"), "list one IPv4 and one IPv6 address")
        }
        [first, ..] if is_dual_stack && Some(first) != primary => (
            format!("lists an {first} address first, unlike the machine network"),
            "list the machine network's primary IP family first",
        ),
        _ if is_sdn && families.contains(&IpFamily::V6) => (
            "has an IPv6 address, which OpenShiftSDN does not support".to_owned(),
            "use IPv4 addresses, or OVNKubernetes",
        ),
        _ => return,
    };
    report.add_error(&VSPHERE_VIPS, vips, format!("`{}` {problem}", vips.path), help);
}

fn check_host_counts(config: &InstallConfig, hosts: &Field, report: &mut Report) {
    let roles = select_fields(hosts, "[].role");
    for (role, expected) in [
        ("bootstrap", 1),
        ("control-plane", config.master_replicas()),
        ("compute", config.compute_replicas()),
    ] {
        let actual = roles.iter().filter(|field| field.as_text() == role).count();
        if i64::try_from(actual) != Ok(expected) {
            let message =
                format!("`hosts` has {actual} entries with role `{role}`; expected {expected}");
            let help = "list one bootstrap host, and one host per replica of each pool";
            report.add_error(&VSPHERE_HOSTS, hosts, message, help);
        }
    }
}

fn check_hosts(config: &InstallConfig, vsphere: &Field, report: &mut Report) {
    let domain_names = list_failure_domain_names(vsphere);
    for host in vsphere.get_child("hosts").iter_items() {
        require_enum(
            config,
            &host.get_child("role"),
            &["bootstrap", "control-plane", "compute"],
            report,
        );
        require_fields(&host, &["networkDevice.ipAddrs"], report);
        check_max_entries(&host.get_field("networkDevice.nameservers"), 3, report);
        check_failure_domain_reference(&host.get_child("failureDomain"), &domain_names, report);
    }
}
