//! The subnets that nodes are in, and their gateways.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::cluster::Cluster;
use crate::model::install_config::ResolvedConfig;

pub(crate) struct MachineSubnets<'a> {
    /// Only those that the user specified: the installer's default describes no real network.
    pub all: Vec<IpNet>,
    gateways: &'a [IpAddr],
}

impl<'a> MachineSubnets<'a> {
    pub(crate) fn new(cluster: &'a Cluster, config: &ResolvedConfig) -> Self {
        let network = &cluster.spec.network;
        let is_specified = !config.networking.has_default_machine_network;
        let listed = config.networking.machine_networks.iter().copied().filter(|_| is_specified);
        let all = network.machine.iter().copied().chain(listed);
        let all: indexmap::IndexSet<_> = all.collect();
        Self { all: all.into_iter().collect(), gateways: &network.gateway }
    }

    /// The narrowest subnet that contains `address`.
    pub(crate) fn find_containing(&self, address: IpAddr) -> Option<IpNet> {
        let containing = self.all.iter().filter(|subnet| subnet.contains(&address));
        containing.max_by_key(|subnet| subnet.prefix_len()).copied()
    }

    pub(crate) fn find_gateway(&self, subnet: IpNet) -> Option<IpAddr> {
        let mut gateways = self.gateways.iter().copied();
        gateways.clone().find(|gateway| subnet.contains(gateway)).or_else(|| {
            gateways.find(|gateway| subnet.addr().is_ipv6() && is_ipv6_link_local(*gateway))
        })
    }

    /// Whether the cluster's primary address family is IPv6.
    pub(crate) fn prefers_ipv6(&self) -> bool {
        self.all.first().is_some_and(|subnet| subnet.addr().is_ipv6())
    }
}

pub(crate) fn is_ipv6_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}
