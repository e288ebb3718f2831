//! Derives each node's network from its settings and the cluster's subnets.

use std::net::IpAddr;

use anyhow::{Context, Result};
use ipnet::IpNet;
use url::Url;

use super::model::{Addressing, Connection, NetworkKind, NodeNetwork};
use crate::model::build_context::BuildContext;
use crate::model::cluster::Node;
use crate::model::cluster::interfaces::AdditionalNetwork;
use crate::model::install_plan::pools::RequirementsByPool;
use crate::model::topology::devices::{Attachment, NetworkDevice, NodeDevices};
use crate::model::topology::servers::parse_host_and_port;
use crate::model::topology::subnets::MachineSubnets;
use crate::model::topology::virtual_adapters::DomainAdapters;

#[derive(Clone, Copy, PartialEq, Eq)]
enum AddressFamily {
    Ipv4,
    Ipv6,
}

impl AddressFamily {
    fn contains(self, address: IpAddr) -> bool {
        address.is_ipv4() == (self == Self::Ipv4)
    }

    fn find_node_address(self, node: &Node) -> Option<IpAddr> {
        node.addresses.iter().copied().find(|&address| self.contains(address))
    }
}

pub(crate) struct NodeNetworkResolver<'a> {
    subnets: MachineSubnets<'a>,
    dns_servers: &'a [IpAddr],
    /// The addresses that every node's initramfs may connect to.
    boot_destinations: Vec<IpAddr>,
    domain_adapters: DomainAdapters,
    pools: &'a RequirementsByPool,
}

impl<'a> NodeNetworkResolver<'a> {
    pub(crate) fn new(context: &'a BuildContext) -> Self {
        let subnets = MachineSubnets::new(&context.cluster, &context.resolved);
        let spec = &context.cluster.spec;
        let boot_server = spec.boot_server.as_ref().and_then(|url| parse_url_address(url.as_str()));
        let servers = spec.network.dns.iter().chain(&spec.network.load_balancer).copied();
        Self {
            subnets,
            dns_servers: &spec.network.dns,
            boot_destinations: servers.chain(boot_server).collect(),
            domain_adapters: DomainAdapters::from_config(&context.resolved),
            pools: &context.pools,
        }
    }

    /// The node's subnet in the cluster's primary address family, unless that is ambiguous.
    pub(crate) fn find_primary_subnet(&self, node: &Node) -> Option<IpNet> {
        let family =
            if self.subnets.prefers_ipv6() { AddressFamily::Ipv6 } else { AddressFamily::Ipv4 };
        let mut candidates = self.iter_family_subnets(family);
        let subnet = match family.find_node_address(node) {
            Some(address) => self.subnets.find_containing(address),
            None => candidates.next().filter(|_| candidates.next().is_none()),
        };
        subnet.filter(|subnet| subnet.prefix_len() > 0)
    }

    pub(crate) fn resolve_network(&self, node: &Node) -> Result<NodeNetwork> {
        self.build_network(node)
            .with_context(|| format!("configuring the network of node {}", node.name))
    }

    fn build_network(&self, node: &Node) -> Result<NodeNetwork> {
        let NodeDevices { devices, machine, additional } =
            NodeDevices::new(node, self.domain_adapters.select_machine_mac(node))?;
        let mut connections: Vec<_> = devices.into_iter().map(create_connection).collect();
        let connection = &mut connections[machine.top];
        connection.network = Some(NetworkKind::Machine);
        connection.ipv4 = self.resolve_addressing(node, AddressFamily::Ipv4)?;
        connection.ipv6 = self.resolve_addressing(node, AddressFamily::Ipv6)?;
        mark_needed_at_boot(&mut connections, machine);
        for network in additional {
            let connection = &mut connections[network.attachment.top];
            if connection.device.name.is_none() {
                connection.id = format!("network-{}", network.name);
            }
            connection.network = Some(NetworkKind::Additional);
            connection.ipv4 = resolve_additional_addressing(network.settings, AddressFamily::Ipv4);
            connection.ipv6 = resolve_additional_addressing(network.settings, AddressFamily::Ipv6);
            connection.routes = network.settings.routes().to_vec();
            if self.is_needed_at_boot(node, network.settings) {
                mark_needed_at_boot(&mut connections, network.attachment);
            }
        }
        Ok(NodeNetwork { connections })
    }

