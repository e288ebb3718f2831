//! The networks that a node's initramfs needs, as dracut's kernel arguments.

use std::net::IpAddr;

use ipnet::IpNet;

use super::model::{Addressing, Connection, NetworkKind, NodeNetwork};
use crate::model::cluster::interfaces::Route;
use crate::model::topology::devices::{DeviceKind, NetworkDevice};

pub(crate) fn render_network_arguments(network: &NodeNetwork, host_name: &str) -> Vec<String> {
    let mut arguments = vec!["rd.neednet=1".to_owned()];
    for connection in network.iter_boot_connections() {
        let Some(kind) = connection.network else { continue };
        let host_name = if kind == NetworkKind::Machine { host_name } else { "" };
        let static_arguments = format_static_arguments(connection, host_name);
        if static_arguments.is_empty() {
            arguments.push(format_dhcp_argument(network, connection));
        }
        arguments.extend(static_arguments);
        let routes = connection.routes.iter();
        arguments.extend(routes.map(|route| format_route_argument(route, &connection.device)));
    }
    let devices = network.iter_boot_connections().map(|connection| &connection.device);
    arguments.extend(devices.filter_map(format_device_argument));
    arguments
}

/// An `ip=` for each static address, followed by the name servers.
fn format_static_arguments(connection: &Connection, host_name: &str) -> Vec<String> {
    let device = connection.device.format_name();
    let mtu = format_mtu_suffix(&connection.device);
    let mut arguments = Vec::new();
    let mut name_servers = Vec::new();
    for addressing in [&connection.ipv4, &connection.ipv6] {
        if let Addressing::Manual { address, prefix, gateway, dns } = addressing {
            let mask = match address {
                IpAddr::V4(_) => IpNet::new_assert(*address, *prefix).netmask().to_string(),
                IpAddr::V6(_) => prefix.to_string(),
            };
            let address = format_ip_literal(address);
            let gateway = gateway.as_ref().map(format_ip_literal).unwrap_or_default();
            arguments
                .push(format!("ip={address}::{gateway}:{mask}:{host_name}:{device}:none{mtu}"));
            name_servers.extend(
                dns.iter().map(|server| format!("nameserver={}", format_ip_literal(server))),
            );
        }
    }
    arguments.extend(name_servers);
    arguments
}

fn format_dhcp_argument(network: &NodeNetwork, connection: &Connection) -> String {
    let device = connection.device.format_name();
    let mtu = format_mtu_suffix(&connection.device);
    let method = match (&connection.ipv4, &connection.ipv6) {
        (Addressing::Auto, Addressing::Auto) => "dhcp,dhcp6",
        (_, Addressing::Auto) => "dhcp6",
        _ => "dhcp",
    };
    // Only the machine network's bond is assigned an address, which its VLAN then shares.
    let bond_mac = (network.connections.iter().map(|connection| &connection.device))
        .find(|device| matches!(device.kind, DeviceKind::Bond { .. }))
        .and_then(|bond| bond.mac)
        .filter(|_| connection.network == Some(NetworkKind::Machine));
    match bond_mac {
        Some(mac) => format!("ip={device}:{method}:{}:{mac}", mtu.trim_start_matches(':')),
        None if !device.is_empty() => format!("ip={device}:{method}{mtu}"),
        None if mtu.is_empty() => format!("ip={method}"),
        None => format!("ip=::::::{method}{mtu}"),
    }
}

fn format_route_argument(route: &Route, device: &NetworkDevice) -> String {
    let destination = match route.destination {
        IpNet::V4(destination) => destination.to_string(),
        IpNet::V6(destination) => format!("[{destination}]"),
    };
    let gateway = route.gateway.as_ref().map(format_ip_literal).unwrap_or_default();
    format!("rd.route={destination}:{gateway}:{}", device.format_name())
}

fn format_device_argument(device: &NetworkDevice) -> Option<String> {
    match &device.kind {
        DeviceKind::Ethernet { .. } => None,
        DeviceKind::Bond { interfaces, options } => Some(format!(
            "bond={}:{}:{}{}",
            device.format_name(),
            interfaces.join(","),
            options.join(","),
            format_mtu_suffix(device)
        )),
        DeviceKind::Vlan { parent, .. } => Some(format!("vlan={}:{parent}", device.format_name())),
    }
}

fn format_mtu_suffix(device: &NetworkDevice) -> String {
    device.mtu.map(|mtu| format!(":{mtu}")).unwrap_or_default()
}

fn format_ip_literal(address: &IpAddr) -> String {
    match address {
        IpAddr::V4(_) => address.to_string(),
        IpAddr::V6(_) => format!("[{address}]"),
    }
}
