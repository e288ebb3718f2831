//! The CIDRs of the machine, cluster and service networks: their format, and overlaps among them.

use std::fmt;

use ipnet::IpNet;

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::validate::install_config::constraints::{require_field, select_fields};

rules! {
    NETWORK_CIDR = "network-range": "A CIDR has host bits set, or is too large for the service network.";
    NETWORK_OVERLAP = "network-overlap": "Two CIDRs of the machine, cluster and service networks overlap.";
}

pub(crate) const OVN: &str = "OVNKubernetes";
pub(crate) const SDN: &str = "OpenShiftSDN";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NetworkKind {
    Machine,
    Service,
    /// The pod network.
    Cluster,
}

impl NetworkKind {
    pub(crate) const ALL: [Self; 3] = [Self::Machine, Self::Service, Self::Cluster];

    pub(crate) fn list_cidrs(self, config: &InstallConfig) -> Vec<(IpNet, Field<'_>)> {
        match self {
            Self::Machine => config.machine_networks(),
            Self::Service => config.service_networks(),
            Self::Cluster => config.cluster_networks(),
        }
    }

    pub(crate) fn display_name(self) -> &'static str {
        match self {
            Self::Machine => "machine network",
            Self::Service => "service network",
            Self::Cluster => "cluster network",
        }
    }
}

pub(crate) struct NetworkCidr<'a> {
    pub kind: NetworkKind,
    pub cidr: IpNet,
    pub field: Field<'a>,
}

/// `machine network 192.0.2.0/24`.
impl fmt::Display for NetworkCidr<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.display_name(), self.cidr)
    }
}

/// Every valid CIDR of the three networks.
pub(crate) fn list_network_cidrs(config: &InstallConfig) -> Vec<NetworkCidr<'_>> {
    let mut networks = Vec::new();
    for kind in NetworkKind::ALL {
        let cidrs = kind.list_cidrs(config).into_iter();
        networks.extend(cidrs.map(|(cidr, field)| NetworkCidr { kind, cidr, field }));
    }
    networks
}

pub(crate) fn is_overlapping(left: IpNet, right: IpNet) -> bool {
    left.contains(&right.network()) || right.contains(&left.network())
}

pub(crate) fn check_cidr_formats(config: &InstallConfig, report: &mut Report) {
    for pattern in ["machineNetwork[].cidr", "clusterNetwork[].cidr", "serviceNetwork[]"] {
        for field in select_fields(&config.get_field("networking"), pattern) {
            require_field(&field, "specify a CIDR such as 192.168.22.0/24", report);
        }
    }
    for network in list_network_cidrs(config) {
        check_cidr_alignment(network.cidr, &network.field, report);
        if network.kind == NetworkKind::Service && config.release.limits_service_network_size() {
            check_service_network_size(&network, report);
        }
    }
}

fn check_service_network_size(network: &NetworkCidr, report: &mut Report) {
    let is_ipv4 = network.cidr.addr().is_ipv4();
    let min_prefix_length = if is_ipv4 { 12 } else { 108 };
    if network.cidr.prefix_len() < min_prefix_length {
        let message = format!("{network} is larger than the maximum of /{min_prefix_length}");
        let help = if is_ipv4 { "use a /16" } else { "use a /112" };
        report.add_error(&NETWORK_CIDR, &network.field, message, help);
    }
}

pub(crate) fn check_cidr_alignment(cidr: IpNet, field: &Field, report: &mut Report) {
    if cidr.addr().is_unspecified() {
        let message = format!("CIDR {cidr} has the unspecified address");
        report.add_error(&NETWORK_CIDR, field, message, "specify the actual subnet");
    } else if cidr != cidr.trunc() {
        let message = format!("CIDR {cidr} has host bits set");
        report.add_error(&NETWORK_CIDR, field, message, format!("use {}", cidr.trunc()));
    }
}

/// CIDRs are either nested or disjoint, so in address order each one can overlap only the most
/// recent outermost CIDR.
pub(crate) fn check_overlaps(config: &InstallConfig, report: &mut Report) {
    let mut networks = list_network_cidrs(config);
    networks.sort_by_key(|network| network.cidr.trunc());
    let mut outermost: Option<&NetworkCidr> = None;
    for network in &networks {
        match outermost.filter(|outer| is_overlapping(outer.cidr, network.cidr)) {
            None => outermost = Some(network),
            // Point at a line that the user wrote.
            Some(outer) if is_explicit(config, outer) && !is_explicit(config, network) => {
                report_overlap(outer, network, report);
            }
            Some(outer) => report_overlap(network, outer, report),
        }
    }
}

fn is_explicit(config: &InstallConfig, network: &NetworkCidr) -> bool {
    config.normalized.get_field(&network.field.path.to_string()).is_set()
}

fn report_overlap(network: &NetworkCidr, other: &NetworkCidr, report: &mut Report) {
    let help = "change one of them. The defaults are 10.0.0.0/16 for `machineNetwork`, \
                10.128.0.0/14 for `clusterNetwork` and 172.30.0.0/16 for `serviceNetwork`";
    report.add_error(&NETWORK_OVERLAP, &network.field, format!("{network} overlaps {other}"), help);
}
