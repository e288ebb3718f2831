//! Detects this host's networks, which interactive `init` offers as defaults.

use std::fs;
use std::net::Ipv4Addr;

use if_addrs::IfAddr;
use ipnet::Ipv4Net;

/// The interfaces of container runtimes and VPNs, to which no cluster node is attached.
const IGNORED_PREFIXES: [&str; 7] = ["docker", "podman", "cni", "veth", "tun", "wg", "tailscale"];
/// Smaller subnets can't hold a cluster.
const MAX_PREFIX_LENGTH: u8 = 29;

pub(crate) struct HostNetwork {
    pub interface: String,
    /// This host's address, with the subnet's prefix length.
    pub address: Ipv4Net,
    /// The default gateway, if it is in this subnet.
    pub gateway: Option<Ipv4Addr>,
}

impl HostNetwork {
    /// Whether libvirt created it, so that this host is its router and the nodes are KVM guests.
    pub(crate) fn is_libvirt_bridge(&self) -> bool {
        self.interface.starts_with("virbr")
    }
}

/// The IPv4 networks, starting with that of the default route. They are only suggestions, so a
/// failure to detect them is no error.
pub(crate) fn detect_host_networks() -> Vec<HostNetwork> {
    let gateways =
        parse_default_gateways(&fs::read_to_string("/proc/net/route").unwrap_or_default());
    let mut networks = Vec::new();
    for interface in if_addrs::get_if_addrs().unwrap_or_default() {
        let IfAddr::V4(ipv4) = &interface.addr else { continue };
        let Ok(address) = Ipv4Net::new(ipv4.ip, ipv4.prefixlen) else { continue };
        let is_ignored = ipv4.ip.is_loopback()
            || ipv4.ip.is_link_local()
            || ipv4.prefixlen > MAX_PREFIX_LENGTH
            || IGNORED_PREFIXES.iter().any(|prefix| interface.name.starts_with(prefix));
        if !is_ignored {
            let gateway = gateways.iter().copied().find(|gateway| address.contains(gateway));
            networks.push(HostNetwork { interface: interface.name, address, gateway });
        }
    }
    networks.sort_by_key(|network| network.gateway.is_none());
    networks
}

/// `routes` is Linux's routing table, whose addresses are hexadecimal in the host's byte order.
fn parse_default_gateways(routes: &str) -> Vec<Ipv4Addr> {
    let parse_gateway = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "00000000", gateway, ..] => {
            Some(u32::from_str_radix(gateway, 16).ok()?.to_ne_bytes().into())
        }
        _ => None,
    };
    routes.lines().filter_map(parse_gateway).collect()
}
