//! The DHCP scopes and reservations that dnsmasq and Kea share.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Serialize;

use crate::model::boot_paths::DhcpBootOptions;
use crate::model::cluster::{Cluster, MacAddress};
use crate::model::topology::subnets::MachineSubnets;

pub(super) const LEASE_SECONDS: u32 = 86_400;

#[derive(Serialize)]
pub(super) struct DhcpConfig<'a> {
    /// Empty if no node has a MAC address.
    pub scopes: Vec<DhcpScope<'a>>,
    pub boot: Option<DhcpBootOptions>,
    lease_seconds: u32,
}

/// One subnet. All its addresses are of the subnet's family.
#[derive(Serialize)]
pub(super) struct DhcpScope<'a> {
    pub subnet: IpNet,
    pub is_ipv6: bool,
    pub gateway: Option<IpAddr>,
    pub dns: Vec<IpAddr>,
    pub ntp: Vec<IpAddr>,
    pub reservations: Vec<DhcpReservation<'a>>,
    netmask: IpAddr,
}

#[derive(Serialize)]
pub(super) struct DhcpReservation<'a> {
    pub mac: MacAddress,
    pub fqdn: &'a str,
    /// `None` reserves only the host name; the address must come from a pool.
    pub address: Option<IpAddr>,
}

impl<'a> DhcpConfig<'a> {
    pub(crate) fn new(cluster: &'a Cluster, subnets: &MachineSubnets) -> Self {
        let scopes = (subnets.all.iter())
            .map(|&subnet| build_scope(cluster, subnets, subnet))
            .filter(|scope| !scope.reservations.is_empty())
            .collect();
        Self { scopes, boot: DhcpBootOptions::from_cluster(cluster), lease_seconds: LEASE_SECONDS }
    }
}

fn build_scope<'a>(cluster: &'a Cluster, subnets: &MachineSubnets, subnet: IpNet) -> DhcpScope<'a> {
    let network = &cluster.spec.network;
    let is_ipv6 = subnet.addr().is_ipv6();
    let ntp_addresses = network.ntp.iter().filter_map(|server| server.parse::<IpAddr>().ok());
    DhcpScope {
        subnet,
        is_ipv6,
        gateway: subnets.find_gateway(subnet),
        dns: network.dns.iter().copied().filter(|address| address.is_ipv6() == is_ipv6).collect(),
        ntp: ntp_addresses.filter(|address| address.is_ipv6() == is_ipv6).collect(),
        reservations: list_reservations(cluster, subnets, subnet),
        netmask: subnet.netmask(),
    }
}

fn list_reservations<'a>(
    cluster: &'a Cluster,
    subnets: &MachineSubnets,
    subnet: IpNet,
) -> Vec<DhcpReservation<'a>> {
    let mut reservations = Vec::new();
    for node in &cluster.inventory.nodes {
        let Some(mac) = node.mac else { continue };
        // PXE needs a lease even if the installed system has a static address.
        for &address in &node.addresses {
            if subnets.find_containing(address) == Some(subnet) {
                reservations.push(DhcpReservation {
                    mac,
                    fqdn: &node.fqdn,
                    address: Some(address),
                });
            }
        }
        if node.addresses.is_empty() && subnets.all.first() == Some(&subnet) {
            reservations.push(DhcpReservation { mac, fqdn: &node.fqdn, address: None });
        }
    }
    reservations
}
