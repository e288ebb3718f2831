//! A node's connections, shared by kernel arguments and profiles.

use std::net::IpAddr;

use serde::Serialize;

use crate::model::cluster::interfaces::Route;
use crate::model::topology::devices::NetworkDevice;

pub(crate) struct NodeNetwork {
    /// One for each device. Those of the machine network come first.
    pub(super) connections: Vec<Connection>,
}

/// A device and its IP configuration.
#[derive(Serialize)]
pub(super) struct Connection {
    /// The profile's name.
    pub id: String,
    pub device: NetworkDevice,
    /// `None` for a device that only carries other devices.
    pub network: Option<NetworkKind>,
    pub ipv4: Addressing,
    pub ipv6: Addressing,
    #[serde(skip)]
    pub routes: Vec<Route>,
    /// Whether the initramfs needs the device.
    pub is_needed_at_boot: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum NetworkKind {
    Machine,
    Additional,
}

/// How one address family is configured.
#[derive(Serialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub(super) enum Addressing {
    Disabled,
    Auto,
    Manual { address: IpAddr, prefix: u8, gateway: Option<IpAddr>, dns: Vec<IpAddr> },
}

impl NodeNetwork {
    pub(super) fn iter_boot_connections(&self) -> impl Iterator<Item = &Connection> {
        self.connections.iter().filter(|connection| connection.is_needed_at_boot)
    }

    /// Whether this equals NetworkManager's behaviour without any profile.
    pub(super) fn is_default(&self) -> bool {
        matches!(&self.connections[..], [Connection {
            device,
            ipv4: Addressing::Auto,
            ipv6: Addressing::Disabled,
            ..
        }] if device.mtu.is_none())
    }
}
