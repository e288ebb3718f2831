//! The CIDRs that the cluster uses internally, which other networks and hosts must not overlap.

use std::net::IpAddr;

use ipnet::IpNet;

use super::cidrs::{NetworkKind, OVN, check_cidr_alignment, is_overlapping, list_network_cidrs};
use super::host_prefix::count_node_subnets;
use super::ip_family::IpFamily;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::yaml::Location;
use crate::model::install_config::InstallConfig;
use crate::validate::install_config::constraints::{reject_field, report_malformed};

rules! {
    RESERVED_CIDR = "reserved-range": "The machine, cluster or service network overlaps a subnet that OVN-Kubernetes or Docker uses internally.";
    SHADOWED_ADDRESS = "hidden-address": "An external host has an address inside the cluster network, the service network or an OVN subnet, so traffic to it never leaves the cluster.";
    LOOPBACK_ADDRESS = "loopback-address": "A host that nodes must reach is specified as `localhost` or a loopback address, which on a node refers to the node itself.";
}

const JOIN_SUBNET_PATH: &str = "networking.ovnKubernetesConfig.ipv4.internalJoinSubnet";

#[derive(Clone, Copy, PartialEq, Eq)]
enum CidrPurpose {
    Network(NetworkKind),
    OvnJoin,
    OvnTransit,
    OvnMasquerade,
    DockerBridge,
}

impl CidrPurpose {
    fn display_name(self) -> &'static str {
        match self {
            Self::Network(kind) => kind.display_name(),
            Self::OvnJoin => "OVN join subnet",
            Self::OvnTransit => "OVN transit subnet",
            Self::OvnMasquerade => "OVN masquerade subnet",
            Self::DockerBridge => "Docker bridge subnet",
        }
    }
}

struct ReservedCidr {
    purpose: CidrPurpose,
    cidr: IpNet,
    /// Set by install-config. An extra manifest may relocate the other subnets.
    is_configured: bool,
}

/// The cluster network, the service network and the OVN subnets.
pub(crate) struct ReservedCidrs(Vec<ReservedCidr>);

impl ReservedCidrs {
    pub(crate) fn from_config(config: &InstallConfig) -> Self {
        let networks = list_network_cidrs(config)
            .into_iter()
            .filter(|network| network.kind != NetworkKind::Machine)
            .map(|network| ReservedCidr {
                purpose: CidrPurpose::Network(network.kind),
                cidr: network.cidr,
                is_configured: true,
            });
        Self(networks.chain(list_ovn_cidrs(config)).collect())
    }

    /// The first CIDR that `subnet` overlaps, with its name and the severity of that overlap.
    pub(crate) fn find_overlap(&self, subnet: IpNet) -> Option<(Severity, &'static str, IpNet)> {
        let reserved = self.0.iter().find(|reserved| is_overlapping(reserved.cidr, subnet))?;
        let severity = Severity::error_if(reserved.is_configured);
        Some((severity, reserved.purpose.display_name(), reserved.cidr))
    }

    /// Reports `host`, the hostname or address of the service `description`, if a node's traffic to
    /// it would stay on the node or inside the cluster.
    pub(crate) fn check_host_reachable(
        &self,
        description: &str,
        host: &str,
        location: impl Into<Location>,
        report: &mut Report,
    ) {
        let address = host.parse::<IpAddr>().ok();
        let is_loopback = host.eq_ignore_ascii_case("localhost")
            || address.is_some_and(|address| address.is_loopback() || address.is_unspecified());
        if is_loopback {
            let message =
                format!("nodes cannot reach {description} at the loopback address {host}");
            let help = "use an address that is reachable from the machine network";
            report.add_warning(&LOOPBACK_ADDRESS, location, message, help);
        } else if let Some(address) = address
            && let Some(reserved) = self.0.iter().find(|reserved| reserved.cidr.contains(&address))
        {
            let name = reserved.purpose.display_name();
            let message =
                format!("address {host} of {description} is inside the {name} {}", reserved.cidr);
            let help = format!("move the {name} to an unused CIDR");
            let severity = Severity::error_if(reserved.is_configured);
            report.add_finding(severity, &SHADOWED_ADDRESS, location, message, help);
        }
    }
}

