//! The network and nodes of a new on-premises cluster file.

use std::net::Ipv4Addr;

use ipnet::{Ipv4AddrRange, Ipv4Net};
use serde::Serialize;

use crate::model::cluster::{MacAddress, Role};

/// The offsets of the bootstrap node in its subnet, and of the first worker from the bootstrap node.
const FIRST_NODE_OFFSET: usize = 10;
const FIRST_WORKER_OFFSET: usize = 11;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topology {
    Standard,
    Compact,
    SingleNode,
}

impl Topology {
    pub(crate) const ALL: [Self; 3] = [Self::Standard, Self::Compact, Self::SingleNode];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Compact => "compact",
            Self::SingleNode => "single-node",
        }
    }
}

pub(crate) struct LabLayout {
    pub network: LabNetwork,
    pub nodes: Vec<LabNode>,
    pub disk: Option<String>,
    /// Without it, each node's interface is matched by its MAC address.
    pub interface: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct LabNetwork {
    pub subnet: Ipv4Net,
    pub gateway: Ipv4Addr,
    /// The host that runs `oc-upi serve`.
    pub helper: Ipv4Addr,
    pub dns: Ipv4Addr,
    pub ntp: String,
    /// A single node needs none.
    pub load_balancer: Option<Ipv4Addr>,
}

#[derive(Serialize)]
pub(crate) struct LabNode {
    pub name: String,
    pub role: Role,
    pub address: Ipv4Addr,
    pub mac: MacAddress,
}

impl LabNetwork {
    /// An address that leaves room for routers and servers at the start of a large enough subnet.
    pub(crate) fn suggest_first_address(&self) -> Ipv4Addr {
        let has_room = self.subnet.prefix_len() <= 27;
        let address = self.subnet.hosts().nth(if has_room { FIRST_NODE_OFFSET - 1 } else { 0 });
        address.unwrap_or(self.subnet.network())
    }

    /// Gives the nodes ascending addresses from `first_address` on, skipping those of the services.
    pub(crate) fn allocate_nodes(
        &self,
        topology: Topology,
        worker_count: u16,
        first_address: Ipv4Addr,
    ) -> Result<Vec<LabNode>, String> {
        let mut nodes = match topology {
            Topology::SingleNode => name_nodes(Role::Master, 1),
            Topology::Standard | Topology::Compact => {
                [vec![("bootstrap".to_owned(), Role::Bootstrap)], name_nodes(Role::Master, 3)]
                    .concat()
            }
        };
        let first_worker_index = nodes.len();
        nodes.extend(name_nodes(Role::Worker, worker_count));
        let gap = if worker_count > 0 { FIRST_WORKER_OFFSET - first_worker_index } else { 0 };
        let mut addresses: Vec<_> =
            self.iter_free_addresses(first_address).take(nodes.len() + gap).collect();
        if addresses.len() < nodes.len() {
            return Err(format!(
                "{} has {} free addresses from {first_address} on, but the nodes need {}",
                self.subnet,
                addresses.len(),
                nodes.len()
            ));
        }
        if addresses.len() == nodes.len() + gap {
            addresses.drain(first_worker_index..first_worker_index + gap);
        }
        let create_node = |((name, role), address)| LabNode {
            name,
            role,
            address,
            mac: self.generate_mac(address),
        };
        Ok(nodes.into_iter().zip(addresses).map(create_node).collect())
    }

    fn iter_free_addresses(&self, first_address: Ipv4Addr) -> impl Iterator<Item = Ipv4Addr> {
        let services = [
            Some(self.gateway),
            Some(self.helper),
            Some(self.dns),
            self.load_balancer,
            self.ntp.parse().ok(),
        ];
        let last_address = self.subnet.hosts().next_back().unwrap_or(first_address);
        Ipv4AddrRange::new(first_address, last_address)
            .filter(move |address| !services.contains(&Some(*address)))
    }

    /// QEMU's prefix, then the address's offset in decimal digits: `.21` gets `52:54:00:00:00:21`.
    fn generate_mac(&self, address: Ipv4Addr) -> MacAddress {
        let offset = address.to_bits() & self.subnet.hostmask().to_bits();
        let [high, middle, low] = [10_000, 100, 1].map(|divisor| {
            let digits = (offset / divisor % 100) as u8;
            digits / 10 * 16 + digits % 10
        });
        MacAddress([0x52, 0x54, 0, high, middle, low])
    }
}

fn name_nodes(role: Role, count: u16) -> Vec<(String, Role)> {
    (0..count).map(|number| (format!("{}-{number}", role.name()), role)).collect()
}
