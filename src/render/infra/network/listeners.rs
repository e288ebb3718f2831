//! Each load balancer port with its addresses and backends.

use std::net::{IpAddr, SocketAddr};

use serde::Serialize;

use crate::model::cluster::{Cluster, Node};
use crate::model::topology::load_balancer::{LOAD_BALANCER_PORTS, LoadBalancerPort};
use crate::model::topology::records::FrontendAddresses;
use crate::model::topology::subnets::MachineSubnets;

#[derive(Serialize)]
pub(super) struct Listener<'a> {
    pub port: &'static LoadBalancerPort,
    pub addresses: &'a [IpAddr],
    pub backends: Vec<Backend<'a>>,
}

#[derive(Serialize)]
pub(super) struct Backend<'a> {
    pub name: &'a str,
    pub fqdn: &'a str,
    pub address: Option<SocketAddr>,
    #[serde(skip)]
    pub node: &'a Node,
}

/// Empty for a single node that is reached at its own address.
pub(super) fn build_listeners<'a>(
    cluster: &'a Cluster,
    subnets: &MachineSubnets,
    masters_schedulable: bool,
) -> Vec<Listener<'a>> {
    let frontends = FrontendAddresses::from_cluster(cluster);
    if !frontends.is_balanced {
        return Vec::new();
    }
    let mut listeners = Vec::new();
    for port in &LOAD_BALANCER_PORTS {
        let backends = (port.list_backends(&cluster.inventory, masters_schedulable).into_iter())
            .map(|node| build_backend(node, port.number, subnets.prefers_ipv6()))
            .collect();
        listeners.push(Listener { port, addresses: frontends.get_addresses(port.host), backends });
    }
    listeners
}

fn build_backend(node: &Node, port: u16, prefers_ipv6: bool) -> Backend<'_> {
    let preferred = node.addresses.iter().find(|address| address.is_ipv6() == prefers_ipv6);
    let address = preferred.or(node.addresses.first());
    Backend {
        name: &node.name,
        fqdn: &node.fqdn,
        address: address.map(|&address| SocketAddr::new(address, port)),
        node,
    }
}