fn is_ovn(config: &InstallConfig) -> bool {
    config.get_field("networking.networkType").as_text().eq_ignore_ascii_case(OVN)
}

fn list_ovn_cidrs(config: &InstallConfig) -> Vec<ReservedCidr> {
    if !is_ovn(config) {
        return Vec::new();
    }
    let join_subnet = config.get_field(JOIN_SUBNET_PATH).as_str();
    let subnets = [
        (CidrPurpose::OvnJoin, join_subnet.unwrap_or("100.64.0.0/16")),
        (CidrPurpose::OvnJoin, "fd98::/64"),
        (CidrPurpose::OvnTransit, "100.88.0.0/16"),
        (CidrPurpose::OvnTransit, "fd97::/64"),
        (CidrPurpose::OvnMasquerade, "169.254.0.0/17"),
        (CidrPurpose::OvnMasquerade, "fd69::/112"),
    ];
    subnets
        .into_iter()
        .filter(|(purpose, _)| {
            *purpose != CidrPurpose::OvnTransit || config.release.has_ovn_transit_subnet()
        })
        .filter_map(|(purpose, cidr)| {
            let is_configured = join_subnet == Some(cidr);
            Some(ReservedCidr { purpose, cidr: cidr.parse().ok()?, is_configured })
        })
        .collect()
}

pub(crate) fn check_reserved_cidrs(config: &InstallConfig, report: &mut Report) {
    let mut reserved_cidrs = list_ovn_cidrs(config);
    reserved_cidrs.push(ReservedCidr {
        purpose: CidrPurpose::DockerBridge,
        cidr: IpNet::new_assert([172, 17, 0, 0].into(), 16),
        is_configured: false,
    });
    for network in list_network_cidrs(config) {
        for reserved in
            reserved_cidrs.iter().filter(|other| is_overlapping(other.cidr, network.cidr))
        {
            let is_rejected = match reserved.purpose {
                CidrPurpose::DockerBridge => config.release.rejects_docker_bridge_subnet(),
                _ => reserved.is_configured || config.release.rejects_ovn_subnet_overlap(),
            };
            let name = reserved.purpose.display_name();
            let message = format!("{network} overlaps the {name} {}", reserved.cidr);
            let help = match reserved.purpose {
                CidrPurpose::OvnJoin if network.cidr.addr().is_ipv4() => {
                    format!(
                        "use a different CIDR or, from release 4.18 on, set `{JOIN_SUBNET_PATH}`"
                    )
                }
                CidrPurpose::DockerBridge => {
                    "use a different CIDR; hosts that run Docker cannot route to this one"
                        .to_owned()
                }
                _ => "use a different CIDR".to_owned(),
            };
            let severity = Severity::error_if(is_rejected);
            report.add_finding(severity, &RESERVED_CIDR, &network.field, message, help);
        }
    }
    check_join_subnet(config, report);
}

fn check_join_subnet(config: &InstallConfig, report: &mut Report) {
    if !is_ovn(config) {
        let settings = config.get_field("networking.ovnKubernetesConfig");
        reject_field(&settings, "without OVNKubernetes", "remove it", report);
    }
    let field = config.get_field(JOIN_SUBNET_PATH);
    let Ok(cidr) = field.as_text().parse::<IpNet>() else { return };
    check_cidr_alignment(cidr, &field, report);
    let node_count = count_node_subnets(config, IpFamily::V4).unwrap_or_default();
    let address_count = 2_u64.pow(32_u32.saturating_sub(cidr.prefix_len().into()));
    // Three addresses are reserved: network, gateway and broadcast.
    if cidr.addr().is_ipv6() || node_count.saturating_add(3) >= address_count {
        let expected = format!(
            "an IPv4 CIDR with an address for each of the cluster network's {node_count} pod subnets"
        );
        report_malformed(&field, expected, report);
    }
}