    /// A Tang server with a host name may be on any network, and a node that can't reach it doesn't
    /// boot.
    fn is_needed_at_boot(&self, node: &Node, network: &AdditionalNetwork) -> bool {
        let may_lead_to = |url: &str| match parse_url_address(url) {
            Some(address) => network.has_route_to(address),
            None => !network.ip.is_empty(),
        };
        let node_urls = node.settings.storage.tang_servers().iter().map(|tang| tang.url.as_str());
        let pool = self.pools.get_requirements(node.role);
        let pool_urls = pool.into_iter().flat_map(|pool| &pool.tang_urls).map(Url::as_str);
        self.boot_destinations.iter().any(|address| network.has_route_to(*address))
            || node_urls.chain(pool_urls).any(may_lead_to)
    }

    fn iter_family_subnets(&self, family: AddressFamily) -> impl Iterator<Item = IpNet> {
        self.subnets.all.iter().copied().filter(move |subnet| family.contains(subnet.addr()))
    }

    fn resolve_addressing(&self, node: &Node, family: AddressFamily) -> Result<Addressing> {
        let Some(address) = family.find_node_address(node) else {
            let has_subnet = self.iter_family_subnets(family).next().is_some();
            let defaults_to_dhcp = family == AddressFamily::Ipv4
                && self.subnets.all.is_empty()
                && node.addresses.is_empty();
            return Ok(if has_subnet || defaults_to_dhcp {
                Addressing::Auto
            } else {
                Addressing::Disabled
            });
        };
        if node.uses_dhcp() {
            return Ok(Addressing::Auto);
        }
        let subnet = self.subnets.find_containing(address).with_context(|| {
            format!("{address} has no prefix length; add its subnet to network.machine")
        })?;
        Ok(Addressing::Manual {
            address,
            prefix: subnet.prefix_len(),
            gateway: self.subnets.find_gateway(subnet),
            dns: self
                .dns_servers
                .iter()
                .copied()
                .filter(|&server| family.contains(server))
                .collect(),
        })
    }
}

fn parse_url_address(url: &str) -> Option<IpAddr> {
    parse_host_and_port(url)?.0.parse().ok()
}

fn create_connection(device: NetworkDevice) -> Connection {
    Connection {
        id: device.name.as_deref().unwrap_or("primary").to_owned(),
        device,
        network: None,
        ipv4: Addressing::Disabled,
        ipv6: Addressing::Disabled,
        routes: Vec::new(),
        is_needed_at_boot: false,
    }
}

/// Marks the devices of `attachment`, with the members of its bond.
fn mark_needed_at_boot(connections: &mut [Connection], attachment: Attachment) {
    let link_name = connections[attachment.link].device.name.clone();
    for (index, connection) in connections.iter_mut().enumerate() {
        connection.is_needed_at_boot |= index == attachment.link
            || index == attachment.top
            || connection.device.is_member_of(link_name.as_deref());
    }
}

fn resolve_additional_addressing(network: &AdditionalNetwork, family: AddressFamily) -> Addressing {
    if network.uses_dhcp() {
        let is_used = network.has_family(family == AddressFamily::Ipv6);
        return if is_used { Addressing::Auto } else { Addressing::Disabled };
    }
    let address = network.ip.iter().copied().find(|address| family.contains(*address));
    match address.zip(address.and_then(|address| network.find_subnet(address))) {
        Some((address, subnet)) => Addressing::Manual {
            address,
            prefix: subnet.prefix_len(),
            gateway: None,
            dns: Vec::new(),
        },
        None => Addressing::Disabled,
    }
}
